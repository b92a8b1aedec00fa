"""The pass that has neighbouring pointwise calls and row reductions take turns on blocks of rows.

What only passes between them then never leaves the cache, and needs no memory of its own.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE, mmap, mprotect, munmap

from ..cpu.loops cimport MapLoop
from ..dtypes cimport FLOAT64, itemsize
from ..layout cimport round_up
from .loops cimport ARITHMETIC, FOLD, MAP, MAX_LANES, SCRATCH, Lane, LoopCall, LoopStep, Parameters
from .steps cimport FRESH, Access, Region, Step

from ..cpu.loops import CHOSEN_ISA
from .arithmetic import Operand, PointwiseCall, instructions_for, term_of
from .x86 import assembled

cdef enum:
    LARGE = 1 << 14  # elements, from which a call would take threads
    # Of each operand. The first keeps all in the first-level cache; the second spreads the cost of a call over many
    # rows, where some calls have only a value for each.
    BLOCK_BYTES = 3072
    LONG_BLOCK_BYTES = 1 << 16
    LONGEST_ROW = 1 << 15
    FEWEST_ROWS = 4
    MAX_CALLS = 64


cdef inline bint has_rows(Step step) noexcept:
    return type(step) is LoopStep and (<LoopStep>step).calls[0].action in (MAP, FOLD)


cdef inline bint is_large(LoopStep step) noexcept:
    return step.calls[0].rows * step.calls[0].length >= LARGE


cdef inline int64_t row_bytes(const LoopCall* call, int lane) noexcept:
    cdef bint is_one = call.single >> lane & 1 or (call.action == FOLD and lane == 0)
    return itemsize(call.dtype) * (1 if is_one else call.length)


cdef bint cut_into_rows(LoopCall* call, int64_t rows) noexcept:
    """A call on contiguous operands can have any number of rows that divides its elements."""
    cdef int64_t count = call.rows * call.length
    cdef int i
    if not call.is_dense or count % rows:
        return call.rows == rows
    call.rows, call.length = rows, count // rows
    for i in range(call.count):
        call.lanes[i].step = 0 if call.single >> i & 1 else call.length * itemsize(call.dtype)
    return True


cdef LoopStep joined(list members):
    """The steps as one, if each row of what they write is touched only in that row's turn."""
    cdef LoopStep group = LoopStep(), member
    for member in members:
        group.extend(member)
    cdef int64_t rows = 0, fewest = 0
    cdef LoopCall* call
    cdef size_t index, other
    cdef int i
    for index in range(group.calls.size()):
        call = &group.calls[index]
        rows = rows if call.is_dense else call.rows
        fewest = min(fewest or call.rows * call.length, call.rows * call.length)
    if (rows or fewest) < FEWEST_ROWS:
        return None
    for index in range(group.calls.size()):
        if not cut_into_rows(&group.calls[index], rows or fewest) or group.calls[index].length > LONGEST_ROW:
            return None
    cdef Lane out
    for index in range(group.calls.size()):
        out = group.calls[index].lanes[0]
        if out.step < row_bytes(&group.calls[index], 0):
            return None
        for other in range(group.calls.size()):
            call = &group.calls[other]
            for i in range(call.count):
                lane = call.lanes[i]
                if lane.region == out.region and (
                    lane.offset != out.offset or lane.step != out.step or row_bytes(call, i) > out.step
                ):
                    return None
    return group


cdef list use_scratch(LoopStep group, list regions, const vector[int]& uses):
    """Move the regions that only this group uses to scratch memory. Returns the lanes that each call is last to use."""
    cdef list endings = []
    cdef dict own = {}, last = {}, places = {}, idle = {}
    cdef int64_t widest = 1
    cdef bint has_short_calls = False
    cdef size_t index
    cdef int i
    cdef Lane* lane
    cdef Region region
    for access in group.accesses:
        own[access.region] = own.get(access.region, 0) + 1
    for index in range(group.calls.size()):
        widest = max(widest, group.calls[index].length * itemsize(group.calls[index].dtype))
        has_short_calls |= group.calls[index].action == FOLD or group.calls[index].length != group.calls[0].length
        region = regions[group.calls[index].lanes[0].region]
        if region.origin == FRESH and not region.escapes and own[region.number] == uses[region.number]:
            last[region.number] = index
        for i in range(1, group.calls[index].count):
            if group.calls[index].lanes[i].region in last:
                last[group.calls[index].lanes[i].region] = index
    group.block_rows = max(<int64_t>(LONG_BLOCK_BYTES if has_short_calls else BLOCK_BYTES) // widest, 1)
    for index in range(group.calls.size()):
        ended = {}
        for i in range(group.calls[index].count):
            lane = &group.calls[index].lanes[i]
            if lane.region not in last:
                continue
            if lane.region not in places:
                places[lane.region] = idle[lane.step].pop() if idle.get(lane.step) else add_scratch(group, lane.step)
            if last[lane.region] == index:
                ended[places[lane.region]] = lane.step
            lane.offset, lane.region = places[lane.region], SCRATCH
        for place, step in ended.items():
            idle.setdefault(step, []).append(place)
        endings.append([Operand((<int>SCRATCH, step, place), False) for place, step in ended.items()])
    cdef vector[Access] others
    for access in group.accesses:
        if access.region not in last:
            others.push_back(access)
    group.accesses = others
    return endings


cdef int64_t add_scratch(LoopStep group, int64_t step) noexcept:
    cdef int64_t start = group.scratch_size
    group.scratch_size += round_up(group.block_rows * step, 64)
    return start


cdef object as_pointwise(LoopStep group, const LoopCall* call, list ended):
    """None unless it is plain arithmetic, on a CPU for which there is machine code."""
    cdef list operands = []
    cdef int i
    if call.action != MAP or CHOSEN_ISA == "portable":
        return None
    for i in range(call.count):
        place = [call.lanes[i].region, call.lanes[i].step, call.lanes[i].offset]
        operands.append(Operand(tuple(place), call.single >> i & 1 == 1))
    cdef Parameters parameters = group.parameters[call.detail]
    found = PointwiseCall(parameters.kernel, operands[0], operands[1:], parameters.values, ended)
    return None if term_of(found) is None else found


cdef class MachineCode:
    """Memory that is never writable and executable at once. Its address is NULL if the system refuses that."""

    cdef void* address
    cdef size_t size

    def __cinit__(self, bytes code):
        self.size = len(code)
        cdef void* pages = mmap(NULL, self.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        if pages == MAP_FAILED:
            return
        memcpy(pages, <char*>code, self.size)
        if mprotect(pages, self.size, PROT_READ | PROT_EXEC):
            munmap(pages, self.size)
        else:
            self.address = pages

    def __dealloc__(self):
        if self.address != NULL:
            munmap(self.address, self.size)


cdef bint is_far(object place) except -1:
    """Only the processors that have AVX-512 gain from being asked ahead."""
    return CHOSEN_ISA == "avx512" and place[0] != SCRATCH and place[1] != 0


cdef bint add_arithmetic(LoopStep group, LoopCall* call, list members) except -1:
    """Make the call run the members as one loop, unless they need too many registers."""
    instructions, places = instructions_for(members, is_far)
    code = assembled(instructions, itemsize(call.dtype)) if len(places) <= MAX_LANES else None
    cdef MachineCode loop = None if code is None else MachineCode(code)
    cdef bytearray constant
    if loop is None or loop.address == NULL:
        return False
    group.kept.append(loop)
    call.action, call.loop, call.count = ARITHMETIC, <MapLoop>loop.address, 0
    call.detail, call.more_lanes = group.more_lanes.size(), len(places)
    for place in places:
        if type(place) is tuple:
            group.more_lanes.push_back(Lane(place[0], place[1], place[2]))
            continue
        constant = bytearray(8)
        if call.dtype == FLOAT64:
            (<double*><char*>constant)[0] = float.fromhex(place)
        else:
            (<float*><char*>constant)[0] = <double>float.fromhex(place)
        group.kept.append(constant)
        group.more_lanes.push_back(Lane(0, 0, <int64_t><char*>constant))
    return True


cdef int join_arithmetic(LoopStep group, list endings) except -1:
    """Neighbouring calls with rows of one length become one, or as few as the registers allow."""
    cdef list found = [as_pointwise(group, &group.calls[<size_t>i], endings[i]) for i in range(len(endings))]
    cdef vector[LoopCall] calls
    cdef LoopCall call
    cdef size_t first = 0, end
    while first < group.calls.size():
        call, end, written, single = group.calls[first], first, set(), set()
        while end < group.calls.size() and found[end] is not None:
            written.add(found[end].out.place)
            single.update([each.place for each in found[end].inputs if each.is_single])
            if group.calls[end].length != call.length or group.calls[end].dtype != call.dtype or written & single:
                break
            call.is_dense &= group.calls[end].is_dense
            end += 1
        end = end if call.length * call.rows >= LARGE else first
        while end > first and not add_arithmetic(group, &call, found[first:end]):
            end = (first + end) // 2
        calls.push_back(call if end > first else group.calls[first])
        first = max(end, first + 1)
    group.calls = calls
    return 0


cdef bint is_independent(Step step, list members) noexcept:
    for member in members:
        for theirs in (<Step>member).accesses:
            for access in step.accesses:
                if access.region == theirs.region and (access.writes or theirs.writes):
                    return False
    return True


cdef list postponed(list members):
    """Arithmetic on a single array waits for its first use. That joins it to more, and keeps no more arrays alive."""
    cdef list order = []
    cdef LoopStep step
    for step in reversed(members):
        place, found = 0, as_pointwise(step, &step.calls[0], []) if is_large(step) else None
        if found is not None and len({each.place for each in found.inputs if not each.is_single}) <= 1:
            while place < len(order) and is_independent(step, [order[place]]):
                place += 1
        order.insert(place, step)
    return order


def fused(list steps, list regions):
    """A large call that is left alone goes back to its kernel, which has threads."""
    cdef vector[int] uses = vector[int](len(regions))
    cdef list result = [], members = []
    cdef Step step
    cdef LoopStep group
    for step in steps:
        for access in step.accesses:
            uses[access.region] += 1
    for step in [*steps, Step()]:
        if members and has_rows(step) and len(members) < MAX_CALLS and joined([*members, step]) is not None:
            members.append(step)
            continue
        starts_group = has_rows(step) and is_large(step)
        if members and not starts_group and step.is_pure and is_independent(step, members):
            result.append(step)
            continue
        if len(members) > 1:
            group = joined(postponed(members))
            join_arithmetic(group, use_scratch(group, regions, uses))
            result.append(group)
        elif members:
            result.append((<LoopStep>members[0]).source)
        members = [step] if starts_group else []
        if not starts_group:
            result.append(step)
    return result[:-1]


def concatenated(list steps):
    """Neighbouring loop calls go into one array. They no longer tell their accesses."""
    cdef list result = []
    cdef LoopStep run = None
    cdef Step step
    for step in steps:
        if type(step) is not LoopStep or (<LoopStep>step).block_rows:
            result.append(step)
            run = None
            continue
        if run is None:
            run = LoopStep()
            result.append(run)
        run.extend(step)
        run.accesses.clear()
    return result
