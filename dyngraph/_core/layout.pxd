from libc.stdint cimport int64_t

cdef extern from "layout.h" nogil:
    enum:
        MAX_DIMS "DG_MAX_RANK"

    # Assignment copies only the dimensions in use.
    ctypedef struct Shape "DgShape":
        int ndim
        int64_t sizes[MAX_DIMS]

    # Strides count elements and may be negative. `count` and `contiguous` follow from the rest: see `settle`.
    ctypedef struct Layout "DgLayout":
        int64_t count
        bint contiguous
        Shape shape
        int64_t strides[MAX_DIMS]

ctypedef int64_t DimMask  # a bit for each dimension


cdef tuple as_tuple(const Shape* shape)
cdef object as_size(const Shape* shape)
cdef int64_t parse_int(str op, str name, object value) except? -1
cdef object either(str op, str name, object value, str alias, object aliased)
cdef int parse_ints(str op, object values, Shape* result) except -1
cdef int parse_shape(str op, object values, Shape* shape) except -1
cdef int check_shape(str op, const Shape* shape) except -1
cdef int check_rank(str op, Py_ssize_t ndim) except -1
cdef int parse_dim(str op, object dim, int ndim) except -1
cdef DimMask parse_dims(str op, object dims, int ndim) except -1
cdef int broadcast_into(str op, Shape* shape, const Shape* other) except -1
cdef bint broadcasts_to(const Shape* shape, const Shape* target) noexcept nogil
cdef bint restride(const Layout* old, Layout* new) noexcept nogil


cdef inline DimMask dim_bit(int dim) noexcept nogil:
    return <DimMask>1 << dim


cdef inline bint same_shape(const Shape* a, const Shape* b) noexcept nogil:
    cdef int d
    if a.ndim != b.ndim:
        return False
    for d in range(a.ndim):
        if a.sizes[d] != b.sizes[d]:
            return False
    return True


cdef inline int64_t product(const Shape* shape, int begin, int end) noexcept nogil:
    cdef int64_t count = 1
    cdef int d
    for d in range(begin, end):
        count *= shape.sizes[d]
    return count


cdef inline Shape matrix_shape(int64_t rows, int64_t columns) noexcept nogil:
    cdef Shape shape
    shape.ndim = 2
    shape.sizes[0] = rows
    shape.sizes[1] = columns
    return shape


cdef inline Shape vector_shape(int64_t size) noexcept nogil:
    cdef Shape shape
    shape.ndim = 1
    shape.sizes[0] = size
    return shape


cdef inline void set_dense(Layout* layout, const Shape* shape) noexcept nogil:
    """Make the layout row-major, with the given shape."""
    cdef int64_t count = 1
    cdef int d
    layout.shape = shape[0]
    for d in range(shape.ndim - 1, -1, -1):
        layout.strides[d] = count
        count *= shape.sizes[d]
    layout.count = count
    layout.contiguous = True


cdef inline void settle(Layout* layout) noexcept nogil:
    """Bring `count` and `contiguous` up to date after a change of sizes or strides."""
    cdef int64_t count = 1
    cdef bint contiguous = True
    cdef int d
    for d in range(layout.shape.ndim - 1, -1, -1):
        if layout.shape.sizes[d] != 1 and layout.strides[d] != count:
            contiguous = False
        count *= layout.shape.sizes[d]
    layout.count = count
    layout.contiguous = contiguous or count == 0


cdef inline void append_dim(Layout* layout, int64_t size, int64_t stride) noexcept nogil:
    layout.shape.sizes[layout.shape.ndim] = size
    layout.strides[layout.shape.ndim] = stride
    layout.shape.ndim += 1


cdef inline void swap_dims(Layout* layout, int a, int b) noexcept nogil:
    layout.shape.sizes[a], layout.shape.sizes[b] = layout.shape.sizes[b], layout.shape.sizes[a]
    layout.strides[a], layout.strides[b] = layout.strides[b], layout.strides[a]
    settle(layout)


cdef inline int64_t broadcast_stride(const Layout* layout, int d, int ndim) noexcept nogil:
    """The stride along dimension d of `ndim`, once the layout is broadcast to that many."""
    d -= ndim - layout.shape.ndim
    return 0 if d < 0 or layout.shape.sizes[d] == 1 else layout.strides[d]


cdef inline (int64_t, int64_t) extent(const Layout* layout) noexcept nogil:
    """The offset of the lowest element, and the offset just past the highest."""
    cdef int64_t low = 0, high = 1, reach
    cdef int d
    if layout.contiguous:
        return 0, layout.count
    for d in range(layout.shape.ndim):
        reach = (layout.shape.sizes[d] - 1) * layout.strides[d]
        low += min(reach, 0)
        high += max(reach, 0)
    return low, high


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline int64_t round_up(int64_t a, int64_t b) noexcept nogil:
    return ceil_div(a, b) * b
