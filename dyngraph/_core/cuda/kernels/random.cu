// Random draws. A thread takes one Philox block, and so makes the same elements from the same words as the CPU.
#include "packs.h"
#include "samplers.h"

namespace {

// Calls make(element, its words, the words of its pair) for each of `count` elements of WORDS words.
template <int WORDS, class Make>
DG_INLINE void for_each_element(i64 count, u64 seed, u64 number, Make make) {
    constexpr int EACH = 4 / WORDS;
    DG_EACH(index, (count + EACH - 1) / EACH) {
        const philox::Block block = philox::block(seed, number, index);
#pragma unroll
        for (int i = 0; i < EACH; i++)
            if (index * EACH + i < count)
                make(index * EACH + i, block.words + i * WORDS, block.words + (i & ~1) * WORDS);
    }
}

}  // namespace

#if DG_INTEGER

DG_KERNEL draw_integers(T* out, i64 count, u64 seed, u64 number, u64 low, u64 range) {
    for_each_element<2>(count, seed, number, [&](i64 i, const u32* words, const u32*) {
        out[i] = T(low + philox::below(range, philox::joined(words), seed, number, i));
    });
}

#else

// Kinds follow backend.pxd.
DG_KERNEL draw_floats(T* out, i64 count, u64 seed, u64 number, i64 kind, double a, double b, double c, double d) {
    for_each_element<sizeof(T) / 4>(count, seed, number, [&](i64 i, const u32* words, const u32* pair_words) {
        if (kind == 0) {
            out[i] = philox::uniform(words, T(a), T(b));
        } else if (kind == 1 || kind == 5) {
            const philox::Pair<T> pair = philox::normals(T(), pair_words);
            const T normal = (i % 2 ? pair.second : pair.first) * T(b) + T(a);
            out[i] = kind == 1 ? normal : math::exp(normal);
        } else if (kind == 6) {
            const T slope = math::tan(philox::uniform(words, T(-0.5), T(0.5)) * T(3.14159265358979323846));
            out[i] = math::at_least(math::at_most(slope * T(b) + T(a), T(c)), T(-c));
        } else if (kind == 2) {
            out[i] = philox::exponential(T(), words) / T(a);
        } else {
            out[i] = T(philox::truncated(a, b, c, d, seed, number, i));
        }
    });
}

DG_KERNEL sample(T* out, bool* valid, const T* first, const T* second, i64 count, u64 seed, u64 number, i64 sampler) {
    DG_EACH(i, count) {
        const philox::Element element = {seed, number, u64(i), philox::first_block(sampler, seed, number, i)};
        const double prepared = philox::prepare(sampler, first[i], element.first);
        const double decided = philox::decide(sampler, first[i], second ? second[i] : 0, prepared, element);
        out[i] = T(philox::finish(sampler, decided) + philox::shift(sampler, first[i], element));
        if (valid && out[i] != out[i]) *valid = false;
    }
}

DG_KERNEL dropout(E* out, const E* x, i64 count, u64 seed, u64 number, double p) {
    DG_EACH(index, (count + 3) / 4) {
        const philox::Block block = philox::block(seed, number, index);
#pragma unroll
        for (int word = 0; word < 4; word += PACK) {
            const i64 i = index * 4 + word;
            Pack values = read_pack(x + i, count - i);
            DG_LANES(lane) values[lane] *= philox::dropout_factor<T>(block.words[word + lane], p);
            write_pack(out + i, count - i, values);
        }
    }
}

#endif
