"""Devices, copies and waits."""

from .. import machine
from ..machine import Command, CUDARuntimeError, counts, host_bytes, require  # noqa: F401
from . import memory
from .stream import events

memcpyDefault = 4
streamLegacy = 1
DEFAULT_STREAMS = (0, streamLegacy)


def runtimeGetVersion():
    return 13000


def get_local_runtime_version():
    machine.counts["loads of libcudart"] += 1
    return runtimeGetVersion()


def getDeviceCount():
    return machine.initialise()


def getDevice():
    return machine.current().index


def setDevice(device):
    machine.thread.device = machine.numbered(device).index
    machine.thread.has_context = True
    machine.contexts.add(device)


def getDeviceProperties(device):
    return {
        "name": f"Emulated GPU {machine.numbered(device).index}".encode(),
        "major": 8,
        "minor": 0,
        "totalGlobalMem": machine.TOTAL_MEMORY,
        "multiProcessorCount": 4,
    }


def memGetInfo():
    return machine.TOTAL_MEMORY - memory.reserved(machine.current()), machine.TOTAL_MEMORY


def malloc(size):
    return machine.current().allocate(size, None)


def device_of(stream):
    device = machine.current()
    require(stream in DEFAULT_STREAMS or machine.streams.get(stream) is device, "InvalidResourceHandle", "bad stream")
    return device


def upload(device, to, source, size, stream=None):
    """Even pageable memory is read only when the copy's turn comes, as CUDA allows."""
    counts["uploads"] += 1
    device.check_range(to, size)
    pinned = memory.pinned_bytes(source, size)
    device.enqueue(device.write, to, host_bytes(source, size) if pinned is None else pinned, stream=stream)


def download(device, to, source, size, stream=None):
    counts["downloads"] += 1
    device.check_range(source, size)
    pinned = memory.pinned_bytes(to, size)
    device.enqueue(device.read, source, host_bytes(to, size) if pinned is None else pinned, stream=stream)
    if pinned is None:
        device.wait_for(stream)


def memcpyAsync(dst, src, size, kind, stream):
    device = device_of(stream)
    require(kind == memcpyDefault, "InvalidValue", "only cudaMemcpyDefault is emulated")
    if size == 0:
        return
    if machine.owner(src) is None:
        upload(device, dst, src, size, stream)
    elif machine.owner(dst) is None:
        download(device, dst, src, size, stream)
    else:
        device.check_range(dst, size)
        device.check_range(src, size)
        require(abs(dst - src) >= size, "InvalidValue", "the two sides of a copy overlap")
        device.enqueue(device.send, Command.MOVE, dst, size, src, stream=stream)


def memcpyPeerAsync(dst, dstDevice, src, srcDevice, size, stream):
    if size == 0:
        return
    target, source = machine.numbered(dstDevice), machine.numbered(srcDevice)
    target.check_range(dst, size)
    source.check_range(src, size)

    def move():
        source.read(src, data := bytearray(size))
        target.write(dst, data)

    device_of(stream).enqueue(move, stream=stream)


def memsetAsync(ptr, value, size, stream):
    device = device_of(stream)
    device.check_range(ptr, size)
    device.enqueue(device.send, Command.FILL, ptr, size, value, stream=stream)


def streamSynchronize(stream):
    device_of(stream).wait_for(stream)


def deviceSynchronize():
    machine.current().wait()


def streamQuery(stream):
    """The first look finds the stream busy, and a later one finds it done."""
    device = device_of(stream)
    queue = device.queue_of(stream)
    was_busy = bool(queue)
    device.advance(lambda: not queue)
    return machine.STATUS["NotReady"] if was_busy else device.status()


def eventQuery(event):
    return events[event]._status()


def streamWaitEvent(stream, event, flags=0):
    """The event may be another device's."""
    require(event in events, "InvalidResourceHandle", "there is no such event")
    counts["stream orderings"] += 1
    if mark := events[event]._mark:
        machine.streams.get(stream, machine.current()).enqueue(int, stream=stream, is_ready=mark.has_happened)


class Device:
    """`cupy.cuda.Device`, as a context."""

    def __init__(self, device=None):
        self.id = getDevice() if device is None else int(device)
        self._previous = []

    def __enter__(self):
        self._previous.append(getDevice())
        setDevice(self.id)
        return self

    def __exit__(self, *exception):
        setDevice(self._previous.pop())
