// Scatters that reduce, and their gradients. A unit is a strip of the columns of one outer index.
#pragma once
#include <limits>
#include <type_traits>

#include "types.h"

namespace {

enum { LAST, TOTAL, MEAN, PRODUCT, LARGEST, SMALLEST };  // as in backend.pxd

struct Merge {
    char *table, *by_table, *by_picked;
    const char* picked;
    const int64_t* index;
    int64_t steps[3], length, count, inner, strip;
    int dtype, how;
    bool include_self, in_table;  // the latter needs neither counts nor wider totals, and so no scratch
};

// Its scratch has a cell for each place of the strip: a total, how many terms it gets, and how many of them tie.
template <class T>
struct Strip {
    const int64_t* index;
    i64 step, length, count, inner, width, table_start, picked_start, *counts, *ties;
    bool whole_rows, include_self;
    char* scratch;

    Strip(const Merge& job, i64 unit, char* scratch)
        : step(job.steps[1]), length(job.length), count(job.count), inner(job.inner), whole_rows(!job.steps[2]),
          include_self(job.include_self), scratch(scratch) {
        const i64 strips = (inner + job.strip - 1) / job.strip;
        const i64 outer = unit / strips, column = unit % strips * job.strip;
        width = math::at_most<i64>(job.strip, inner - column);
        index = job.index + outer * job.steps[0] + column * job.steps[2];
        table_start = outer * length * inner + column;
        picked_start = outer * count * inner + column;
        counts = (i64*)scratch + length * width;
        ties = counts + length * width;
    }

    // Calls visit(cell, offset in the table, offset of the term). Shared memory can change an index behind our back.
    template <bool BACKWARDS = false, class Visit>
    DG_INLINE void each_term(Visit visit) const {
        const Strip s = *this;
        for (i64 turn = 0; turn < s.count; turn++) {
            const i64 place = BACKWARDS ? s.count - 1 - turn : turn, term = s.picked_start + place * s.inner;
            if (s.width == 1 || s.whole_rows) {
                const u64 slot = s.index[place * s.step];
                if (slot >= u64(s.length)) continue;
                const i64 cell = slot * s.width, at = s.table_start + slot * s.inner;
                if (s.width == 1) visit(cell, at, term);
                else for (i64 j = 0; j < s.width; j++) visit(cell + j, at + j, term + j);
            } else {
                for (i64 j = 0; j < s.width; j++)
                    if (const u64 slot = s.index[place * s.step + j]; slot < u64(s.length))
                        visit(slot * s.width + j, s.table_start + slot * s.inner + j, term + j);
            }
        }
    }

    // Calls visit(cell, offset in the table, how many terms go there).
    template <class Visit>
    DG_INLINE void each_place(Visit visit) const {
        const Strip s = *this;
        for (i64 slot = 0; slot < s.length; slot++) {
            const i64 cell = slot * s.width, at = s.table_start + slot * s.inner;
            if (s.width == 1) visit(cell, at, s.counts[slot]);
            else if (!s.whole_rows) for (i64 j = 0; j < s.width; j++) visit(cell + j, at + j, s.counts[cell + j]);
            else for (i64 j = 0, terms = s.counts[slot]; j < s.width; j++) visit(cell + j, at + j, terms);
        }
    }

    void count_terms() const {
        Strip columns = *this;
        if (whole_rows) columns.width = 1;
        __builtin_memset(counts, 0, 8 * length * columns.width);
        columns.each_term([to = counts](i64 cell, i64, i64) { to[cell]++; });
    }

    // A place's own value takes part if it is included, or if nothing else goes there.
    template <class A>
    A* start(const T* table, A identity) const {
        A* totals = (A*)scratch;
        each_place([=, self = include_self](i64 cell, i64 at, i64 terms) {
            totals[cell] = choose(self | !terms, A(table[at]), identity);
        });
        return totals;
    }

    template <class Rule, class A>
    A* fold(const T* table, const T* picked, A identity) const {
        A* totals = start(table, identity);
        each_term([=](i64 cell, i64, i64 term) { totals[cell] = Rule::join(totals[cell], A(picked[term])); });
        return totals;
    }

    T* extremes(const T* table, const T* picked, bool largest) const {
        using Limits = std::numeric_limits<T>;
        if (largest) return fold<Maximum>(table, picked, Limits::has_infinity ? -Limits::infinity() : Limits::min());
        return fold<Minimum>(table, picked, Limits::has_infinity ? Limits::infinity() : Limits::max());
    }
};

template <class T>
void merge_strip(const Merge& job, const Strip<T>& strip) {
    using A = typename TotalOf<T>::type;
    T* table = (T*)job.table;
    const T* picked = (const T*)job.picked;
    if (job.in_table) {
        auto fold = [&](auto rule) {
            strip.each_term([=](i64, i64 at, i64 term) { table[at] = rule.join(table[at], picked[term]); });
        };
        return job.how == PRODUCT ? fold(Product()) : job.how == LARGEST ? fold(Maximum()) : fold(Minimum());
    }
    strip.count_terms();
    if (job.how >= LARGEST) {
        const T* best = strip.extremes(table, picked, job.how == LARGEST);
        return strip.each_place([=](i64 cell, i64 at, i64) { table[at] = best[cell]; });
    }
    const A* totals = job.how == PRODUCT ? strip.template fold<Product>(table, picked, A(1))
                                         : strip.template fold<Sum>(table, picked, A(0));
    if (job.how != MEAN) return strip.each_place([=](i64 cell, i64 at, i64) { table[at] = T(totals[cell]); });
    strip.each_place([=, self = job.include_self](i64 cell, i64 at, i64 terms) {
        const A divisor = math::at_least<i64>(terms + self, 1);
        if constexpr (std::is_integral_v<T>) table[at] = totals[cell] / divisor - (totals[cell] % divisor < 0);
        else table[at] = T(totals[cell] / divisor);
    });
}

// x or zero. A compiler would branch, which no predictor can learn.
template <class T>
DG_INLINE T kept_if(bool condition, T x) {
    using Bits = std::conditional_t<sizeof(T) == 4, u32, u64>;
    return bits_as<T>(bits_as<Bits>(x) & -Bits(condition));
}

// `by_table` comes as the result's gradient.
template <class T>
void unmerge_strip(const Merge& job, const Strip<T>& strip) {
    T *by_table = (T*)job.by_table, *by_picked = (T*)job.by_picked;
    const T *table = (const T*)job.table, *picked = (const T*)job.picked;
    const bool self = job.include_self;
    if (job.how == LAST) {
        if (!by_picked) return strip.each_term([=](i64, i64 at, i64) { by_table[at] = 0; });
        return strip.template each_term<true>([=](i64, i64 at, i64 term) {
            by_picked[term] = by_table[at];
            by_table[at] = 0;
        });
    }
    strip.count_terms();
    if (job.how >= LARGEST) {
        const T* best = strip.extremes(table, picked, job.how == LARGEST);
        i64* ties = strip.ties;
        auto is_best = [=](T x, i64 cell) { return (x == best[cell]) | (x != x); };
        strip.each_place([=](i64 cell, i64 at, i64 terms) { ties[cell] = (self | !terms) & is_best(table[at], cell); });
        strip.each_term([=](i64 cell, i64, i64 term) { ties[cell] += is_best(picked[term], cell); });
        strip.each_place([=](i64 cell, i64 at, i64) { if (ties[cell] > 1) by_table[at] /= T(ties[cell]); });
        strip.each_term([=](i64 cell, i64 at, i64 term) {
            by_picked[term] = kept_if(is_best(picked[term], cell), by_table[at]);
        });
        strip.each_place([=](i64 cell, i64 at, i64) {
            by_table[at] = kept_if(is_best(table[at], cell), by_table[at]);
        });
    } else if (job.how == PRODUCT) {
        // The factors before a term, times those after it: there is no division, so zeros need no care.
        double* running = strip.start(table, 1.0);
        strip.each_term([=](i64 cell, i64, i64 term) {
            by_picked[term] = T(running[cell]);
            running[cell] *= picked[term];
        });
        strip.each_place([=](i64 cell, i64 at, i64) { running[cell] = by_table[at]; });
        strip.template each_term<true>([=](i64 cell, i64, i64 term) {
            by_picked[term] = T(chained<double>(running[cell], by_picked[term]));
            running[cell] = chained<double>(running[cell], picked[term]);
        });
        strip.each_place([=](i64 cell, i64 at, i64) { by_table[at] = T(running[cell]); });
    } else {
        if (job.how == MEAN)
            strip.each_place([=](i64, i64 at, i64 terms) { by_table[at] /= T(math::at_least<i64>(terms + self, 1)); });
        strip.each_term([=](i64, i64 at, i64 term) { by_picked[term] = by_table[at]; });
    }
    if (!self) strip.each_place([=](i64, i64 at, i64 terms) { by_table[at] = kept_if(terms == 0, by_table[at]); });
}

void merge_strips(void* data, int64_t begin, int64_t end, char* scratch) {
    const Merge& job = *(Merge*)data;
    for (i64 unit = begin; unit < end; unit++) {
        if (job.by_table) with_float(job.dtype, [&](auto t) { unmerge_strip<decltype(t)>(job, {job, unit, scratch}); });
        else with_number(job.dtype, [&](auto t) { merge_strip<decltype(t)>(job, {job, unit, scratch}); });
    }
}

}  // namespace
