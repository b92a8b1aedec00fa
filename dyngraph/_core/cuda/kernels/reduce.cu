// Reductions. `lanes` threads fold one chunk of one result, each in order and then in a tree; all of that follows
// from the shape alone. A thread takes a pack at a time: of one result's rows, or across neighbouring results.
#include "folds.h"
#include "packs.h"

namespace {

using Total = TotalOf<T>::type;

#if DG_INTEGER
constexpr Total HIGHEST = ~0ull >> 1, LOWEST = -HIGHEST - 1;
#else
constexpr Total HIGHEST = math::INF, LOWEST = -HIGHEST;
#endif

// Calls `visit(rule, identity)`. Kinds follow backend.pxd.
template <class Visit>
DG_INLINE void with_rule(i64 kind, Visit visit) {
    switch (kind) {
        case 0: return visit(Sum(), -Total(0));
        case 1: return visit(SumOfSquares(), Total(0));
        case 2: return visit(SumOfMagnitudes(), Total(0));
        case 3: return visit(Product(), Total(1));
        case 4: return visit(Maximum(), LOWEST);
        default: return visit(Minimum(), HIGHEST);
    }
}

// Up to `left` elements of a stream from `position` on, past `origin`.
DG_INLINE Pack gather_pack(const DeviceStream& stream, i64 origin, i64 position, i64 left) {
    const bool adjacent = stream.strides[0] == 1 && (stream.ndim == 1 || stream.sizes[0] % PACK == 0);
    Pack pack = {};
    if (adjacent) {
        const i64 offset = origin + offset_of(stream, position);
        with_dtype(stream.data, stream.dtype, [&](auto* data) { pack = read_pack(data + offset, left); });
    } else {
        DG_LANES(lane) if (lane < left) pack[lane] = load_at(stream, origin + offset_of(stream, position + lane));
    }
    return pack;
}

}  // namespace

// `kept` leads to the first element of each result and `folded` from there to its others. With `along`, packs and
// neighbouring threads run along the rows. A thread takes up to `steps` packs.
DG_KERNEL reduce(const DG_CONSTANT DeviceStream out, const DG_CONSTANT DeviceStream kept,
                 const DG_CONSTANT DeviceStream folded, i64 kind, i64 results, i64 rows, i64 steps, i64 lanes,
                 i64 along, double divisor, i64 root) {
    __shared__ Total slots[PACK][256];
    const int width = blockDim.x / lanes, lane_step = along ? 1 : width;
    const int own = along ? threadIdx.x % lanes : threadIdx.x / width;
    const int column = along ? threadIdx.x / lanes : threadIdx.x % width;
    const int rows_at_once = along ? PACK : 1, results_at_once = along ? 1 : PACK;
    const i64 chunk_rows = lanes * steps * rows_at_once, chunks = (rows + chunk_rows - 1) / chunk_rows;
    const i64 block_results = width * results_at_once;
    DG_EACH_BLOCK(unit, (results + block_results - 1) / block_results * chunks) {
        i64 result = unit;
        const i64 chunk = split(result, chunks);
        result = result * block_results + column * results_at_once;
        const i64 end = result < results ? math::at_most((chunk + 1) * chunk_rows, rows) : 0;
        const i64 origin = along && end ? offset_of(kept, result) : 0;
        Total totals[PACK];
        with_rule(kind, [&](auto, Total identity) { DG_LANES(lane) totals[lane] = identity; });
        for (i64 row = chunk * chunk_rows + own * rows_at_once; row < end; row += lanes * rows_at_once) {
            const i64 left = along ? rows - row : results - result;
            const Pack pack = gather_pack(along ? folded : kept, along ? origin : offset_of(folded, row),
                                          along ? row : result, left);
            with_rule(kind, [&](auto rule, Total) {
                DG_LANES(lane) if (lane < left) totals[lane] = rule.join(totals[lane], rule.term(Total(pack[lane])));
            });
        }
        auto join = [&](Total& total, Total other) {
            with_rule(kind, [&](auto rule, Total) { total = rule.join(total, other); });
        };
        DG_LANES(lane) if (along && lane) join(totals[0], totals[lane]);
        for (int distance = lanes / 2; distance; distance /= 2) {
            DG_LANES(lane) if (lane < results_at_once) slots[lane][threadIdx.x] = totals[lane];
            __syncthreads();
            DG_LANES(lane)
                if (own < distance && lane < results_at_once)
                    join(totals[lane], slots[lane][threadIdx.x + distance * lane_step]);
            __syncthreads();
        }
        DG_LANES(lane) {
            if (own || lane >= results_at_once || result + lane >= results) continue;
#if !DG_INTEGER
            totals[lane] = root ? math::sqrt(totals[lane] / divisor) : totals[lane] / divisor;
#endif
            store(out, (result + lane) * chunks + chunk, totals[lane]);
        }
    }
}
