"""Runs a rule of the update table over many parameters in one call."""

from libc.stdint cimport uint64_t, uintptr_t
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from ...backend cimport MAX_ARRAYS, MAX_COEFFICIENTS, Backend, Step
from ...buffers cimport apart_from, check_writable, dense, mark_changed
from ...dtypes cimport compute_dtype, is_complex, is_float, itemsize
from ...layout cimport extent, same_shape
from ...tensor cimport Scope, Tensor, as_operand, check_devices, protect
from ..shape.complex_views cimport as_pairs
from ..tape.tangents cimport newest_level

from ...tables.updates import UPDATES

cdef enum:
    GRADIENT = 1  # the one array that a rule only reads

# An array's first address; then the address past its last, and its place in a flat list of rows.
ctypedef pair[uintptr_t, Py_ssize_t] Reach
ctypedef pair[uintptr_t, Reach] Span


cdef int check_array(str op, str role, Tensor array, Tensor parameter) except -1:
    cdef bint has_parts = is_complex(parameter.view.dtype)
    cdef bint fits = is_complex(array.view.dtype) if has_parts else is_float(array.view.dtype)
    if not fits or not same_shape(&array.view.layout.shape, &parameter.view.layout.shape):
        kind = "complex" if has_parts else "floating-point"
        raise RuntimeError(
            f"{op}: a parameter of shape {tuple(parameter.shape)} needs {kind} tensors of that shape, "
            f"but its {role!r} is {array.dtype.name} of shape {tuple(array.shape)}"
        )
    return check_devices(op, parameter, array)


cdef set overlapping_rows(list arrays, int width):
    """The rows with an array in a stretch of overlapping memory, some of which is written."""
    cdef vector[Span] spans
    cdef Tensor array
    cdef Py_ssize_t place, first = 0, last
    cdef uintptr_t end
    cdef bint written
    cdef set rows = set()
    for place in range(len(arrays)):
        array = arrays[place]
        if array.view.layout.count:
            low, high = extent(&array.view.layout)
            end = <uintptr_t>(array.view.data + high * itemsize(array.view.dtype))
            spans.push_back(Span(<uintptr_t>(array.view.data + low * itemsize(array.view.dtype)), Reach(end, place)))
    sort(spans.begin(), spans.end())
    while first < <Py_ssize_t>spans.size():
        last, end, written = first, spans[first].second.first, False
        while last < <Py_ssize_t>spans.size() and spans[last].first < end:
            end = max(end, spans[last].second.first)
            written |= spans[last].second.second % width != GRADIENT
            last += 1
        if written and last - first > 1:
            for place in range(first, last):
                rows.add(spans[place].second.second // width)
        first = last
    return rows


def order_matters(list pairs):
    """Whether updating one of these (parameter, gradient) pairs may change another."""
    return bool(overlapping_rows([as_operand("step", array) for each in pairs for array in each], 2))


def rows_by_step(list pairs, states, tuple keys):
    """{steps taken: (rows for `apply_update`, their states)}. A KeyError if a state lacks "step" or one of the keys."""
    cdef dict batches = {}
    cdef list rows = None, counted = None, row
    previous = None
    for parameter, gradient in pairs:
        state = states[parameter]
        step = state["step"]
        if rows is None or step is not previous:
            rows, counted = batches.setdefault(int(step), ([], []))
            previous = step
        row = [parameter, gradient]
        for key in keys:
            row.append(state[key])
        rows.append(row)
        counted.append(state)
    return batches


cdef bint mark_rows(str op, list arrays, int width) except -1:
    """Mark what will be written as changed, and tell whether each such array surely has its memory to itself.

    Two arrays on one storage see each other's marks, so the usual step needs no search for overlaps.
    """
    cdef uint64_t versions = 0
    cdef bint owned = True
    cdef Py_ssize_t place
    for array in arrays:
        versions -= (<Tensor>array).storage.version
        owned &= (<Tensor>array).storage.owner is None
    for place in range(len(arrays)):
        if place % width != GRADIENT:
            mark_changed(op, <Tensor>arrays[place])
            versions -= 1
    for array in arrays:
        versions += (<Tensor>array).storage.version
    return owned and versions == 0


cdef int run_rows(int kernel, list arrays, int width, const double* coefficients, bint overlapping) except -1:
    """Update rows that share no memory, or else one row whose own arrays may."""
    cdef vector[Step] steps
    cdef Step step
    cdef Tensor array, working
    cdef list copies = []
    cdef Py_ssize_t place
    cdef int index, dtype = 0
    if not arrays:
        return 0
    for index in range(width, MAX_ARRAYS):
        step.arrays[index] = NULL
    for place in range(len(arrays)):
        working = <Tensor>arrays[place]
        index = place % width
        if index == 0:
            dtype = compute_dtype(working.view.dtype)
        working = dense(working, dtype)
        if overlapping:
            for array in copies:
                working = apart_from(working, array)
        copies.append(working)
        step.arrays[index] = &working.view
        if index == width - 1:
            steps.push_back(step)
    cdef Backend* backend = (<Tensor>arrays[0]).view.backend
    backend.update(kernel, steps.data(), steps.size(), coefficients)
    for place in range(len(arrays)):
        if copies[place] is not arrays[place] and place % width != GRADIENT:
            backend.copy(&(<Tensor>arrays[place]).view, &(<Tensor>copies[place]).view)
    return 0


def apply_update(str op, str rule, list rows, dict coefficients):
    """Update, unrecorded, each row of (parameter, gradient, *state) by one of the rules in `updates.py`.

    The result is that of updating the rows one after the other, also where they share memory. A complex
    element is two real ones.
    """
    cdef Scope scope
    protect(&scope, rows, None, None)
    update = UPDATES[rule]
    cdef tuple roles = update.arrays
    cdef double values[MAX_COEFFICIENTS]
    cdef Backend* backend = NULL
    cdef Tensor parameter, array
    # A flat list, since a tuple for each row would keep the cycle collector busy.
    cdef list arrays = [], elsewhere = []
    cdef int index, width = len(roles), kernel = update.kernel
    cdef Py_ssize_t place
    for index, name in enumerate(update.coefficients):
        values[index] = coefficients[name]
    for row in rows:
        if len(row) != width:
            raise TypeError(f"{op}: the rule {rule!r} takes {roles}, got {len(row)} tensors")
        parameter = as_operand(op, row[0])
        if backend != NULL and backend != parameter.view.backend:
            elsewhere.append(row)
            continue
        backend = parameter.view.backend
        for index in range(width):
            array = as_operand(op, row[index])
            check_array(op, roles[index], array, parameter)
            if array.tracked and array.node.tangents is not None and newest_level(array.node) is not None:
                raise NotImplementedError(f"{op}: a step carries no tangents, and the {roles[index]} has one")
            if index != GRADIENT:
                check_writable(op, array)
            arrays.append(as_pairs(op, array) if is_complex(array.view.dtype) else array)
    cdef set overlapping = None if mark_rows(op, arrays, width) else overlapping_rows(arrays, width)
    if overlapping:
        apart = [arrays[place] for place in range(len(arrays)) if place // width not in overlapping]
        run_rows(kernel, apart, width, values, False)
        for place in sorted(overlapping):
            run_rows(kernel, arrays[place * width : (place + 1) * width], width, values, True)
    else:
        run_rows(kernel, arrays, width, values, False)
    if elsewhere:
        apply_update(op, rule, elsewhere, coefficients)
