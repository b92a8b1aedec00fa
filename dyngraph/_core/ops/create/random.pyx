"""Random fills and dropout, from a Philox stream."""

from libc.stdint cimport uint64_t

from ...backend cimport INTEGER, UNIFORM, Distribution, Draw
from ...buffers cimport converted, dense, mark_changed
from ...dtypes cimport compute_dtype, is_float
from ...tensor cimport Gradients, Node, Scope, Tensor, alias, as_operand, new_like, node_of, protect, records, state_of
from .copy cimport assign
from ..tape.history cimport begin_write

# In the order of `Distribution`.
cdef tuple DISTRIBUTIONS = ("uniform", "normal", "exponential", "truncated_normal")


cdef class Philox:
    """A 64-bit key, and the number of the next draw. Every draw takes one number, whatever its size."""

    cdef public uint64_t key
    cdef public uint64_t counter

    cdef Draw next(self) noexcept:
        """No Python code runs in here, so two threads never get the same number."""
        cdef Draw draw
        draw.seed = self.key
        draw.number = self.counter
        self.counter += 1
        return draw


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
    uint64_t seed
    uint64_t number
    double p


cdef Tensor apply_dropout(Tensor input, const Draw* draw):
    cdef Tensor x = dense(input, compute_dtype(input.view.dtype))
    cdef Tensor result = new_like(x)
    cdef Node node
    x.view.backend.dropout(&result.view, &x.view, draw)
    result = converted(result, input.view.dtype)
    if records(input, None, None):
        node = node_of("dropout", dropout_rule, input)
        state_of[DropoutState](node)[0] = DropoutState(seed=draw.seed, number=draw.number, p=draw.reals[0])
        node.attach(result)
    return result


cdef int dropout_rule(Node node, Tensor grad, Gradients inputs) except -1:
    """The mask is drawn again, which costs no memory."""
    cdef const DropoutState* state = state_of[DropoutState](node)
    cdef Draw draw
    draw.seed, draw.number, draw.reals[0] = state.seed, state.number, state.p
    return inputs.add(0, apply_dropout(grad, &draw))


def drop_elements(str op, input, double p, Philox stream not None):
    """Zero each element with probability p, for 0 <= p <= 1, and scale the others by 1 / (1 - p)."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor x = as_operand(op, input)
    if not is_float(x.view.dtype):
        raise RuntimeError(f"{op}: expected a floating-point input, got {x.dtype.name}")
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: the probability must be between 0 and 1, got {p}")
    cdef Draw draw = stream.next()
    draw.reals[0] = p
    return apply_dropout(x, &draw)
