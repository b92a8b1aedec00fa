"""Shapes and strides: reading them from arguments, broadcasting, and reshaping without a copy."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_Index
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from math import prod

from .._pytree import register_pytree_node

MAX_TENSOR_RANK = MAX_DIMS
# Far beyond any memory, yet low enough that no size in bytes or offset overflows.
cdef double MAX_ELEMENTS = 2.0 ** 56
cdef object tuple_item = tuple.__getitem__

cdef extern from *:
    """
    #define dg_new_tuple(kind, arguments) PyTuple_Type.tp_new((PyTypeObject*)(kind), arguments, NULL)
    """
    object new_tuple "dg_new_tuple"(object kind, tuple arguments)


cdef inline object tuple_new(object kind, object items):
    """`tuple.__new__`, without its checks."""
    return new_tuple(kind, (items,))


class Size(tuple):
    """A tensor's shape: a tuple that also knows its number of elements."""

    __slots__ = ()

    def __new__(cls, sizes=()):
        return tuple_new(cls, [size if type(size) is int else PyNumber_Index(size) for size in sizes])

    def numel(self):
        return prod(self)

    def __getitem__(self, index):
        item = tuple_item(self, index)
        return tuple_new(Size, item) if type(index) is slice else item

    def __add__(self, other):
        return Size(tuple.__add__(self, other)) if isinstance(other, tuple) else NotImplemented

    def __repr__(self):
        return f"{Size.__module__.partition('.')[0]}.Size({list(self)})"


register_pytree_node(Size, lambda sizes: (sizes, None), lambda sizes, _: Size(sizes))


cdef tuple as_tuple(const Shape* shape):
    # A copy, since making a tuple can run a finalizer, which can change the tensor that has this shape.
    cdef Shape kept = shape[0]
    cdef tuple sizes = PyTuple_New(kept.ndim)
    cdef object size
    for d in range(kept.ndim):
        size = kept.sizes[d]
        Py_INCREF(size)
        PyTuple_SET_ITEM(sizes, d, size)
    return sizes


cdef object as_size(const Shape* shape):
    return tuple_new(Size, as_tuple(shape))


cdef int64_t parse_int(str op, str name, object value) except? -1:
    cdef int overflow = 0
    if type(value) is not int:
        if type(value) is bool or not PyIndex_Check(value):
            raise TypeError(f"{op}: {name} must be an integer, got {value!r}")
        value = PyNumber_Index(value)
    cdef int64_t result = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow:
        raise RuntimeError(f"{op}: {name} {value} overflows a 64-bit integer")
    return result


cdef object either(str op, str name, object value, str alias, object aliased):
    """An argument that may also come under another name. Both default to None."""
    if aliased is None:
        return value
    if value is not None:
        raise TypeError(f"{op}: got both {name}={value!r} and {alias}={aliased!r}")
    return aliased


cdef int check_rank(str op, Py_ssize_t ndim) except -1:
    if ndim > MAX_DIMS:
        raise RuntimeError(f"{op}: a tensor has at most {MAX_DIMS} dimensions, got {ndim}")
    return 0


cdef int parse_ints(str op, object values, Shape* result) except -1:
    """Read one integer, a sequence of them, or `*args` that hold either."""
    if type(values) is tuple and len(<tuple>values) == 1 and isinstance((<tuple>values)[0], (tuple, list)):
        values = (<tuple>values)[0]
    cdef tuple items = tuple(values) if isinstance(values, (tuple, list)) else (values,)
    check_rank(op, len(items))
    result.ndim = len(items)
    for d in range(result.ndim):
        result.sizes[d] = parse_int(op, "a size or dimension", items[d])
    return 0


cdef int parse_shape(str op, object values, Shape* shape) except -1:
    parse_ints(op, values, shape)
    return check_shape(op, shape)


cdef int check_shape(str op, const Shape* shape) except -1:
    cdef double count = 1
    for d in range(shape.ndim):
        if shape.sizes[d] < 0:
            raise RuntimeError(f"{op}: shape {as_tuple(shape)} has a negative size")
        count *= max(shape.sizes[d], 1)
    if count > MAX_ELEMENTS:
        raise RuntimeError(f"{op}: shape {as_tuple(shape)} is too large; its size overflows")
    return 0


cdef int parse_dim(str op, object dim, int ndim) except -1:
    """As in PyTorch, a 0-d tensor accepts the dimensions 0 and -1."""
    cdef int64_t index = parse_int(op, "dim", dim)
    cdef int rank = max(ndim, 1)
    if not -rank <= index < rank:
        raise IndexError(f"{op}: dimension {index} is out of range; expected {-rank} to {rank - 1}")
    return index + rank if index < 0 else index


cdef DimMask parse_dims(str op, object dims, int ndim) except -1:
    """A bit for each named dimension. None and an empty sequence name them all."""
    cdef DimMask mask = 0, bit, everything = dim_bit(ndim) - 1
    if dims is None:
        return everything
    if not isinstance(dims, (tuple, list)):
        return dim_bit(parse_dim(op, dims, ndim)) & everything
    for dim in dims:
        bit = dim_bit(parse_dim(op, dim, ndim))
        if mask & bit:
            raise RuntimeError(f"{op}: dimension {dim} appears more than once in {tuple(dims)}")
        mask |= bit
    return mask & everything if mask else everything


cdef int broadcast_into(str op, Shape* shape, const Shape* other) except -1:
    cdef Shape joint
    cdef int64_t a, b
    cdef int back
    joint.ndim = max(shape.ndim, other.ndim)
    for back in range(1, joint.ndim + 1):
        a = shape.sizes[shape.ndim - back] if back <= shape.ndim else 1
        b = other.sizes[other.ndim - back] if back <= other.ndim else 1
        if a != b and a != 1 and b != 1:
            raise RuntimeError(f"{op}: shapes {as_tuple(shape)} and {as_tuple(other)} do not broadcast: {a} != {b}")
        joint.sizes[joint.ndim - back] = b if a == 1 else a
    shape[0] = joint
    return check_shape(op, shape)


cdef bint broadcasts_to(const Shape* shape, const Shape* target) noexcept nogil:
    cdef int d, extra = target.ndim - shape.ndim
    if extra < 0:
        return False
    for d in range(shape.ndim):
        if shape.sizes[d] != 1 and shape.sizes[d] != target.sizes[d + extra]:
            return False
    return True


cdef bint restride(const Layout* old, Layout* new) noexcept nogil:
    """Find strides that show the same elements, in the same order, under `new.shape`. False if there are none."""
    if old.contiguous:
        set_dense(new, &new.shape)
        return True
    # From the back, each new dimension is cut from a run of elements that lie at one stride.
    cdef int64_t run = 1, stride = 1, size
    cdef int d, source = old.shape.ndim - 1
    for d in range(new.shape.ndim - 1, -1, -1):
        size = new.shape.sizes[d]
        while run % size:
            if run == 1:
                stride = old.strides[source]
            elif old.shape.sizes[source] != 1 and old.strides[source] != stride * run:
                return False
            run *= old.shape.sizes[source]
            source -= 1
        new.strides[d] = stride
        stride *= size
        run //= size
    settle(new)
    return True


def normalize_dim(str op, dim, int ndim):
    """The dimension counted from the front."""
    return parse_dim(op, dim, ndim)


def normalize_dims(str op, dims, int ndim):
    """The dimensions counted from the front, in order. None names them all."""
    cdef DimMask mask = parse_dims(op, dims, ndim)
    return tuple([d for d in range(ndim) if mask >> d & 1])


def normalize_shape(str op, sizes):
    cdef Shape shape
    parse_shape(op, sizes, &shape)
    return as_tuple(&shape)


def broadcast_shapes(*shapes):
    """The shape that tensors of these shapes broadcast to."""
    cdef Shape joint, shape
    joint.ndim = 0
    for sizes in shapes:
        parse_shape("broadcast_shapes", sizes, &shape)
        broadcast_into("broadcast_shapes", &joint, &shape)
    return as_size(&joint)
