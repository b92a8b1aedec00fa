"""NCCL's grouped sends and receives between the emulated devices of several processes. A message is a file.

As on a GPU, a group takes its turn in its stream, and holds that stream up, but not the host, until it has arrived.
"""

import collections
import shutil
import tempfile
import threading
import time
from pathlib import Path

from .. import machine
from . import runtime

available = True
NCCL_UINT8 = 1

_ID_BYTES = 128
_group = threading.local()


class NcclError(RuntimeError):
    pass


def _require(condition, detail):
    if not condition:
        raise NcclError(f"NCCL_ERROR_INVALID_USAGE: {detail}")


def _publish(path, data):
    draft = path.with_suffix(".draft")
    draft.write_bytes(data)
    draft.replace(path)


def _await(paths):
    while not all(path.exists() for path in paths):
        time.sleep(0.001)


def get_unique_id():
    """It holds the folder in which the ranks meet."""
    return tempfile.mkdtemp(prefix="nccl").encode().ljust(_ID_BYTES, b"\0")


def groupStart():
    _group.transfers = []


def _send(device, path, address, size):
    device.read(address, data := bytearray(size))
    _publish(path, data)


def _receive(device, path, address, size):
    data = path.read_bytes()
    path.unlink()
    _require(len(data) == size, f"a send of {len(data)} bytes met a receive of {size}")
    device.write(address, data)


def _keep_going(device, done):
    """The peers wait for the sends, whatever this host does next."""
    while not device.advance(done.is_set):
        time.sleep(0.001)


def groupEnd():
    transfers, _group.transfers = _group.transfers, None
    device, done = machine.current(), threading.Event()
    for action, stream, path, *place in sorted(transfers, key=lambda transfer: transfer[0] is _receive):
        device.enqueue(
            action, device, path, *place, stream=stream, is_ready=path.exists if action is _receive else None
        )
    if transfers:
        device.enqueue(done.set, stream=stream)
        # The delay lets the host queue what might overtake the transfers.
        helper = threading.Timer(0.002, _keep_going, (device, done))
        helper.daemon = True
        helper.start()
    machine.counts["nccl groups"] += 1


class NcclCommunicator:
    def __init__(self, ndev, commId, rank, config=None):
        _require(type(commId) is bytes and len(commId) == _ID_BYTES, "the identity is not from get_unique_id")
        self._folder, self._rank, self._size = Path(commId.rstrip(b"\0").decode()), rank, ndev
        self._device, self._sent = machine.current(), collections.Counter()
        _publish(self._folder / f"rank{rank}", bytes([self._device.index]))
        _await(members := [self._folder / f"rank{each}" for each in range(ndev)])
        _require(len({path.read_bytes() for path in members}) == ndev, "two ranks have one GPU")

    def _add(self, action, route, address, count, datatype, stream):
        _require(getattr(_group, "transfers", None) is not None, "only grouped transfers are emulated")
        _require(datatype == NCCL_UINT8, "only bytes are emulated")
        _require(runtime.device_of(stream) is self._device, "the communicator belongs to another device")
        self._device.check_range(address, count)
        self._sent[route] += 1
        _group.transfers.append((action, stream, self._folder / f"{route}-{self._sent[route]}", address, count))

    def send(self, sendbuf, count, datatype, peer, stream):
        self._add(_send, f"{self._rank}-{peer}", sendbuf, count, datatype, stream)

    def recv(self, recvbuf, count, datatype, peer, stream):
        self._add(_receive, f"{peer}-{self._rank}", recvbuf, count, datatype, stream)

    def destroy(self):
        (self._folder / f"left{self._rank}").touch()
        if self._rank == 0:
            _await([self._folder / f"left{each}" for each in range(self._size)])
            shutil.rmtree(self._folder)
