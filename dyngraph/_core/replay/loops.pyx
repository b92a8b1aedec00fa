"""Runs CPU kernels straight from their innermost loops: one after another, or taking turns on blocks of rows."""

from libc.stdint cimport int64_t

from ..cpu.loops cimport LOOPS
from ..cpu.products cimport pack_panels
from ..cpu.reduction cimport fold_some_lines
from ..cpu.threads cimport parallel
from ..layout cimport ceil_div
from .steps cimport DONE, Replay

cdef double COST = 0.1  # of an element in one call


cdef inline void map_rows(const LoopCall* call, char** at, const double* parameters, int64_t rows) noexcept nogil:
    cdef int64_t length = call.length
    cdef int i
    if call.is_dense:
        length, rows = length * rows, 1
    if call.repeated or (call.constant and length * LOOPS[call.dtype].itemsize > PART_BYTES):
        map_in_parts(call, at, parameters, rows, length)
        return
    call.loop(at[0], <const char**>at + 1, parameters, length)
    for _ in range(1, rows):
        for i in range(call.count):
            at[i] += call.lanes[i].step
        call.loop(at[0], <const char**>at + 1, parameters, length)


cdef void map_in_parts(
    const LoopCall* call, char** at, const double* parameters, int64_t rows, int64_t length
) noexcept nogil:
    cdef Loops* loops = LOOPS[call.dtype]
    cdef double buffers[MAX_INPUTS][PART_BYTES >> 3]
    cdef char* parts[MAX_INPUTS + 1]
    cdef int64_t size = loops.itemsize, part = PART_BYTES // size, row, done
    cdef int i
    for row in range(rows):
        for i in range(call.count):
            parts[i] = at[i] + row * call.lanes[i].step
            if call.repeated >> i & 1:
                if row == 0 or call.lanes[i].step:
                    loops.load[call.dtype](<char*>buffers[i - 1], 1, parts[i], 0, min(part, length))
                parts[i] = <char*>buffers[i - 1]
        done = 0
        while done < length:
            call.loop(parts[0], <const char**>parts + 1, parameters, min(part, length - done))
            done += part
            for i in range(call.count):
                parts[i] += 0 if (call.repeated | call.constant) >> i & 1 else PART_BYTES


cdef struct Blocks:
    const LoopCall* calls
    size_t count
    const Parameters* parameters
    void** foldings
    char** bases
    int64_t block_rows
    const Lane* more_lanes


cdef inline char* address_of(const Blocks* job, const Lane* lane, int64_t row, char* scratch) noexcept nogil:
    return lane.offset + (scratch if lane.region == SCRATCH else job.bases[lane.region] + row * lane.step)


cdef void compute_rows(
    const Blocks* job, const LoopCall* call, int64_t first, int64_t rows, char* scratch
) noexcept nogil:
    cdef char* at[MAX_LANES]
    cdef const Lane* lanes = job.more_lanes + call.detail
    cdef int64_t size = call.length * LOOPS[call.dtype].itemsize
    cdef int i
    for i in range(call.more_lanes):
        at[i] = address_of(job, &lanes[i], first, scratch)
    if call.is_dense:
        size, rows = size * rows, 1
    for _ in range(rows):
        (<ArithmeticLoop>call.loop)(at, size)
        for i in range(call.more_lanes):
            at[i] += lanes[i].step


cdef void run_blocks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Blocks* job = <Blocks*>data
    cdef const LoopCall* call
    cdef char* at[MAX_INPUTS + 1]
    cdef int64_t block, first, rows
    cdef size_t index
    cdef int i
    for block in range(begin, end):
        first = block * job.block_rows
        rows = min(job.block_rows, job.calls[0].rows - first)
        for index in range(job.count):
            call = &job.calls[index]
            for i in range(call.count):
                at[i] = address_of(job, &call.lanes[i], first, scratch)
            if call.action == MAP:
                map_rows(call, at, job.parameters[call.detail].values, rows)
            elif call.action == ARITHMETIC:
                compute_rows(job, call, first, rows, scratch)
            else:
                fold_some_lines(job.foldings[call.detail], at, rows)


cdef class LoopStep(Step):
    def __cinit__(self):
        self.is_pure, self.fallbacks, self.kept = True, [], []

    cdef int extend(self, LoopStep other) except -1:
        cdef LoopCall call
        for call in other.calls:
            if call.action == MAP:
                self.parameters.push_back(other.parameters[call.detail])
                call.detail = self.parameters.size() - 1
            elif call.action == FOLD:
                self.foldings.push_back(other.foldings[call.detail])
                call.detail = self.foldings.size() - 1
            elif call.action != CHECK_FINITE:
                self.tiles.push_back(other.tiles[call.detail])
                call.detail = self.tiles.size() - 1
            self.calls.push_back(call)
        self.fallbacks += other.fallbacks
        self.kept += other.kept
        self.accesses.insert(self.accesses.end(), other.accesses.begin(), other.accesses.end())
        return 0

    cdef int run(self, Replay replay) except -1:
        cdef char** bases = replay.bases.data()
        cdef Blocks job
        cdef double cost = 0
        if self.block_rows:
            job.calls, job.count, job.block_rows = self.calls.data(), self.calls.size(), self.block_rows
            job.parameters, job.foldings, job.bases = self.parameters.data(), self.foldings.data(), bases
            job.more_lanes = self.more_lanes.data()
            for index in range(self.calls.size()):
                cost += COST * self.calls[index].rows * self.calls[index].length
            parallel(run_blocks, &job, ceil_div(self.calls[0].rows, self.block_rows), cost, self.scratch_size)
            return DONE
        cdef const LoopCall* call = self.calls.data()
        cdef const LoopCall* end = call + self.calls.size()
        cdef char* at[MAX_INPUTS + 1]
        cdef Py_ssize_t checks = 0
        cdef int i
        while call < end:
            for i in range(call.count):
                at[i] = bases[call.lanes[i].region] + call.lanes[i].offset
            if call.action == MAP:
                map_rows(call, at, self.parameters[call.detail].values, call.rows)
            elif call.action == FOLD:
                fold_some_lines(self.foldings[call.detail], at, call.rows)
            elif call.action != CHECK_FINITE:
                run_tile(call, &self.tiles[call.detail], at)
            else:
                checks += 1
                if not LOOPS[call.dtype].all_finite(at[0], call.length):
                    (<Step>self.fallbacks[checks - 1]).run(replay)
                    call += call.detail
            call += 1
        return DONE


cdef inline void run_tile(const LoopCall* call, Tile* tile, char** at) noexcept:
    """The lanes are c, b, a and what c starts from."""
    cdef Loops* loops = LOOPS[call.dtype]
    if call.action == PACK:
        pack_panels(loops, at[0], at[1], tile.b_step, tile.b_panel, tile.depth, tile.columns)
        return
    tile.c, tile.b, tile.a, tile.initial = at[0], at[1], at[2], at[3] if call.count == 4 else <char*>NULL
    if call.action == TILES:
        loops.tile(tile)
    elif call.action == DOTS:
        loops.dots(tile)
    else:
        loops.sweep(tile)
