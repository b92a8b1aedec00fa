"""Opens devices, finds and launches kernels, and waits for them."""

from cpython.long cimport PyLong_AsUnsignedLongLongMask
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from ..backend cimport backends, parse_device
from ..dtypes cimport DTYPES, INT64
from ..upcalls cimport upward

import os

from ..backend import Device
from .availability import require_driver, survey
from .current import current

cdef extern from *:
    """
    static thread_local int dg_bound_device = -1;
    """
    int dg_bound_device

cdef enum:
    MAX_ARGUMENTS = 16
    MAX_BLOCKS = 0x7fffffff

cdef dict cards = {}
cdef list devices = []  # keeps alive what the cards' back ends point to
cdef bint forked = False
cdef object launch_kernel, get_device
# Kernels report a fault with the number of one of these pairs of an exception class and a message.
cdef list errors = [None]

seam = None


cdef class Card:
    def __init__(self):
        raise TypeError("cards are opened by naming their device")


cdef int check_process(str op) except -1:
    if forked:
        raise RuntimeError(
            f"{op}: CUDA was initialised before this process was forked, so it cannot be used here; "
            "start processes with the 'spawn' method"
        )
    return 0


class ForkedSeam:
    def __getattr__(self, name):
        check_process("cuda")


def _note_fork():
    global forked, seam
    forked = survey.cache_info().currsize > 0 and survey()[0] > 0
    if forked:
        seam = ForkedSeam()


cdef void* open_backend(str op, object index) except NULL:
    global seam, launch_kernel, get_device
    check_process(op)
    if seam is None:
        upward.find_module("dyngraph._core.cuda.entries")
        seam = require_driver(op, index)
        launch_kernel = seam.launch_kernel
        get_device = seam.get_device
    if index is None:
        index = get_device()
    if index not in cards:
        if not 0 <= index < survey()[0]:
            raise RuntimeError(f"{op}: there is no device cuda:{index}; this machine has {survey()[0]}")
        card = new_card(index)
        if cards.setdefault(index, card) is card:
            backends.push_back(&card.backend)
            upward.update_tables()
    return &(<Card>cards[index]).backend


cdef Card new_card(int index):
    """It leaves the device alone: a context takes memory, and the device may be another process's."""
    cdef Card card = Card.__new__(Card)
    devices.append(Device("cuda", index))
    card.backend = table
    card.backend.device = <PyObject*>devices[-1]
    card.backend.state = <PyObject*>card
    card.index = index
    card.architecture = "sm_{major}{minor}".format(**seam.properties(index))
    card.modules, card.kernels, card.blocks, card.users = {}, {}, {}, {}
    card.lent, card.idle, card.dropped, card.held = [], [], [], []
    return card


cdef Card card_for(str op, object device):
    """The card that a user's argument names; None names the current one."""
    cdef Backend* backend = <Backend*>open_backend(op, None) if device is None else parse_device(op, device, NULL)
    if backend.state == NULL:
        raise ValueError(f"{op}: expected a CUDA device, got {device!r}")
    return card_of(backend)


cdef size_t find_kernel(Card card, str module, int dtype, str name) except 0:
    key = (module, dtype, name)
    kernel = card.kernels.get(key)
    if kernel is None:
        from .compiler import cubin
        from .sources import module_dtype

        which = module, module_dtype(module, DTYPES[dtype].element)
        with seam.on_device(card.index):
            if which not in card.modules:
                card.modules[which] = seam.load_module(cubin(*which, card.architecture))
            kernel = card.kernels[key] = seam.find_kernel(card.modules[which], name)
    return kernel


cdef int submit(Card card, size_t kernel, int64_t blocks, int threads, void** arguments) except -1:
    global dg_bound_device
    check_process("cuda")
    blocks = min(blocks, <int64_t>MAX_BLOCKS)
    stream = current.streams.get(card.index) if card.has_streams else None
    stream = 0 if stream is None else stream.ptr
    if dg_bound_device == card.index and <int>get_device() == card.index:
        launch_kernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, <size_t>arguments, 0)
        return 0
    with seam.on_device(card.index):
        launch_kernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, <size_t>arguments, 0)
    dg_bound_device = card.index
    return 0


cdef int launch(const View* on, str module, str name, int64_t blocks, int threads, tuple arguments) except -1:
    """Run a kernel for a view's device and dtype. Arguments are ints, floats, or structs as bytes."""
    cdef uint64_t values[MAX_ARGUMENTS]
    cdef void* addresses[MAX_ARGUMENTS]
    cdef int index
    if blocks == 0:
        return 0
    for index, argument in enumerate(arguments):
        addresses[index] = &values[index]
        if type(argument) is bytes:
            addresses[index] = <char*>argument
        elif type(argument) is float:
            (<double*>&values[index])[0] = argument
        else:
            values[index] = PyLong_AsUnsignedLongLongMask(argument)
    cdef Card card = card_of(on.backend)
    # Compiling and launching let other threads run, and a wait in one of them would clear the mark too early.
    cdef bint marked = card.may_have_fault
    submit(card, find_kernel(card, module, on.dtype, name), blocks, threads, addresses)
    card.may_have_fault |= marked
    return 0


cdef tuple fault_arguments(const View* on, str message):
    """The last two arguments of a kernel that checks indices. The message has places for the index and the length."""
    return expect_fault(card_of(on.backend), (IndexError, message))


cdef int make_fault_block(Card card) except -1:
    if card.fault_block is None:
        with seam.on_device(card.index):
            address = seam.allocate_for_good(sizeof(Fault))
        # Another thread may have been quicker.
        card.fault_block = card.fault_block or address
    return 0


cdef tuple expect_fault(Card card, tuple error):
    if error not in errors:
        errors.append(error)
    make_fault_block(card)
    card.may_have_fault = True
    return card.fault_block, errors.index(error)


cdef int require(const View* valid, object error, str message) except -1:
    cdef View on = valid[0]
    on.dtype = INT64
    return launch(&on, "index", "require", 1, 1, (at(valid), *expect_fault(card_of(valid.backend), (error, message))))


cdef int wait(Card card) except -1:
    """Wait for the current stream, and raise the first fault that the device has met."""
    cdef Fault fault
    fault.op = 0
    with seam.on_device(card.index):
        if card.may_have_fault:
            # Another stream may still be on its way to one.
            card.may_have_fault = card.has_streams
            seam.copy(<size_t>&fault, card.fault_block, sizeof(Fault))
        seam.synchronize()
        if fault.op:
            # Another stream may have been in the middle of its report.
            seam.synchronize_device()
            seam.copy(<size_t>&fault, card.fault_block, sizeof(Fault))
            seam.clear(card.fault_block, sizeof(Fault))
            seam.synchronize()
    if fault.op:
        error_class, message = errors[fault.op]
        message = message.format(fault.index, fault.length)
        raise error_class(f"{message} (met earlier on cuda:{card.index}, and reported at this wait)")
    return 0


def synchronize(device=None):
    """Wait until a device has done all that is queued for it, on every stream."""
    cdef Card card = card_for("synchronize", device)
    with seam.on_device(card.index):
        seam.synchronize_device()
    wait(card)


def synchronize_stream(device):
    wait(card_for("synchronize", device))


def new_stream(device, int priority):
    """One of CuPy's. The caller keeps it for good, since blocks of memory refer to it."""
    cdef Card card = card_for("Stream", device)
    with seam.on_device(card.index):
        if not card.has_streams:
            # Any stream may report a fault, so the block has to be clear before there is a second.
            make_fault_block(card)
            seam.synchronize()
            card.has_streams = True
        return seam.new_stream(priority)


def device_index(str op, device=None):
    """The index of a CUDA device, or of the current one. It raises if that device cannot be used."""
    return card_for(op, device).index


def opened_devices():
    """The indices of the devices that have been used."""
    return [] if forked else list(cards)


def device_ids():
    """The indices of the CUDA devices that can be used."""
    return [] if forked else list(range(survey()[0]))


table.require = require
upward.open_cuda, upward.cuda_device_ids = open_backend, device_ids
os.register_at_fork(after_in_child=_note_fork)
