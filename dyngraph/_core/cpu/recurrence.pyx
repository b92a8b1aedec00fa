"""A recurrent cell over a whole sequence. The weight is packed once.

Where the batch allows, each thread takes some sequences through all steps. Otherwise threads share each step, by
hidden units.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..backend cimport GRU_CELL, Recurrence, View, cpu
from ..layout cimport ceil_div
from .loops cimport LOOPS, CellRow, Loops, Tile
from .memory cimport Scratch, new_scratch
from .products cimport Matrix, Panels, multiply_packed, pack_panels, panel_bytes, panels_from, shifted, tile_of
from .threads cimport parallel, threads_for

cdef enum:
    MIN_SEQUENCES = 6  # for a thread, which reads the whole weight at every step

cdef double SPAN_COST = 1e7  # of the steps between two looks for Ctrl-C


cdef struct Rows:
    int64_t first, count


cdef struct Job:
    const Recurrence* run
    const int64_t* sizes
    Loops* loops
    int64_t width, gates
    char* panels  # for each panel of hidden units, its columns of every gate
    bint backward
    Rows sequences  # of the batch, that this job covers
    int64_t groups  # of sequences: one for each thread, since each reads the whole weight
    int64_t next_row  # where the rows of the next step begin, or end
    Rows turns  # that run without a break
    Rows step
    Rows later  # backward: the step whose product is still to be sent back


cdef inline Panels panel_of(const Job* job, int64_t panel) noexcept nogil:
    cdef int64_t depth = job.gates * job.width
    return Panels(job.panels + panel * panel_bytes(job.loops, depth, 1), depth)


cdef inline Matrix part(const Job* job, const View* array, int64_t gates, int64_t row, int64_t column) noexcept nogil:
    return shifted(job.loops, Matrix(array.data, gates * job.width, 1), row, column)


cdef void pack_weight(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef int64_t panel, gate, lanes = job.loops.tile_columns
    for panel in range(begin, end):
        columns = min(lanes, job.width - panel * lanes)
        for gate in range(job.gates):
            to = panels_from(job.loops, panel_of(job, panel), gate * job.width, 0).data
            if job.backward:
                source = part(job, job.run.weight, 1, gate * job.width, panel * lanes).data
                pack_panels(job.loops, to, source, job.width, 1, job.width, columns)
            else:
                source = part(job, job.run.weight, 1, gate * job.width + panel * lanes, 0).data
                pack_panels(job.loops, to, source, 1, job.width, job.width, columns)


cdef void run_cells(const Job* job, int64_t begin, int64_t end) noexcept nogil:
    cdef const Recurrence* run = job.run
    cdef CellRow cells
    cdef int64_t row, column = begin * job.loops.tile_columns
    cells.width = job.width
    cells.columns = min(end * job.loops.tile_columns, job.width) - column
    for row in range(job.step.count):
        at = job.step.first + row
        cells.gates = part(job, run.gates, job.gates, at, column).data
        cells.gates_gradient = part(job, run.gates_gradient, job.gates, at, column).data
        cells.previous = part(job, run.previous, 1, at, column).data
        cells.memory = part(job, run.memory, 1, at, column).data
        cells.memory_gradient = part(job, run.memory_gradient, 1, at, column).data
        cells.outputs = part(job, run.outputs, 1, at, column).data
        cells.hidden = part(job, run.hidden, 1, job.sequences.first + row, column).data
        cells.cell = part(job, run.cell, 1, job.sequences.first + row, column).data
        if job.backward:
            job.loops.cell_backward[<int>run.kind](&cells)
        else:
            job.loops.cell_forward[<int>run.kind](&cells)


cdef void step_forward(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef const Recurrence* run = job.run
    cdef Tile tile
    cdef int64_t panel, gate, lanes = job.loops.tile_columns, row = job.step.first
    for panel in range(begin, end):
        for gate in range(job.gates):
            tile = tile_of(
                job.loops, part(job, run.gates, job.gates, row, gate * job.width + panel * lanes),
                part(job, run.previous, 1, row, 0), panels_from(job.loops, panel_of(job, panel), gate * job.width, 0),
                job.step.count, job.width, min(lanes, job.width - panel * lanes), True,
            )
            if run.kind == GRU_CELL and gate == 2:
                tile.c, tile.c_step = part(job, run.memory, 1, row, panel * lanes).data, job.width
                tile.initial = run.bias.data + panel * lanes * job.loops.itemsize if run.bias else <char*>NULL
                tile.initial_step = 0
            job.loops.tile(&tile)
    run_cells(job, begin, end)


cdef void step_backward(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>data
    cdef const Recurrence* run = job.run
    cdef int64_t panel, gate, lanes = job.loops.tile_columns
    for panel in range(begin, end):
        for gate in range(job.gates):
            grad = part(job, run.gates_gradient, job.gates, job.later.first, gate * job.width)
            if run.kind == GRU_CELL and gate == 2:
                grad = part(job, run.memory_gradient, 1, job.later.first, 0)
            multiply_packed(
                job.loops, part(job, run.hidden, 1, job.sequences.first, panel * lanes), grad,
                panels_from(job.loops, panel_of(job, panel), gate * job.width, 0),
                job.later.count, job.width, min(lanes, job.width - panel * lanes), True,
            )
    run_cells(job, begin, end)


cdef void move_to(Job* job, int64_t turn) noexcept nogil:
    """Backward has one more turn than there are steps, for the last product."""
    cdef const Recurrence* run = job.run
    cdef bint downward = run.reverse != job.backward
    cdef int64_t size = 0 if turn == run.steps else job.sizes[run.steps - 1 - turn if downward else turn]
    job.later = job.step
    job.step.first = job.next_row - size * downward + job.sequences.first
    job.step.count = max(0, min(job.sequences.count, size - job.sequences.first))
    job.next_row += -size if downward else size


cdef void begin_turn(Job* job, int64_t turn) noexcept nogil:
    move_to(job, turn)
    if not job.backward and job.step.count:
        hidden = part(job, job.run.hidden, 1, job.sequences.first, 0).data
        previous = part(job, job.run.previous, 1, job.step.first, 0).data
        memcpy(previous, hidden, job.step.count * job.width * job.loops.itemsize)


cdef void run_sequences(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Job job = (<Job*>data)[0]
    cdef int64_t turn, panels = ceil_div(job.width, job.loops.tile_columns)
    begin, end = job.sequences.count * begin // job.groups, job.sequences.count * end // job.groups
    job.sequences = Rows(begin, end - begin)
    job.step = Rows(job.step.first + begin, max(0, min(end, job.step.count) - begin))
    for turn in range(job.turns.first, job.turns.first + job.turns.count):
        begin_turn(&job, turn)
        if job.backward:
            step_backward(&job, 0, panels, NULL)
        else:
            step_forward(&job, 0, panels, NULL)


cdef int run_apart(Job* job, double turn_cost) except -1:
    cdef int64_t span, turn, turns = job.run.steps + job.backward, longest = 1 + <int64_t>(SPAN_COST / turn_cost)
    for span in range(ceil_div(turns, longest)):
        PyErr_CheckSignals()
        job.turns = Rows(span * longest, min(longest, turns - span * longest))
        job.groups = min(threads_for(job.turns.count * turn_cost), job.sequences.count)
        parallel(run_sequences, job, job.groups, job.turns.count * turn_cost, 0)
        for turn in range(job.turns.first, job.turns.first + job.turns.count):
            move_to(job, turn)
    return 0


cdef int recur(const Recurrence* run, const int64_t* sizes, bint backward) except -1:
    cdef Job job
    job.run, job.sizes, job.loops, job.backward = run, sizes, LOOPS[run.weight.dtype], backward
    job.width = run.weight.layout.shape.sizes[1]
    job.gates = run.weight.layout.shape.sizes[0] // job.width
    cdef int64_t step, rows = 0, batch = 0, panels = ceil_div(job.width, job.loops.tile_columns)
    cdef Scratch memory = new_scratch(panels * panel_bytes(job.loops, job.gates * job.width, 1))
    job.panels = memory.data
    parallel(pack_weight, &job, panels, 0.3 * run.weight.layout.count, 0)

    cdef double row_cost = job.gates * job.width * (job.width * job.loops.itemsize / 160.0 + 1)
    for step in range(run.steps):
        rows += sizes[step]
        batch = max(batch, sizes[step])
    job.next_row = rows if run.reverse != backward else 0
    job.step, job.sequences = Rows(0, 0), Rows(0, batch)
    if batch >= MIN_SEQUENCES * threads_for(rows * row_cost):
        return run_apart(&job, batch * row_cost)
    for step in range(run.steps + backward):
        PyErr_CheckSignals()
        begin_turn(&job, step)
        cost = (max(job.step.count, job.later.count) + 2) * row_cost
        parallel(step_backward if backward else step_forward, &job, panels, cost, 0)
    return 0


cpu.recur = recur
