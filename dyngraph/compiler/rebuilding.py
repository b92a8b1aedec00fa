"""Writes the steps that make again the objects which a call leaves behind: its result, and what it assigns."""

import collections
import functools
import gc
import operator
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from .._core import Node, Op, Operation, Philox, Tensor, newest_node_number
from .._core import replay as core
from .bytecode import Path
from .kinds import is_native, is_ours, is_pure, is_value, native_base
from .reach import Reach
from .watches import Refusal, Watch, cell_contents, swap_cell

_MAPPINGS = (dict, collections.OrderedDict)


def _pack(*items: Any) -> tuple[Any, ...]:
    return items


def _make_tuple(kind: type, *items: Any) -> Any:
    return tuple.__new__(kind, items)


def _make_function(code: Any, namespace: Any, name: str, defaults: Any, keywords: Any, *cells: Any) -> Any:
    function = types.FunctionType(code, namespace, name, defaults, cells)
    function.__kwdefaults__ = keywords
    return function


def _make_partial(function: Any, args: tuple[Any, ...], names: tuple[str, ...], *values: Any) -> Any:
    return functools.partial(function, *args, **dict(zip(names, values, strict=True)))


def _fill_mapping(assign: Callable[[Any, Any, Any], None], mapping: Any, *items: Any) -> None:
    for key, value in zip(items[::2], items[1::2], strict=True):
        assign(mapping, key, value)


def _assign_attribute(owner: Any, name: str, value: Any) -> None:
    vars(owner)[name] = value


def _assign_slot(owner: Any, descriptor: Any, value: Any) -> None:
    descriptor.__set__(owner, value)


class Rebuilder:
    """`slot_of` gives the slot that an object will be in, once the steps from `flush` have run.

    What can be part of a cycle is first made empty, and filled when all others exist.
    """

    def __init__(self, reach: Reach, recorder: Any) -> None:
        self.guard, self.slots, self.recorder = reach.guard, reach.slots, recorder
        self.home = reach.places.home
        self.start = newest_node_number()
        self.draws: dict[tuple[int, int], tuple[int, int]] = {}  # by key and number: a taken stream's slot, an offset
        self.storages: dict[int, Any] = {}  # that it has made, by slot
        self.watches: list[Watch] = []  # on all else that it has made
        self.used: set[int] = set()  # the slots that steps read
        self._none = self.guard.slot(None, True)
        self._nodes: list[Any] = []
        self._makes: list[Any] = []
        self._fills: list[Any] = []
        self._pending: collections.deque[Callable[[], None]] = collections.deque()
        self._spent: list[Callable[[], None]] = []

    def flush(self) -> list[Any]:
        while self._pending or self._spent:
            (self._pending.popleft() if self._pending else self._spent.pop())()
        steps = [*sorted(self._nodes, key=operator.attrgetter("number")), *self._makes, *self._fills]
        self._nodes, self._makes, self._fills = [], [], []
        return steps

    def _refuse(self, value: Any, why: str = "cannot be made again") -> Refusal:
        return Refusal(f"{self.home}: it leaves behind a {type(value).__name__} that {why}")

    def _new_slot(self, value: Any) -> int:
        slot = self.slots[id(value)] = self.guard.slot(value)
        return slot

    def make(self, value: Any, function: Callable[..., Any], *sources: int) -> int:
        """It is the function's result for the values of some slots."""
        if id(value) in self.slots:  # it is among its own parts
            return self.slots[id(value)]
        slot = self._new_slot(value)
        self._makes.append(core.Apply(function, sources, slot))
        return slot

    def _fill(self, function: Callable[..., Any], slot: int, read: Callable[[], tuple[Any, ...]]) -> None:
        self.watches.append(Watch(slot, read))
        if parts := read():
            self._pending.append(lambda: self._fills.append(core.Apply(function, [slot, *self.slots_of(parts)])))

    def slots_of(self, values: Iterable[Any]) -> list[int]:
        return [self.slot_of(value) for value in values]

    def slot_of(self, value: Any) -> int:
        if value is None:
            return self._none
        if id(value) in self.slots:
            self.used.add(self.slots[id(value)])
            return self.slots[id(value)]
        kind = type(value)
        if kind is Tensor:
            return self._tensor(value)
        if kind is Node:
            return self._node(value)
        if kind is core.STORAGE:
            return self._storage(value)
        if kind is Philox and value.is_taken and (value.key, value.counter) in self.draws:
            stream, offset = self.draws[value.key, value.counter]
            return self.make(value, Philox.at, stream, self.slot_of(offset))
        if self._is_constant(value):
            return self.guard.slot(value, True)
        if kind is types.FunctionType:
            parts = value.__code__, value.__name__, value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ())
            code, *others = self.slots_of(parts)
            slot = self.make(value, _make_function, code, self.guard.slot(value.__globals__, True), *others)
            self._fill_attributes(slot, value)
            return slot
        if kind is types.MethodType:
            return self.make(value, kind, *self.slots_of((value.__func__, value.__self__)))
        if kind is functools.partial:
            parts = value.func, value.args, tuple(value.keywords), *value.keywords.values()
            return self.make(value, _make_partial, *self.slots_of(parts))
        if kind is weakref.ref and value.__callback__ is None:
            return self.make(value, kind, self.slot_of(value()))
        if kind is types.CellType:
            slot = self.make(value, kind)
            self._fill(lambda cell, held: swap_cell(cell, None, held), slot, lambda: (cell_contents(value),))
            return slot
        return self._instance(value, kind)

    @staticmethod
    def _is_constant(value: Any) -> bool:
        kind = type(value)
        if is_value(value) or kind in (Op, Operation) or isinstance(value, (type, types.ModuleType)):
            return True
        if kind is types.FunctionType:
            holds_values = value.__closure__ or value.__defaults__ or value.__kwdefaults__
            return "<" not in value.__qualname__ or not holds_values
        if kind is weakref.ref:
            return value() is None
        if kind is Philox:
            return bool(value.is_taken)
        if kind is types.BuiltinFunctionType:
            return value.__self__ is None or isinstance(value.__self__, (type, types.ModuleType))
        if is_native(kind) and is_ours(kind):
            # Such as the window of a convolution.
            return (callable(value) and is_pure(value)) or all(map(is_value, gc.get_referents(value)))
        return hasattr(type(kind), "__members__") or (is_native(kind) and callable(value) and is_pure(value))

    def _instance(self, value: Any, kind: type) -> int:
        base = native_base(kind)
        if base not in (object, tuple, list, set, types.SimpleNamespace, *_MAPPINGS) or hasattr(kind, "__del__"):
            raise self._refuse(value)
        if base is tuple:
            items = self.slots_of(tuple.__iter__(value))
            slot = (
                self.make(value, _pack, *items)
                if kind is tuple
                else self.make(value, _make_tuple, self.slot_of(kind), *items)
            )
        else:
            slot = self.make(value, base.__new__, self.slot_of(kind))
        if base in _MAPPINGS:
            fill = functools.partial(_fill_mapping, base.__setitem__)  # type: ignore[index]
            self._fill(fill, slot, lambda: sum(base.items(value), ()))  # type: ignore[attr-defined]
        elif base is list:
            self._fill(lambda owner, *items: list.extend(owner, items), slot, lambda: tuple(list.__iter__(value)))
        elif base is set:
            self._fill(lambda owner, *items: set.update(owner, items), slot, lambda: tuple(set.__iter__(value)))
        if kind.__dictoffset__:
            self._fill_attributes(slot, value)
        members = [
            member
            for each in kind.__mro__
            if "__slots__" in vars(each)
            for member in vars(each).values()
            if type(member) is types.MemberDescriptorType and hasattr(value, member.__name__)
        ]
        if members:
            fill = functools.partial(_fill_mapping, _assign_slot)
            self._fill(fill, slot, lambda: sum([(member, member.__get__(value)) for member in members], ()))
        return slot

    def _fill_attributes(self, slot: int, value: Any) -> None:
        self._fill(functools.partial(_fill_mapping, _assign_attribute), slot, lambda: sum(vars(value).items(), ()))

    def _storage(self, storage: Any) -> int:
        lender = core.lender_of(storage)
        if lender is not None and type(lender) is not core.STORAGE:
            raise self._refuse(storage, "is on the memory of another library")
        owner = -1 if lender is None else self.slot_of(lender)
        slot = self._new_slot(storage)
        if (step := core.make_storage(self.recorder, storage, slot, owner)) is None:
            raise self._refuse(storage, "it did not make, and that no guard covers")
        self._makes.append(step)
        self.storages[slot] = storage
        return slot

    def _tensor(self, tensor: Tensor) -> int:
        storage, *parts = core.parts_of_tensor(tensor)
        storage, slot = self.slot_of(storage), self._new_slot(tensor)
        if (step := core.make_tensor(self.recorder, tensor, slot, storage)) is None:
            raise self._refuse(tensor, "reaches outside the tensors that it was given")
        self._makes.append(step)
        self.watches.append(Watch(slot, lambda: (repr(core.state_of_tensor(tensor)), *core.gradient_state(tensor))))
        if any(part is not None for part in parts):
            self._pending.append(lambda: self._fills.append(core.LinkTensor(tensor, slot, self.slots_of(parts))))
        return slot

    def _node(self, node: Node) -> int:
        if 0 < node._sequence_nr() <= self.start:
            raise self._refuse(node, "belongs to an older graph")
        slot, is_spent = self._new_slot(node), core.is_spent(node)
        self._nodes.append(core.MakeNode(node, slot, is_spent))
        self.watches.append(Watch(slot, lambda: repr(core.state_of_node(node))))
        inputs, parts = core.parts_of_node(node)

        def link() -> None:
            # What lies between a spent node and the leaves can never run, so it is left out.
            below = core.ends_below(node, self.slots, self.start) if is_spent else inputs
            own = (None,) * 6 + parts[6:] if is_spent else parts
            self._fills.append(core.LinkNode(slot, self.slots_of(below), self.slots_of(own)))

        (self._spent if is_spent else self._pending).append(link)
        return slot

    def slot_with_numbers(self, value: Any, numbers: dict[Path, int]) -> int:
        """For a result in which the items at these paths are numbers that the replay has read into slots."""
        if not numbers:
            return self.slot_of(value)
        slot = self.guard.slot(None)
        if () in numbers:
            self._makes.append(core.Apply(type(value), [numbers[()]], slot))
            return slot
        if type(value) not in (tuple, list, dict) or any(path[0][1] != len(value) for path in numbers):
            raise self._refuse(value)
        items = [
            self.slot_with_numbers(item, {path[1:]: each for path, each in numbers.items() if path[0][0] == index})
            for index, item in enumerate(value.values() if type(value) is dict else value)
        ]
        kind, keys = type(value), self.slot_of(tuple(value) if type(value) is dict else None)
        self._makes.append(core.Apply(functools.partial(_make_display, kind), [keys, *items], slot))
        return slot


def _make_display(kind: type, keys: tuple[Any, ...] | None, *items: Any) -> Any:
    return kind(items if keys is None else zip(keys, items, strict=True))
