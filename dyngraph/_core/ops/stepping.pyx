"""Runs a rule of the update table over many parameters in one call."""

from libcpp.vector cimport vector

from ..backend cimport MAX_COEFFICIENTS, Backend, Step
from ..buffers cimport apart_from, check_writable, dense, mark_changed
from ..dtypes cimport compute_dtype, is_float
from ..layout cimport same_shape
from ..tensor cimport Scope, Tensor, as_operand, check_devices, protect

from ..updates import UPDATES

cdef enum:
    GRADIENT = 1  # the one array that a rule only reads


cdef int check_array(str op, str role, Tensor array, Tensor parameter) except -1:
    if not is_float(array.view.dtype) or not same_shape(&array.view.layout.shape, &parameter.view.layout.shape):
        raise RuntimeError(
            f"{op}: a parameter of shape {tuple(parameter.shape)} needs floating-point tensors of that shape, "
            f"but its {role!r} is {array.dtype.name} of shape {tuple(array.shape)}"
        )
    return check_devices(op, parameter, array)


def apply_update(str op, str rule, list rows, dict coefficients):
    """Update, unrecorded, each row of (parameter, gradient, *state) by one of the rules in `updates.py`."""
    cdef Scope scope
    protect(&scope, rows, None, None)
    update = UPDATES[rule]
    cdef tuple roles = update.arrays
    cdef double values[MAX_COEFFICIENTS]
    cdef vector[Step] steps
    cdef Step step
    cdef Backend* backend = NULL
    cdef Tensor parameter, array, working
    # Flat lists, since a tuple for each array would keep the cycle collector busy.
    cdef list written = [], copies = [], gradients = [], elsewhere = []
    cdef int index
    for index, name in enumerate(update.coefficients):
        values[index] = coefficients[name]
    for row in rows:
        if len(row) != len(roles):
            raise TypeError(f"{op}: the rule {rule!r} takes {roles}, got {len(row)} tensors")
        parameter = as_operand(op, row[0])
        if backend != NULL and backend != parameter.view.backend:
            elsewhere.append(row)
            continue
        backend = parameter.view.backend
        step.count = parameter.view.layout.count
        step.dtype = compute_dtype(parameter.view.dtype)
        for index in range(len(roles)):
            array = as_operand(op, row[index])
            check_array(op, roles[index], array, parameter)
            if index == GRADIENT:
                working = dense(apart_from(array, parameter), step.dtype)
                gradients.append(working)
            else:
                check_writable(op, array)
                working = dense(array, step.dtype)
                written.append(array)
                copies.append(working)
            step.arrays[index] = working.view.data
        steps.push_back(step)
    if backend == NULL:
        return
    backend.update(backend, update.kernel, steps.data(), steps.size(), values)
    for array, working in zip(written, copies):
        if working is not array:
            backend.copy(&array.view, &working.view)
        mark_changed(op, array)
    if elsewhere:
        apply_update(op, rule, elsewhere, coefficients)
