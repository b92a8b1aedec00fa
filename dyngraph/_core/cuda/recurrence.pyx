"""A recurrent cell over a whole sequence: one matrix product and one kernel for each step."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

from ..backend cimport Recurrence, View
from ..buffers cimport reshaped
from ..dtypes cimport compute_dtype
from ..layout cimport matrix_shape
from .launching cimport at, launch_each, table
from .memory cimport Temporary, temporary
from .products cimport narrowed, transposed

cdef extern from "cuda/kernels/jobs.h":
    cdef struct Cells:
        long long kind, width, gate_count
        char* weight
        char* bias
        char* gates
        char* previous
        char* memory
        char* outputs
        char* hidden
        char* cell
        char* gates_gradient
        char* memory_gradient


cdef bytes describe(const Recurrence* run):
    cdef Cells job
    job.kind, job.width = run.kind, run.weight.layout.shape.sizes[1]
    job.gate_count = run.weight.layout.shape.sizes[0] // job.width
    job.weight, job.bias = run.weight.data, run.bias.data if run.bias else <char*>NULL
    job.gates, job.previous, job.memory = run.gates.data, run.previous.data, run.memory.data
    job.outputs, job.hidden, job.cell = run.outputs.data, run.hidden.data, run.cell.data
    job.gates_gradient, job.memory_gradient = run.gates_gradient.data, run.memory_gradient.data
    return (<char*>&job)[:sizeof(Cells)]


cdef int multiply_rows(View out, View left, View right, int64_t rows) except -1:
    out, left = narrowed(out, 0, 0, rows), narrowed(left, 0, 0, rows)
    return table.multiply(&out, &left, &right, NULL, False)


cdef list steps_of(const Recurrence* run, const int64_t* sizes, bint downward):
    """The first row and the size of each step."""
    cdef list steps = []
    cdef int64_t step, row = 0
    for step in range(run.steps):
        steps.append((row, sizes[step]))
        row += sizes[step]
    return steps[::-1] if downward else steps


cdef int recur(const Recurrence* run, const int64_t* sizes, bint backward) except -1:
    cdef const View* weight = run.weight
    cdef int64_t depth = weight.layout.shape.sizes[0], width = weight.layout.shape.sizes[1], first, size, later = 0
    cdef int64_t batch = run.hidden.layout.count // width
    cdef Temporary sent, later_sent
    cdef Temporary products = temporary(
        weight.backend, compute_dtype(weight.dtype), matrix_shape(batch, width if backward else depth)
    )
    job, steps = describe(run), steps_of(run, sizes, run.reverse != backward)
    if not backward:
        for first, size in steps:
            PyErr_CheckSignals()
            multiply_rows(products.view, reshaped(run.hidden, matrix_shape(batch, width)), transposed(weight[0]), size)
            launch_each(weight, "cell", "cell_forward", size * width, (job, at(&products.view), first, size))
        return 0
    sent = temporary(weight.backend, weight.dtype, matrix_shape(batch, depth))
    later_sent = temporary(weight.backend, weight.dtype, matrix_shape(batch, depth))
    # One more turn adds the last product to the first state's gradient.
    for first, size in (*steps, (0, 0)):
        PyErr_CheckSignals()
        arguments = (job, at(&sent.view), at(&later_sent.view), at(&products.view), first, size, later)
        launch_each(weight, "cell", "cell_backward", max(size, later) * width, arguments)
        multiply_rows(products.view, sent.view, weight[0], size)
        sent, later_sent, later = later_sent, sent, size
    return 0


table.recur = recur
