# All that operations know of a device. Kernels take plain arguments, are called with the GIL, and trust their caller
# to have checked shapes and dtypes. "Dense" means contiguous and of one compute dtype.

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from .dtypes cimport Scalar
from .layout cimport Layout

cdef enum:
    MAX_INPUTS = 4
    MAX_PARAMS = 3
    MAX_ARRAYS = 5
    MAX_COEFFICIENTS = 12

cdef enum Reduction:
    SUM, SUM_OF_SQUARES, SUM_OF_MAGNITUDES, PRODUCT, MAXIMUM, MINIMUM

cdef enum Distribution:
    UNIFORM, NORMAL, EXPONENTIAL, TRUNCATED_NORMAL, INTEGER

# Which factor of a product is a gradient, whose zeros must add nothing even against an infinity or a NaN.
cdef enum Chained:
    NEITHER, LEFT, RIGHT


cdef struct View:
    char* data
    Backend* backend
    int dtype
    Layout layout


# One kernel of the pointwise table. Inputs broadcast to `out`, and may be `out` itself but not overlap it otherwise.
cdef struct Map:
    int kernel
    int dtype  # to compute in
    bint predicate  # the kernel yields bools
    int count
    const View* out
    const View* inputs[MAX_INPUTS]  # NULL stands for the scalar in that place
    Scalar scalars[MAX_INPUTS]
    double params[MAX_PARAMS]


# A window that slides along three spatial axes; operations with fewer pad the front with axes of size 1.
cdef struct Sliding:
    int64_t size[3]
    int64_t stride[3]
    int64_t padding[3]  # before the first element; negative skips elements. The output's size settles the far end.
    int64_t dilation[3]
    Chained chained  # for a back end with `mend_product`; the image is the right factor


# Neighbouring dimensions, from `first` up to `end`, that an index treats as one in row-major order.
cdef struct Span:
    int first, end


cdef struct Pooling:
    Sliding window
    bint adaptive  # windows divide the input evenly, and `window` is unused
    bint count_padding
    double divisor  # 0 for the window's size


cdef struct Draw:
    uint64_t seed
    uint64_t number  # the generator's counter
    double reals[4]  # the distribution's parameters
    int64_t low
    uint64_t range


# One parameter's dense arrays, in the order of its update rule.
cdef struct Step:
    char* arrays[MAX_ARRAYS]
    int64_t count
    int dtype


# softmax(scale * query @ key.T + bias) @ value, in one compute dtype. Leading dimensions broadcast to the result's.
cdef struct Attention:
    const View* query
    const View* key
    const View* value
    const View* bias  # may be NULL; its rows are contiguous
    bint causal
    double scale
    Draw dropout  # of the weights, as if they were one dense tensor


cdef enum CellKind:
    TANH_CELL, RELU_CELL, GRU_CELL, LSTM_CELL


# A recurrent cell's run over packed rows, `sizes[t]` of them at step t. Arrays are dense, and as wide as `weight`
# unless they have gates.
cdef struct Recurrence:
    CellKind kind
    bint reverse
    int64_t steps
    const int64_t* sizes
    const View* weight  # (gates * width, width)
    const char* bias  # of a GRU's last hidden product; may be NULL
    char* gates  # the input's products, which become the gates' values
    char* previous  # each row's hidden state before its step
    char* memory  # each row's cell state before its step, or a GRU's last hidden product
    # Backward holds the gradients of these three in their places.
    char* outputs
    char* hidden  # the first state, which becomes the last
    char* cell
    # Backward only.
    char* gates_gradient
    char* memory_gradient  # of a GRU


cdef struct Backend:
    PyObject* device
    PyObject* state  # the back end's own
    bint multiplies_halves  # `multiply` takes float16 and bfloat16 as they are

    char* (*allocate)(Backend* backend, int64_t size) except NULL
    void (*release)(Backend* backend, char* data, int64_t size) noexcept

    # Between contiguous views of one dtype and size on two devices; the CPU has none. `pinned` keeps the host's side
    # alive if that is page-locked, and then `non_blocking` lets the call return before the copy is done.
    int (*transfer)(const View* out, const View* source, object pinned, bint non_blocking) except -1

    int (*map)(const Map* job) except -1
    # Broadcasts and casts.
    int (*copy)(const View* out, const View* source) except -1
    int (*fill)(const View* out, const Scalar* value) except -1
    # Dense int64: 0, 1, 2 and so on.
    int (*count_up)(const View* out) except -1
    # Reduces the dimensions in `mask`, none of them empty. Totals are divided, and a sum of squares gives its root if
    # `root`. `out` has one element for each kept position, in order, and any dtype.
    int (*reduce)(Reduction kind, const View* out, const View* source, int mask, double divisor, bint root) except -1
    # out (+)= a @ b + bias. Leading dimensions broadcast to those of `out`, which is dense, as is a bias.
    int (*multiply)(const View* out, const View* a, const View* b, const View* bias, bint accumulate) except -1
    # A back end has one of these two. It tells at once whether contiguous float32 or float64 elements are all finite;
    # or, if that would mean waiting, it recomputes the NaNs of `out = a @ b` as `Chained` says.
    bint (*all_finite)(const View* view) except -1
    int (*mend_product)(const View* out, const View* a, const View* b, Chained chained) except -1

    # Images are (batch, channels, three axes); weights are (groups, out, in, three axes). `x` and `grad` are dense.
    int (*convolve)(
        const View* out, const View* x, const View* weight, const View* bias, const Sliding* window
    ) except -1
    int (*convolve_weight_gradient)(const View* out, const View* x, const View* grad, const Sliding* window) except -1
    # Dense (planes, three axes). Positions count within a plane.
    int (*max_pool)(const View* out, const View* positions, const View* x, const Pooling* pooling) except -1
    int (*average_pool)(const View* pooled, const View* unpooled, const Pooling* pooling, bint backward) except -1

    # Along the last dimension of dense views. `stats` has two float64 numbers a row, for the gradient.
    int (*softmax)(const View* out, const View* x, bint logarithm) except -1
    int (*softmax_gradient)(const View* out, const View* grad, const View* y, bint logarithm) except -1
    int (*cross_entropy)(
        const View* out, const View* stats, const View* x, const View* target, int64_t ignored
    ) except -1
    int (*cross_entropy_gradient)(
        const View* out, const View* grad, const View* stats, const View* x, const View* target, int64_t ignored
    ) except -1
    # Layer norm of dense (rows, features), or batch norm of dense (batch, channels, rest). `stats` has the mean and the
    # biased variance of each row or channel; `affine` gets the weight's gradient and then the bias's.
    int (*normalize)(
        const View* out, const View* stats, const View* x, const View* weight, const View* bias, double eps
    ) except -1
    int (*normalize_gradient)(
        const View* out, const View* affine, const View* grad, const View* stats, const View* x, const View* weight,
        double eps,
    ) except -1

    # `picked` is contiguous (outer, count, inner). The int64 index has that shape, or strides of 0 where it repeats.
    # An index that is out of range raises an IndexError that names `op`: at once, or at the device's next wait.
    # The table has any strides. With `back`, gather copies the other way, and the last write to a place wins.
    int (*gather)(str op, const View* picked, const View* table, Span span, const View* index, bint back) except -1
    # The table is dense (outer, length, inner). With `clear` it holds nothing yet, and counts as zeros.
    int (*scatter_add)(str op, const View* table, const View* picked, const View* index, bint clear) except -1
    # Dense int64. Negative indices count from the end; one that is out of range is an error too, and becomes -1.
    int (*wrap_indices)(str op, const View* out, const View* index, int64_t length) except -1
    # Along the last dimension of dense views. A shorter `out` gets the first part of the order.
    int (*find_extreme)(const View* out, const View* x, bint largest) except -1
    int (*argsort)(const View* out, const View* x, bint descending) except -1
    int (*cumsum)(const View* out, const View* x) except -1
    int (*search)(const View* out, const View* sorted, const View* values, bint right) except -1

    # `out` is contiguous, and of any dtype.
    int (*draw)(Distribution kind, const View* out, const Draw* draw) except -1
    int (*dropout)(const View* out, const View* x, const Draw* draw) except -1
    int (*update)(Backend* backend, int kernel, const Step* steps, int64_t count, const double* coefficients) except -1

    # Shortcuts for compositions, which may be NULL. No operand is empty.
    int (*attend)(const View* out, const Attention* job) except -1
    # `out` points at three dense gradients, with the batch dimensions of `grad`.
    int (*attend_gradient)(const View** out, const View* grad, const Attention* job) except -1
    int (*recur)(const Recurrence* job, bint backward) except -1
    # Along the middle of dense (outer, length, inner). With `grad`, the gradient, and `x` is the result.
    int (*softmax_across)(const View* out, const View* grad, const View* x, bint logarithm) except -1
    # Counts the true elements of contiguous bools, and lists their positions if there is an `out`.
    int64_t (*list_true)(const View* out, const View* mask) except -1


# Each module of the CPU back end enters its kernels here.
cdef Backend cpu

cdef Backend* parse_device(str op, object device, Backend* default) except NULL
