// The innermost loops, as the Cython drivers see them: one table for each dtype. Those that we do not compute in
// have casts, copies, and some maps and folds.
#pragma once
#include <stdint.h>

#include "../../scalar/spans.h"
#include "dtype_table.h"

// A product is summed in chains of DG_CHAIN terms, on every CPU. Changing that changes results.
enum { DG_CHAIN = 256, DG_REDUCTIONS = 6, DG_DISTRIBUTIONS = 5 };

// Memory that a later step will touch: `runs` runs of `bytes`, which lie `step` apart. Each register tile asks for
// `pace` more lines of it, and they arrive while the multipliers are busy.
struct Ahead {
    const char* run;
    int64_t runs, bytes, step, done, pace;
};

// c = initial + a b for a block of any size, a register tile at a time. Offsets and steps count elements.
struct Tile {
    const char* a;
    const int64_t* row_offsets;    // where each row of a starts; null means row * a_row
    const int64_t* depth_offsets;  // where each k lies within a row; null means k * a_depth. Without
                                   // `row_offsets`, where each row of b lies, and b_step is 0.
    int64_t a_row, a_depth;
    const char* b;  // whole vectors must be readable
    int64_t b_step, b_panel;  // to the next k, and to the next tile_columns columns
    char* c;
    int64_t c_step;
    const char* initial;  // may be null, a bias with step 0, or c
    int64_t initial_step;
    int64_t rows, columns, depth;
    Ahead* ahead = nullptr;  // two of them
};

// One of Winograd's transforms, between a square of points and 36 coefficients. Each is a run of `lanes` channels.
struct Transform {
    char* points[36];
    char* coefficients;
    int64_t step, lanes;
    int64_t repeats, points_step, coefficients_step;
    const char* bias;  // for the output only; may be null
};

// Some columns of one row of a `Recurrence`. The gates lie `width` apart.
struct CellRow {
    char *gates, *previous, *memory, *outputs, *hidden, *cell, *gates_gradient, *memory_gradient;
    int64_t width, columns;
};

// Attention's scores for at most DG_STRIP queries. The number of columns is a multiple of that too.
enum { DG_STRIP = 16 };
struct Scores {
    char* data;
    int64_t rows, columns, step;
    double scale;
};

// The class of each of some rows of scores.
struct Labels {
    const int64_t* targets;
    int64_t rows, classes, ignored;
};

struct Plane {
    const Span* spans[3];
    int64_t input[3], output[3], dilation[3];
    int64_t size, stride, padding;  // along a row; a stride of 0 means adaptive windows
    double divisor;  // 0 means the product of the spans' shares
};

// Adds `count` runs of `width` elements to the rows that their indices name, if those lie in [low, high).
struct Scatter {
    char* table;
    const char* source;
    const int64_t* index;
    int64_t step, index_step, count, width, low, high;
    double* totals;  // null, or room to add up those rows in float64
};

// Along the middle of (outer, length, inner). A `real` signal's spectrum has length / 2 + 1 bins. `roots` has the powers
// of the root of unity that suits the length and the direction.
struct Fourier {
    char* out;
    const char *x, *roots;
    int64_t length, inner;
    double scale;
    bool inverse, real;
};

// out = matrix @ x, where the matrix is `height` by `depth` and x is `depth` by `width`. In a sampled product `rows`
// has each entry's row, not each row's first entry, and `values` is the dense left factor.
struct SparseProduct {
    char* out;
    const int64_t *rows, *columns;
    const char *values, *x;
    int64_t height, depth, width;
};

struct StridedMatrix {
    const char* data;
    int64_t row, column;  // steps
};

// The p-norm distances from the `rows` of a to the `others` of b or, with `grad`, their gradient for a. `out` is dense.
struct Pairs {
    char* out;
    StridedMatrix a, b, grad, distances;
    int64_t rows, others, features;
    double p;
};

struct Drawing {
    uint64_t seed, number;
    double reals[4];
    int64_t low;
    uint64_t range;
};

typedef void (*MapLoop)(char* out, const char* const* inputs, const double* params, int64_t n);
typedef void (*UpdateLoop)(char* const* arrays, const double* coefficients, int64_t n);
typedef void (*CastLoop)(char* out, int64_t out_step, const char* source, int64_t source_step, int64_t n);
// Folds the rows of a matrix into one total for each column. With `first`, the totals hold nothing yet. Either the
// elements of a row lie side by side and rows lie `step` apart, or with a step of 0 the columns lie end to end.
typedef void (*FoldLoop)(char* totals, const char* data, int64_t rows, int64_t columns, int64_t step, bool first);
typedef void (*SparseLoop)(const SparseProduct*, int64_t begin, int64_t end);
typedef void (*FourierLoop)(const Fourier*, int64_t first, int64_t count, char* scratch);
typedef void (*DrawLoop)(char* out, const Drawing* drawing, int64_t begin, int64_t n);

struct Loops {
    int64_t itemsize;
    const MapLoop* map;
    const MapLoop* map_by_value;  // reads one element of its second input; null for most kernels, and for integers
    const UpdateLoop* update;
    CastLoop load[DG_DTYPES], store[DG_DTYPES];
    void (*copy_matrix)(char* out, int64_t out_row, int64_t out_column, const char* source, int64_t row, int64_t column,
                        int64_t rows, int64_t columns);
    FoldLoop fold[DG_REDUCTIONS];
    bool (*all_finite)(const char* x, int64_t n);

    int64_t tile_rows, tile_columns, vector_lanes;
    void (*tile)(const Tile*);
    void (*lanewise_tile)(const Tile*);
    void (*dots)(const Tile*);
    void (*sweep)(const Tile*);
    SparseLoop sparse_multiply, sampled_multiply;
    FourierLoop fourier;
    void (*transform[5])(const Transform*);
    void (*cell_forward[4])(const CellRow*);
    void (*cell_backward[4])(const CellRow*);
    // The first query sees `first_keys`, and each later one sees one more, up to `keys`.
    void (*attention_weights)(const Scores*, const char* bias, int64_t bias_step, int64_t keys, int64_t first_keys);
    void (*attention_gradient)(const Scores* g, const char* weights);

    void (*softmax)(char* y, const char* x, int64_t rows, int64_t n, bool logarithm);
    void (*softmax_gradient)(char* dx, const char* g, const char* y, int64_t n, bool logarithm);
    void (*softmax_columns)(char* out, const char* g, const char* x, int64_t rows, int64_t step, int64_t n,
                            bool logarithm);
    void (*cross_entropy)(char* losses, double* stats, const char* x, const Labels*);
    void (*cross_entropy_gradient)(char* dx, const char* g, const double* stats, const char* x, const Labels*);
    void (*moments)(double* stats, const char* x, int64_t rows, int64_t row_step, int64_t n);
    void (*layer_norm)(char* y, const char* x, const char* weight, const char* bias, const double* stats, double eps,
                       int64_t n);
    void (*layer_norm_gradient)(char* dx, char* sums, const char* g, const char* x, const char* weight,
                                const double* stats, double eps, int64_t n);
    void (*batch_norm)(char* y, const char* x, const char* weight, const char* bias, const double* stats, double eps,
                       int64_t rows, int64_t row_step, int64_t n);
    void (*batch_norm_gradient)(char* dx, char* dweight, char* dbias, const char* g, const char* x, const char* weight,
                                const double* stats, double eps, int64_t rows, int64_t row_step, int64_t n);

    void (*max_pool)(char* y, int64_t* positions, const char* x, const Plane* plane, int64_t planes);
    void (*average_pool)(char* y, char* x, const Plane* plane, int64_t planes, bool backward);

    DrawLoop draw[DG_DISTRIBUTIONS];
    void (*dropout)(char* y, const char* x, const Drawing* drawing, int64_t begin, int64_t n);

    int64_t (*extreme)(const char* x, int64_t n, bool largest);
    void (*argsort)(int64_t* order, int64_t wanted, const char* x, int64_t n, bool descending, char* scratch);
    void (*scatter_add)(const Scatter*);
    void (*scatter_lines)(const Scatter* first, int64_t lines, int64_t line_step);  // the step is the index's
    void (*pair_panel)(const Pairs*, int64_t first, int64_t begin, int64_t end, char* scratch);
};

// Each of an instruction set's modules fills in its entries.
typedef void (*InstallLoops)(Loops tables[DG_DTYPES]);
