"""What takes two ranks or more: groups, messages, disagreements and timeouts."""

import gc
import os
import time
from datetime import timedelta
from pathlib import Path
from unittest import mock

from harness import everyones, raises

import dyngraph as dg
from dyngraph import distributed as dist
from dyngraph.distributed import mpi
from dyngraph.multiprocessing import ProcessRaisedException, spawn


def check_each_rank_knows_its_place(rank, size):
    assert everyones(rank) == list(range(size)) and dist.get_node_local_rank() == rank
    assert [int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")] == [rank, rank, size]


def check_a_barrier_waits_for_the_last(rank, size):
    if rank == size - 1:
        time.sleep(0.1)
        Path("last").touch()
    dist.barrier()
    assert Path("last").exists()


def check_groups_have_their_own_ranks_and_order(rank, size):
    members = [size - 1, 0]
    group, other = dist.new_group(members, sort_ranks=False), dist.new_group()
    x, y = dg.tensor([rank]), dg.tensor([rank])
    if rank not in members:
        assert group == dist.GroupMember.NON_GROUP_MEMBER and dist.get_rank(group) == dist.get_world_size(group) == -1
        with raises(UserWarning, "not in the group"):
            dist.all_reduce(x, group=group)
        dist.all_reduce(y, group=other)
        return
    assert dist.get_rank(group) == members.index(rank) == dist.get_group_rank(group, rank)
    assert dist.get_process_group_ranks(group) == members and dist.get_global_rank(group, 1) == 0
    calls = [lambda: dist.broadcast(x, size - 1, group, True), lambda: dist.all_reduce(y, group=other, async_op=True)]
    for work in [call() for call in (calls if rank else calls[::-1])]:
        work.wait()
    assert (int(x), int(y)) == (size - 1, sum(range(size)))
    if rank:
        dist.send(x + 5, 0, group)
    else:
        assert dist.recv(x, group=group) == size - 1 and int(x) == size + 4
    dist.destroy_process_group(group)
    with raises(ValueError, "destroyed"):
        dist.barrier(group)


def check_messages_go_round_a_ring(rank, size):
    received = dg.empty(3, 50_000, dtype=dg.int16).t()
    sending = dist.isend(dg.full((50_000, 3), rank, dtype=dg.int16), (rank + 1) % size)
    receiving = dist.irecv(received, (rank - 1) % size)
    assert sending.wait() and receiving.wait() and bool((received == (rank - 1) % size).all())


def check_messages_match_by_tag_and_then_in_order(rank, size):
    if rank == 1:
        for work in [dist.isend(dg.tensor(value), 0, tag=tag) for value, tag in [(1, 7), (2, 7), (3, 8)]]:
            work.wait()
        dist.send_object_list([{"a": 1}, None], 0)
    elif rank == 0:
        found, objects = dg.zeros(3, dtype=dg.int64), [0, 0]
        assert dist.recv(found[2], tag=8) == 1
        for work in [dist.irecv(found[0], 1, tag=7), dist.irecv(found[1], 1, tag=7)][::-1]:
            work.wait()
        assert dist.recv_object_list(objects) == 1
        assert (found.tolist(), objects) == ([1, 2, 3], [{"a": 1}, None])


def check_a_message_that_does_not_fit_is_refused(rank, size):
    x = dg.zeros(4)
    if rank == 1:
        dist.send(dg.ones(100_000), 0)
    elif rank == 0:
        with raises(dist.DistError, "rank 1 sent 100000 elements of float32, but rank 0 expected 4 elements"):
            dist.recv(x, 1)
    assert not x.any()


def check_ranks_that_disagree_all_get_an_error_and_can_go_on(rank, size):
    odd, x = rank == 1, dg.ones(2, 3)
    for pattern, call in [
        (r"rank 1 called all_reduce\(SUM of float32 of shape \(3, 2\)", lambda: dist.all_reduce(x.t() if odd else x)),
        ("rank 1 called .*int32", lambda: dist.broadcast(x.int() if odd else x, 0)),
        ("rank 1 called .*src=1", lambda: dist.broadcast(x, int(odd))),
        ("rank 1 called all_reduce.MAX", lambda: dist.all_reduce(x, dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM)),
        ("rank 1 called barrier", lambda: dist.barrier() if odd else dist.all_reduce(x)),
        ("rank 1 called .*2 objects", lambda: dist.broadcast_object_list([0] * (1 + odd))),
        (
            "rank 0 sends 1 elements to rank 1, which expects 2",
            lambda: dist.all_to_all_single(*dg.ones(2, size << odd)),
        ),
    ]:
        with raises(dist.DistError, pattern):
            call()
    dist.all_reduce(x)
    assert bool((x == size).all())


def check_an_async_operation_moves_while_its_rank_is_busy(rank, size):
    work = dist.all_reduce(dg.ones(100_000), async_op=True)
    if rank == 1:
        work.wait()
        Path("reduced").touch()
    while not Path("reduced").exists():
        time.sleep(0.01)
    work.wait()


def check_a_collective_times_out_and_names_who_is_missing(rank, size):
    group, x = dist.new_group(timeout=timedelta(minutes=1)), dg.ones(1)
    # Not sooner, since forming the group has to work on a busy machine too.
    assert group.channel.timeout == 60
    group.channel.timeout = 0.1
    if rank == 0:
        with raises(dist.DistError, "recv: timed out after 0.1 s: rank 0 was waiting for rank 1$"):
            dist.recv(x, 1, group)
        with raises(dist.DistError, f"all_reduce: timed out .* waiting for {'ranks 1, 2' if size > 2 else 'rank 1'}$"):
            dist.all_reduce(x, group=group)
        with raises(dist.DistError, "out of step"):
            dist.barrier(group)
    dist.barrier()


def check_a_wait_can_give_up_while_the_operation_goes_on(rank, size):
    x = dg.zeros(1)
    if rank == 0:
        work = dist.irecv(x, 1)
        with raises(dist.DistError, "not complete after waiting 0.05 s"):
            work.wait(timedelta(seconds=0.05))
        assert not work.is_completed()
    dist.barrier()
    if rank == 1:
        dist.send(x + 3, 0)
    assert rank or (work.wait() and x.item() == 3)


def check_an_interrupted_send_keeps_its_buffer(rank, size):
    x = dg.zeros(100_000)
    if rank == 1:
        with mock.patch.object(mpi.Messages, "failure", side_effect=KeyboardInterrupt), raises(KeyboardInterrupt, ""):
            dist.send(x + 7, 0)
    dist.barrier()
    gc.collect()
    x = x + 1  # It would get the memory of the message.
    dist.barrier()
    if rank == 0:
        dist.recv(x, 1)
        assert bool((x == 7).all())
    dist.barrier()


def check_a_message_that_comes_as_the_time_runs_out_is_not_lost(rank, size):
    def time_out_too_late(arrival, waited, timeout, failure=mpi.Arrival.failure):
        Path("waiting").touch()
        while not arrival._request.Get_status():
            time.sleep(0.001)
        return failure(arrival, timeout + 1, timeout)

    x = dg.zeros(1)
    if rank == 0:
        with mock.patch.object(mpi.Arrival, "failure", time_out_too_late):
            assert dist.recv(x) == 1 and x.item() == 3
    elif rank == 1:
        while not Path("waiting").exists():
            time.sleep(0.001)
        dist.send(x + 3, 0)
    dist.barrier()


def check_loader_workers_may_fork_but_are_no_ranks(rank, size):
    loader = dg.utils.data.DataLoader(range(4), batch_size=4, num_workers=1)
    assert [batch.tolist() for batch in loader] == [[0, 1, 2, 3]]
    loader.collate_fn = lambda batch: dist.barrier()
    with raises(RuntimeError, "forked process"):
        list(loader)


def check_a_spawned_process_cannot_join(rank, size):
    def join(index):
        dist.GroupMember.WORLD = None
        dist.init_process_group()

    with raises(ProcessRaisedException, "is not a rank.*call the function directly"):
        spawn(join, start_method="fork")


def check_a_job_can_be_joined_again(rank, size):
    dist.destroy_process_group()
    assert not dist.is_initialized()
    dist.init_process_group("gloo", "env://", rank=rank, world_size=size)
    assert dist.get_backend() == dist.Backend.GLOO and everyones(rank) == list(range(size))
