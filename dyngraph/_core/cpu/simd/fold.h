// Reductions. Floats accumulate in double over a fixed number of lanes, so no register width shows in a result.
#pragma once
#include <type_traits>

#include "../../scalar/folds.h"
#include "table.h"
#include "vector.h"

namespace {

constexpr int LANES = 16;

// Joins each lane with that half a vector on, until one is left.
template <class Rule, class A, class V>
DG_INLINE A join_lanes(V vector) {
    constexpr int HALF = sizeof(V) / sizeof(A) / 2;
    if constexpr (HALF == 1) {
        return Rule::join(A(vector[0]), A(vector[1]));
    } else {
        Vector<A, sizeof(V) / 2> halves[2];
        __builtin_memcpy(halves, &vector, sizeof(V));
        return join_lanes<Rule, A>(Rule::join(halves[0], halves[1]));
    }
}

// The same for the lanes of COUNT vectors.
template <class Rule, class A, int COUNT, class V>
DG_INLINE A join_vectors(V* vectors) {
    if constexpr (COUNT == 1) {
        return join_lanes<Rule, A>(*vectors);
    } else {
        DG_UNROLL
        for (int v = 0; v < COUNT / 2; v++) vectors[v] = Rule::join(vectors[v], vectors[v + COUNT / 2]);
        return join_vectors<Rule, A, COUNT / 2>(vectors);
    }
}

// Joins term(0) to term(n - 1), for n > 0: whole groups lane by lane, the lanes in a tree, then the rest in order.
template <class Rule, int LANES = LANES, class Term>
DG_INLINE auto fold_terms(int64_t n, Term term) {
    using A = decltype(term(0));
    A total;
    int64_t i = 1;
    if (n < LANES) {
        __asm__("");  // if both branches shared the first term, its group would be put together lane by lane
        total = term(0);
    } else {
        A lanes[LANES];
        for (int lane = 0; lane < LANES; lane++) lanes[lane] = term(lane);
        for (i = LANES; i + LANES <= n; i += LANES) {
            // Left as a loop, this vectorises; unrolled first, it often does not.
            _Pragma("GCC unroll 8")
            for (int lane = 0; lane < LANES; lane++) lanes[lane] = Rule::join(lanes[lane], term(i + lane));
        }
        DG_UNROLL
        for (int width = LANES / 2; width; width /= 2)
            for (int lane = 0; lane < width; lane++) lanes[lane] = Rule::join(lanes[lane], lanes[lane + width]);
        total = lanes[0];
    }
    for (; i < n; i++) total = Rule::join(total, term(i));
    return total;
}

constexpr int64_t SUMMED_BLOCK = 512;

// For a fused kernel's terms, whose size is moderate: a block is added in their own type, and the blocks in double.
template <class Term>
DG_INLINE double sum_terms(int64_t n, Term term) {
    double total = 0;
    for (int64_t begin = 0; begin < n; begin += SUMMED_BLOCK)
        total += fold_terms<Sum>(math::at_most(n - begin, SUMMED_BLOCK), [&](int64_t i) { return term(begin + i); });
    return total;
}

constexpr int DOUBLES = VECTOR_BYTES / 8;

// Adds `rows` rows of COLUMNS floats to as many totals, in order. As many floats at `ahead` are fetched meanwhile.
template <int COLUMNS>
DG_INLINE void add_rows(double* totals, const float* x, int64_t rows, int64_t row_step, const float* ahead = nullptr) {
    Vector<double> sums[COLUMNS / DOUBLES];
    DG_UNROLL
    for (int v = 0; v < COLUMNS / DOUBLES; v++) sums[v] = load(totals + v * DOUBLES);
    for (int64_t row = 0; row < rows; row++, x += row_step) {
        for (int i = 0; ahead && i < COLUMNS; i += 16) __builtin_prefetch(ahead + row * COLUMNS + i);
        DG_UNROLL
        for (int v = 0; v < COLUMNS / DOUBLES; v++) sums[v] = add_widened(sums[v], x + v * DOUBLES);
    }
    DG_UNROLL
    for (int v = 0; v < COLUMNS / DOUBLES; v++) store(totals + v * DOUBLES, sums[v]);
}

// The commonest fold, with explicit vectors. A long line is folded as rows of 32.
constexpr int WIDE = 2 * LANES;

DG_INLINE double add_float_line(double total, const float* x, int64_t n) {
    Vector<double> sums[WIDE / DOUBLES];
    DG_UNROLL
    for (auto& sum : sums) sum = broadcast(-0.0);
    int64_t i = 0;
    for (; i + WIDE <= n; i += WIDE) {
        DG_UNROLL
        for (int v = 0; v < WIDE / DOUBLES; v++) sums[v] = add_widened(sums[v], x + i + v * DOUBLES);
    }
    for (total += join_vectors<Sum, double, WIDE / DOUBLES>(sums); i < n; i++) total += x[i];
    return total;
}

inline void add_float_rows(double* totals, const float* x, int64_t rows, int64_t columns, int64_t row_step) {
    for (int64_t row = 0; row < rows; row += 8, x += 8 * row_step) {
        const int64_t count = math::at_most<int64_t>(rows - row, 8);
        int64_t j = 0;
        // Short rows lie end to end, so the next eight are fetched in the order of their addresses.
        for (; row_step < 1024 && j + WIDE <= columns; j += WIDE)
            add_rows<WIDE>(totals + j, x + j, count, row_step, x + 8 * (row_step + j));
        for (; j + WIDE <= columns; j += WIDE) add_rows<WIDE>(totals + j, x + j, count, row_step);
        for (; j + DOUBLES <= columns; j += DOUBLES) add_rows<DOUBLES>(totals + j, x + j, count, row_step);
        for (; j < columns; j++) {
            double total = totals[j];
            for (int64_t i = 0; i < count; i++) total += x[i * row_step + j];
            totals[j] = total;
        }
    }
}

template <class Rule>
constexpr bool IS_EXTREME = std::is_same_v<Rule, Maximum> || std::is_same_v<Rule, Minimum>;

// Counts the bytes that are not zero.
struct Count : Sum {
    template <class A> static DG_INLINE A term(A x) { return x != 0; }
};

// A line of at most a chunk. An extreme needs no wider type.
template <class Rule, class T>
DG_INLINE typename TotalOf<T>::type fold_line(const T* x, int64_t n) {
    using Term = std::conditional_t<IS_EXTREME<Rule>, T, typename TotalOf<T>::type>;
    if constexpr (std::is_integral_v<T> && std::is_same_v<Rule, Product>) {
        // Vectors are slow to multiply 64 bits, so the compiler is kept from them.
        Term a = 1, b = 1, c = 1, d = 1;
        int64_t i = 0;
        for (; i + 4 <= n; i += 4) {
            a *= x[i], b *= x[i + 1], c *= x[i + 2], d *= x[i + 3];
            __asm__("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
        }
        for (; i < n; i++) a *= x[i];
        return a * b * (c * d);
    } else if constexpr (std::is_integral_v<T>) {
        // The order is free.
        using Whole = std::conditional_t<std::is_same_v<Rule, Count>, unsigned short, Term>;
        Whole total = IS_EXTREME<Rule> ? x[0] : 0;
        for (int64_t i = 0; i < n; i++) total = Rule::join(total, Rule::term(Whole(x[i])));
        return total;
    } else {
        // Twice the lanes keep the adders busy on a long line.
        auto term = [&](int64_t i) { return Rule::term(Term(x[i])); };
        return n < 16 * LANES ? fold_terms<Rule>(n, term) : fold_terms<Rule, 2 * LANES>(n, term);
    }
}

template <class T, class Rule>
void fold_loop(char* totals, const char* data, int64_t rows, int64_t columns, int64_t step, bool first) {
    using A = typename TotalOf<T>::type;
    A* __restrict total = (A*)totals;
    const T* __restrict x = (const T*)data;
    if constexpr (std::is_same_v<T, float> && std::is_same_v<Rule, Sum>) {
        if (rows >= (step ? 4 : 4 * LANES)) {
            for (int64_t j = 0; first && j < columns; j++) total[j] = -0.0;
            if (step) return add_float_rows(total, x, rows, columns, step);
            for (int64_t j = 0; j < columns; j++) total[j] = add_float_line(total[j], x + j * rows, rows);
            return;
        }
    }
    if (step == 0) {
        for (int64_t j = 0; j < columns; j++) {
            const A part = fold_line<Rule>(x + j * rows, rows);
            total[j] = first ? part : Rule::join(total[j], part);
        }
        return;
    }
    int64_t row = 0;
    if (first) {
        for (int64_t j = 0; j < columns; j++) total[j] = Rule::term(A(x[j]));
        row = 1;
    }
    // Four rows a pass, in order: the totals make a quarter of the trips through memory and get the same bits.
    for (; row + 4 <= rows; row += 4) {
        for (int64_t j = 0; j < columns; j++) {
            const T *at = x + row * step + j, a = at[0], b = at[step], c = at[2 * step], d = at[3 * step];
            auto with = [](A value, T next) DG_LAMBDA { return Rule::join(value, Rule::term(A(next))); };
            if constexpr (IS_EXTREME<Rule>) total[j] = with(total[j], Rule::join(Rule::join(a, b), Rule::join(c, d)));
            else total[j] = with(with(with(with(total[j], a), b), c), d);
        }
    }
    for (; row < rows; row++)
        for (int64_t j = 0; j < columns; j++) total[j] = Rule::join(total[j], Rule::term(A(x[row * step + j])));
}

template <class T>
bool all_finite(const char* data, int64_t n) {
    const T* x = (const T*)data;
    // The difference is a zero, of either sign, or a NaN.
    std::conditional_t<sizeof(T) == 4, u32, u64> bits = 0;
    _Pragma("GCC unroll 4")
    for (int64_t i = 0; i < n; i++) bits |= bits_as<decltype(bits)>(x[i] - x[i]);
    return bits << 1 == 0;
}

// In the order of `Reduction` in backend.pxd. `void` leaves one out.
template <class T, class... Rules>
void install_folds(Loops* loops) {
    FoldLoop* fold = loops->fold;
    auto install = [&](auto* rule) {
        if constexpr (!std::is_same_v<decltype(rule), void*>) *fold = fold_loop<T, std::decay_t<decltype(*rule)>>;
        fold++;
    };
    (install((Rules*)nullptr), ...);
}

}  // namespace
