"""The emulated hardware: devices, their memory, and their queues of work.

Work runs as late as CUDA allows, when the host waits or a queue is long. Of the streams that could go on, the one whose
next work was queued last goes first. So a missing wait shows, whether of the host or of one stream for another.
"""

import atexit
import bisect
import collections
import ctypes
import enum
import itertools
import mmap
import os
import struct
import subprocess
import threading
import time

from . import toolchain

DEVICES = 2
TOTAL_MEMORY = (80 if toolchain.COUNTING else 8) << 30
# Device i has the addresses from (i + 1) * SPAN on, far from whatever the system maps. None is used twice.
SPAN = 1 << 44
ALIGNMENT = 16
QUEUE_LENGTH = 512
# Every gap between blocks costs one of the process's 65,530 mappings.
MAX_GUARD_PAGES = 20_000

STATUS = {
    "InvalidValue": 1,
    "MemoryAllocation": 2,
    "InitializationError": 3,
    "InsufficientDriver": 35,
    "NoDevice": 100,
    "InvalidDevice": 101,
    "InvalidKernelImage": 200,
    "DeviceUninitialized": 201,
    "InvalidResourceHandle": 400,
    "SymbolNotFound": 500,
    "NotReady": 600,
    "LaunchFailure": 719,
    "SystemDriverMismatch": 803,
}

Command = enum.IntEnum("Command", "ALLOCATE FREE WRITE READ MOVE FILL LOAD FIND LAUNCH REPORT TRAFFIC", start=0)
HEADER = struct.Struct("4Q")

# For tests: "waits", "uploads", "downloads", "launches", "products", "products in <dtype>" and "compilations".
counts = collections.Counter()
# For tests: the indices of the devices on which this process has started a context.
contexts = set()


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__("cudaError" + next(name for name, number in STATUS.items() if number == status))
        self.status = status


def require(condition, status, detail):
    if not condition:
        error = CUDARuntimeError(STATUS[status])
        error.args = (f"{error}: {detail}",)
        raise error


def round_up(size, unit):
    return -(-size // unit) * unit


def host_bytes(address, size):
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


# `is_ready` is None, or tells whether what the work waits for has happened.
Work = collections.namedtuple("Work", "serial is_ready action arguments")
_serials = itertools.count()
# One for all devices, since a stream may wait for another device's.
lock = threading.RLock()


class Device:
    def __init__(self, index):
        self.index = index
        self.process = None
        self.queues = {0: collections.deque()}  # by stream
        self.fault = ""
        self.frontier = (index + 1) * SPAN
        self.addresses = []
        self.sizes = {}

    def send(self, command, address=0, size=0, extra=0, payload=b""):
        if self.process is None:
            program = toolchain.device_program(*os.environ.get("EMULATOR_FLAGS", "").split())
            self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            atexit.register(self.stop, os.getpid())
        self.process.stdin.write(HEADER.pack(command, address, size, extra))
        self.process.stdin.write(payload)

    def stop(self, owner):
        if os.getpid() == owner:
            self.process.kill()
            self.process.wait()

    def ask(self, *command, into=None):
        """Send a command at once, and return its answer."""
        with lock:
            self.send(*command)
            self.process.stdin.flush()
            (size,) = struct.unpack("Q", self.process.stdout.read(8))
            return self.process.stdout.read(size) if into is None else self.process.stdout.readinto(into)

    def queue_of(self, stream):
        """Streams that are not `non_blocking` keep in order with the default one, and here they share its queue."""
        stream = thread.stream_of(self) if stream is None else stream
        require(streams.get(stream, self) is self, "InvalidResourceHandle", "the stream is another device's")
        return self.queues.get(stream, self.queues[0])

    def enqueue(self, action, *arguments, stream=None, is_ready=None):
        """By default on CuPy's current stream."""
        with lock:
            queue = self.queue_of(stream)
            queue.append(Work(next(_serials), is_ready, action, arguments))
            if len(queue) > QUEUE_LENGTH:
                self.advance(lambda: not queue)

    def step(self):
        """Do one piece of work, if any is ready."""
        ready = [queue for queue in self.queues.values() if queue and (not queue[0].is_ready or queue[0].is_ready())]
        if ready:
            work = max(ready, key=lambda queue: queue[0].serial).popleft()
            work.action(*work.arguments)
        return bool(ready)

    def advance(self, is_done):
        """Work until that holds, or until all waits for another process. Return whether it holds."""
        with lock:
            while not is_done():
                if not self.step() and not any(device.step() for device in devices):
                    return False
        return True

    def status(self):
        """Whether a kernel has met a fault that no wait has reported yet."""
        with lock:
            self.fault = self.fault or self.ask(Command.REPORT).decode()
            return STATUS["LaunchFailure"] if self.fault else 0

    def wait(self, is_done=None):
        """By default for all streams. Unlike real hardware, the device stays usable after it has reported a fault."""
        counts["waits"] += 1
        while not self.advance(is_done or (lambda: not any(self.queues.values()))):
            time.sleep(0.0005)
        with lock:
            self.status()
            fault, self.fault = self.fault, ""
        require(not fault, "LaunchFailure", fault)

    def wait_for(self, stream):
        queue = self.queue_of(stream)
        self.wait(lambda: not queue)

    def traffic(self):
        """When counting: each kernel's launches, bytes, and bytes in wide accesses, since the last call."""
        self.wait()
        rows = map(str.split, self.ask(Command.TRAFFIC).decode().splitlines())
        return {name: tuple(map(float, numbers)) for name, *numbers in rows}

    def allocate(self, size, stream):
        """The block ends as near as its alignment allows to a page that is not mapped.

        It is there from its turn in the stream on, or with None at once.
        """
        with lock:
            end = self.frontier + round_up(size + 512, mmap.PAGESIZE)
            self.frontier = end + mmap.PAGESIZE * (len(self.sizes) < MAX_GUARD_PAGES)
            address = end - round_up(size, ALIGNMENT)
            self.addresses.append(address)
            self.sizes[address] = size
            if stream is None:
                self.send(Command.ALLOCATE, address, size)
            else:
                self.enqueue(self.send, Command.ALLOCATE, address, size, stream=stream)
        return address

    def free(self, address, stream):
        with lock:
            del self.addresses[bisect.bisect_left(self.addresses, address)]
            del self.sizes[address]
            self.enqueue(self.send, Command.FREE, address, stream=stream)

    def holds(self, address, size):
        with lock:
            place = bisect.bisect_right(self.addresses, address) - 1
            return place >= 0 and address + size <= self.addresses[place] + self.sizes[self.addresses[place]]

    def check_range(self, address, size):
        detail = f"the {size} bytes at {address:#x} are not within one block of device {self.index}"
        require(self.holds(address, size), "InvalidValue", detail)

    def read(self, address, into):
        self.ask(Command.READ, address, len(into), into=into)

    def write(self, address, data):
        self.send(Command.WRITE, address, len(data), 0, data)


class ThreadState(threading.local):
    device = 0
    has_context = False

    def __init__(self):
        self.streams = {}  # CuPy's current one, by device

    def stream_of(self, device):
        return self.streams[device.index].ptr if device.index in self.streams else 0


devices = [Device(index) for index in range(DEVICES)]
streams = {}  # the device of each that was created
thread = ThreadState()
_initialised_by = None


def initialise():
    """The number of devices. EMULATOR_DRIVER=missing or =broken and an empty CUDA_VISIBLE_DEVICES make it fail."""
    global _initialised_by
    if _initialised_by is None:
        driver = os.environ.get("EMULATOR_DRIVER")
        require(driver != "missing", "InsufficientDriver", "there is no driver")
        require(driver != "broken", "SystemDriverMismatch", "the driver does not match its kernel module")
        require(os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"), "NoDevice", "no device is visible")
        _initialised_by = os.getpid()
    require(_initialised_by == os.getpid(), "InitializationError", "CUDA was initialised before the fork")
    return DEVICES


def numbered(index):
    require(0 <= index < initialise(), "InvalidDevice", f"there is no device {index}")
    return devices[index]


def current():
    return numbered(thread.device)


def owner(address):
    """The device that an address belongs to; None for the host."""
    index = address // SPAN - 1
    return numbered(index) if 0 <= index < DEVICES else None
