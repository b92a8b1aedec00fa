"""Joining the job, and groups of its ranks."""

import enum
import multiprocessing
import os
import warnings
from collections.abc import Iterable
from datetime import timedelta
from importlib.util import find_spec
from operator import index
from typing import Any, ClassVar, Self

from .. import cuda
from .._core import Device
from . import cores, mpi, nccl, work
from .channel import Channel
from .launcher import Placement, is_one_of_several, placement

DEFAULT_TIMEOUT = timedelta(minutes=30)


class Backend(enum.StrEnum):
    """PyTorch's names. CPU tensors always travel by MPI; CUDA tensors do too, unless the name is "nccl"."""

    GLOO = "gloo"
    MPI = "mpi"
    NCCL = "nccl"

    default_device_backend_map = enum.nonmember({"cpu": "gloo", "cuda": "nccl"})


class ProcessGroup:
    """Some of the job's ranks. `init_process_group` and `new_group` make them."""

    def __init__(self, op: str, job: mpi.Job | None, ranks: list[int], backend: str, timeout: float) -> None:
        self.backend = backend
        self.channel = Channel(job, ranks, Backend.NCCL in backend, timeout).fork(
            op, f"ranks={ranks}, backend={backend}"
        )
        # For `send` and `recv`, whose tags are the user's.
        self.envelopes: Any = job.communicator(ranks) if job and len(ranks) > 1 else None
        self.is_destroyed = False

    def rank(self) -> int:
        """This process's rank within the group."""
        return self.channel.rank

    def size(self) -> int:
        """How many ranks the group has."""
        return self.channel.size

    def __repr__(self) -> str:
        return f"<ProcessGroup of {mpi.named(self.channel.members)}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """The whole job's group is stored as None, which stands for it wherever a group is taken."""
        if self is not GroupMember.WORLD:
            raise TypeError(f"pickle: {self} means nothing outside its job; save the model's state_dict instead")
        return type(None), ()


class GroupMember:
    """`WORLD` is the group of all ranks. `new_group` gives `NON_GROUP_MEMBER` to the ranks that it leaves out."""

    WORLD: ClassVar[ProcessGroup | None] = None
    NON_GROUP_MEMBER: ClassVar[int] = -100


Group = ProcessGroup | int | None

_place = Placement()
_groups: list[ProcessGroup] = []


def member_of(op: str, group: Group) -> ProcessGroup | None:
    """The group that an argument stands for, or None if this rank is not in it."""
    if GroupMember.WORLD is None:
        raise ValueError(f"{op}: there is no process group; call init_process_group first")
    if group is None:
        return GroupMember.WORLD
    if isinstance(group, ProcessGroup):
        if group.is_destroyed:
            raise ValueError(f"{op}: {group} has been destroyed")
        return group
    if not isinstance(group, int) or group != GroupMember.NON_GROUP_MEMBER:
        raise TypeError(f"{op}: group must be a ProcessGroup or None, got {type(group).__name__}")
    return None


def required(op: str, group: Group) -> ProcessGroup:
    """`member_of`, for what only a member can do."""
    if (found := member_of(op, group)) is None:
        raise ValueError(f"{op}: rank {_place.rank} is not in the group")
    return found


def channel_of(op: str, group: Group) -> Channel | None:
    """None, with a warning as in PyTorch, for a rank that is not in the group."""
    found = member_of(op, group)
    if found is None:
        warnings.warn(f"{op}: this rank is not in the group, so it does nothing", stacklevel=3)
    return found.channel if found else None


def rank_in(
    op: str, channel: Channel, name: str, rank: int | None, group_rank: int | None = None, default: int | None = None
) -> int:
    """The rank within the group, from either of PyTorch's pair of arguments, such as `src` and `group_src`."""
    if rank is None and group_rank is None:
        rank = default
    if rank is not None and group_rank is None:
        if index(rank) not in channel.members:
            raise ValueError(f"{op}: {name}={rank} is not in the group, which has {mpi.named(channel.members)}")
        return channel.members.index(index(rank))
    if group_rank is None or rank is not None:
        raise ValueError(f"{op}: give either {name} or group_{name}")
    if not 0 <= index(group_rank) < channel.size:
        raise ValueError(f"{op}: group_{name}={group_rank} is not in a group of {channel.size}")
    return index(group_rank)


def _backend(op: str, name: str | None) -> str:
    """Also takes PyTorch's form "cpu:gloo,cuda:nccl"."""
    text = "cpu:mpi,cuda:nccl" if name is None else str(name).lower()
    if any(part.rpartition(":")[2] not in list(Backend) for part in text.split(",")):
        raise ValueError(f"{op}: the backend must be 'gloo', 'mpi' or 'nccl', got {name!r}")
    return text


def _refuse(op: str, **given: object) -> None:
    if names := [name for name, value in given.items() if value is not None]:
        raise NotImplementedError(f"{op}: {' and '.join(names)} cannot be used, since MPI connects the ranks")


def _join(op: str) -> tuple[mpi.Job | None, Placement]:
    """Start MPI unless this process is the whole job, and take this rank's share of the host's cores."""
    told = placement()
    may_set_threads = cores.threads_are_default()
    if told:
        cores.lift_default_binding(told.local_world_size)
    job, place, neighbours = None, Placement(), {0: cores.own_cores()}
    if is_one_of_several():
        if multiprocessing.parent_process():
            raise RuntimeError(
                f"{op}: a process that `spawn` or `multiprocessing` started is not a rank. The launcher has started "
                "the ranks already, so call the function directly, with int(os.environ['LOCAL_RANK']) as its index"
            )
        job = mpi.connect()
        if told and told[:2] != (job.rank, job.size):
            raise RuntimeError(
                f"{op}: the launcher started this as rank {told.rank} of {told.world_size}, but MPI sees rank "
                f"{job.rank} of {job.size}; use the mpiexec of the library that mpi4py loads, or srun --mpi=pmix"
            )
        neighbours = dict(job.on_this_host((job.rank, cores.own_cores())))
        place = Placement(job.rank, job.size, sorted(neighbours).index(job.rank), len(neighbours))
    if may_set_threads and (job or told):
        cores.take_share(list(neighbours.values()))
    return job, place


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | float | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: None = None,
    group_name: str = "",
    pg_options: None = None,
    device_id: Device | int | None = None,
) -> None:
    """Join the job that `mpiexec` or `srun` started. Without a launcher, this process is a job of one.

    `timeout` bounds each wait for other ranks: 30 minutes by default. `rank` and `world_size` must be the launcher's.
    `device_id` becomes the current CUDA device. `init_method` and `group_name` are hints, since MPI finds the ranks.
    """
    global _place
    op = "init_process_group"
    if GroupMember.WORLD is not None:
        raise ValueError(f"{op}: the process group exists already; call destroy_process_group first")
    _refuse(op, store=store, pg_options=pg_options)
    name, limit = _backend(op, backend), work.seconds(op, timeout, DEFAULT_TIMEOUT.total_seconds())
    job, place = _join(op)
    if world_size == -1 and job is None:
        # `torchrun` would otherwise give many jobs of one, each believing that it is rank 0.
        world_size = int(os.environ.get("WORLD_SIZE") or 1)
    if world_size not in (-1, place.world_size) or rank not in (-1, place.rank):
        wanted = {"rank": rank, "world_size": world_size}
        raise ValueError(
            f"{op}: expected {', '.join(f'{key}={value}' for key, value in wanted.items() if value != -1)}, but this "
            f"is rank {place.rank} of {place.world_size}; start the job with `mpiexec -n N python ...`, srun, "
            "or `python -m dyngraph run --nproc-per-node N ...`"
        )
    if device_id is not None and Device(device_id).type == "cuda":
        cuda.set_device(device_id)
    GroupMember.WORLD, _place = ProcessGroup(op, job, list(range(place.world_size)), name, limit), place
    _groups.append(GroupMember.WORLD)
    place.export()


def destroy_process_group(group: Group = None) -> None:
    """Give up a group, or by default all of them. It waits for nobody, so it is safe in a `finally` block."""
    found = member_of("destroy_process_group", group)
    for each in [each for each in _groups if found in (each, GroupMember.WORLD)]:
        _groups.remove(each)
        each.is_destroyed = True
        if each.envelopes is not None:
            with work.lock:
                each.envelopes.free()  # Unlike `Free`, this does nothing once MPI has ended.
    if found is GroupMember.WORLD:
        GroupMember.WORLD = None


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | float | None = None,
    backend: str | None = None,
    pg_options: None = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: Device | int | None = None,
    sort_ranks: bool = True,
) -> ProcessGroup | int:
    """A group of these ranks. Each of them must call this; others may, and get `GroupMember.NON_GROUP_MEMBER`.

    `timeout` and `backend` default to the job's. `use_local_synchronization`, `group_desc` and `device_id` are hints.
    """
    op = "new_group"
    world = required(op, None)
    _refuse(op, pg_options=pg_options)
    members = list(range(world.size()) if ranks is None else map(index, ranks))
    if len(set(members)) != len(members) or not all(0 <= rank < world.size() for rank in members):
        raise ValueError(f"{op}: expected distinct ranks from 0 to {world.size() - 1}, got {members}")
    name, limit = _backend(op, backend or world.backend), work.seconds(op, timeout, world.channel.timeout)
    if world.rank() not in members:
        return GroupMember.NON_GROUP_MEMBER
    _groups.append(ProcessGroup(op, world.channel.job, sorted(members) if sort_ranks else members, name, limit))
    return _groups[-1]


def is_available() -> bool:
    """Always True: a job of one process needs no MPI."""
    return True


def is_mpi_available() -> bool:
    """Whether mpi4py is installed."""
    return find_spec("mpi4py") is not None


is_gloo_available = is_mpi_available


def is_nccl_available() -> bool:
    """Whether there is a GPU, and CuPy can load NCCL."""
    try:
        return cuda.is_available() and bool(nccl.library("is_nccl_available"))
    except RuntimeError:
        return False


def is_initialized() -> bool:
    """Whether `init_process_group` has been called, and its group not destroyed."""
    return GroupMember.WORLD is not None


def get_rank(group: Group = None) -> int:
    """This process's rank in the job or in a group; -1 if it is not in that."""
    found = member_of("get_rank", group)
    return found.rank() if found else -1


def get_world_size(group: Group = None) -> int:
    """How many ranks the job or a group has; -1 if this one is not among them."""
    found = member_of("get_world_size", group)
    return found.size() if found else -1


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's number among the ranks of its host, which is the usual choice of GPU."""
    if place := _place if is_initialized() else placement():
        return place.local_rank
    if fallback_rank is None:
        raise RuntimeError("get_node_local_rank: no launcher started this process; call init_process_group first")
    return fallback_rank


def spans_hosts() -> bool:
    return _place.local_world_size < _place.world_size


def get_backend(group: Group = None) -> str:
    """The name that the group was given."""
    return required("get_backend", group).backend


def get_process_group_ranks(group: Group) -> list[int]:
    """The ranks that a group's members have in the job."""
    return list(required("get_process_group_ranks", group).channel.members)


def get_group_rank(group: Group, global_rank: int) -> int:
    """The rank within a group of one of the job's ranks."""
    return rank_in("get_group_rank", required("get_group_rank", group).channel, "rank", global_rank)


def get_global_rank(group: Group, group_rank: int) -> int:
    """The rank in the job of one of a group's ranks."""
    channel = required("get_global_rank", group).channel
    return channel.members[rank_in("get_global_rank", channel, "rank", None, group_rank)]
