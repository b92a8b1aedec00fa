"""Random fills and dropout, from a Philox stream."""

from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport uint64_t

from ...backend cimport INTEGER, UNIFORM, Distribution, Draw
from ...buffers cimport converted, dense, kernel_dtype, mark_changed
from ...dtypes cimport compute_dtype, is_float
from ...tensor cimport Gradients, Node, Scope, Tensor, alias, as_operand, new_like, node_of, protect, records, state_of
from .copy cimport assign
from ..tape.history cimport begin_write

# In the order of `Distribution`.
cdef tuple DISTRIBUTIONS = ("uniform", "normal", "exponential", "truncated_normal")


# While `compile` records, it is told of each use of a generator's stream: (thread, stream, key, number, count of draws).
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


def draw_floats(str op, target, str distribution, Philox stream not None, *parameters):
    """Fill a tensor, in row-major order whatever its strides. The caller has checked the parameters.

    They are uniform (low, high), normal (mean, std), exponential (rate), truncated_normal (mean, std, low, high).
    """
    cdef Tensor out = as_operand(op, target)
    if not is_float(out.view.dtype):
        raise RuntimeError(f"{op}: expected a floating-point tensor, got {out.dtype.name}")
    cdef Draw draw = stream.next()
    cdef Distribution kind = <Distribution><int>DISTRIBUTIONS.index(distribution)
    draw.reals = [*parameters, 0, 0, 0][:4]
    return write_draw(op, out, kind, &draw)


def draw_integers(str op, target, Philox stream not None, low, high):
    """Fill a tensor of any dtype with integers from [low, high), where -2**63 <= low < high <= 2**63."""
    if not -2**63 <= low < high <= 2**63:
        raise RuntimeError(f"{op}: expected low < high within the range of int64, got {low} and {high}")
    cdef Draw draw = stream.next()
    draw.low = low
    draw.range = (high - low) % 2**64
    return write_draw(op, as_operand(op, target), INTEGER, &draw)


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
