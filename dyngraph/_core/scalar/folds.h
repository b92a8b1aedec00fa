// What reductions, sorting and the norms do with single values.
#pragma once
#include "complex.h"

namespace {

template <class T>
struct TotalOf {
    using type = double;
};
#define DG_WHOLE(T) \
    template <> \
    struct TotalOf<T> { \
        using type = i64; \
    };
DG_WHOLE(i64) DG_WHOLE(i32) DG_WHOLE(short) DG_WHOLE(signed char) DG_WHOLE(unsigned char)
#undef DG_WHOLE

template <class R>
struct TotalOf<Complex<R>> {
    using type = Complex<R>;
};

struct Sum {
    template <class A> static DG_INLINE A term(A x) { return x; }
    template <class A> static DG_INLINE A join(A a, A b) { return a + b; }
};
struct SumOfSquares : Sum {
    template <class A> static DG_INLINE A term(A x) { return x * x; }
};
struct SumOfMagnitudes : Sum {
    template <class A> static DG_INLINE A term(A x) { return math::fabs(x); }
};
struct Product : Sum {
    template <class A> static DG_INLINE A join(A a, A b) { return a * b; }
};
struct Maximum : Sum {
    template <class A> static DG_INLINE A join(A a, A b) { return math::maximum(a, b); }
};
struct Minimum : Sum {
    template <class A> static DG_INLINE A join(A a, A b) { return math::minimum(a, b); }
};

// A softmax's maximum. A NaN may get lost here, since it reaches the sum of exponentials anyway.
struct Peak {
    template <class A> static DG_INLINE A join(A a, A b) { return math::at_least(a, b); }
};

// A gradient times a slope that may be infinite or NaN.
template <class T>
DG_INLINE T chained(T g, T slope) {
    return g == 0 ? T(0) : g * slope;
}

// A NaN sorts after every number.
template <class T>
DG_INLINE bool before(T a, T b) {
    return (a < b) | ((b != b) & (a == a));
}

// The first place in [low, high) where `holds` is false, given that it stays false from there.
template <class Test>
DG_INLINE i64 first_failure(i64 low, i64 high, Test holds) {
    while (low < high) {
        i64 middle = (low + high) / 2;
        if (holds(middle)) low = middle + 1;
        else high = middle;
    }
    return low;
}

template <class T>
DG_INLINE i64 insertion_point(const T* sorted, i64 length, T value, bool right) {
    return first_failure(0, length,
                         [&](i64 i) { return right ? !before(value, sorted[i]) : before(sorted[i], value); });
}

// From `stats`, which holds a mean and a variance.
template <class T>
struct Standardize {
    T mean, rest, scale;  // `rest` is what rounding took off the mean
    DG_INLINE Standardize(const double* stats, double eps)
        : mean(T(stats[0])), rest(T(stats[0] - mean)), scale(T(1 / math::sqrt(stats[1] + eps))) {}
    DG_INLINE T operator()(T x) const { return (x - mean - rest) * scale; }
    // The sum of g times the standardised x, from the sums of g (x - mean) and of g. Adding up standardised values
    // would add up the same rounding of `rest` each time.
    DG_INLINE double moment(double centred, double total) const {
        return chained(centred - chained(total, double(rest)), double(scale));
    }
};

}  // namespace
