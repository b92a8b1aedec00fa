// Layer norm and batch norm. A block keeps one chunk of one group in registers. A group of one chunk is done in one
// pass. A larger one takes a launch that leaves each chunk's sums and has no `out`, and another that gets their totals.
#include "row.h"

namespace {

// Each of a group's lines, one for each member of the batch, begins with a new pack.
struct Chunk {
    const Groups& job;
    i64 group, number, first, end;  // the last two count the group's packs

    DG_INLINE Chunk(const Groups& job, i64 unit, i64 threads = blockDim.x) : job(job), group(unit) {
        number = split(group, job.chunks);
        first = number * threads * DG_KEPT;
        end = math::at_most(first + threads * DG_KEPT, job.batch * packs_in(job.n));
    }

    DG_INLINE i64 length() const { return (end - first) * PACK; }
    DG_INLINE i64 count() const { return elements_before(end) - elements_before(first); }
    DG_INLINE i64 elements_before(i64 pack) const {
        const i64 column = split(pack, packs_in(job.n)) * PACK;
        return pack * job.n + column;
    }

    struct Place {
        i64 offset, column, left;
    };
    DG_INLINE Place place(i64 i) const {
        i64 pack = first + i / PACK;
        const i64 column = job.batch == 1 ? pack * PACK : split(pack, packs_in(job.n)) * PACK;
        return {((job.batch == 1 ? 0 : pack) * job.groups + group) * job.n + column, column, job.n - column};
    }

    DG_INLINE Pack features(const T* values, Place at) const {
        return job.per_element ? read_pack(values + at.column, at.left) : repeated(values[group]);
    }
};

}  // namespace

// `moments` has a mean and a variance for each chunk without `out`, and for each group with it.
DG_KERNEL normalize(E* out, double* moments, const E* x, const T* weight, const T* bias, const DG_CONSTANT Groups job) {
    struct Item {
        Pack x;
        int lanes;
    };
    DG_EACH_BLOCK(unit, job.groups * job.chunks) {
        const Chunk chunk(job, unit);
        const auto row = row_of(chunk.length(), [&](i64 i) {
            const auto at = chunk.place(i);
            return Item{read_pack(x + at.offset, at.left), int(math::at_most<i64>(at.left, PACK))};
        });
        double found[2] = {0, 0};
        if (out && job.chunks > 1) {
            found[0] = moments[2 * chunk.group];
            found[1] = moments[2 * chunk.group + 1];
        } else {
            row.each_kept([&](i64, const Item& item) { DG_LANES(lane) found[0] += item.x[lane]; });
            found[0] = block_fold<Sum>(found[0]) / chunk.count();
            row.each_kept([&](i64, const Item& item) {
                DG_LANES(lane) found[1] += lane < item.lanes ? SumOfSquares::term(item.x[lane] - found[0]) : 0;
            });
            found[1] = block_fold<Sum>(found[1]) / chunk.count();
            if (threadIdx.x < 2) moments[2 * unit + threadIdx.x] = threadIdx.x ? found[1] : found[0];
        }
        if (!out) continue;
        const Standardize<T> standard(found, job.eps);
        row.each_kept([&](i64 i, const Item& item) {
            const auto at = chunk.place(i);
            const Pack scale = chunk.features(weight, at), shift = chunk.features(bias, at);
            Pack y;
            DG_LANES(lane) y[lane] = standard(item.x[lane]) * scale[lane] + shift[lane];
            write_pack(out + at.offset, at.left, y);
        });
    }
}

// From the moments of chunks, whose blocks had so many threads, to those of their groups.
DG_KERNEL merge_moments(double* moments, const double* parts, const DG_CONSTANT Groups job, i64 threads) {
    DG_EACH_BLOCK(group, job.groups) {
        const double* own = parts + 2 * group * job.chunks;
        auto mean_of = [&](auto term) {
            return block_sum(job.chunks, [&](i64 i) { return term(i) * Chunk(job, i, threads).count(); }) /
                   (job.batch * job.n);
        };
        // Relative to the first, equal means give exactly that mean.
        const double base = own[0] - own[0] == 0 ? own[0] : 0;
        const double mean = base + mean_of([&](i64 i) { return own[2 * i] - base; });
        const double variance = mean_of([&](i64 i) { return own[2 * i + 1] + SumOfSquares::term(own[2 * i] - mean); });
        if (threadIdx.x < 2) moments[2 * group + threadIdx.x] = threadIdx.x ? variance : mean;
    }
}

// `sums` is (groups, 2, chunks) without `out`, and (groups, 2) with it. For batch norm it also fills `affine`.
DG_KERNEL normalize_gradient(E* out, double* sums, T* affine, const E* grad, const double* stats, const E* x,
                             const T* weight, const DG_CONSTANT Groups job) {
    struct Item {
        Pack g, x;
    };
    DG_EACH_BLOCK(unit, job.groups * job.chunks) {
        const Chunk chunk(job, unit);
        const Standardize<T> standard(stats + 2 * chunk.group, job.eps);
        const auto row = row_of(chunk.length(), [&](i64 i) {
            const auto at = chunk.place(i);
            Item item = {read_pack(grad + at.offset, at.left), read_pack(x + at.offset, at.left)};
            if (job.per_element) {
                const Pack scale = chunk.features(weight, at);
                DG_LANES(lane) item.g[lane] = chained(item.g[lane], scale[lane]);
            }
            return item;
        });
        double total = 0, centred = 0;
        if (out && job.chunks > 1) {
            total = sums[2 * chunk.group];
            centred = sums[2 * chunk.group + 1];
        } else {
            row.each_kept([&](i64, const Item& item) {
                DG_LANES(lane) {
                    total += item.g[lane];
                    centred += chained(item.g[lane], item.x[lane] - standard.mean);
                }
            });
            total = block_fold<Sum>(total);
            centred = block_fold<Sum>(centred);
        }
        if (!out) {
            if (threadIdx.x < 2)
                sums[(2 * chunk.group + threadIdx.x) * job.chunks + chunk.number] = threadIdx.x ? centred : total;
            continue;
        }
        const double moment = standard.moment(centred, total), count = job.batch * job.n;
        if (!job.per_element && chunk.number == 0 && threadIdx.x < 2)
            affine[threadIdx.x * job.groups + chunk.group] = T(threadIdx.x ? total : moment);
        const T shift = T(total / count), tilt = T(moment / count);
        const T scale = job.per_element ? standard.scale : standard.scale * weight[chunk.group];
        row.each_kept([&](i64 i, Item item) {
            DG_LANES(lane) item.g[lane] = chained(item.g[lane] - shift - chained(tilt, standard(item.x[lane])), scale);
            const auto at = chunk.place(i);
            write_pack(out + at.offset, at.left, item.g);
        });
    }
}

// Layer norm's gradients of the weight and the bias, for each chunk of rows: (chunks, 2, n).
DG_KERNEL affine_partials(T* out, const E* grad, const double* stats, const E* x, i64 rows, i64 n, i64 chunk_rows,
                          double eps) {
    DG_EACH(i, (rows + chunk_rows - 1) / chunk_rows * packs_in(n)) {
        i64 chunk = i;
        const i64 column = split(chunk, packs_in(n)) * PACK, left = n - column;
        Pack moment = {}, total = {};
        for (i64 row = chunk * chunk_rows; row < math::at_most((chunk + 1) * chunk_rows, rows); row++) {
            const Standardize<T> standard(stats + 2 * row, eps);
            const Pack g = read_pack(grad + row * n + column, left), values = read_pack(x + row * n + column, left);
            DG_LANES(lane) {
                moment[lane] += chained(g[lane], standard(values[lane]));
                total[lane] += g[lane];
            }
        }
        write_pack(out + 2 * chunk * n + column, left, moment);
        write_pack(out + (2 * chunk + 1) * n + column, left, total);
    }
}
