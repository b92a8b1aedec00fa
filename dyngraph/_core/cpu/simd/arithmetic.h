// Runs a list of arithmetic instructions over rows, with the value at hand in registers. `compile` makes the lists.
#pragma once
#include "extension.h"

#include "instructions.h"
#include "vector.h"

namespace {

constexpr int ACCUMULATORS = VECTOR_BYTES == 64 ? 16 : 8;
constexpr int BYTES_AHEAD = 3072;

// All instructions, on COUNT vectors of BYTES from `start` on.
template <class T, int COUNT, int BYTES>
DG_INLINE void run_instructions(const Instruction* next, const Instruction* end, int64_t row, int64_t start) {
    using V = Vector<T, BYTES>;
    constexpr int WIDTH = BYTES / sizeof(T);
    V values[COUNT] = {};
    for (; next != end; next++) {
        T* const first = (T*)(next->data + row * next->step);
        T* const operand = first + start;
#define DG_EACH(statement) \
    DG_UNROLL for (int i = 0; i < COUNT; i++) { \
        V& a = values[i]; \
        statement; \
    } \
    break;
#define DG_BINARY(code, formula) \
    case code: DG_EACH(const V b = load<BYTES>(operand + i * WIDTH); a = formula) \
    case code + DG_BY_VALUE: { \
        const V b = *first - V{}; \
        DG_EACH(a = formula) \
    }
        switch (next->code) {
            DG_BINARY(DG_LOAD, b)
            DG_BINARY(DG_ADD, a + b)
            DG_BINARY(DG_SUBTRACT, a - b)
            DG_BINARY(DG_SUBTRACT_FROM, b - a)
            DG_BINARY(DG_MULTIPLY, a * b)
            DG_BINARY(DG_DIVIDE, a / b)
            DG_BINARY(DG_DIVIDE_INTO, b / a)
            DG_BINARY(DG_CHAIN_TO, a == 0 ? V{} : a * b)
            DG_BINARY(DG_CHAIN_FROM, b == 0 ? V{} : b * a)
            case DG_NEGATE: DG_EACH(a = -a)
            case DG_SQUARE: DG_EACH(a = a * a)
            case DG_STORE: DG_EACH(store(operand + i * WIDTH, a))
            case DG_PREFETCH:
                DG_UNROLL
                for (int i = 0; i < COUNT * BYTES; i += 64) __builtin_prefetch((char*)operand + BYTES_AHEAD + i);
                break;
            default: __builtin_unreachable();
        }
#undef DG_BINARY
#undef DG_EACH
    }
}

template <class T, int COUNT, int BYTES = VECTOR_BYTES>
DG_INLINE void run_while_whole(const Instruction* first, int64_t count, int64_t row, int64_t& start, int64_t n) {
    constexpr int64_t LENGTH = COUNT * BYTES / sizeof(T);
    for (; start + LENGTH <= n; start += LENGTH) run_instructions<T, COUNT, BYTES>(first, first + count, row, start);
}

template <class T>
void run_arithmetic(const Instruction* instructions, int64_t count, int64_t rows, int64_t n) {
    for (int64_t row = 0; row < rows; row++) {
        int64_t start = 0;
        run_while_whole<T, ACCUMULATORS>(instructions, count, row, start, n);
        run_while_whole<T, ACCUMULATORS / 2>(instructions, count, row, start, n);
        run_while_whole<T, 1>(instructions, count, row, start, n);
        run_while_whole<T, 1, sizeof(T)>(instructions, count, row, start, n);
    }
}

void install(ArithmeticLoop* loops) {
    loops[0] = run_arithmetic<float>;
    loops[1] = run_arithmetic<double>;
}

}  // namespace
