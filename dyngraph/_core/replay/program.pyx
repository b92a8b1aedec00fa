"""A recorded call, with its guard: made ready, and run."""

cimport cython
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from ..backend cimport backends
from ..batches cimport is_guarding
from ..interpose.calls cimport innermost_interposer
from ..overrides cimport any_overrides
from ..tensor cimport grad_mode
from ..upcalls cimport AUTOCAST, DUALS, OVERRIDES, PACKING, WATCHING, upward
from .guards cimport Guard
from .recording cimport Recorder
from .steps cimport CONSTANT, DONE, INPUT, Access, Region, Replay, Step

from abc import get_cache_token

from ..backend import current_cuda_device
from ..cpu.winograd import is_winograd_enabled
from ..dtypes import get_default_dtype
from ..ops.create.constructors import get_default_device
from ..ops.define.autocast import autocast_dtype
from ..tensor import open_journals
from .fusion import concatenated, fused
from .lowering import lowered
from .planning import Settle, with_memory, with_undo, without_dead_steps

cdef list journals = open_journals
cdef object miss = object()
MISS = miss


def obstacle(own=None):
    """What is going on that has to see each operation of this thread, if anything is."""
    if innermost_interposer() is not own or is_guarding():
        return "vmap, or another compiled function that is being recorded"
    if upward.interceptions & WATCHING:
        return "the profiler or anomaly detection"
    if upward.interceptions & DUALS:
        return "forward mode"
    if journals or upward.interceptions & PACKING:
        return "a checkpoint, or hooks on saved tensors"
    if upward.interceptions & OVERRIDES and any_overrides(NULL, 0):
        return "a TorchFunctionMode"
    return None


def modes(unused=None):
    """The settings that operations read in C, and `isinstance` too."""
    casts = (autocast_dtype("cpu"), autocast_dtype("cuda")) if upward.interceptions & AUTOCAST else (None, None)
    card = current_cuda_device() if backends.size() > 2 else None
    return grad_mode(), casts, get_default_dtype(), get_default_device(), card, is_winograd_enabled(), get_cache_token()


cdef struct Input:
    int region
    int64_t size
    bint is_written


@cython.final
cdef class Program:
    """`spare` has (tensor's index, step, whether it can come first) for each input to drop, if no kernel uses it."""

    cdef Guard guard
    cdef list steps
    cdef list constants
    cdef int result
    cdef Replay replay
    cdef vector[Access] tensors
    cdef vector[Input] inputs
    cdef vector[char*] addresses  # of the tensors, when they were last found to lie as they should
    cdef bint writes_inputs, may_fail, is_busy
    cdef readonly object failure  # of the last miss: a slot of the guard, the reason of a step, or None if it was busy

    def __init__(self, Guard guard not None, Recorder recorder not None, int result, list spare):
        cdef list regions = recorder.regions, steps = without_dead_steps(recorder.steps, regions)
        cdef Region region
        cdef Step step
        self.guard, self.result, self.tensors, self.constants = guard, result, recorder.inputs, []
        self.may_fail = any([step.may_fail for step in steps])
        # What is to be undone is found first, while the steps still have their views.
        steps = with_undo(steps, regions)
        steps = fused(lowered(steps, regions), regions)
        cdef set used = set()
        for step in steps:
            for access in step.accesses:
                used.add(access.region)
        # After a miss, the eager call may take another way, on which a dead step's result is read.
        cdef set touched = set()
        for step in recorder.steps:
            for access in step.accesses:
                touched.add(access.region)
        settled = [type(step) for step in steps].index(Settle) + 1
        for index, dropping, is_early in spare:
            if self.tensors[index].region not in touched:
                steps.insert(0 if is_early and self.may_fail else settled, dropping)
                settled += 1
        self.steps = concatenated(with_memory(steps, regions))
        self.replay = Replay.__new__(Replay)
        self.replay.bases.resize(len(regions), NULL)
        self.replay.storages = [None] * len(regions)
        for region in regions:
            if region is not None and region.number in used:
                if region.origin == CONSTANT:
                    self.replay.bases[region.number] = <char*>region.start
                    self.constants.append(region.owner)
                elif region.origin == INPUT:
                    self.inputs.push_back(Input(region.number, region.size, region.is_written))
                    self.writes_inputs |= region.is_written
        for index in range(self.tensors.size()):
            if self.tensors[index].region not in used:
                self.tensors[index].region = 0
        guard.seal()

    def __len__(self):
        return len(self.steps)

    cdef bint bind(self) noexcept:
        """Find the input regions. Tensors that overlapped must do so in the same way, and no other one be written."""
        cdef char** bases = self.replay.bases.data()
        cdef const char** found = <const char**>self.guard.addresses.data()
        cdef size_t index
        if self.guard.addresses == self.addresses:
            return True
        self.addresses.clear()
        for index in range(self.tensors.size()):
            if self.tensors[index].region:
                bases[self.tensors[index].region] = <char*>found[index] - self.tensors[index].offset
        for index in range(self.tensors.size()):
            if self.tensors[index].region:
                if bases[self.tensors[index].region] + self.tensors[index].offset != found[index]:
                    return False
        if self.writes_inputs and self.inputs_overlap():
            return False
        self.addresses = self.guard.addresses
        return True

    cdef bint inputs_overlap(self) noexcept:
        cdef vector[pair[size_t, size_t]] starts
        cdef size_t index, end = 0, written_end = 0
        for index in range(self.inputs.size()):
            starts.push_back(pair[size_t, size_t](<size_t>self.replay.bases[self.inputs[index].region], index))
        sort(starts.begin(), starts.end())
        for start in starts:
            each = &self.inputs[start.second]
            if start.first < (end if each.is_written else written_end):
                return True
            end = max(end, start.first + each.size)
            if each.is_written:
                written_end = start.first + each.size
        return False

    def run(self, function, tuple args not None, dict kwargs not None):
        """The function's result; or MISS, and then nothing has changed."""
        if self.is_busy:
            self.failure = None
            return miss
        cdef Replay replay = self.replay
        self.is_busy = True
        try:
            replay.values = self.guard.check(function, args, kwargs)
            if replay.values is None:
                self.failure = self.guard.failed
            elif not self.bind():
                self.failure = "its tensors overlap in memory in another way"
            elif self.run_steps():
                return replay.values[self.result]
            return miss
        finally:
            replay.values = replay.undo = None
            self.is_busy = False

    cdef bint run_steps(self) except -1:
        cdef Replay replay = self.replay
        cdef PyObject** steps = PySequence_Fast_ITEMS(self.steps)
        cdef Py_ssize_t index = 0, count = len(self.steps)
        replay.undo = [] if self.may_fail else None
        try:
            while index < count and (<Step>steps[index]).run(replay) == DONE:
                index += 1
        except Exception:
            # The eager call raises it again, from the right place, unless the function catches it.
            if not (<Step>steps[index]).may_fail:
                raise
        finally:
            if index < count:
                replay.storages = [None] * len(replay.storages)
        if index < count:
            for entry in reversed(replay.undo):
                entry[0](*entry[1:])
            self.failure = (<Step>steps[index]).reason
        return index == count
