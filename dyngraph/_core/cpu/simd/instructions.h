// What arithmetic.h runs. replay/arithmetic.py has the codes in the same order.
#pragma once
#include <stdint.h>

// Each of the first acts on the value at hand and a row or, with DG_BY_VALUE added, one value for the row.
enum {
    DG_LOAD, DG_ADD, DG_SUBTRACT, DG_SUBTRACT_FROM, DG_MULTIPLY, DG_DIVIDE, DG_DIVIDE_INTO, DG_CHAIN_TO, DG_CHAIN_FROM,
    DG_NEGATE, DG_SQUARE, DG_STORE, DG_PREFETCH, DG_BY_VALUE
};

struct Instruction {
    int32_t code;
    int32_t step;  // bytes from row to row
    char* data;
};

typedef void (*ArithmeticLoop)(const Instruction*, int64_t count, int64_t rows, int64_t n);
