"""One rank's copy of a model, and whether all ranks hold the same: tensors travel by position, so order counts."""

import itertools
from collections.abc import Sequence
from operator import is_
from typing import NamedTuple

from ..._core import MEMBER_KINDS, Tensor
from ...distributed.channel import Channel
from ...distributed.pickles import gather_objects
from ...distributed.reducer import OP
from ...distributed.work import DistError
from ..modules.module import Module
from ..modules.sync_batchnorm import SyncBatchNorm

_ADVICE = "build the layers in one order on all ranks, as by sorted(), since a set's order differs between processes"

_serials = itertools.count(1)


class Outline(NamedTuple):
    """A model without its values."""

    tensors: list[tuple[str, str]]
    layers: dict[str, str]
    norms: list[str]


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


class Replica:
    """To see that none of a model's members has changed is several times quicker than to walk it."""

    def __init__(self, module: Module, shares_buffers: bool) -> None:
        self._module, self._shares_buffers = module, shares_buffers
        self._walk()

    def _walk(self) -> None:
        self.parameters: list[Tensor] = list(self._module.parameters())
        self._has_buffers = bool(list(self._module.buffers()))
        self._attributes = [vars(each) for each in self._module.modules()]
        self._members = self._members_now()

    def _members_now(self) -> list[object]:
        return [member for each in self._attributes for kind in MEMBER_KINDS for member in each[kind].values()]

    def refresh(self) -> bool:
        members = self._members_now()
        if has_changed := len(members) != len(self._members) or not all(map(is_, members, self._members)):
            self._walk()
        return has_changed

    def shared_buffers(self) -> list[Tensor]:
        return list(self._module.buffers()) if self._shares_buffers and self._has_buffers else []

    def name_of(self, parameter: Tensor) -> str:
        return next(name for name, each in self._module.named_parameters() if each is parameter)

    def outline(self, trained: Sequence[Tensor]) -> Outline:
        module, averaged = self._module, set(map(id, trained))
        named = itertools.chain(module.named_parameters(), module.named_buffers() if self._shares_buffers else ())
        tensors = []
        for name, each in named:
            kind = f"{each.dtype.name} of shape {tuple(each.shape)} on {each.device.type}"
            tensors.append((name, f"a trained {kind}" if id(each) in averaged else kind))
        layers = dict(module.named_modules())
        norms = [name for name, each in layers.items() if isinstance(each, SyncBatchNorm)]
        return Outline(tensors, {name: type(each).__name__ for name, each in layers.items()}, norms)

    def check_alike(self, channel: Channel, own: Outline) -> str:
        """Raise on every rank unless all outlines agree. Return a name that the model has on all of them."""
        serials, outlines = zip(
            *gather_objects(channel, OP, (next(_serials), own), about="comparing the models"), strict=True
        )
        for rank, other in zip(channel.members, outlines, strict=True):
            if difference := _difference(outlines[0], other):
                ours, theirs, in_order = difference
                found = f"rank {channel.members[0]} has {ours}; rank {rank} has {theirs}"
                raise DistError(
                    f"{OP}: the models differ" + (f" in order: {found}; {_ADVICE}" if in_order else f": {found}")
                )
        model = f"model {serials[0]}"
        if channel.job and channel.peers:
            # A layer's own group may reach beyond this one, whose numbers mean nothing there.
            owner = f" of {model}" if channel.size == channel.job.size else ""
            for name, label in zip(own.norms, outlines[0].norms, strict=False):
                self._module.get_submodule(name)._label = f"layer {label!r}{owner}"
        return model
