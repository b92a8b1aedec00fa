from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from ..backend cimport MAX_INPUTS
from ..cpu.loops cimport Loops, MapLoop, Tile
from .steps cimport Step

cdef enum:
    PART_BYTES = 4096  # of a row that meet a repeated value at a time
    MAX_LANES = 255  # of ARITHMETIC
    SCRATCH = -1  # the region of a lane that exists for one block only

cdef enum Action:
    MAP, ARITHMETIC, FOLD, TILES, DOTS, SWEEP, PACK, CHECK_FINITE


# An operand: rows that are contiguous, or one value for each row.
cdef struct Lane:
    int32_t region
    int32_t step  # bytes from row to row
    int64_t offset


# A kernel call that is resolved to its innermost loop. Many lie end to end, so it is small.
cdef struct LoopCall:
    uint8_t action, dtype, count  # of the lanes, the result first
    # A bit for each lane that has one value a row. Unless the loop reads just that, it is `repeated` into a block
    # before each row, or is such a block already.
    uint8_t single, repeated, constant
    bint is_dense  # its rows can be run as one
    uint8_t more_lanes  # of ARITHMETIC, which has them all there
    int32_t length  # of a row
    int32_t detail  # its place in the step's array for that action; for CHECK_FINITE, how many calls that guards
    int64_t rows
    MapLoop loop
    Lane lanes[MAX_INPUTS + 1]


cdef struct Parameters:
    double values[3]
    int kernel


ctypedef void (*ArithmeticLoop)(char** lanes, int64_t row_bytes) noexcept nogil


cdef class LoopStep(Step):
    cdef vector[LoopCall] calls
    cdef vector[Parameters] parameters
    cdef vector[Tile] tiles
    cdef vector[void*] foldings  # in `kept`
    cdef list fallbacks  # a kernel step for each CHECK_FINITE
    cdef list kept
    cdef Step source  # the kernel step that it stands for, until it is joined with others
    cdef vector[Lane] more_lanes
    cdef int64_t block_rows, scratch_size  # if the calls take turns on blocks of rows; else 0

    cdef int extend(self, LoopStep other) except -1
