// What lies between attention's matrix products: scale, masks, softmax and dropout, with a block for each query.
// A hidden key's weight is -0, which tells `mend` to leave its value out. A weight that only underflowed is +0.
#include "philox.h"
#include "row.h"

namespace {

struct Masked {
    Pack values;
    unsigned hidden;  // a bit for each lane
};

// `bias` leads to each matrix of the whole batch.
struct Query {
    const Scores& job;
    const T* bias;
    i64 at, visible, first_weight;

    DG_INLINE Query(const Scores& job, const DeviceStream& biases, i64 row) : job(job), at(row * job.step) {
        const i64 query = job.first_query + split(row, job.queries), matrix = job.first_matrix + row;
        bias = biases.data ? (const T*)biases.data + offset_of(biases, matrix) + query * job.bias_step : nullptr;
        visible = job.causal ? math::at_most(query + 1, job.keys) : job.keys;
        first_weight = (matrix * job.length + query) * job.source;
    }

    DG_INLINE Masked masked(const T* scores, i64 i) const {
        Masked item = {read_pack(scores + at + i, visible - i), 0};
        const Pack shift = bias ? read_pack(bias + i, visible - i) : repeated(0);
        DG_LANES(lane) {
            const bool hidden = i + lane >= visible || shift[lane] == -math::INF;
            item.values[lane] = hidden ? -math::INF : item.values[lane] * T(job.scale) + shift[lane];
            item.hidden |= hidden << lane;
        }
        return item;
    }

    // As if all weights were one dense tensor.
    DG_INLINE Pack dropout_factors(i64 i) const {
        Pack factors = repeated(1);
        if (job.dropout == 0) return factors;
        philox::Block block;
        DG_LANES(lane) {
            const u64 position = first_weight + i + lane, word = position % 4;
            if (lane == 0 || word == 0) block = philox::block(job.seed, job.number, position / 4);
            const u32* words = block.words;
            const u32 drawn = word < 2 ? (word ? words[1] : words[0]) : (word == 2 ? words[2] : words[3]);
            factors[lane] = philox::dropout_factor<T>(drawn, job.dropout);
        }
        return factors;
    }
};

DG_INLINE Pack softmax_of(Masked item, T peak, T scale) {
    DG_LANES(lane) item.values[lane] = item.hidden >> lane & 1 ? T(-0.0) : math::exp(item.values[lane] - peak) * scale;
    return item.values;
}

}  // namespace

DG_KERNEL attention_weights(E* out, const T* scores, const DG_CONSTANT DeviceStream bias,
                            const DG_CONSTANT Scores job) {
    DG_EACH_BLOCK(index, job.matrices * job.queries) {
        const Query query(job, bias, index);
        const auto row = row_of(job.keys, [&](i64 i) { return query.masked(scores, i); });
        const Exponentials all(row);
        const T scale = T(1 / all.total);
        row.each([&](i64 i, const Masked& item) {
            Pack weights = softmax_of(item, all.peak, scale);
            const Pack factors = query.dropout_factors(i);
            DG_LANES(lane) if (!(item.hidden >> lane & 1)) weights[lane] *= factors[lane];
            write_pack(out + query.at + i, job.keys - i, weights);
        });
    }
}

// Leaves the weights after dropout, and the gradient of the scores.
DG_KERNEL attention_gradient(E* dropped, E* d_scores, const T* scores, const T* d_dropped,
                             const DG_CONSTANT DeviceStream bias, const DG_CONSTANT Scores job) {
    struct Item {
        Pack values, g;
        unsigned hidden;  // and above those bits, which lanes are dropped
    };
    DG_EACH_BLOCK(index, job.matrices * job.queries) {
        const Query query(job, bias, index);
        const auto row = row_of(job.keys, [&](i64 i) {
            const Masked masked = query.masked(scores, i);
            const Pack factors = query.dropout_factors(i);
            Pack g = read_pack(d_dropped + query.at + i, query.visible - i);
            unsigned flags = masked.hidden;
            DG_LANES(lane) {
                g[lane] = masked.hidden >> lane & 1 ? T(0) : g[lane] * factors[lane];
                flags |= (factors[lane] == 0) << (PACK + lane);
            }
            return Item{masked.values, g, flags};
        });
        const Exponentials all(row);
        const T scale = T(1 / all.total), boost = T(1 / (1 - job.dropout));
        double sum = 0;
        row.each([&](i64, const Item& item) {
            const Pack weights = softmax_of({item.values, item.hidden}, all.peak, scale);
            DG_LANES(lane) sum += chained(item.g[lane], weights[lane]);
        });
        const T total = T(block_fold<Sum>(sum));
        row.each([&](i64 i, Item item) {
            Pack weights = softmax_of({item.values, item.hidden}, all.peak, scale);
            DG_LANES(lane) {
                const T centred = item.hidden >> lane & 1 ? T(0) : item.g[lane] - total;
                item.g[lane] = chained(centred, weights[lane]) * T(job.scale);
                weights[lane] *= item.hidden >> (PACK + lane) & 1 ? T(0) : boost;
            }
            write_pack(dropped + query.at + i, job.keys - i, weights);
            write_pack(d_scores + query.at + i, job.keys - i, item.g);
        });
    }
}
