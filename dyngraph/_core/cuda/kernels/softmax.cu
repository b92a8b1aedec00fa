// Softmax and cross-entropy: a block for each row.
#include "row.h"

namespace {

struct Logits {
    Pack values;
};

// Where a row is not aligned, as with an odd number of classes, a pack comes from the two aligned ones around it.
DG_INLINE Pack read_logits(const E* x, i64 i, i64 n) {
    const int shift = u64(x) / sizeof(E) % PACK;
    if (shift == 0 || i < PACK || i + 2 * PACK > n) return read_pack(x + i, n - i, -math::INF);
    Pack low = read_aligned(x + i - shift), high = read_aligned(x + i - shift + PACK);
#pragma unroll
    for (int done = 0; done < PACK - 1; done++) {
        if (done >= shift) break;
        DG_LANES(lane) low[lane] = lane + 1 < PACK ? low[(lane + 1) % PACK] : high[done];
    }
    return low;
}

DG_INLINE auto row_of_logits(const E* x, i64 n) {
    return row_of(n, [=](i64 i) { return Logits{read_logits(x, i, n)}; });
}

}  // namespace

DG_KERNEL softmax(E* out, const E* x, i64 rows, i64 n, i64 logarithm) {
    DG_EACH_BLOCK(index, rows) {
        const auto row = row_of_logits(x + index * n, n);
        const Exponentials all(row);
        const T log_total = math::log(T(all.total)), scale = T(1 / all.total);
        row.each([&](i64 i, Logits item) {
            Pack& y = item.values;
            DG_LANES(lane)
                y[lane] = logarithm ? (y[lane] - all.peak) - log_total : math::exp(y[lane] - all.peak) * scale;
            write_pack(out + index * n + i, n - i, y);
        });
    }
}

// A row whose incoming gradient is all zero sends back zeros, whatever it holds.
DG_KERNEL softmax_gradient(E* out, const E* grad, const E* result, i64 rows, i64 n, i64 logarithm) {
    struct Item {
        Pack g, y;
    };
    DG_EACH_BLOCK(index, rows) {
        const i64 at = index * n;
        const auto row = row_of(n, [=](i64 i) {
            return Item{read_pack(grad + at + i, n - i), read_pack(result + at + i, n - i)};
        });
        double sum = 0;
        row.each([&](i64, const Item& item) {
            DG_LANES(lane) sum += logarithm ? item.g[lane] : chained(item.g[lane], item.y[lane]);
        });
        const T total = T(block_fold<Sum>(sum));
        row.each([&](i64 i, Item item) {
            DG_LANES(lane) {
                const T g = item.g[lane], y = item.y[lane];
                if (logarithm) item.g[lane] = total == 0 ? g : g - total * math::exp(y);
                else item.g[lane] = g == total ? T(0) : (g - total) * y;
            }
            write_pack(out + at + i, n - i, item.g);
        });
    }
}

DG_KERNEL cross_entropy(T* out, double* stats, const E* source, const i64* targets, i64 rows, i64 n, i64 ignored,
                        Fault* fault, i64 op) {
    DG_EACH_BLOCK(row, rows) {
        const E* x = source + row * n;
        const Exponentials all(row_of_logits(x, n));
        if (threadIdx.x) continue;
        const i64 target = targets[row];
        stats[2 * row] = all.peak;
        stats[2 * row + 1] = all.total;
        bool counts = target != ignored && check_index(fault, op, target, n);
        out[row] = counts ? math::log(T(all.total)) - (widen(x[target]) - all.peak) : T(0);
    }
}

// Nothing is summed here, so a row's first pack may be short, to align the others.
DG_KERNEL cross_entropy_gradient(E* out, const T* grad, const double* stats, const E* x, const i64* targets, i64 rows,
                                 i64 n, i64 ignored) {
    DG_EACH_BLOCK(row, rows) {
        const i64 target = targets[row], shift = row * n % PACK;
        const T g = grad[row], peak = T(stats[2 * row]), scale = T(g / stats[2 * row + 1]);
        const bool counts = target != ignored && u64(target) < u64(n) && g != 0;
        DG_EACH_THREAD(pack, packs_in(n + shift)) {
            const i64 i = math::at_least<i64>(pack * PACK - shift, 0);
            const i64 left = math::at_most((pack + 1) * PACK - shift, n) - i;
            Pack y = read_pack(x + row * n + i, left);
            DG_LANES(lane)
                y[lane] = counts ? math::exp(y[lane] - peak) * scale - (i + lane == target ? g : T(0)) : T(0);
            write_pack(out + row * n + i, left, y);
        }
    }
}
