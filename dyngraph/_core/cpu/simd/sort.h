// Stable sorting, on unsigned keys that are in the order of the values.
#pragma once
#include <algorithm>
#include <utility>

#include "../plain/keys.h"
#include "vector.h"

namespace {

struct Item {
    u64 key;
    int64_t position;
    bool operator<(const Item& other) const {
        return key < other.key || (key == other.key && position < other.position);
    }
};

constexpr int TINY_LINE = 6, SHORT_LINE = 64;

// In these two, each element's place is the number of those that come before it.
template <class Keys>
DG_INLINE void sort_tiny(int64_t* order, int64_t wanted, Keys key, int n) {
    decltype(key(0)) keys[TINY_LINE];
    int64_t unwanted;
    for (int i = 0; i < TINY_LINE; i++) keys[i] = i < n ? key(i) : ~decltype(key(0))(0);
    DG_UNROLL
    for (int i = 0; i < TINY_LINE; i++) {
        if (i == n) return;
        int place = 0;
        DG_UNROLL
        for (int j = 0; j < TINY_LINE; j++) place += j < i ? keys[j] <= keys[i] : keys[j] < keys[i];
        int64_t* const targets[] = {&unwanted, order + math::at_most<int64_t>(place, wanted)};
        *targets[place < wanted] = i;
    }
}

template <class Keys>
DG_INLINE void sort_by_counting(int64_t* order, int64_t wanted, Keys key, int n) {
    decltype(key(0)) keys[SHORT_LINE] = {}, places[SHORT_LINE] = {};
    for (int i = 0; i < n; i++) keys[i] = key(i);
    for (int begin = 0; begin < n; begin += 16)
        for (int j = 0; j < n; j++) {
            _Pragma("GCC unroll 4")
            for (int i = begin; i < begin + 16; i++)
                places[i] += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i));
        }
    int64_t sorted[SHORT_LINE];
    for (int i = 0; i < n; i++) sorted[places[i]] = i;
    for (int i = 0; i < wanted; i++) order[i] = sorted[i];
}

// Sorts positions, which come in their own order, by the leading bits in which their keys differ. Those bits and the
// position make one word, and a radix sort moves the words. What still ties is sorted likewise by the bits after them.
template <class Keys>
void sort_by_digits(u64* order, Keys key, i64 n, u64* spare, int position_bits, int surplus_bits) {
    u64 least = ~u64(0), most = 0, differing = 0;
    const u64 sample = key(order[0]);
    for (i64 i = 0; i < n; i++) {
        spare[i] = key(order[i]);
        least = math::at_most(least, spare[i]);
        most = math::at_least(most, spare[i]);
        differing |= spare[i] ^ sample;
    }
    if (least == most) return;
    // Keys of widened numbers agree in their last bits too.
    const int size_bits = 64 - __builtin_clzll(n), equal_bits = __builtin_ctzll(differing);
    const int range_bits = 64 - __builtin_clzll(most - least) - equal_bits;
    const int widest = math::at_least(math::at_most(size_bits - 1, 11), 4);
    const int passes = (math::at_most(range_bits, size_bits + surplus_bits) + widest - 1) / widest;
    const int bits = math::at_most(math::at_most(range_bits, passes * widest), 64 - position_bits);
    const int digit = (bits + passes - 1) / passes, dropped = range_bits - bits;
    u64 *from = spare, *to = order;
    for (i64 i = 0; i < n; i++) from[i] = (from[i] - least) >> (equal_bits + dropped) << position_bits | order[i];
    for (int shift = position_bits; shift < position_bits + bits; shift += digit) {
        const u64 mask = (1 << digit) - 1;
        i64 starts[1 << 11];
        std::fill(starts, starts + mask + 1, 0);
        for (i64 i = 0; i < n; i++) starts[from[i] >> shift & mask]++;
        for (u64 value = 0, total = 0; value <= mask; value++) total += std::exchange(starts[value], total);
        for (i64 i = 0; i < n; i++) to[starts[from[i] >> shift & mask]++] = from[i];
        std::swap(from, to);
    }
    const u64 positions = (u64(1) << position_bits) - 1;
    for (i64 i = 0, first = 0; i < n; i++) {
        const bool ties = dropped && i + 1 < n && (from[i] ^ from[i + 1]) <= positions;
        order[i] = from[i] & positions;
        if (ties) continue;
        if (i - first >= 16) sort_by_digits(order + first, key, i + 1 - first, spare + first, position_bits, 4);
        else
            for (i64 next = first + 1; next <= i; next++)
                for (i64 j = next; j > first && key(order[j]) < key(order[j - 1]); j--)
                    std::swap(order[j], order[j - 1]);
        first = i + 1;
    }
}

// For a few of many: each of 32 lanes has a best key, and enough keys are as good as the wanted one of those.
template <class Keys>
DG_INLINE void select_few(int64_t* order, int64_t wanted, Keys key, int64_t n, Item* kept) {
    constexpr int LANES = 32;
    using Key = decltype(key(0));
    Key best[LANES], bar = ~Key(0);
    for (int lane = 0; lane < LANES; lane++) best[lane] = key(n - LANES + lane);
    for (i64 i = n % LANES; i < n - LANES; i += LANES)
        for (int lane = 0; lane < LANES; lane++) best[lane] = math::at_most(best[lane], key(i + lane));
    Key beaten[LANES] = {};
    for (int other = 0; other < LANES; other++)
        for (int lane = 0; lane < LANES; lane++) beaten[lane] += best[other] <= best[lane];
    for (int lane = 0; lane < LANES; lane++)
        bar = math::at_most(bar, choose(beaten[lane] >= Key(wanted), best[lane], ~Key(0)));
    // Of the keys that tie with the bar, only the first can be wanted.
    i64 count = 0, ties = 0;
    for (i64 i = 0; i < n; i += LANES) {
        const i64 start = math::at_most<i64>(i, n - LANES);
        u32 found = 0;
        for (u32 lane = 0; lane < LANES; lane++) found |= u32(key(start + lane) <= bar) << lane;
        for (found = found >> (i - start); found; found &= found - 1) {
            const i64 position = i + __builtin_ctz(found);
            kept[count] = {key(position), position};
            count += kept[count].key < bar || ties++ < wanted;
        }
    }
    std::partial_sort(kept, kept + wanted, kept + count);
    for (i64 i = 0; i < wanted; i++) order[i] = kept[i].position;
}

// Collects what beats the worst of the best so far, which most blocks do not have.
template <class Keys>
DG_INLINE void select_first(int64_t* order, int64_t wanted, Keys key, int64_t n, Item* kept) {
    constexpr int BLOCK = 16;
    int64_t count = 0, i = 0;
    for (; i < wanted; i++) kept[count++] = {key(i), i};
    decltype(key(0)) bar = std::max_element(kept, kept + count)->key;
    for (; i < n; i += BLOCK) {
        int promising = i + BLOCK > n;
        if (!promising) {
            _Pragma("GCC unroll 4")
            for (int lane = 0; lane < BLOCK; lane++) promising |= key(i + lane) < bar;
        }
        if (!promising) continue;
        for (int64_t j = i; j < math::at_most(i + BLOCK, n); j++) {
            kept[count] = {key(j), j};
            count += kept[count].key < bar;
        }
        if (count >= 2 * wanted + 4) {
            std::nth_element(kept, kept + wanted - 1, kept + count);
            bar = kept[wanted - 1].key;
            count = wanted;
        }
    }
    std::sort(kept, kept + count);
    for (i = 0; i < wanted; i++) order[i] = kept[i].position;
}

// The first `wanted` positions of the order, at least one. The scratch holds 16 bytes an element, or 8 if all are wanted.
template <class T>
void argsort(int64_t* order, int64_t wanted, const char* source, int64_t n, bool descending, char* scratch) {
    const KeyOf<T> flip = descending ? ~KeyOf<T>(0) : 0;
    auto key = [=](int64_t i) DG_LAMBDA { return key_of(((const T*)source)[i]) ^ flip; };
    if (n <= TINY_LINE) sort_tiny(order, wanted, key, int(n));
    else if (n <= SHORT_LINE) sort_by_counting(order, wanted, key, int(n));
    else if (wanted <= 16 && n <= 4096) select_few(order, wanted, key, n, (Item*)scratch);
    else if (wanted <= n / 24) select_first(order, wanted, key, n, (Item*)scratch);
    else {
        u64* all = wanted == n ? (u64*)order : (u64*)scratch + n;
        for (i64 i = 0; i < n; i++) all[i] = i;
        // Most of a float's leading bits are those of its exponent, which tell few elements apart.
        const int surplus_bits = std::is_integral_v<T> ? 3 : sizeof(T) + 7;
        sort_by_digits(all, key, n, (u64*)scratch, 64 - __builtin_clzll(n), surplus_bits);
        if (wanted < n) std::copy(all, all + wanted, order);
    }
}

}  // namespace
