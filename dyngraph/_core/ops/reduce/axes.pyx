"""The dimensions of a reduction, and the unrecorded folds over them that all statistics are made from."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

from ...backend cimport MAX_INPUTS, MAXIMUM, MINIMUM, PRODUCT, SUM, Backend, cpu, read
from ...buffers cimport converted, filled, surely_finite
from ...dtypes cimport BOOL, INT64, check_real, compute_dtype, is_complex, parse_dtype, promote, real_scalar
from ...layout cimport (
    as_tuple, broadcast_stride, broadcasts_to, dim_bit, parse_dims, same_shape, set_dense, settle, swap_dims,
)
from ...tensor cimport Scope, Tensor, alias, as_operand, check_devices, needs_grad, new_tensor, protect
from ..shape.views cimport reshape_to

from ...tables.formulas import ROWS
from ...tables.rows import Kind
from ..tape.function import with_gradient

# In the order of `Reduction`.
cdef dict KINDS = {
    name: kind
    for kind, name in enumerate(("sum", "sum_of_squares", "sum_of_magnitudes", "product", "maximum", "minimum"))
}
cdef dict KERNELS = {name: (row.kernel, row.kind == Kind.PREDICATE, len(row.operands)) for name, row in ROWS.items()}
cdef int64_t GLANCE = 16  # elements


cdef int64_t reduced_shape(const Shape* shape, DimMask mask, bint keepdim, Shape* result) noexcept:
    """Find the result's shape, and return how many elements go into each of its own."""
    cdef int64_t count = 1
    result.ndim = 0
    for d in range(shape.ndim):
        if mask >> d & 1:
            count *= shape.sizes[d]
        if keepdim or not mask >> d & 1:
            result.sizes[result.ndim] = 1 if mask >> d & 1 else shape.sizes[d]
            result.ndim += 1
    return count


cdef inline uint64_t spacing(const View* view, int dim) noexcept:
    """An expanded dimension counts as the widest."""
    return <uint64_t>llabs(view.layout.strides[dim]) - 1


cdef DimMask in_memory_order(View* views, int count, DimMask mask) noexcept:
    """Give views of one rank the order in which the first one's dimensions lie in memory."""
    for sorted_dims in range(1, views[0].layout.shape.ndim):
        d = sorted_dims
        while d > 0 and spacing(views, d - 1) < spacing(views, d):
            for i in range(count):
                swap_dims(&views[i].layout, d - 1, d)
            if (mask >> (d - 1) ^ mask >> d) & 1:
                mask ^= dim_bit(d - 1) | dim_bit(d)
            d -= 1
    return mask


cdef int run_reduction(
    Reduction kind, const View* result, const View* input, DimMask mask, double divisor, bint root
) except -1:
    if input.layout.contiguous:
        return input.backend.reduce(kind, result, input, mask, divisor, root)
    cdef View views[2]
    cdef View* out = &views[1]
    cdef Shape kept
    views[0], views[1] = input[0], result[0]
    reduced_shape(&input.layout.shape, mask, True, &kept)
    set_dense(&out.layout, &kept)
    if not result.layout.contiguous:
        # It is one part of a complex result.
        for d in range(kept.ndim):
            out.layout.strides[d] *= 2
        settle(&out.layout)
    mask = in_memory_order(views, 2, mask)
    return input.backend.reduce(kind, out, views, mask, divisor, root)


cdef int run_terms(Reduction kind, Map* job, const Shape* shape, DimMask mask, double divisor, bint root) except -1:
    """Fold a formula of inputs that broadcast to `shape`. The job's result has all the dimensions."""
    cdef const View* out = job.out
    cdef Tensor terms
    if out.backend.reduce_map == NULL:
        terms = new_tensor(shape, BOOL if job.predicate else job.dtype, <Backend*>out.backend)
        job.out = &terms.view
        out.backend.map(job)
        return out.backend.reduce(kind, out, &terms.view, mask, divisor, root)
    cdef View views[MAX_INPUTS + 1]
    cdef int count = 0
    cdef int64_t first_count = job.inputs[0].layout.count
    cdef bint in_order = False
    for i in range(job.count):
        if job.inputs[i] != NULL:
            views[count] = job.inputs[i][0]
            views[count].layout.shape = shape[0]
            for d in range(shape.ndim):
                views[count].layout.strides[d] = broadcast_stride(&job.inputs[i].layout, d, shape.ndim)
            settle(&views[count].layout)
            job.inputs[i] = &views[count]
            in_order |= views[count].layout.contiguous
            count += 1
    views[count] = out[0]
    job.out = &views[count]
    # The caller of a formula over all pairs has chosen its order.
    if not in_order and views[0].layout.count == first_count:
        mask = in_memory_order(views, count + 1, mask)
    return out.backend.reduce_map(kind, job, mask, divisor, root)


@cython.final
@cython.no_gc
cdef class Axes:
    """The dimensions of a tensor that an operation reduces. A fold keeps them, with size 1, until it is `finished`.

    Floats are added in float64. The total is divided, and then rooted if `root`.
    """

    cdef readonly str op
    cdef readonly int64_t count  # of the elements that go into each result
    cdef DimMask mask
    cdef bint everything
    cdef Shape shape, kept_shape, result_shape

    def __cinit__(self, str op, input, dim, keepdim):
        cdef Scope scope
        protect(&scope, input, None, None)
        self.op = op
        self.shape = as_operand(op, input).view.layout.shape
        self.mask = parse_dims(op, dim, self.shape.ndim)
        self.everything = dim is None
        # `x.amax(0, 1)` was meant to name two dimensions.
        if type(keepdim) is not bool:
            raise TypeError(f"{op}: keepdim must be True or False, got {keepdim!r}")
        self.count = reduced_shape(&self.shape, self.mask, True, &self.kept_shape)
        reduced_shape(&self.shape, self.mask, keepdim, &self.result_shape)

    @property
    def dims(self):
        return None if self.everything else tuple([d for d in range(self.shape.ndim) if self.mask >> d & 1])

    cdef Tensor of_nothing(self, Reduction kind, int dtype, Backend* backend, double divisor):
        if kind >= MAXIMUM:
            error = RuntimeError if self.everything else IndexError
            dim = self.dims[0] if self.dims and len(self.dims) == 1 else self.dims
            raise error(f"{self.op}: shape {as_tuple(&self.shape)} has no elements along dim={dim} to choose from")
        return filled(&self.kept_shape, dtype, backend, NAN if divisor == 0 else kind == PRODUCT)

    cdef Tensor checked(self, object operand):
        """An alias, whose `.data` nobody can replace."""
        cdef Tensor x = alias(as_operand(self.op, operand))
        check_real(self.op, x.view.dtype)
        if not broadcasts_to(&x.view.layout.shape, &self.shape):
            raise RuntimeError(f"{self.op}: shape {tuple(x.shape)} does not fit {as_tuple(&self.shape)}")
        return x

    def fold(self, str kind, input, dtype=None, double divisor=1, bint root=False):
        """One of KINDS, of a tensor of the shape that is reduced."""
        cdef Tensor x = self.checked(input)
        cdef Reduction reduction = <Reduction><int>KINDS[kind]
        cdef int code = parse_dtype(self.op, dtype, x.view.dtype)
        if not same_shape(&x.view.layout.shape, &self.shape):
            raise RuntimeError(f"{self.op}: shape {tuple(x.shape)} is not {as_tuple(&self.shape)}")
        if self.count == 0:
            return self.of_nothing(reduction, code, x.view.backend, divisor)
        cdef Tensor result = new_tensor(&self.kept_shape, code, x.view.backend)
        run_reduction(reduction, &result.view, &x.view, self.mask, divisor, root)
        return result

    def fold_row(
        self, str kind, str row, tuple operands, dtype=None, double divisor=1, bint root=False, double param=0
    ):
        """The same of a row of the pointwise table, whose results are not stored. The first operand is a tensor.

        The default dtype is the one that the row computes in. A predicate's sum is an int64, and its extremes bools.
        """
        cdef Reduction reduction = <Reduction><int>KINDS[kind]
        cdef Map job
        cdef Tensor x, first = self.checked(operands[0])
        cdef list held = []
        job.kernel, job.predicate, job.count = KERNELS[row]
        job.dtype = first.view.dtype
        job.params[0], job.params[1], job.params[2] = param, 0, 0
        job.inputs[0] = &first.view
        for i in range(1, job.count):
            if isinstance(operands[i], Tensor):
                x = self.checked(operands[i])
                check_devices(self.op, first, x)
                held.append(x)
                job.inputs[i], job.dtype = &x.view, promote(job.dtype, x.view.dtype)
            else:
                job.inputs[i] = NULL
                job.scalars[i] = real_scalar(operands[i])
        job.dtype = compute_dtype(job.dtype)
        cdef int code = (INT64 if reduction == SUM else BOOL) if job.predicate else job.dtype
        code = parse_dtype(self.op, dtype, code)
        if self.count == 0:
            return self.of_nothing(reduction, code, first.view.backend, divisor)
        cdef Tensor result = new_tensor(&self.kept_shape, code, first.view.backend)
        job.out = &result.view
        run_terms(reduction, &job, &self.shape, self.mask, divisor, root)
        return result

    def truths(self, str kind, input):
        """The finished count ("sum"), "maximum" or "minimum" of whether the elements are not zero."""
        cdef Tensor x = alias(as_operand(self.op, input))
        if not same_shape(&x.view.layout.shape, &self.shape):
            raise RuntimeError(f"{self.op}: shape {tuple(x.shape)} is not {as_tuple(&self.shape)}")
        cdef Tensor result = fold_truths(<Reduction><int>KINDS[kind], x, self.mask)
        set_dense(&result.view.layout, &self.result_shape)
        return result

    def kept(self, Tensor result not None):
        """A finished result, or its gradient, with the reduced dimensions back in place."""
        return result if self.result_shape.ndim == self.shape.ndim else with_shape(result, &self.kept_shape)

    def finished(self, Tensor kept not None, input=None, rule=None):
        """The operation's result. With a rule, it is recorded as `with_gradient` does it."""
        cdef bint fits = same_shape(&kept.view.layout.shape, &self.result_shape)
        result = kept if fits else with_shape(kept, &self.result_shape)
        return result if input is None or not needs_grad(input) else with_gradient(self.op, result, input, rule)


cdef int NONZERO_KERNEL = ROWS["is_nonzero"].kernel


cdef Tensor fold_truths(Reduction kind, Tensor x, DimMask mask):
    cdef Shape kept
    cdef Map job
    cdef int dtype = INT64 if kind == SUM else BOOL
    if reduced_shape(&x.view.layout.shape, mask, True, &kept) == 0:
        return filled(&kept, dtype, x.view.backend, kind == MINIMUM)
    cdef Tensor result = new_tensor(&kept, dtype, x.view.backend)
    if x.view.dtype == BOOL or is_complex(x.view.dtype):
        x = converted(x, BOOL)
        run_reduction(kind, &result.view, &x.view, mask, 1, False)
    else:
        job.kernel, job.predicate, job.count, job.dtype = NONZERO_KERNEL, True, 1, compute_dtype(x.view.dtype)
        job.inputs[0], job.out = &x.view, &result.view
        job.params[0] = job.params[1] = job.params[2] = 0
        run_terms(kind, &job, &x.view.layout.shape, mask, 1, False)
    return result


cdef Tensor with_shape(Tensor tensor, const Shape* shape):
    cdef Scope scope
    protect(&scope, tensor, None, None)
    cdef Shape ones
    if tensor.view.layout.count != reduced_shape(shape, -1, False, &ones):
        raise RuntimeError(f"reshape: shape {as_tuple(shape)} is invalid for {tensor.view.layout.count} elements")
    if needs_grad(tensor) or not tensor.view.layout.contiguous:
        return reshape_to(tensor, shape)
    cdef Tensor result = alias(tensor)
    set_dense(&result.view.layout, shape)
    return result


def all_finite(Tensor tensor not None):
    """Whether a shortcut may be taken that needs all elements to be finite. No is always a safe answer."""
    cdef Tensor x = alias(tensor)
    return x.view.backend.all_finite != NULL and surely_finite(&x.view)


def same_elements(first, second):
    """Whether two tensors have the same shape and elements. Most that have not differ within a few elements."""
    cdef Tensor a = alias(as_operand("equal", first)), b = alias(as_operand("equal", second))
    if not same_shape(&a.view.layout.shape, &b.view.layout.shape):
        return False
    if a.view.dtype != b.view.dtype or a.view.backend != b.view.backend or is_complex(a.view.dtype):
        return bool(a.eq(b).all())
    cdef int last = a.view.layout.shape.ndim - 1
    cdef Shape shape = a.view.layout.shape
    if a.view.layout.count > 64 * GLANCE and a.view.backend == &cpu:
        for d in range(shape.ndim):
            shape.sizes[d] = min(shape.sizes[d], GLANCE if d == last else 1)
        if not same_corner(a.view, b.view, &shape):
            return False
    return a.view.layout.count == 0 or same_corner(a.view, b.view, &a.view.layout.shape)


cdef int EQUAL_KERNEL = ROWS["eq"].kernel


cdef bint same_corner(View a, View b, const Shape* shape) except -1:
    cdef Map job
    cdef Shape ones
    a.layout.shape = b.layout.shape = shape[0]
    settle(&a.layout)
    settle(&b.layout)
    reduced_shape(shape, -1, True, &ones)
    cdef Tensor result = new_tensor(&ones, BOOL, a.backend)
    job.kernel, job.predicate, job.count, job.dtype = EQUAL_KERNEL, True, 2, compute_dtype(a.dtype)
    job.inputs[0], job.inputs[1], job.out = &a, &b, &result.view
    job.params[0] = job.params[1] = job.params[2] = 0
    run_terms(MINIMUM, &job, shape, dim_bit(shape.ndim) - 1, 1, False)
    return read("equal", &result.view, False)[0] != 0 if a.backend == &cpu else bool(result)
