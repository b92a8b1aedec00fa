"""Notices what a recorded call changes in the objects that it can reach, and says how to repeat that."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from .._core import Tensor
from .._core import replay as core
from .kinds import native_base


class Refusal(Exception):
    """Why a call cannot be replayed."""


class Change(NamedTuple):
    """Of the object in `slot`. `swap(object, key, value)` repeats it, if anything can, and returns what was there."""

    slot: int
    swap: Callable[[Any, Any, Any], Any] | None = None
    key: Any = None
    value: Any = None
    former: Any = None


def swap_item(mapping: dict[Any, Any], key: Any, value: Any) -> Any:
    former, base = dict.get(mapping, key, core.ABSENT), native_base(type(mapping))
    if value is core.ABSENT:
        base.__delitem__(mapping, key)  # type: ignore[attr-defined]
    else:
        base.__setitem__(mapping, key, value)  # type: ignore[index]
    return former


def swap_element(items: list[Any], index: int, value: Any) -> Any:
    former = list.__getitem__(items, index)
    list.__setitem__(items, index, value)
    return former


def cell_contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return core.ABSENT


def swap_cell(cell: Any, key: None, value: Any) -> Any:
    former = cell_contents(cell)
    if value is core.ABSENT:
        del cell.cell_contents
    else:
        cell.cell_contents = value
    return former


def swap_requires_grad(tensor: Tensor, key: None, value: bool) -> bool:
    former, tensor.requires_grad = tensor.requires_grad, value
    return former


class Watch:
    """Of something that must not change: `read()` has to give the same again."""

    def __init__(self, slot: int, read: Callable[[], Any]) -> None:
        self.slot, self.read, self.seen = slot, read, read()

    def changes(self) -> Iterator[Change]:
        """Since it was last asked."""
        before, self.seen = self.seen, self.read()
        return self.compare(before, self.seen)

    def compare(self, before: Any, after: Any) -> Iterator[Change]:
        if not core.same_value(before, after):
            yield Change(self.slot)


class DictWatch(Watch):
    """Of some keys, or all. A change to one that the code does not assign may be another thread's."""

    def __init__(
        self, slot: int, mapping: dict[Any, Any], keys: Collection[Any] | None, assigned: Collection[Any] | None
    ) -> None:
        self.assigned, self.is_whole = assigned, keys is None
        if keys is None:
            super().__init__(slot, lambda: dict(dict.items(mapping)))
        else:
            super().__init__(slot, lambda: {key: mapping[key] for key in keys if key in mapping})

    def compare(self, before: Any, after: Any) -> Iterator[Change]:
        kept = [key for key in before if key in after]
        if self.is_whole and not core.same_value(tuple(kept), tuple(after)[: len(kept)]):
            yield Change(self.slot)
        for key in before | after:
            former, value = before.get(key, core.ABSENT), after.get(key, core.ABSENT)
            if not core.same_value(former, value):
                swap = swap_item if self.assigned is None or key in self.assigned else None
                yield Change(self.slot, swap, key, value, former)


class ListWatch(Watch):
    def __init__(self, slot: int, items: list[Any], is_assigned: bool) -> None:
        super().__init__(slot, lambda: list.copy(items))
        self.swap = swap_element if is_assigned else None

    def compare(self, before: Any, after: Any) -> Iterator[Change]:
        if len(before) != len(after):
            yield Change(self.slot)
            return
        for index, (former, value) in enumerate(zip(before, after, strict=True)):
            if not core.same_value(former, value):
                yield Change(self.slot, self.swap, index, value, former)


class CellWatch(Watch):
    def __init__(self, slot: int, cell: Any, is_assigned: bool) -> None:
        super().__init__(slot, lambda: cell_contents(cell))
        self.swap = swap_cell if is_assigned else None

    def compare(self, before: Any, after: Any) -> Iterator[Change]:
        if not core.same_value(before, after):
            yield Change(self.slot, self.swap, None, after, before)


class TensorWatch(Watch):
    def __init__(self, slot: int, tensor: Tensor, guards_gradient: bool) -> None:
        super().__init__(slot, lambda: (core.state_of_tensor(tensor), *core.gradient_state(tensor)))
        self.guards_gradient = guards_gradient

    def compare(self, before: Any, after: Any) -> Iterator[Change]:
        if before[0] != after[0]:
            yield Change(self.slot)
        elif before[1] != after[1]:
            yield Change(self.slot, swap_requires_grad, None, after[1], before[1])
        if before[2] is not after[2]:
            yield Change(self.slot, core.swap_grad if self.guards_gradient else None, None, after[2], before[2])
