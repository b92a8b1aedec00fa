"""The pool, and pinned memory.

The pool keeps CuPy's accounts, but gives out only fresh blocks of the exact size: poisoned, and between guards.
"""

import collections
import ctypes
import weakref

from .. import machine

GRAIN = 512


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(f"cannot allocate {size:,} bytes with {total:,} allocated and a limit of {limit:,}")


class MemoryPointer:
    def __init__(self, account, size):
        self.ptr = account.device.allocate(size) if size else 0
        self.device_id = account.device.index
        self._release = account.dropped.append
        self._size = size

    def __del__(self):
        # The garbage collector may call this in the middle of anything, so the work is left for later.
        if self.ptr:
            self._release((self.ptr, self._size))


class Account:
    """The pool's share of one device."""

    def __init__(self, device):
        self.device = device
        self.dropped = collections.deque()
        self.cached = collections.Counter()
        self.used = self.total = self.limit = 0

    def settle(self):
        with self.device.lock:
            while self.dropped:
                address, size = self.dropped.popleft()
                self.device.free(address)
                self.used -= machine.round_up(size, GRAIN)
                self.cached[machine.round_up(size, GRAIN)] += 1
        return self

    def charge(self, size):
        if self.cached[size]:
            self.cached[size] -= 1
        else:
            ceiling = min(self.limit or machine.TOTAL_MEMORY, machine.TOTAL_MEMORY)
            if self.total + size > ceiling:
                self.empty_cache()
            if self.total + size > ceiling:
                raise OutOfMemoryError(size, self.total, self.limit)
            self.total += size
        self.used += size

    def empty_cache(self):
        self.cached.clear()
        self.total = self.used


class MemoryPool:
    def __init__(self, allocator=None):
        self._accounts = [Account(device) for device in machine.devices]

    def _account(self):
        return self._accounts[machine.current().index].settle()

    def malloc(self, size):
        if size >= 1 << 64:
            raise OverflowError("the size does not fit a size_t")
        with machine.current().lock:
            account = self._account()
            account.charge(machine.round_up(size, GRAIN))
            return MemoryPointer(account, size)

    def free_all_blocks(self, stream=None):
        self._account().empty_cache()

    def used_bytes(self):
        return self._account().used

    def total_bytes(self):
        return self._account().total

    def free_bytes(self):
        return self.total_bytes() - self.used_bytes()

    def get_limit(self):
        return self._account().limit

    def set_limit(self, size=None, fraction=None):
        if size is not None and fraction is not None:
            raise ValueError("give a size or a fraction, not both")
        if fraction is not None and not 0 <= fraction <= 1:
            raise ValueError(f"the fraction {fraction} is out of range")
        limit = (fraction or 0) * machine.TOTAL_MEMORY if size is None else size
        if limit < 0:
            raise ValueError(f"the limit {limit} is out of range")
        self._account().limit = int(limit)


default_pool = MemoryPool()
_pinned = weakref.WeakValueDictionary()


class PinnedMemoryPointer:
    def __init__(self, size):
        self._buffer = bytearray(b"\xff") * size
        self.ptr = ctypes.addressof(ctypes.c_char.from_buffer(self._buffer))
        _pinned[self.ptr] = self

    def __del__(self):
        # A copy that is still queued gets what the memory's next owner might have put there.
        self._buffer[:] = b"\xff" * len(self._buffer)


def alloc_pinned_memory(size):
    machine.current()
    return PinnedMemoryPointer(size)


def pinned_bytes(address, size):
    """A view of the range if it is pinned, else None."""
    for start, block in list(_pinned.items()):
        if start <= address and address + size <= start + len(block._buffer):
            return memoryview(block._buffer)[address - start : address - start + size]
    return None
