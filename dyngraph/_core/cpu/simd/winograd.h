// The transforms of Winograd's F(4x4, 3x3). A filter and a gradient are polynomials that are evaluated at 0, P, -P, Q,
// -Q and infinity. These points lose about a quarter as much to rounding as the customary 1 and 2.
#pragma once
#include "table.h"
#include "vector.h"

namespace {

using Floats = Vector<float>;
constexpr float P = 0.625f, Q = 1.5f;

DG_INLINE Floats plus_times(Floats sum, float factor, Floats x) { return multiply_add(broadcast(factor), x, sum); }

template <int TERMS>
struct Evaluate {
    static constexpr int IN = TERMS, OUT = 6;
    static DG_INLINE void pair(Floats* y, const Floats* x, float at) {
        Floats even = plus_times(x[0], at * at, x[2]), odd = x[1];
        if constexpr (TERMS == 4) odd = plus_times(odd, at * at, x[3]);
        y[0] = plus_times(even, at, odd);
        y[1] = plus_times(even, -at, odd);
    }
    static DG_INLINE void apply(Floats* y, const Floats* x) {
        y[0] = x[0];
        pair(y + 1, x, P);
        pair(y + 3, x, Q);
        y[5] = x[TERMS - 1];
    }
};

// The adjoint of Evaluate.
template <int TERMS>
struct Collect {
    static constexpr int IN = 6, OUT = TERMS;
    static DG_INLINE void apply(Floats* y, const Floats* x) {
        Floats p_even = x[1] + x[2], p_odd = x[1] - x[2], q_even = x[3] + x[4], q_odd = x[3] - x[4];
        y[0] = x[0] + p_even + q_even;
        y[1] = plus_times(p_odd * P, Q, q_odd);
        if constexpr (TERMS == 3) {
            y[2] = plus_times(plus_times(x[5], P * P, p_even), Q * Q, q_even);
        } else {
            y[2] = plus_times(p_even * (P * P), Q * Q, q_even);
            y[3] = plus_times(plus_times(x[5], P * P * P, p_odd), Q * Q * Q, q_odd);
        }
    }
};

// Six pixels weighted by the coefficients of each point's Lagrange polynomial.
struct Interpolate {
    static constexpr int IN = 6, OUT = 6;
    static DG_INLINE void pair(Floats* y, const Floats* x, float at, float other) {
        const float scale = 1 / (2 * at * at * (at * at - other * other));
        Floats even = plus_times(x[4], -other * other, x[2]) * scale, odd = plus_times(x[3], -other * other, x[1]);
        y[0] = plus_times(even, at * scale, odd);
        y[1] = plus_times(even, -at * scale, odd);
    }
    static DG_INLINE void apply(Floats* y, const Floats* x) {
        constexpr float SUM = P * P + Q * Q, PRODUCT = P * P * Q * Q;
        y[0] = plus_times(plus_times(x[0], -SUM / PRODUCT, x[2]), 1 / PRODUCT, x[4]);
        pair(y + 1, x, P, Q);
        pair(y + 3, x, Q, P);
        y[5] = plus_times(plus_times(x[5], -SUM, x[3]), PRODUCT, x[1]);
    }
};

// Applies a rule down the columns and then along the rows. Points are read, or else written or added to.
enum Direction { FROM_POINTS, TO_POINTS, ONTO_POINTS };

template <class Rule, Direction DIRECTION>
void transform(const Transform* job) {
    constexpr int IN = Rule::IN, OUT = Rule::OUT;
    const int64_t step = job->step;
    for (int64_t repeat = 0; repeat < job->repeats; repeat++) {
        for (int64_t lane = 0; lane < job->lanes; lane += VECTOR_BYTES / 4) {
            float* coefficients = (float*)job->coefficients + repeat * job->coefficients_step + lane;
            const int64_t offset = repeat * job->points_step + lane;
            Floats half[OUT][IN], x[IN], y[OUT];
            for (int j = 0; j < IN; j++) {
                DG_UNROLL
                for (int i = 0; i < IN; i++)
                    x[i] = load(DIRECTION == FROM_POINTS ? (float*)job->points[i * IN + j] + offset
                                                         : coefficients + (i * IN + j) * step);
                Rule::apply(y, x);
                DG_UNROLL
                for (int i = 0; i < OUT; i++) half[i][j] = y[i];
            }
            for (int i = 0; i < OUT; i++) {
                Rule::apply(y, half[i]);
                DG_UNROLL
                for (int j = 0; j < OUT; j++) {
                    float* to = DIRECTION == FROM_POINTS ? coefficients + (i * OUT + j) * step
                                                         : (float*)job->points[i * OUT + j] + offset;
                    if (DIRECTION == ONTO_POINTS) y[j] += load(to);
                    if (DIRECTION == TO_POINTS && job->bias) y[j] += load((const float*)job->bias + lane);
                    store(to, y[j]);
                }
            }
        }
    }
}

// In the order of `Kind` in winograd.pyx.
inline void install_transforms(Loops* loops) {
    loops->transform[0] = transform<Interpolate, FROM_POINTS>;
    loops->transform[1] = transform<Evaluate<3>, FROM_POINTS>;
    loops->transform[2] = transform<Collect<4>, TO_POINTS>;
    loops->transform[3] = transform<Evaluate<4>, FROM_POINTS>;
    loops->transform[4] = transform<Collect<3>, ONTO_POINTS>;
}

}  // namespace
