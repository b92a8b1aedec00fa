// Scans along the middle of (outer, length, inner). Each step of a line waits for the last, so a unit is a bundle of
// lines that go side by side: a strip of columns or, if `inner` is 1, a few rows.
#pragma once
#include <limits>

#include "../../scalar/wide.h"
#include "types.h"

namespace {

constexpr int SCAN_ROWS = 4, SCAN_COLUMNS = 256;

struct Scan {
    char* out;
    int64_t* positions;
    const char *x, *grad;
    int64_t outer, length, inner, lanes;
    int dtype;
    bool flag;  // whichever the kernel has
};

struct Bundle {
    i64 start, length, inner, lanes;

    Bundle(const Scan& job, i64 unit) : length(job.length), inner(job.inner) {
        const i64 across = inner == 1 ? job.outer : inner, bundles = (across + job.lanes - 1) / job.lanes;
        const i64 first = unit % bundles * job.lanes;
        start = inner == 1 ? first * length : unit / bundles * length * inner + first;
        lanes = math::at_most<i64>(job.lanes, across - first);
    }

    // Calls step(the line's state, the element's offset, its place in the line, its number in the bundle).
    template <class State, class Step>
    DG_INLINE void walk(bool backwards, State initial, Step step) const {
        const auto [start, length, inner, lanes] = *this;
        const i64 first = backwards ? length - 1 : 0, end = backwards ? -1 : length, direction = backwards ? -1 : 1;
        if (inner > 1) {
            State states[SCAN_COLUMNS];
            for (i64 j = 0; j < lanes; j++) states[j] = initial;
            for (i64 i = first; i != end; i += direction)
                for (i64 j = 0; j < lanes; j++) step(states[j], start + i * inner + j, i, i * lanes + j);
        } else if (lanes == SCAN_ROWS) {
            State states[] = {initial, initial, initial, initial};
            for (i64 i = first; i != end; i += direction) {
#pragma GCC unroll 4
                for (int j = 0; j < SCAN_ROWS; j++) step(states[j], start + j * length + i, i, i * SCAN_ROWS + j);
            }
        } else {
            for (i64 j = 0; j < lanes; j++) {
                State state = initial;
                for (i64 i = first; i != end; i += direction) step(state, start + j * length + i, i, j * length + i);
            }
        }
    }
};

void running_sums(void* data, int64_t begin, int64_t end, char*) {
    const Scan job = *(Scan*)data;
    with_number(job.dtype, [&](auto zero) {
        using T = decltype(zero);
        using A = typename TotalOf<T>::type;
        auto add = [out = (T*)job.out, x = (const T*)job.x](A& sum, i64 at, i64, i64) { out[at] = T(sum += x[at]); };
        for (i64 unit = begin; unit < end; unit++) Bundle(job, unit).walk(job.flag, A(0), add);
    });
}

template <class T>
struct Record {
    T value;
    i64 place;
};

template <bool LARGEST, class T>
void track_records(const Scan& job, const Bundle& bundle) {
    auto track = [out = (T*)job.out, x = (const T*)job.x, to = job.positions](Record<T>& best, i64 at, i64 i, i64) {
        const T value = x[at];
        if (__builtin_expect(!(LARGEST ? value < best.value : value > best.value), 0))
            if (best.value == best.value || value != value) best = {value, i};
        out[at] = best.value;
        to[at] = best.place;
    };
    using Limits = std::numeric_limits<T>;
    const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::min();
    const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    bundle.walk(false, Record<T>{LARGEST ? lowest : highest, 0}, track);
}

void running_extremes(void* data, int64_t begin, int64_t end, char*) {
    const Scan job = *(Scan*)data;
    with_number(job.dtype, [&](auto zero) {
        for (i64 unit = begin; unit < end; unit++)
            (job.flag ? track_records<true, decltype(zero)> : track_records<false, decltype(zero)>)(job, {job, unit});
    });
}

// A scan with a gradient has y[i] = f(y[i - 1], x[i]). `add` returns a note from which `slopes` gives those of f.
struct Slopes {
    double by_earlier, by_own;
};

template <class A>
struct RunningProduct {
    A total = 1;
    DG_INLINE A add(A x) {
        const A earlier = total;
        total *= x;
        return earlier;
    }
    DG_INLINE A value() const { return total; }
    static DG_INLINE Slopes slopes(double earlier, double x) { return {x, earlier}; }
};

// The sum is exp(peak) * (1 + rest).
struct RunningLogSum {
    double peak = -math::INF, rest = 0;

    // The note is the share of x in the new sum or, negated, that of the earlier terms: whichever is the smaller.
    DG_INLINE double add(double x) {
        if (x == -math::INF) return 0;
        const double gap = x == peak ? 0 : math::fabs(x - peak), ratio = gap > 700 ? 0 : wide::exp(-gap);
        const bool rises = x > peak;
        const double lesser = x != x ? x : choose(rises, (1 + rest) * ratio, ratio);
        rest = choose(rises, lesser, rest + lesser);
        peak = choose(rises, x, peak);
        return choose(rises, -lesser, lesser) / (1 + rest);
    }
    DG_INLINE double value() const {
        const double sum = 1 + rest;
        return peak + (wide::log(sum) + (rest - (sum - 1)) / sum);
    }
    static DG_INLINE Slopes slopes(double note, double) {
        return __builtin_signbit(note) ? Slopes{-note, 1 + note} : Slopes{1 - note, note};
    }
};

// A zero on either side wins, so that a stretch that overflows after a zero makes no NaN.
DG_INLINE double times(double a, double b) { return choose((a == 0) | (b == 0), 0.0, a * b); }

template <class Running, class T>
void scan_bundle(const Scan& job, const Bundle& bundle, double* notes) {
    T* out = (T*)job.out;
    const T *x = (const T*)job.x, *grad = (const T*)job.grad;
    if (!grad)
        return bundle.walk(false, Running(), [=](Running& running, i64 at, i64, i64) {
            running.add(x[at]);
            out[at] = T(running.value());
        });
    if constexpr (T(0.5) > 0) {
        bundle.walk(false, Running(), [=](Running& running, i64 at, i64, i64 k) { notes[k] = running.add(x[at]); });
        bundle.walk(true, 0.0, [=](double& carried, i64 at, i64, i64 k) {
            const Slopes slopes = Running::slopes(notes[k], x[at]);
            const double total = carried + grad[at];
            out[at] = T(times(total, slopes.by_own));
            carried = times(total, slopes.by_earlier);
        });
    }
}

void running_products(void* data, int64_t begin, int64_t end, char* scratch) {
    const Scan job = *(Scan*)data;
    with_number(job.dtype, [&](auto zero) {
        using T = decltype(zero);
        for (i64 unit = begin; unit < end; unit++)
            scan_bundle<RunningProduct<typename TotalOf<T>::type>, T>(job, {job, unit}, (double*)scratch);
    });
}

void running_log_sums(void* data, int64_t begin, int64_t end, char* scratch) {
    const Scan job = *(Scan*)data;
    with_float(job.dtype, [&](auto zero) {
        for (i64 unit = begin; unit < end; unit++)
            scan_bundle<RunningLogSum, decltype(zero)>(job, {job, unit}, (double*)scratch);
    });
}

}  // namespace
