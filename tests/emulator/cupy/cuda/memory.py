"""Pools, and pinned memory.

A pool keeps CuPy's accounts: for each stream, a best fit that splits cached blocks, which then cannot go back until
they are whole again. But it gives out only fresh blocks of the exact size: poisoned, and between guards.
"""

import collections
import ctypes
import weakref

from .. import machine

GRAIN = 512


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(f"cannot allocate {size:,} bytes with {total:,} allocated and a limit of {limit:,}")


class Chunk:
    """A part of a block. `block` lists all its parts in order."""

    def __init__(self, size, stream, block):
        self.size, self.stream, self.block = size, stream, block


class MemoryPointer:
    ptr = 0

    def __init__(self, account, size):
        self.device_id = account.device.index
        self._release = account.dropped.append
        if size:
            self._chunk = account.take(machine.round_up(size, GRAIN), machine.thread.stream_of(account.device))
            self.ptr = account.device.allocate(size, self._chunk.stream)

    def __del__(self):
        # The garbage collector may call this in the middle of anything, so the work is left for later.
        if self.ptr:
            self._release((self.ptr, self._chunk))


_accounts = []


def reserved(device):
    return sum(account.total for account in _accounts if account.device is device)


class Account:
    """A pool's share of one device."""

    def __init__(self, device):
        self.device = device
        self.dropped = collections.deque()
        self.cached = collections.defaultdict(dict)  # by stream and size, the chunks as keys
        self.used = self.total = self.limit = 0
        _accounts.append(self)

    def keep(self, chunk):
        self.cached[chunk.stream].setdefault(chunk.size, {})[chunk] = None

    def remove(self, chunk):
        """Whether the chunk was cached."""
        sizes = self.cached[chunk.stream]
        if chunk not in sizes.get(chunk.size, ()):
            return False
        del sizes[chunk.size][chunk]
        if not sizes[chunk.size]:
            del sizes[chunk.size]
        return True

    def settle(self):
        while self.dropped:
            address, chunk = self.dropped.popleft()
            self.device.free(address, chunk.stream)
            self.used -= chunk.size
            place = chunk.block.index(chunk)
            for neighbour in chunk.block[max(place - 1, 0) : place + 2]:
                if self.remove(neighbour):
                    chunk.size += neighbour.size
                    chunk.block.remove(neighbour)
            self.keep(chunk)

    def has_room(self, size):
        return reserved(self.device) + size <= machine.TOTAL_MEMORY and not 0 < self.limit < self.total + size

    def take(self, size, stream):
        sizes = self.cached[stream]
        if best := size if size in sizes else min((each for each in sizes if each > size), default=0):
            self.remove(chunk := next(iter(sizes[best])))
            if best > size:
                rest, chunk.size = Chunk(best - size, stream, chunk.block), size
                chunk.block.insert(chunk.block.index(chunk) + 1, rest)
                self.keep(rest)
        else:
            if not self.has_room(size):
                self.empty_cache()
            if not self.has_room(size):
                raise OutOfMemoryError(size, self.total, self.limit)
            chunk = Chunk(size, stream, [])
            chunk.block.append(chunk)
            self.total += size
        self.used += size
        return chunk

    def empty_cache(self):
        for chunk in [chunk for sizes in self.cached.values() for chunks in sizes.values() for chunk in chunks]:
            if len(chunk.block) == 1:
                self.remove(chunk)
                self.total -= chunk.size


class MemoryPool:
    def __init__(self, allocator=None):
        self._accounts = [Account(device) for device in machine.devices]

    def _account(self):
        with machine.lock:
            for account in _accounts:
                account.settle()
        return self._accounts[machine.current().index]

    def malloc(self, size):
        if size >= 1 << 64:
            raise OverflowError("the size does not fit a size_t")
        with machine.lock:
            return MemoryPointer(self._account(), size)

    def free_all_blocks(self, stream=None):
        with machine.lock:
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
