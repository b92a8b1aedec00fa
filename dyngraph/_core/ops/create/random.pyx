"""Random fills and dropout, from a Philox stream."""

from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport INT64_MIN, int64_t, uint64_t

from ...backend cimport INTEGER, UNIFORM, Distribution, Draw, cpu, read
from ...buffers cimport converted, dense, kernel_dtype, mark_changed
from ...dtypes cimport FLOAT64, INT64, compute_dtype, is_float
from ...layout cimport Shape, check_shape, vector_shape
from ...tensor cimport (
    Gradients, Node, Scope, Tensor, alias, as_operand, new_like, new_tensor, node_of, optional_operand, protect,
    records, same_metadata, state_of, view_or_null,
)
from .copy cimport assign
from ..tape.history cimport begin_write

# In the order of `Distribution`.
cdef dict DISTRIBUTIONS = {
    name: kind
    for kind, name in enumerate("uniform normal exponential truncated_normal integer log_normal cauchy".split())
}
# In the order of `Sampler`.
cdef tuple SAMPLERS = ("bernoulli", "log_gamma", "poisson", "binomial")


# While `compile` records, it is told of each use of a generator's stream: (thread, stream, key, number, count).
# A count of 0 stands for a look at the state, or a change of it.
cdef list uses = None


def log_stream_uses(list log):
    global uses
    uses = log


cdef class Philox:
    """A 64-bit key, and the number of the next draw. Every draw takes one number, whatever its size."""

    cdef uint64_t seed, number
    cdef readonly bint is_taken  # it stands for numbers that another stream has given out

    @property
    def key(self):
        return self.advance(0).seed

    @key.setter
    def key(self, uint64_t key):
        self.advance(0)
        self.seed = key

    @property
    def counter(self):
        return self.advance(0).number

    @counter.setter
    def counter(self, uint64_t counter):
        self.advance(0)
        self.number = counter

    cpdef Philox take(self, uint64_t count):
        """Skip so many numbers, and return a stream that starts with them. Backward can repeat draws from that."""
        cdef Draw first = self.advance(count)
        return taken(first.seed, first.number)

    def at(self, uint64_t offset):
        """Of a stream that was taken: another that starts so many numbers later."""
        return taken(self.seed, self.number + offset)

    cdef Draw next(self) noexcept:
        return self.advance(1)

    cdef Draw advance(self, uint64_t count) noexcept:
        """No Python code runs in here, so two threads never get the same number."""
        cdef Draw draw
        draw.seed = self.seed
        draw.number = self.number
        self.number += count
        if uses is not None and not self.is_taken:
            uses.append((<unsigned long>PyThread_get_thread_ident(), self, draw.seed, draw.number, count))
        return draw


cdef Philox taken(uint64_t seed, uint64_t number):
    cdef Philox stream = Philox.__new__(Philox)
    stream.seed, stream.number, stream.is_taken = seed, number, True
    return stream


cdef Tensor write_draw(str op, Tensor target, Distribution kind, Draw* draw):
    cdef Scope scope
    protect(&scope, target, None, None)
    cdef bint direct = not begin_write(op, target, False) and target.view.layout.contiguous
    cdef Tensor values = target if direct else new_like(target)
    target.view.backend.draw(kind, &values.view, draw)
    if kind == UNIFORM and target.view.dtype != compute_dtype(target.view.dtype):
        # Rounding to half precision can reach the upper bound, which the interval leaves out.
        alias(values).masked_fill_(values >= draw.reals[1], draw.reals[0])
    if direct:
        mark_changed(op, target)
    else:
        assign(op, target, values)
    return target


def draw_floats(
    str op, target, str distribution, Philox stream not None, double a, double b=0, double c=0, double d=0
):
    """Fill a tensor, in row-major order whatever its strides. The caller has checked the parameters.

    They are uniform (low, high), normal and log_normal (mean, std), exponential (rate), truncated_normal (mean, std,
    low, high), cauchy (median, sigma, the largest magnitude).
    """
    cdef Tensor out = as_operand(op, target)
    if not is_float(out.view.dtype):
        raise RuntimeError(f"{op}: expected a floating-point tensor, got {out.dtype.name}")
    cdef Draw draw = stream.next()
    draw.reals = [a, b, c, d]
    return write_draw(op, out, <Distribution><int>DISTRIBUTIONS[distribution], &draw)


def draw_integers(str op, target, Philox stream not None, low, high):
    """Fill a tensor of any dtype with integers from [low, high), where -2**63 <= low < high <= 2**63."""
    if not -2**63 <= low < high <= 2**63:
        raise RuntimeError(f"{op}: expected low < high within the range of int64, got {low} and {high}")
    cdef Draw draw = stream.next()
    draw.low = low
    draw.range = (high - low) % 2**64
    return write_draw(op, as_operand(op, target), INTEGER, &draw)


def draw_each(str op, str sampler, first, second, Philox stream not None, error=None, str message=None):
    """A draw for each element of the parameters, which have one shape. The result is not recorded.

    They are bernoulli (p), log_gamma (concentration), poisson (rate), binomial (count, p). An impossible one gives NaN
    or, with a message, raises `error`.
    """
    cdef Scope scope
    protect(&scope, first, second, None)
    cdef Tensor a = as_operand(op, first), b = optional_operand(op, second)
    cdef int dtype = a.view.dtype
    if not is_float(dtype) or (b is not None and not same_metadata(a, b)):
        raise RuntimeError(f"{op}: expected floating-point parameters of one form, got {a.dtype.name}")
    a, b = dense(a, compute_dtype(dtype)), dense(b, compute_dtype(dtype))
    cdef Tensor result = new_like(a)
    cdef Draw draw = stream.next()
    a.view.backend.sample(&result.view, &a.view, view_or_null(b), SAMPLERS.index(sampler), &draw, error, message)
    return converted(result, dtype)


def draw_choices(str op, weights, int64_t count, Philox stream not None, error, str message):
    """`count` indices into each row of weights, in proportion to them. None on a back end without the kernel."""
    cdef Tensor x = alias(as_operand(op, weights))
    if x.view.backend.choose == NULL:
        return None
    cdef Shape shape = x.view.layout.shape
    shape.sizes[shape.ndim - 1] = count
    check_shape(op, &shape)
    cdef Tensor points = new_tensor(&shape, FLOAT64, x.view.backend), result = new_tensor(&shape, INT64, x.view.backend)
    cdef Draw draw = stream.next()
    draw.reals[0], draw.reals[1] = 0, 1
    x = dense(x, compute_dtype(x.view.dtype))
    x.view.backend.draw(UNIFORM, &points.view, &draw)
    x.view.backend.choose(&result.view, &x.view, &points.view, error, message)
    return result


cdef Tensor draw_bits(Tensor target, Philox stream):
    """Fill a new int64 tensor with any of its values."""
    cdef Draw draw = stream.next()
    draw.low, draw.range = INT64_MIN, 0
    target.view.backend.draw(INTEGER, &target.view, &draw)
    return target


def draw_order(Tensor keys not None, Philox stream not None):
    """Permutations along the first dimension: the order of random keys, for which a new int64 tensor is given."""
    cdef Tensor x = draw_bits(alias(keys), stream)
    if x.view.backend.order_random_keys == NULL or x.view.layout.shape.ndim != 1 or x.view.layout.count == 0:
        return x.argsort(0)
    cdef Tensor result = new_like(x)
    x.view.backend.order_random_keys(&result.view, &x.view)
    return result


def derived_stream(str op, Philox source not None, uint64_t counter):
    """A stream whose key is one draw of the source."""
    cdef Shape shape = vector_shape(1)
    cdef Tensor key = draw_bits(new_tensor(&shape, INT64, &cpu), source)
    cdef Philox stream = Philox.__new__(Philox)
    stream.key, stream.counter = (<uint64_t*>read(op, &key.view, False))[0], counter
    return stream


cdef struct DropoutState:
    double p


cdef Tensor apply_dropout(Tensor input, double p, Philox source):
    cdef Draw draw = source.advance(0)
    draw.reals[0] = p
    cdef Tensor x = dense(input, kernel_dtype(input))
    cdef Tensor result = new_like(x)
    cdef Node node
    x.view.backend.dropout(&result.view, &x.view, &draw)
    result = converted(result, input.view.dtype)
    if records(input, None, None):
        node = node_of("dropout", dropout_rule, input)
        node.constants, state_of[DropoutState](node).p = source, p
        node.attach(result)
    return result


cdef int dropout_rule(Node node, Tensor grad, Gradients inputs) except -1:
    """The mask is drawn again, which costs no memory."""
    return inputs.add(0, apply_dropout(grad, state_of[DropoutState](node).p, node.constants))


def drop_elements(str op, input, double p, Philox stream not None):
    """Zero each element with probability p, for 0 <= p <= 1, and scale the others by 1 / (1 - p)."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = as_operand(op, input)
    if not is_float(x.view.dtype):
        raise RuntimeError(f"{op}: expected a floating-point input, got {x.dtype.name}")
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: the probability must be between 0 and 1, got {p}")
    return apply_dropout(x, p, stream.take(1))
