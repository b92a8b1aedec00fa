"""The forms that `op` derives from an operation's function: with `out=`, in place, and as an operator."""

from ...buffers cimport check_writable
from ...dtypes cimport Scalar, category, read_scalar
from ...layout cimport same_shape
from ...overrides cimport discovers
from ...tensor cimport (
    Tensor, as_operand, check_devices, grad_mode, needs_grad, on_tape, recording, records, refuse_argument,
    set_grad_mode,
)

from numpy import ndarray

from ..tape.history import adopt_layout

cdef set REFLECTED = {f"__r{name}__" for name in ("floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")}
# The operators that a `__torch_function__` sees as their operation: `a < b` as `lt`. It sees the others as themselves.
SEEN_BY_NAME = {f"__{name}__" for name in ("lt", "le", "gt", "ge", "ne", "mod", "imod", "rand", "ror", "rxor")}


cdef int check_kind(str op, Tensor result, Tensor target) except -1:
    if category(result.view.dtype) > category(target.view.dtype):
        raise RuntimeError(f"{op}: a {result.dtype.name} result cannot be stored in a {target.dtype.name} tensor")
    return 0


cdef object deliver(str op, object result, object out):
    """For `out=`: store a result, or a tuple of them, there. An empty `out` takes the result's shape."""
    if isinstance(result, tuple):
        if not isinstance(out, (tuple, list)) or len(out) != len(result):
            raise TypeError(f"{op}: out= must be a tuple of {len(result)} tensors")
        return getattr(result, "_make", tuple)([deliver(op, each, target) for each, target in zip(result, out)])
    cdef Tensor source = as_operand(op, result), target = as_operand(op, out)
    if (on_tape(source) or on_tape(target)) and grad_mode():
        raise RuntimeError(f"{op}: out= cannot be used with tensors that require a gradient")
    check_devices(op, source, target)
    check_kind(op, source, target)
    if same_shape(&source.view.layout.shape, &target.view.layout.shape):
        check_writable(op, target)
        target.copy_(source)
    elif target.view.layout.count == 0:
        target._share(source.to(target.dtype, copy=True))
        if records(source, None, None):
            target.copy_(source)  # for its tangents
    else:
        raise RuntimeError(f"{op}: a result of shape {tuple(source.shape)} does not fit out= of {tuple(target.shape)}")
    return target


cdef object on_a_copy(str name, object function):
    def copying(input, *args, **kwargs):
        return function(as_operand(name, input).clone(), *args, **kwargs)

    return copying


cdef object in_place_form(object kind, str name, object function):
    cdef str op = name + "_"

    def writing(input, /, *args, **kwargs):
        return function(as_operand(op, input), *args, **kwargs)

    def overwriting(input, /, *args, **kwargs):
        """The result is complete before it is written, so operands may overlap."""
        cdef Tensor target = as_operand(op, input), result
        operands = [target, *args]
        tensors = [each for each in (*operands, *kwargs.values()) if isinstance(each, Tensor)]
        if recording() and any([needs_grad(each) for each in tensors]):
            # What the gradient saves has to survive the write.
            kept = target.clone()
            operands = [kept if each is target else each for each in operands]
        result = function(*operands, **kwargs)
        if result.shape != target.shape:
            raise RuntimeError(f"{op}: a result of shape {tuple(result.shape)} does not fit {tuple(target.shape)}")
        check_kind(op, result, target)
        return target.copy_(result)

    def reshaping(input, /, *args, **kwargs):
        """The function gives a view, whose layout the tensor takes."""
        if as_operand(op, input).requires_grad and input.is_leaf:
            raise RuntimeError(f"{op}: a leaf that requires a gradient cannot change its shape; use {name}")
        # Even under no_grad a tensor's history must end in the shape that it has.
        cdef bint grad_enabled = set_grad_mode(True)
        try:
            view = function(input, *args, **kwargs)
        finally:
            set_grad_mode(grad_enabled)
        if view is not input:
            adopt_layout(op, input, view)
        return input

    return {True: overwriting, "writes": writing, "layout": reshaping}[kind]


cdef bint is_operand(object value) except -1:
    """Whether an operator should take this value on, or leave the matter to the value's own type."""
    cdef Scalar scalar
    return isinstance(value, Tensor) or read_scalar(value, &scalar) or isinstance(value, ndarray)


cdef object operator_form(str special, object operation):
    def is_overrider(other):
        if not discovers((other,)):
            return False
        # The error leads the operator's own `Op` to the handler.
        return special in SEEN_BY_NAME or refuse_argument(special, other)

    def forward(self, other, /):
        return operation(self, other) if is_operand(other) or is_overrider(other) else NotImplemented

    def reflected(self, other, /):
        return operation(other, self) if is_operand(other) or is_overrider(other) else NotImplemented

    return reflected if special in REFLECTED else forward
