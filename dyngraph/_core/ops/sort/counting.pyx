"""Tensors as collections of values: the distinct ones, and how often each occurs."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from ...backend cimport MAXIMUM, MINIMUM, Reduction, read
from ...buffers cimport converted, dense, filled
from ...dtypes cimport FLOAT32, FLOAT64, INT64, is_float
from ...layout cimport Shape, check_rank, check_shape, matrix_shape, parse_dim, parse_int, vector_shape
from ...tensor cimport Scope, Tensor, alias, as_operand, check_devices, new_tensor, protect, records, view_or_null
from ..index.gather cimport as_vector, gather_span, scatter_into_zeros, single_dim, take_span, write
from ..shape.slicing cimport narrow_dim
from ..shape.views cimport reshape_to
from .order cimport comparison_dtype

from .. import define
from ..create.factories import eye
from ..define.checks import as_float_operand, require
from ..index.advanced import flat_nonzero
from ..reduce.slabs import slab_size
from .composed_unique import distinct_rows

cdef enum:
    WORTH_COUNTING = 1024  # elements


cdef inline Tensor new_integers(int64_t count, Tensor near):
    cdef Shape shape = vector_shape(count)
    return new_tensor(&shape, INT64, near.view.backend)


cdef int64_t extreme_of(str op, Tensor vector, Reduction kind) except? -1:
    cdef Tensor found = new_integers(1, vector)
    vector.view.backend.reduce(kind, &found.view, &vector.view, 1, 1, False)
    if vector.view.backend.count_bins == NULL:
        return found.item()
    return (<int64_t*>read(op, &found.view, False))[0]


cpdef Tensor count_bins(str op, Tensor bins, Tensor weights, int64_t low, int64_t length):
    """For each integer from `low` on, how often it occurs in a vector (int64), or the sum of its weights (float64)."""
    cdef Shape shape = vector_shape(length)
    check_shape(op, &shape)
    check_devices(op, bins, weights)
    cdef Tensor totals = new_tensor(&shape, INT64 if weights is None else FLOAT64, bins.view.backend)
    if bins.view.backend.count_bins != NULL and (weights is None or not records(weights, None, None)):
        bins, weights = dense(bins, bins.view.dtype), None if weights is None else dense(weights, weights.view.dtype)
        bins.view.backend.count_bins(&totals.view, &bins.view, view_or_null(weights), low)
        return totals
    totals.zero_()
    for start in range(0, max(len(bins), 1), slab_size(bins)):
        slab = slice(start, start + slab_size(bins))
        slots = bins[slab].long() - low
        terms = slots.new_ones(len(slots)) if weights is None else weights[slab].double()
        write(op, totals, single_dim(0), slots, terms, True)
    return totals


@define.op
def bincount(input, weights=None, minlength=0):
    """How often each of 0, 1, 2 and so on occurs in a vector, or the total of its weights."""
    cdef Scope scope
    protect(&scope, input, weights, None)
    cdef str op = "bincount"
    cdef Tensor x = as_operand(op, input)
    if x.view.layout.shape.ndim != 1 or (x.view.layout.count and is_float(x.view.dtype)):
        raise RuntimeError(f"{op}: expected a vector of integers, got {x.dtype.name} of shape {tuple(x.shape)}")
    if weights is not None and as_operand(op, weights).shape != x.shape:
        raise RuntimeError(f"{op}: weights of shape {tuple(weights.shape)} do not fit shape {tuple(x.shape)}")
    cdef int64_t low = 0, high = -1, least = parse_int(op, "minlength", minlength)
    if x.view.layout.count:
        low, high = extreme_of(op, x, MINIMUM), min(extreme_of(op, x, MAXIMUM), 1LL << 62)
    if low < 0 or least < 0:
        raise RuntimeError(f"{op}: nothing may be negative, got a smallest value of {low} and minlength={minlength}")
    totals = count_bins(op, x, weights, 0, max(high + 1, least))
    return totals.float() if weights is not None and (<Tensor>weights).view.dtype == FLOAT32 else totals


@define.op(out=True)
def histc(input, bins=100, min=0, max=0):
    """How many elements lie in each of `bins` equal parts of [min, max]; if those are equal, of the data's range."""
    cdef Tensor x = as_vector(alias(as_float_operand("histc", input)))
    cdef Shape shape = vector_shape(parse_int("histc", "bins", bins))
    if shape.sizes[0] <= 0 or not -INFINITY < min <= max < INFINITY:
        raise RuntimeError(f"histc: expected bins > 0 and finite min <= max, got {bins}, {min} and {max}")
    check_shape("histc", &shape)
    if x.view.backend.count_equal_bins == NULL:
        return composed_histc(x.double(), bins, min, max).to(x.dtype)
    cdef Tensor counts = new_tensor(&shape, INT64, x.view.backend)
    x = dense(x, x.view.dtype)
    x.view.backend.count_equal_bins(&counts.view, &x.view, min, max)
    return converted(counts, x.view.dtype)


cdef object composed_histc(values, bins, first, last):
    low, high = values.new_full((), first), values.new_full((), last)
    if first == last and len(values):
        low, high = values.min(), values.max()
        require((high - low).isfinite(), RuntimeError, "histc: the range of the data is not finite")
    margin = low.eq(high).double()
    low, high = low - margin, high + margin
    inside = (values >= low) & (values <= high)
    slots = ((values - low) * bins / (high - low)).where(inside, 0).long().clamp_max(bins - 1)
    return scatter_into_zeros("histc", inside.long(), 0, slots, bins)


@define.op(at="nn.functional")
def one_hot(tensor, num_classes=-1):
    """A new last dimension, with 1 at each class and 0 elsewhere. By default the largest class sets its size."""
    cdef Tensor classes = alias(as_operand("one_hot", tensor))
    if classes.view.dtype != INT64:
        raise RuntimeError(f"one_hot: the classes must be int64, got {classes.dtype.name}")
    cdef int64_t count = parse_int("one_hot", "num_classes", num_classes)
    if count == -1 and classes.view.layout.count:
        count = min(extreme_of("one_hot", as_vector(classes), MAXIMUM), 1LL << 62) + 1
    if count <= 0:
        raise RuntimeError(f"one_hot: num_classes must be positive, or -1 to count what is there, got {count}")
    cdef Shape shape = classes.view.layout.shape
    cdef int last = shape.ndim
    check_rank("one_hot", last + 1)
    shape.ndim, shape.sizes[last] = last + 1, count
    check_shape("one_hot", &shape)
    shape.sizes[last] = 1
    try:
        if count <= 16 and classes.view.layout.count >= WORTH_COUNTING:
            # Copying a short row costs less than clearing it and adding to it.
            return take_span("one_hot", eye(count, dtype="int64", device=classes.device), single_dim(0), classes)
        ones = filled(&shape, INT64, classes.view.backend, 1)
        return scatter_into_zeros("one_hot", ones, last, reshape_to(classes, &shape), count)
    except IndexError as error:
        raise RuntimeError(*error.args) from None


def counted(Tensor input not None, bint return_inverse=False):
    """The distinct integers, sorted, perhaps the place of each among them, and their counts. None if far apart."""
    cdef Tensor x = as_vector(alias(input))
    low, high = <object>extreme_of("unique", x, MINIMUM), <object>extreme_of("unique", x, MAXIMUM)
    if high - low > 2 * x.view.layout.count:
        return None
    counts = count_bins("unique", x, None, low, high + 1 - low)
    present = flat_nonzero(counts)
    values, sizes = (present + low).to(x.dtype), counts.gather(0, present)
    if not return_inverse:
        return values, sizes
    places = counts.bool().cumsum(0).sub_(1)
    return values, places.gather(0, x.long() - low if low else x.long()).view(input.shape), sizes


cdef tuple find_distinct(str op, Tensor rows, bint sort, bint return_inverse, bint return_counts):
    if rows.view.backend.find_distinct == NULL:
        return distinct_rows(op, rows, sort, return_inverse, return_counts)
    rows = dense(rows, comparison_dtype(rows.view.dtype))
    cdef int64_t count = rows.view.layout.shape.sizes[0]
    cdef Tensor found = new_integers(1, rows), firsts = new_integers(count, rows)
    cdef Tensor inverse = new_integers(count, rows) if return_inverse else None
    cdef Tensor counts = new_integers(count, rows) if return_counts else None
    rows.view.backend.find_distinct(
        &found.view, &firsts.view, view_or_null(counts), view_or_null(inverse), &rows.view, sort
    )
    count = (<int64_t*>read(op, &found.view, False))[0]
    if return_counts and count < counts.view.layout.count:
        counts = narrow_dim(counts, 0, 0, count, True)
        # A copy is worth its time only if it frees much memory.
        counts = alias(counts) if 8 * count > 7 * firsts.view.layout.count else counts.clone()
    return narrow_dim(firsts, 0, 0, count, True), inverse, counts


cdef object distinct(str op, object input, object dim, bint sort, bint return_inverse, bint return_counts):
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = as_operand(op, input), items = x, rows, inverse
    cdef int axis = 0
    if dim is None:
        if sort and x.view.layout.count >= WORTH_COUNTING and not is_float(x.view.dtype):
            if (found := counted(x, return_inverse)) is not None:
                return found if return_counts else found[:2] if return_inverse else found[0]
        items = as_vector(x)
    elif x.view.layout.shape.ndim == 0:
        raise IndexError(f"{op}: a 0-d tensor has no dimension {dim}")
    else:
        axis = parse_dim(op, dim, x.view.layout.shape.ndim)
    rows = alias(items).movedim(axis, 0) if axis else alias(items)
    cdef Shape shape = matrix_shape(rows.view.layout.shape.sizes[0], 1)
    for d in range(1, rows.view.layout.shape.ndim):
        shape.sizes[1] *= rows.view.layout.shape.sizes[d]
    firsts, inverse, counts = find_distinct(op, reshape_to(rows, &shape), sort, return_inverse, return_counts)
    results = (gather_span(op, items, single_dim(axis), firsts),)
    if return_inverse:
        results += (reshape_to(inverse, &x.view.layout.shape) if dim is None else inverse,)
    return results + (counts,) if return_counts else results if return_inverse else results[0]


@define.op
def unique(input, sorted=True, return_inverse=False, return_counts=False, dim=None):
    """The distinct elements, or slices along `dim`, always sorted. A gradient goes to the first occurrence.

    On request also the place of each original among them, and how often each occurs.
    """
    return distinct("unique", input, dim, True, return_inverse, return_counts)


@define.op
def unique_consecutive(input, return_inverse=False, return_counts=False, dim=None):
    """Like `unique`, but only equal neighbours are merged, and the order stays."""
    return distinct("unique_consecutive", input, dim, False, return_inverse, return_counts)
