"""Whether the ranks hold the same model. Tensors travel by position, so any other order would mix them up."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ..._core import Tensor
from ...distributed.lane import Lane
from ...distributed.pickles import gather_objects
from ...distributed.work import DistError
from ..modules.module import Module
from ..modules.sync_batchnorm import SyncBatchNorm

OP = "DistributedDataParallel"

_ADVICE = "build the layers in one order on all ranks, as by sorted(), since a set's order differs between processes"

_serials = itertools.count(1)


class Outline(NamedTuple):
    """A model without its values."""

    tensors: list[tuple[str, str]]
    layers: dict[str, str]
    norms: list[str]


def outline(module: Module, trained: Sequence[Tensor], with_buffers: bool) -> Outline:
    averaged = set(map(id, trained))
    named = itertools.chain(module.named_parameters(), module.named_buffers() if with_buffers else ())
    tensors = []
    for name, each in named:
        kind = f"{each.dtype.name} of shape {tuple(each.shape)} on {each.device.type}"
        tensors.append((name, f"a trained {kind}" if id(each) in averaged else kind))
    layers = dict(module.named_modules())
    norms = [name for name, each in layers.items() if isinstance(each, SyncBatchNorm)]
    return Outline(tensors, {name: type(each).__name__ for name, each in layers.items()}, norms)


def _difference(first: Outline, other: Outline) -> tuple[str, str, bool] | None:
    """What each has where they first differ, and whether that is for their order. Names of one rank alone are fine."""
    shared = dict(first.tensors).keys() & dict(other.tensors).keys()
    for ours, theirs in itertools.zip_longest(first.tensors, other.tensors, fillvalue=("nothing more",)):
        is_moved = ours[0] != theirs[0] and (ours[0] in shared or theirs[0] in shared)
        if is_moved or ours[1:] != theirs[1:]:
            return ", ".join(ours), ", ".join(theirs), ours[0] != theirs[0] and {ours[0], theirs[0]} <= shared
    # A list names its layers by position, so there only their classes show the order.
    if first.layers.keys() == other.layers.keys() and sorted(first.layers.values()) == sorted(other.layers.values()):
        for name, kind in first.layers.items():
            if kind != other.layers[name]:
                return f"{name}, a {kind}", f"{name}, a {other.layers[name]}", True
    return None


def check_alike(lane: Lane, module: Module, own: Outline) -> str:
    """Raise on every rank unless all outlines agree. Return a name that the model has on all of them."""
    serials, outlines = zip(*gather_objects(lane, OP, (next(_serials), own), about="comparing the models"), strict=True)
    for rank, other in zip(lane.members, outlines, strict=True):
        if difference := _difference(outlines[0], other):
            ours, theirs, in_order = difference
            found = f"rank {lane.members[0]} has {ours}; rank {rank} has {theirs}"
            raise DistError(
                f"{OP}: the models differ" + (f" in order: {found}; {_ADVICE}" if in_order else f": {found}")
            )
    model = f"model {serials[0]}"
    if lane.job and lane.peers:
        # A layer's own group may reach beyond this one, whose numbers mean nothing there.
        owner = f" of {model}" if lane.size == lane.job.size else ""
        for name, label in zip(own.norms, outlines[0].norms, strict=False):
            module.get_submodule(name)._label = f"layer {label!r}{owner}"
    return model
