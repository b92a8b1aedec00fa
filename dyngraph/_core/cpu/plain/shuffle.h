// The order of random keys, whose leading bits tell nearly where each belongs.
#pragma once
#include <algorithm>
#include <utility>

#include "keys.h"
#include "types.h"

namespace {

constexpr int MOST_BUCKET_BITS = 11, BUCKET_SIZE_BITS = 10;

// A word is a position, below as many of its key's bits as fit, from those after the bucket's on. Words are first dealt
// into buckets that fit the cache, by a thread for each part of the keys.
struct Shuffle {
    int64_t* out;
    const int64_t* keys;
    int64_t* next;  // for each part, its count or its next place in each bucket
    int64_t count, parts, buckets, largest;  // the size of the fullest bucket
    int position_bits, bucket_bits;

    // Once all are dealt.
    i64 start_of(i64 bucket) const { return bucket ? next[(parts - 1) * buckets + bucket - 1] : 0; }
};

DG_INLINE int bits_for(i64 count) { return 64 - __builtin_clzll(u64(count - 1) | 1); }

void plan_shuffle(Shuffle* job) {
    job->position_bits = bits_for(job->count);
    job->bucket_bits = std::clamp(job->position_bits - BUCKET_SIZE_BITS, 0, MOST_BUCKET_BITS);
    job->buckets = 1 << job->bucket_bits;
}

// Gives each value the next place in its slot, and calls put(the place, the value, its position). They go four at a
// time, since a load may have to wait for the addresses of earlier stores.
template <class Count, class Slot, class Put>
DG_INLINE void deal(const int64_t* values, i64 begin, i64 end, Count* next, Slot slot_of, Put put) {
    i64 i = begin;
    for (; i + 4 <= end; i += 4) {
        const i64 a = values[i], b = values[i + 1], c = values[i + 2], d = values[i + 3];
        const Count places[] = {next[slot_of(a)]++, next[slot_of(b)]++, next[slot_of(c)]++, next[slot_of(d)]++};
        put(places[0], a, i), put(places[1], b, i + 1), put(places[2], c, i + 2), put(places[3], d, i + 3);
    }
    for (; i < end; i++) put(next[slot_of(values[i])]++, values[i], i);
}

template <bool COUNTS>
void deal_parts(void* data, int64_t begin, int64_t end, char*) {
    const Shuffle job = *(Shuffle*)data;
    auto bucket_of = [=](i64 key) { return key_of(key) >> 1 >> (63 - job.bucket_bits); };
    auto put = [=](i64 place, u64 key, i64 i) {
        job.out[place] = key_of(i64(key)) << job.bucket_bits >> job.position_bits << job.position_bits | i;
    };
    for (i64 part = begin; part < end; part++) {
        const i64 first = job.count * part / job.parts, last = job.count * (part + 1) / job.parts;
        int64_t* next = job.next + part * job.buckets;
        if (COUNTS) std::fill(next, next + job.buckets, 0);
        if (COUNTS) deal(job.keys, first, last, next, bucket_of, [](auto...) {});
        else deal(job.keys, first, last, next, bucket_of, put);
    }
}

void place_buckets(Shuffle* job) {
    job->largest = 0;
    for (i64 bucket = 0, total = 0; bucket < job->buckets; bucket++) {
        const i64 start = total;
        for (i64 part = 0; part < job->parts; part++)
            total += std::exchange(job->next[part * job->buckets + bucket], total);
        job->largest = std::max<i64>(job->largest, total - start);
    }
}

// A unit is a bucket, whose words the scratch must hold. Two passes order them by so many leading bits that few share
// those, and insertion does the rest.
void order_buckets(void* data, int64_t begin, int64_t end, char* scratch) {
    const Shuffle& job = *(Shuffle*)data;
    const u64 positions = (u64(1) << job.position_bits) - 1;
    auto before = [=, keys = job.keys](u64 a, u64 b) {
        return (a ^ b) > positions ? a < b : std::pair(keys[a & positions], a) < std::pair(keys[b & positions], b);
    };
    auto order = [&](int64_t* words, i64 n, auto bits) {
        constexpr int DIGITS = 1 << bits;
        auto high = [](u64 word) { return word >> (64 - decltype(bits)()); };
        auto low = [](u64 word) { return (word >> (64 - 2 * decltype(bits)())) % DIGITS; };
        int64_t* spare = (int64_t*)scratch;
        u32 lows[DIGITS] = {}, highs[DIGITS] = {};
        for (i64 i = 0; i < n; i++) {
            const u64 word = words[i];
            lows[low(word)]++, highs[high(word)]++;
        }
        for (u32 digit = 0, below = 0, above = 0; digit < DIGITS; digit++)
            below += std::exchange(lows[digit], below), above += std::exchange(highs[digit], above);
        deal(words, 0, n, lows, low, [=](i64 place, i64 word, i64) { spare[place] = word; });
        deal(spare, 0, n, highs, high, [=](i64 place, i64 word, i64) { words[place] = word; });
    };
    for (i64 bucket = begin; bucket < end; bucket++) {
        int64_t* words = job.out + job.start_of(bucket);
        const i64 n = job.start_of(bucket + 1) - job.start_of(bucket);
        n > 200 ? order(words, n, std::integral_constant<int, 8>()) : order(words, n, std::integral_constant<int, 5>());
        for (i64 i = 1; i < n; i++)
            if (__builtin_expect(u64(words[i]) <= (words[i - 1] | positions), 0))
                for (i64 j = i; j && before(words[j], words[j - 1]); j--) std::swap(words[j], words[j - 1]);
        for (i64 i = 0; i < n; i++) words[i] &= positions;
    }
}

}  // namespace
