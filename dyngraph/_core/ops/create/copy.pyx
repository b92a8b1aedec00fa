"""Copies, casts, and writing values into a tensor."""

from ...backend cimport parse_device
from ...buffers cimport apart_from, copy_into, filled, moved
from ...dtypes cimport Scalar, check_finite, check_fits, is_inexact, parse_dtype, read_scalar
from ...layout cimport as_tuple, broadcasts_to, either
from ...tensor cimport Gradients, Node, Scope, as_operand, needs_grad, node_of, protect, records
from ..tape.history cimport begin_write, end_write, pass_through
from ..tape.tangents cimport declare_tangent
from .casts cimport warn_of_lost_part

from ...backend import DEVICE_NAME, Device
from .. import define


cdef Tensor duplicate(Tensor input, int dtype):
    return copy_to(input, dtype, input.view.backend, False)


cdef Tensor copy_to(Tensor input, int dtype, Backend* backend, bint non_blocking):
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Tensor result = moved(input, dtype, backend, non_blocking)
    if is_inexact(dtype) and records(input, None, None):
        same = dtype == input.view.dtype and backend == input.view.backend
        node_of("clone" if same else "to", pass_through, input).attach(result)
    return result


@define.op
def clone(input, *, memory_format=None):
    """A contiguous copy, through which gradients flow. `memory_format` is a hint without effect."""
    return duplicate(input, as_operand("clone", input).view.dtype)


@define.op(at="Tensor")
def contiguous(Tensor self not None, memory_format=None):
    """The tensor itself if it is contiguous, else a contiguous copy. `memory_format` is a hint without effect."""
    return contiguous_as(self, self.view.dtype)


@define.op(at="Tensor")
def to(Tensor self not None, *targets, device=None, dtype=None, non_blocking=False, copy=False, memory_format=None):
    """The tensor on a device, in a dtype, both, or like another tensor.

    With `non_blocking`, a copy from pinned memory returns before it is done. `memory_format` is a hint without effect.
    """
    flags = [target for target in targets if type(target) is bool]
    for target in targets:
        if isinstance(target, Tensor):
            device = either("to", "device", device, "a tensor on", target.device)
            dtype = either("to", "dtype", dtype, "a tensor of", target.dtype)
        elif isinstance(target, Device) or type(target) is int or (
            type(target) is str and DEVICE_NAME.match(target)
        ):
            device = either("to", "device", device, "device", target)
        elif target is not None and type(target) is not bool:
            dtype = either("to", "dtype", dtype, "dtype", target)
    cdef Backend* backend = parse_device("to", device, self.view.backend)
    cdef int code = parse_dtype("to", dtype, self.view.dtype)
    if code == self.view.dtype and backend == self.view.backend and not (copy or flags[1:] == [True]):
        return self
    warn_of_lost_part("to", self.view.dtype, code)
    return copy_to(self, code, backend, non_blocking or flags[:1] == [True])


cdef int assign_rule(Node node, Tensor grad, Gradients inputs) except -1:
    """The inputs are the old content, which no longer matters, and the new."""
    if inputs.wants(0):
        inputs.add(0, filled(&node.shape, node.dtype, node.backend, 0))
    return inputs.add(1, grad)


cdef object assign_tangent(Node node, list tangents):
    return tangents[1]


declare_tangent(assign_rule, assign_tangent)


cdef int assign(str op, Tensor target, object value, bint non_blocking=False) except -1:
    """Write a number, or a tensor that broadcasts, over the target."""
    cdef Scope scope
    protect(&scope, target, value, None)
    cdef Scalar scalar
    cdef Tensor source = None if read_scalar(value, &scalar) else as_operand(op, value)
    if source is None:
        check_fits(op, value, &scalar, target.view.dtype)
    elif not broadcasts_to(&source.view.layout.shape, &target.view.layout.shape):
        raise RuntimeError(
            f"{op}: cannot write shape {as_tuple(&source.view.layout.shape)} "
            f"into shape {as_tuple(&target.view.layout.shape)}"
        )
    else:
        warn_of_lost_part(op, source.view.dtype, target.view.dtype)
    cdef Node node = None
    if begin_write(op, target, source is not None and needs_grad(source) and is_inexact(target.view.dtype)):
        node = node_of(op, assign_rule, target)
        node.connect(source)
    if source is None:
        target.view.backend.fill(&target.view, &scalar)
    else:
        copy_into(target, apart_from(source, target), non_blocking)
    return end_write(op, target, node)


@define.op(at="Tensor")
def copy_(Tensor self not None, src, non_blocking=False):
    """Overwrite the tensor with `src`, which is broadcast, cast and moved.

    With `non_blocking`, a copy from or to pinned memory returns before it is done.
    """
    assign("copy_", self, src, non_blocking)
    return self


@define.op
def fill_(Tensor self not None, value):
    """Set every element to a number or to the value of a 0-d tensor."""
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"fill_: the value must be a number or a 0-d tensor, got shape {tuple(value.shape)}")
    cdef Scalar scalar
    if self.view.layout.count > 1 and read_scalar(value, &scalar):
        check_finite("fill_", value, &scalar, self.view.dtype)
    assign("fill_", self, value)
    return self


@define.op
def zero_(Tensor self not None):
    """Set every element to zero."""
    assign("zero_", self, 0)
    return self
