# The interface of a back end: the entries of tables/kernels.py, and the structs that they take.

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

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
    LOG_NORMAL, CAUCHY  # computed in float64, whatever the result's dtype

cdef enum Sampler:
    BERNOULLI, LOG_GAMMA, POISSON, BINOMIAL

# What a scatter does with the terms that meet in one place.
cdef enum Merging:
    LAST_TERM, SUM_OF_TERMS, MEAN_OF_TERMS, PRODUCT_OF_TERMS, LARGEST_TERM, SMALLEST_TERM

cdef enum Statistic:
    AT_RANK, MEDIAN, MEDIAN_OF_NUMBERS, MOST_FREQUENT

# Which factor of a product is a gradient, whose zeros must add nothing even against an infinity or a NaN.
cdef enum Chained:
    NEITHER, LEFT, RIGHT


# Without a constructor of its own, each new tensor would have its unused dimensions cleared.
cdef extern from * nogil:
    """
    struct DgView {
        char* data;
        struct DgBackend* backend;
        int dtype;
        DgLayout layout;
        DgView() {}
    };
    """
    ctypedef struct View "DgView":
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


# One parameter's dense arrays, in the order of its update rule, and then NULLs. The second is the gradient.
cdef struct Step:
    const View* arrays[MAX_ARRAYS]


# softmax(scale * query @ key.T + bias) @ value, in one dtype. Leading dimensions broadcast to the result's.
cdef struct Attention:
    const View* query
    const View* key
    const View* value
    const View* bias  # may be NULL; of the compute dtype, and its rows are contiguous
    bint causal
    double scale
    Draw dropout  # of the weights, as if they were one dense tensor


cdef enum CellKind:
    TANH_CELL, RELU_CELL, GRU_CELL, LSTM_CELL


# A recurrent cell's run. Views are dense, and as wide as `weight` unless they have gates.
cdef struct Recurrence:
    CellKind kind
    bint reverse
    int64_t steps
    const View* weight  # (gates * width, width)
    const View* bias  # of a GRU's last hidden product; may be NULL
    const View* gates  # the input's products, which become the gates' values
    const View* previous  # each row's hidden state before its step
    const View* memory  # each row's cell state before its step, or a GRU's last hidden product
    # Backward holds the gradients of these three in their places.
    const View* outputs
    const View* hidden  # the first state, which becomes the last
    const View* cell
    # Only backward uses these.
    const View* gates_gradient
    const View* memory_gradient  # of a GRU


include "table_backend.pxi"

# Each module of these back ends enters its kernels here.
cdef Backend cpu
cdef Backend meta
# Those two, and each GPU's once it has been opened.
cdef vector[Backend*] backends

cdef Backend* parse_device(str op, object device, Backend* default) except NULL
cdef list described(const View** views, int count, str interface, bint read_only, object owner)


cdef inline char* read(str op, const View* view, bint lasting) except? NULL:
    """The only way to a view's memory for code that is not a kernel."""
    return <char*>view.backend.read(op, view, lasting)


cdef inline int64_t own_address(str op, const View* x, bint lasting) except -1:
    """The entry `read` of a device with memory."""
    return <int64_t>x.data
