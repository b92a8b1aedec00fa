"""Buffers whose length does not fit MPI's 32-bit counts."""

import dyngraph as dg
from dyngraph import distributed as dist


def check_more_than_two_gigabytes(rank, size):
    length = 2**31 + 5
    places = [0, 2**30 - 1, 2**30, 2**31 - 1, 2**31, length - 1]
    x = dg.zeros(length, dtype=dg.uint8)
    marks = dg.arange(1, 7, dtype=dg.uint8)
    if rank == 0:
        x[places] = marks
    dist.broadcast(x, 0)
    assert x[places].tolist() == marks.tolist()
    x.numpy()[:] += rank
    dist.all_reduce(x)
    assert x[places].tolist() == (2 * marks + 1).tolist() and x.numpy().min() == 1
    if rank == 0:
        dist.send(x, 1)
    else:
        dist.recv(x.zero_(), 0)
    assert x[places].tolist() == (2 * marks + 1).tolist() and x.numpy().min() == 1
