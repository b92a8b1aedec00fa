// Householder's QR factorization, without blocks, in LAPACK's format. A row here is a column of the user's matrix.
#pragma once
#include "elements.h"

namespace {

// The sum of conj(x) y, over 128 bytes of lanes on every instruction set, and then over the leftover elements in order.
template <class T>
DG_INLINE T inner_product(const T* x, const T* y, int64_t n) {
    constexpr int LANES = 128 / sizeof(T), FEWER = LANES / 4;
    T total = 0;
    int64_t j = 0;
    if (n >= FEWER) {
        T sums[LANES] = {};
        for (; j + LANES <= n; j += LANES)
            for (int lane = 0; lane < LANES; lane++) sums[lane] = sums[lane] + conjugate(x[j + lane]) * y[j + lane];
        T fewer[FEWER];
        for (int lane = 0; lane < FEWER; lane++)
            fewer[lane] = (sums[lane] + sums[lane + 2 * FEWER]) + (sums[lane + FEWER] + sums[lane + 3 * FEWER]);
        for (; j + FEWER <= n; j += FEWER)
            for (int lane = 0; lane < FEWER; lane++) fewer[lane] = fewer[lane] + conjugate(x[j + lane]) * y[j + lane];
        for (int lane = 0; lane < FEWER; lane += 2) total = total + (fewer[lane] + fewer[lane + 1]);
    }
    for (; j < n; j++) total = total + conjugate(x[j]) * y[j];
    return total;
}

// Applies I - tau v v^H to each row. The first element of v counts as 1.
template <class T>
__attribute__((noinline)) void reflect(T* x, int64_t step, int64_t rows, int64_t length, const T* v, T tau) {
    if (tau == T(0)) return;
    for (int64_t i = 0; i < rows; i++, x += step) {
        const T amount = tau * (x[0] + inner_product(v + 1, x + 1, length - 1));
        x[0] = x[0] - amount;
        subtract_multiple(x + 1, amount, v + 1, length - 1);
    }
}

// Leaves in x its image under the reflection that clears all but its first element, and the rest of v. Gives tau.
template <class T>
T make_reflection(T* x, int64_t length) {
    using R = Real<T>;
    constexpr int PARTS = 1 + IS_COMPLEX<T>;
    constexpr R SMALL = sizeof(R) == 4 ? 0x1p-70 : 0x1p-600, LARGE = 1 / SMALL;
    R *parts = (R*)x, scale = 1, beside = inner_product(parts + 1, parts + 1, length * PARTS - 1);
    if (const R squares = parts[0] * parts[0] + beside; !(beside > SMALL && squares < LARGE)) {
        R largest = 0;
        for (int64_t j = 1; j < length * PARTS; j++) largest = math::maximum(largest, math::fabs(parts[j]));
        if (largest == 0) return 0;
        // A power of two brings the squares into range, and changes no digit.
        largest = math::maximum(largest, math::fabs(parts[0]));
        if (largest < R(math::INF)) scale = __builtin_ldexp(1.0, __builtin_ilogb(largest));
        divide(parts, scale, length * PARTS);
        beside = inner_product(parts + 1, parts + 1, length * PARTS - 1);
    }
    const R image = -math::copysign(math::sqrt(parts[0] * parts[0] + beside), parts[0]);
    const T first = x[0] - T(image);
    divide(x + 1, first, length - 1);
    x[0] = image * scale;
    return on_parts(first, [&](R part) { return -part / image; });
}

template <class T>
void qr(char* data, int64_t step, int64_t rows, int64_t length, char* tau) {
    T* x = (T*)data;
    for (int64_t k = 0; k < rows && k < length; k++, x += step + 1) {
        const T factor = ((T*)tau)[k] = make_reflection(x, length - k);
        reflect(x + step, step, rows - k - 1, length - k, x, conjugate(factor));
    }
}

// Turns rows of the identity into those of Q^T. The vectors lie as `qr` left them, with the same step.
template <class T>
void form_q(char* data, int64_t step, int64_t rows, int64_t length, const char* vectors, int64_t count,
            const char* tau, int64_t tau_step) {
    for (int64_t k = count - 1; k >= 0; k--) {
        const int64_t corner = k * (step + 1);
        const T factor = ((const T*)tau)[k * tau_step];
        reflect((T*)data + corner, step, rows - k, length - k, (const T*)vectors + corner, factor);
    }
}

// Writes the ones and zeros into a copy of some vectors. `weighted` gets each tau v^H, with conj(tau) if `adjoint`.
template <class T>
void spell_out(char* data, int64_t step, int64_t rows, int64_t length, char* weighted, const char* tau,
               int64_t tau_step, bool adjoint) {
    for (int64_t k = 0; k < rows; k++) {
        T *v = (T*)data + k * step, *w = (T*)weighted + k * step, factor = ((const T*)tau)[k * tau_step];
        factor = adjoint ? conjugate(factor) : factor;
        for (int64_t j = 0; j <= k; j++) v[j] = j == k;
        DG_INDEPENDENT
        for (int64_t j = 0; j < length; j++) w[j] = factor * conjugate(v[j]);
    }
}

}  // namespace
