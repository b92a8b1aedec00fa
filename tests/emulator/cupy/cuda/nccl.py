"""NCCL's grouped sends and receives between emulated devices, carried by MPI. Each rank is a process of `mpiexec`."""

import os
import struct

from .. import machine

available = True
NCCL_UINT8 = 1

_ID_BYTES = 128
_group = None


class NcclError(RuntimeError):
    pass


def _require(condition, detail):
    if not condition:
        raise NcclError(f"NCCL_ERROR_INVALID_USAGE: {detail}")


def get_unique_id():
    """It holds the MPI rank and the tag at which the ranks meet."""
    from mpi4py import MPI

    return struct.pack("<HH", MPI.COMM_WORLD.rank, int.from_bytes(os.urandom(2)) // 2).ljust(_ID_BYTES, b"\0")


def groupStart():
    global _group
    _group = []


def groupEnd():
    """The transfers take their turn in the device's queue, which is then run, since the peers wait for it."""
    global _group
    transfers, _group = _group, None
    device = machine.current()
    device.drain()
    requests = []
    for comm, is_send, address, size, peer in transfers:
        if is_send:
            data = bytearray(size)
            device.read(address, data)
            requests.append(comm.isend(data, peer))
    for comm, is_send, address, size, peer in transfers:
        if not is_send:
            data = comm.recv(source=peer)
            _require(len(data) == size, f"rank {peer} sent {len(data)} bytes, to a receive of {size}")
            device.enqueue(device.write, address, data)
    for request in requests:
        request.wait()
    machine.counts["nccl groups"] += 1


class NcclCommunicator:
    def __init__(self, ndev, commId, rank, config=None):
        from mpi4py import MPI

        _require(type(commId) is bytes and len(commId) == _ID_BYTES, "the identity is not from get_unique_id")
        world, (root, tag) = MPI.COMM_WORLD, struct.unpack_from("<HH", commId)
        self._device = machine.current()
        members = [(rank, world.rank, self._device.index)]
        if world.rank == root:
            members = sorted(members + [world.recv(tag=tag) for _ in range(ndev - 1)])
            for _, process, _ in members:
                if process != root:
                    world.send(members, process, tag)
        else:
            world.send(members[0], root, tag)
            members = world.recv(source=root, tag=tag)
        ranks, processes, devices = zip(*members, strict=True)
        _require(ranks == tuple(range(ndev)), f"the ranks are {ranks}")
        _require(len(set(devices)) == ndev, "two ranks have one GPU")
        self._comm = world.Create_group(world.group.Incl(processes))

    def _add(self, is_send, address, count, datatype, peer, stream):
        _require(_group is not None, "only grouped transfers are emulated")
        _require((datatype, stream) == (NCCL_UINT8, 0), "only bytes on the default stream are emulated")
        _require(machine.current() is self._device, "the communicator belongs to another device")
        self._device.check_range(address, count)
        _group.append((self._comm, is_send, address, count, peer))

    def send(self, sendbuf, count, datatype, peer, stream):
        self._add(True, sendbuf, count, datatype, peer, stream)

    def recv(self, recvbuf, count, datatype, peer, stream):
        self._add(False, recvbuf, count, datatype, peer, stream)

    def destroy(self):
        self._comm.Free()
