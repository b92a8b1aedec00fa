"""The kernel table, for operations that are written in Python. Nothing here is recorded."""

from libcpp.vector cimport vector

from ...backend cimport MINIMUM, Backend, View, cpu
from ...buffers cimport check_writable, converted, dense, mark_changed
from ...dtypes cimport BFLOAT16, BOOL
from ...layout cimport Shape, dim_bit
from ...tensor cimport Tensor, alias, as_operand, check_devices, new_tensor, view_or_null

include "table_callers.pxi"


def call_kernel(str name, *arguments):
    """Call a kernel whose parameters are views, numbers and objects, with tensors for the views.

    The kernel trusts them. So they must be the caller's own, like results of `detach`, whose `.data` nobody replaces.
    """
    cdef list tensors = [each for each in arguments if isinstance(each, Tensor)]
    cdef Tensor first = tensors[0]
    for tensor in tensors:
        check_devices(name, first, tensor)
    result = call_entry(first.view.backend, name, arguments)
    if result is None:
        raise NotImplementedError(f"{name}: there is no such kernel on {first.device}")
    return result


def require_all(Tensor valid not None, error, str message):
    """Raise `error(message)` if an element is zero: at once, or at the device's next wait."""
    if valid.view.layout.count == 0:
        return
    cdef Shape scalar
    scalar.ndim = 0
    cdef Tensor each = converted(alias(valid), BOOL), every = new_tensor(&scalar, BOOL, each.view.backend)
    each.view.backend.reduce(MINIMUM, &every.view, &each.view, dim_bit(each.view.layout.shape.ndim) - 1, 1, False)
    each.view.backend.require(&every.view, error, message)


def foreign(str op, function, inputs, outputs, *, bint in_place=False):
    """Compute `outputs` from `inputs` by a function of another library, on their device.

    `function(xp, *arrays)` gets the module `numpy` or `cupy` and the inputs as its arrays, which it must not change. It
    returns an array of each output's shape, or just the one; they are cast. With `in_place` it gets the outputs too,
    after the inputs, and fills them itself. It may be called again, for each example of a batch or at each replay, and
    on the meta device it is not called at all: so it must depend on its arguments alone, and have no other effect.
    """
    cdef list written = [alias(as_operand(op, each)) for each in outputs], read = []
    cdef vector[const View*] views
    cdef Tensor tensor, first = written[0]
    cdef Backend* backend = first.view.backend
    for each in inputs:
        tensor = alias(as_operand(op, each))
        # CuPy's libraries do not all take negative strides.
        read.append(tensor if backend == &cpu else dense(tensor, tensor.view.dtype))
    cdef list tensors = written + read
    for tensor in tensors:
        check_devices(op, first, tensor)
        if tensor.view.dtype == BFLOAT16:
            raise RuntimeError(f"{op}: not defined for bfloat16")
        views.push_back(&tensor.view)
    for tensor in written:
        check_writable(op, tensor)
        mark_changed(op, tensor)

    def run(xp, given, targets):
        if in_place:
            function(xp, *given, *targets)
            return None
        found = function(xp, *given)
        results = list(found) if isinstance(found, (tuple, list)) else [found]
        shapes, wanted = [result.shape for result in results], [target.shape for target in targets]
        if shapes != wanted:
            raise RuntimeError(f"{op}: expected results of shapes {wanted}, got {shapes}")
        return results

    # A traceback may hold on to the arrays, which hold on to `run`. A call that is kept must not keep the memory.
    run.tensors = tensors
    backend.foreign(op, run, views.data(), len(written), views.data() + <size_t>len(written), len(read))
    del run.tensors


def address_of(Tensor tensor not None):
    """A number for where the first element lies, to tell what shares memory. Nothing can be read there."""
    return <size_t>tensor.view.data


def count_change(str op, Tensor tensor not None):
    """Note a write that no kernel of ours makes, so that a graph which saved the tensor refuses it."""
    if tensor.storage is not None:
        mark_changed(op, tensor)
