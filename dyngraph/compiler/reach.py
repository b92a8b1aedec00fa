"""Walks over all that some lines of Python can reach from a call's arguments, and builds the guard for it.

Any attribute that a line names is followed in every object that has it, and containers are followed whole. What has
state that cannot be seen, such as an iterator or an array, is noted as an obstacle.
"""

import builtins
import collections
import contextvars
import enum
import functools
import gc
import importlib.util
import itertools
import operator
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from .._core import MEMBER_KINDS, Caller, Members, Op, Tensor, has_torch_function
from .._core import replay as core
from .bytecode import Author, Lines, Mentions, author_of, is_the_programs, mentions_of, mentions_on, package_of
from .kinds import CACHE, TRANSPARENT, is_native, is_ours, is_pure, is_value, native_base
from .watches import CellWatch, DictWatch, ListWatch, Refusal, TensorWatch, Watch

MAX_ITEMS, MAX_SLOTS = 10_000, 200_000
# These read every attribute of an object.
_WIDE = {"__dict__", "__getattribute__", "__getstate__", "__reduce__", "__reduce_ex__", "vars", "dir", "MATCH_CLASS"}
# These lead to state that no guard has.
_HIDDEN = {
    "__closure__", "__globals__", "__subclasses__", "__traceback__", "_base", "_sequence_nr", "_use_count", "_version",
    "cache_clear", "cache_info", "gi_frame", "is_pinned", "is_shared", "next_functions", "retains_grad",
}  # fmt: skip
_OPERATORS = "add and divmod floordiv lshift matmul mod mul or pow rshift sub truediv xor"
_PROTOCOLS = """abs array bool buffer call class_getitem complex contains del delattr delete delitem enter eq exit float
    format ge get getattr getattribute getitem gt hash index init init_subclass instancecheck int invert iter le len
    length_hint lt missing ne neg new next pos repr reversed round set set_name setattr setitem str subclasscheck
    subclasshook torch_function ceil floor trunc"""
_SPECIAL_METHODS = {f"__{name}__" for name in _PROTOCOLS.split()}
_SPECIAL_METHODS |= {f"__{form}{name}__" for name in _OPERATORS.split() for form in ("", "r", "i")}
_FUNCTION_FIELDS = {"__annotations__", "__defaults__", "__doc__", "__kwdefaults__", "__name__", "__qualname__"}
_GRADIENTS = {"grad", "_grad", "backward", "run_backward"}
_OFFSETS = {"as_strided", "as_strided_", "as_strided_scatter", "storage_offset"}
_PARTS: dict[type, Callable[[Any], Any]] = {
    set: lambda value: tuple(set.__iter__(value)),
    frozenset: lambda value: tuple(frozenset.__iter__(value)),
    collections.deque: lambda value: (value.maxlen, *collections.deque.__iter__(value)),
    collections.OrderedDict: lambda value: tuple(collections.OrderedDict.__iter__(value)),
    collections.defaultdict: operator.attrgetter("default_factory"),
    contextvars.ContextVar: operator.methodcaller("get", core.ABSENT),
    functools.partial: operator.attrgetter("func", "args", "keywords"),
    types.MappingProxyType: lambda value: gc.get_referents(value)[0],
    types.MethodType: operator.attrgetter("__func__", "__self__"),
    weakref.ref: weakref.ref.__call__,
    property: operator.attrgetter("fget", "fset", "fdel"),
    classmethod: operator.attrgetter("__func__"),
    staticmethod: operator.attrgetter("__func__"),
}


class Known(NamedTuple):
    """What earlier calls ran, and the attributes that they read and assigned by computed names."""

    lines: Lines
    named: set[tuple[tuple[int, int], str]]  # with the key of the code that asked
    stored: set[str]


class Places:
    """Says how the program gets to the object in a slot, and where."""

    def __init__(self, home: str) -> None:
        self.steps: dict[int, tuple[int | None, str]] = {}
        self.lines: dict[str, str] = {}  # the first that mentions each name
        self.home = home

    def describe(self, slot: int | None, last: str = "") -> str:
        labels = [last]
        while slot in self.steps:
            slot, label = self.steps[slot]
            labels.append(label)
        line = next((self.lines[name] for label in labels if (name := label.lstrip(".")) in self.lines), self.home)
        return f"{line}: {''.join(reversed(labels)).lstrip('.') or 'the function'}"


class Wrapper:
    """The base of what `compile` returns. Inside another compiled function, it only calls `_wrapped()`."""

    __slots__ = ()

    def _wrapped(self) -> Any:
        raise NotImplementedError


def _read_slot(descriptor: Any, instance: Any) -> Any:
    try:
        return descriptor.__get__(instance)
    except AttributeError:
        return core.ABSENT


def _first_items(count: int, mapping: dict[Any, Any]) -> tuple[Any, ...]:
    return tuple(itertools.islice(mapping.items(), count))


def _still_holds(pairs: list[tuple[Any, Any]], cache: Any) -> bool:
    neighbours = set(itertools.pairwise(map(id, gc.get_referents(cache))))
    return all((id(key), id(result)) in neighbours for key, result in pairs)


class Reach:
    """The guard, and the `watches` on all that it covers. `slots` has each object that has an identity, by its id."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], known: Known, home: str) -> None:
        self.places = Places(home)
        self.obstacle: str | None = None
        self.user, self.library = Mentions(), Mentions()
        self.ran = {id(code) for code, _, _ in known.lines.values()}
        self.namespaces: dict[int, tuple[dict[str, Any], Mentions, bool]] = {}
        for code, namespace, lines in known.lines.values():
            self._read_lines(code, namespace, lines)
        for key, name in known.named:
            if key in known.lines and (author := author_of(*known.lines[key][:2])) is not Author.ENGINE:
                (self.user if author is Author.USER else self.library).attributes.add(name)
        self.user_names = set(self.user.attributes)
        self.is_wide = not _WIDE.isdisjoint(self.user.attributes | self.user.globals | self.user.instructions)
        if self.is_wide or not self.user.attributes.isdisjoint(("__setattr__", "__delattr__")):
            self.user_names |= self.user.strings
        if not self.user.attributes.isdisjoint(("format", "format_map")):
            self.user_names |= self.user.formatted
        self.names = self.user_names | self.library.attributes | {"forward"}
        self.cells = self.user.cells | self.library.cells
        self.assigned = self.user.stored | self.library.stored | known.stored
        self.assigns_items = not self.user.instructions.isdisjoint(("STORE_SUBSCR", "DELETE_SUBSCR"))
        self.guards_gradients = not _GRADIENTS.isdisjoint(self.names | self.library.globals)
        self.guards_offsets = not _OFFSETS.isdisjoint(self.names)
        for name in _HIDDEN & self.user_names:
            self._obstruct(None, "depends on state that cannot be guarded", name)
        # An attrgetter brings names of its own, for objects that have been seen already.
        count = 0
        while count < len(self.names):
            count = len(self.names)
            self._walk(function, args, kwargs)

    def _read_lines(self, code: types.CodeType, namespace: dict[str, Any], lines: set[int]) -> None:
        author = author_of(code, namespace)
        if author is Author.ENGINE:
            if "warn" in code.co_names and "warn" in mentions_of(code, lines).attributes:
                self._obstruct(None, "gives a warning", code.co_name)
            return
        if str(namespace.get("__name__")).startswith(("dyngraph.distributed", "dyngraph.storage")):
            self._obstruct(None, "works on other processes or on whole storages", code.co_qualname)
        mentions, is_library = mentions_of(code, lines), author is Author.LIBRARY
        (self.library if is_library else self.user).update(mentions)
        self.namespaces.setdefault(id(namespace), (namespace, Mentions(), is_library))[1].update(mentions)
        for line, kind, name in () if is_library else mentions_on(code, lines):
            if line is not None and kind in ("attributes", "globals", "cells"):
                self.places.lines.setdefault(name, f"{code.co_filename}:{line}")

    def _obstruct(self, slot: int | None, problem: str, last: str = "") -> None:
        self.obstacle = self.obstacle or f"{self.places.describe(slot, last)} {problem}"

    def _walk(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.guard = core.Guard(function, args, kwargs)
        self.guard.pins_identities = "id" in self.user.globals
        self.values = self.guard.values
        self.slots: dict[int, int] = {}
        self.watches: list[Watch] = []
        self.storages: set[int] = set()  # their slots
        self.tensor_slots: dict[int, tuple[int, int]] = {}  # for a tensor's slot: its number, and its storage's slot
        self.gradients: dict[int, Tensor] = {}  # by id
        self.reached: set[int] = set()  # code
        self._expanded: set[Any] = set()
        self._pending: collections.deque[tuple[int, bool]] = collections.deque()
        self.places.steps = {1: (None, "args"), 2: (None, "kwargs")}
        self._elements(1, False)
        self._entries(2, kwargs, None, None, False)
        self._pending.append((0, False))
        self.guard.equal(self.guard.apply(0, core.modes))
        self.places.steps[len(self.values) - 1] = None, "the grad mode, autocast or a default"
        # A warning from C that these hide runs no Python, so the trace cannot tell of it.
        self.guard.equal(
            self._load(self.guard.item(self.constant(vars(warnings)), "filters"), tuple, "warnings.filters")
        )
        # The user's globals come first, since more is trusted of what only the library's lead to.
        for namespace, mentions, is_library in sorted(self.namespaces.values(), key=operator.itemgetter(2)):
            self._drain()
            self._globals(namespace, mentions, is_library)
        self._drain()

    def _drain(self) -> None:
        while self._pending:
            if len(self.values) > MAX_SLOTS:
                raise Refusal(f"{self.places.home}: it can reach too many objects")
            self._visit(*self._pending.popleft())

    def _follow(self, slot: int, parent: int | None, label: str, trusted: bool = False) -> None:
        self.places.steps[slot] = parent, label
        if is_value(self.values[slot]):
            self.guard.equal(slot)
        else:
            self._pending.append((slot, trusted))

    def constant(self, value: Any, parent: int | None = None, label: str = "") -> int:
        slot = self.guard.slot(value, True)
        self.places.steps[slot] = parent, label
        return slot

    def _follow_constant(self, value: Any, parent: int | None, label: str, trusted: bool = False) -> None:
        """For what a guard on its owner holds in place."""
        if is_value(value):
            return
        if not self._is_fixed(value):
            self._pending.append((self.constant(value, parent, label), trusted))
        elif (id(value), trusted) not in self._expanded:
            self._expanded.add((id(value), trusted))
            self._expand_fixed(value, parent, label, trusted)

    @staticmethod
    def _is_fixed(value: Any) -> bool:
        """Whether it is guarded by identity, as it belongs to the program's text rather than to its data."""
        kind = type(value)
        if kind is types.FunctionType:
            return value.__closure__ is None or author_of(value.__code__, value.__globals__) is Author.ENGINE
        if kind is types.BuiltinFunctionType:
            return value.__self__ is None or issubclass(type(value.__self__), (types.ModuleType, type))
        if issubclass(kind, (type, types.ModuleType)):
            return True
        return kind not in TRANSPARENT and kind not in (Tensor, tuple, slice) and is_native(kind)

    def _identify(self, slot: int) -> None:
        first = self.slots.setdefault(id(self.values[slot]), slot)
        if first == slot:
            self.guard.unique(slot)
        else:
            self.guard.alias(slot, first)

    def _visit(self, slot: int, trusted: bool) -> None:
        value = self.values[slot]
        kind = type(value)
        if is_value(value):
            self.guard.equal(slot)
        elif kind is tuple or kind is slice:
            self.guard.instance(slot)
            self._elements(slot if kind is tuple else self.guard.apply(slot, slice.__reduce__), trusted, slot)
        elif self._is_fixed(value):
            self.guard.equal(slot)
            self._follow_constant(value, *self.places.steps.get(slot, (None, "")), trusted)
        else:
            if kind is not types.MethodType and kind is not types.BuiltinFunctionType:
                self._identify(slot)
            if id(value) not in self._expanded:
                self._expanded.add(id(value))
                self._expand(slot, value, trusted)
            elif id(value) not in self.slots:
                self._expand(slot, value, trusted)

    # What is guarded by identity

    def _expand_fixed(self, value: Any, parent: int | None, label: str, trusted: bool) -> None:
        kind = type(value)
        if kind is types.FunctionType:
            author = author_of(value.__code__, value.__globals__)
            if author is Author.USER or (author is Author.LIBRARY and id(value.__code__) in self.ran):
                self._function(self.constant(value, parent, label), value)
            elif (
                id(value.__code__) in self.ran and value.__module__.startswith("dyngraph._core") and not is_pure(value)
            ):
                self._obstruct(parent, "is a function that has effects or state that cannot be seen", label)
        elif issubclass(kind, type):
            self._class(value, parent, label, trusted)
        elif issubclass(kind, types.ModuleType):
            self._module(self.constant(value, parent, label), value, trusted)
        elif kind is Op:
            self._follow_constant(value.function, parent, label) if type(value.function) is types.FunctionType else None
        elif kind is CACHE:
            if not trusted:
                self._cache(self.constant(value, parent, label), value)
        elif kind is operator.attrgetter or kind is operator.methodcaller:
            arguments = value.__reduce__()[1]
            if not (arguments and is_value(arguments)):
                self._obstruct(parent, "holds arguments that cannot be guarded", label)
            self.names |= {name for each in arguments if type(each) is str for name in each.split(".")}
        elif not (is_pure(value) or (trusted and (value is threading.get_ident or not callable(value)))):
            what = "a function that" if callable(value) else f"a {kind.__name__}, which"
            self._obstruct(parent, f"is {what} may have effects or state that cannot be seen", label)

    def _class(self, kind: type, parent: int | None, label: str, trusted: bool = False) -> None:
        if kind is not Tensor and is_native(kind):
            if not (trusted or kind in TRANSPARENT or is_pure(kind)):
                self._obstruct(parent, f"is the class {kind.__name__}, which may have effects or hidden state", label)
            return
        slot = self.constant(kind, parent, label)
        if not self.guard.unchanged_class(slot):
            self._obstruct(slot, "is a class that has been changed too often")
        self.watches.append(Watch(slot, functools.partial(core.version_of_class, kind)))
        if not (trusted or native_base(kind) in TRANSPARENT or issubclass(kind, Tensor) or is_pure(native_base(kind))):
            self._obstruct(slot, "has a base that may have effects or hidden state")
        self._follow_constant(type(kind), slot, ".__class__", True)
        for base in kind.__mro__:
            if (base is Tensor or not is_native(base)) and ("class", id(base)) not in self._expanded:
                self._expanded.add(("class", id(base)))
                members = vars(base)
                for name in members.keys() & self.names:
                    self._member(members[name], slot, f".{name}")
                # Python calls these by itself. Of a tensor's, only one that the program has put there matters.
                for name in members.keys() & _SPECIAL_METHODS:
                    if base is not Tensor or type(members[name]) is types.FunctionType:
                        self._member(members[name], slot, f".{name}")
        enumerated: list[Any] = list(kind) if isinstance(kind, enum.EnumMeta) else []
        for member in enumerated:
            self._follow_constant(member, slot, f".{member.name}")
            self._follow_constant(member.value, slot, f".{member.name}")

    def _has_run(self, value: Any) -> bool:
        return type(value) is types.FunctionType and id(value.__code__) in self.ran

    def _member(self, value: Any, parent: int, label: str) -> None:
        """Of a class, whose version covers it. A method matters only if it runs."""
        kind = type(value)
        if kind in (property, classmethod, staticmethod) or (issubclass(kind, property) and is_ours(kind)):
            parts = _PARTS[native_base(kind)](value)
            for part in parts if type(parts) is tuple else (parts,):
                self._member(part, parent, label)
        elif kind is not types.FunctionType or self._has_run(value) or not self.user_names.isdisjoint(vars(value)):
            self._follow_constant(value, parent, label)

    def _module(self, slot: int, module: Any, trusted: bool) -> None:
        namespace = vars(types.ModuleType)["__dict__"].__get__(module)  # which leaves a lazy module asleep
        names = self.names if trusted else self.user_names
        package = package_of(namespace)
        keys = namespace.keys() & names
        if self.is_wide and not (trusted or package in sys.stdlib_module_names or package in ("dyngraph", "numpy")):
            keys |= {key for key in namespace if not key.startswith("__")}
        own = self.constant(namespace, slot)
        self.guard.length(own)
        self._items(own, namespace, sorted(keys), trusted)
        self._follow_constant(type(module), slot, ".__class__", True)
        if "__getattr__" in namespace:
            self._items(own, namespace, ["__getattr__"], True)

    def _globals(self, namespace: dict[str, Any], mentions: Mentions, is_library: bool) -> None:
        slot, provided = self.constant(namespace), namespace.get("__builtins__", builtins)
        provided = provided if isinstance(provided, dict) else vars(provided)
        missing = sorted(name for name in mentions.globals if name not in namespace and name in provided)
        self._items(slot, namespace, sorted(mentions.globals - set(missing if is_library else ())), is_library)
        unspied = [name for name in missing if provided[name] is not core.SPIED.get(name)]
        if not is_library:
            self._items(self.constant(provided), provided, unspied, False)
        for name in unspied if is_library else ():
            self._follow_constant(provided[name], None, name, True)
        for level, name in mentions.imports:
            name = importlib.util.resolve_name("." * level + name, namespace.get("__package__"))
            self._items(self.constant(sys.modules), sys.modules, {name, name.partition(".")[0]}, is_library)

    def _cache(self, slot: int, cache: Any) -> None:
        """An `lru_cache` must still have the entries that it had. It shows them only to the cycle collector."""
        held = gc.get_referents(cache)
        place = max(index for index, each in enumerate(held) if type(each) is dict and each is not vars(cache))
        entries = held.pop(place)
        self.guard.equal(self._load(self.constant(entries, slot), functools.partial(_first_items, len(entries))))
        self.watches.append(Watch(slot, lambda: tuple(entries.items())))
        results: Iterable[Any] = itertools.chain(*entries.items())
        if cache.cache_info().maxsize:
            # Its entries are links, which a full cache fills anew. The collector sees each key, and then its result.
            results, keys = held[:place], set(map(id, entries))
            pairs = [pair for pair in itertools.pairwise(results) if id(pair[0]) in keys]
            self.guard.equal(self._load(slot, functools.partial(_still_holds, pairs)))
        for value in (cache.__wrapped__, *results):
            if not issubclass(type(value), type):
                self._follow_constant(value, slot, "")

    # What is guarded by content

    def _load(self, slot: int, read: Callable[[Any], Any], label: str = "") -> int:
        loaded = self.guard.apply(slot, read)
        self.places.steps[loaded] = slot, label
        return loaded

    def _part(self, slot: int, read: Callable[[Any], Any], label: str = "", trusted: bool = False) -> None:
        self._pending.append((self._load(slot, read, label), trusted))
        self.watches.append(Watch(slot, functools.partial(read, self.values[slot])))

    def _expand(self, slot: int, value: Any, trusted: bool) -> None:
        kind = type(value)
        if kind is types.FunctionType:
            self._function(slot, value)
            return
        if issubclass(kind, Tensor):
            self._tensor(slot, value)
            return
        self.guard.instance(slot)
        if kind is types.BuiltinFunctionType:
            self._part(slot, operator.attrgetter("__name__", "__self__"))
            return
        if issubclass(kind, Wrapper):
            self._part(slot, kind._wrapped)
            if not issubclass(kind, Caller):
                return
        if value is sys.modules:
            self._obstruct(slot, "leads to every module")
            return
        if kind is dict and "__builtins__" in value and str(value.get("__name__")).startswith("dyngraph."):
            # Layers look their functions up in the namespace of `nn.functional`.
            self.guard.equal(slot)
            self._items(slot, value, [name for name in value if not name.startswith("_")], True)
            return
        base = native_base(kind)
        if kind is not base:
            self._follow_constant(kind, slot, ".__class__", True)
        if base not in TRANSPARENT or issubclass(kind, enum.Enum):
            self.guard.equal(slot)
            if base not in (object, int, float, str, bytes, complex) and not trusted:
                self._obstruct(slot, f"is a {kind.__name__}, which may have effects or state that cannot be seen")
        trusted &= kind is base and base in (dict, list, set, frozenset)
        if issubclass(base, dict):
            self._entries(slot, value, None, None if self.assigns_items or base is Members else (), trusted)
        elif base is list or issubclass(base, tuple):
            self._elements(slot, trusted)
            if base is list:
                self.watches.append(ListWatch(slot, value, self.assigns_items))
        if base in _PARTS:
            self._part(slot, _PARTS[base], trusted=trusted)
        if kind.__dictoffset__ or base is threading.local:
            self._attributes(slot, value, base)
        self._slots(slot, kind)

    def _slots(self, slot: int, kind: type) -> None:
        for base in kind.__mro__:
            for name, member in vars(base).items() if "__slots__" in vars(base) else ():
                if type(member) is types.MemberDescriptorType and (name in self.names or self.is_wide):
                    self._part(slot, functools.partial(_read_slot, member), f".{name}")

    def _attributes(self, slot: int, value: Any, base: type) -> None:
        kind = type(value)
        own = self.guard.apply(slot, vars) if base is threading.local else self.guard.attributes(slot)
        self.places.steps[own] = slot, ""
        self._identify(own)
        attributes, names = self.values[own], self.names
        if getattr(kind, "_stays_live", False):
            if "param_groups" in attributes and "param_groups" not in self.user_names:
                self._parameters(self.guard.item(own, "param_groups"), own)
                names = names - {"param_groups"}
            self.guard.length(own)
            self._items(own, attributes, sorted(attributes.keys() & names), False)
        elif base is Caller and not self.is_wide:
            members = [attributes.get(table, ()) for table in MEMBER_KINDS]
            wanted = (attributes.keys() & names).union(MEMBER_KINDS, *members)
            self._entries(own, attributes, wanted, self.assigned.union(*members), False, ".")
        else:
            # The library, and C, may read these without naming what they read.
            is_whole = self.is_wide or base is not object or any(map(is_ours, kind.__mro__))
            self._entries(own, attributes, None if is_whole else names, self.assigned, False, ".")

    def _parameters(self, groups: int, parent: int) -> None:
        """All that `zero_grad` reads of an optimizer's groups. The rest is for its step, which stays live."""
        self.places.steps[groups] = parent, ".param_groups"
        self.guard.instance(groups)
        if type(self.values[groups]) is not list or any(type(each) is not dict for each in self.values[groups]):
            self._pending.append((groups, False))
            return
        first = self.guard.elements(groups)
        self.watches.append(ListWatch(groups, self.values[groups], False))
        for index, group in enumerate(self.values[groups]):
            self.places.steps[first + index] = groups, f"[{index}]"
            self.guard.instance(first + index)
            self._items(first + index, group, ["params"], False)

    def _items(self, slot: int, mapping: dict[str, Any], keys: Collection[str], trusted: bool) -> None:
        for key in keys:
            value = mapping.get(key, core.ABSENT)
            if is_value(value) or self._is_fixed(value):
                self.places.steps[self.guard.same_item(slot, key, value)] = slot, f".{key}"
                self._follow_constant(value, slot, f".{key}", trusted)
            else:
                self._follow(self.guard.item(slot, key), slot, f".{key}", trusted)
        if keys:
            self.watches.append(DictWatch(slot, mapping, keys, self.assigned))

    def _entries(
        self,
        slot: int,
        mapping: dict[Any, Any],
        wanted: Collection[Any] | None,
        assigned: Collection[Any] | None,
        trusted: bool,
        dot: str = "",
    ) -> None:
        keys = list(dict.keys(mapping))
        if self._is_too_long(slot, keys):
            return
        loads = [3 if not is_value(key) else int(wanted is None or key in wanted) for key in keys]
        loaded = itertools.count(self.guard.entries(slot, keys, loads))
        for key, load in zip(keys, loads, strict=True):
            label = f".{key}" if dot else "[...]" if load == 3 else f"[{key!r}]"
            for _ in range(load.bit_count()):
                self._follow(next(loaded), slot, label, trusted)
        self.watches.append(DictWatch(slot, mapping, None, assigned))

    def _elements(self, slot: int, trusted: bool, parent: int | None = None) -> None:
        items = self.values[slot]
        if not self._is_too_long(slot, list.copy(items) if isinstance(items, list) else tuple.__add__(items, ())):
            first = self.guard.elements(slot)
            for index in range(len(self.values) - first):
                self._follow(first + index, slot if parent is None else parent, f"[{index}]", trusted)

    def _is_too_long(self, slot: int, items: Collection[Any]) -> bool:
        if len(items) > MAX_ITEMS:
            self._obstruct(slot, f"has {len(items):,} items, which are too many to check in each call")
        return len(items) > MAX_ITEMS

    def _function(self, slot: int, function: types.FunctionType) -> None:
        code = function.__code__
        first = self.guard.function(slot)
        self.reached.add(id(code))
        self.watches.append(Watch(slot, lambda: (function.__code__, function.__defaults__, function.__kwdefaults__)))
        if author_of(code, function.__globals__) is Author.USER:
            own = self.guard.attributes(slot)
            self.places.steps[own] = slot, ""
            self._entries(own, vars(function), self.user_names, self.assigned, False, ".")
            for name in sorted(self.user_names & _FUNCTION_FIELDS):
                self._part(slot, operator.attrgetter(name), f".{name}")
        if id(code) not in self.ran:
            return
        self._follow(first, slot, ".__defaults__")
        self._follow(first + 1, slot, ".__kwdefaults__")
        cells = self.guard.elements(first + 2) if code.co_freevars else 0
        for cell, name in enumerate(code.co_freevars, cells):
            if name in self.cells:
                self.places.steps[cell] = None, name
                self._identify(cell)
                self._follow(self.guard.cell(cell), None, name)
                self.watches.append(CellWatch(cell, self.values[cell], name in self.assigned))

    def _tensor(self, slot: int, tensor: Tensor) -> None:
        if has_torch_function((tensor,)) or core.has_tangents(tensor):
            self._obstruct(slot, "is sparse, has a tangent or overrides operations")
            return
        self.tensor_slots[slot] = len(self.guard.tensors), len(self.values)
        first = self.guard.tensor(slot, self.guards_gradients, self.guards_offsets)
        storage, node, base, attributes, grad = range(first, first + 5)
        if "grad_fn" in self.user_names and self.values[node] is not None:
            self.places.steps[node] = slot, ".grad_fn"
            self.guard.equal(self._load(node, repr))
        self._follow_constant(type(tensor), slot, ".__class__")
        self._slots(slot, type(tensor))
        for part in (storage, node, base):
            if self.values[part] is not None:
                self.places.steps[part] = slot, ""
                self._identify(part)
        self.storages.add(self.slots[id(self.values[storage])])
        self.watches.append(TensorWatch(slot, tensor, self.guards_gradients))
        if self.values[attributes] is not None:
            self.places.steps[attributes] = slot, ""
            self._entries(attributes, self.values[attributes], None if self.is_wide else self.names, (), False, ".")
        if self.values[grad] is not None:
            self.gradients[id(self.values[grad])] = self.values[grad]
            self._follow(grad, slot, ".grad")
        if self.guards_gradients and core.gradient_hooks_of(tensor) is not None:
            self._part(slot, core.gradient_hooks_of, "'s hooks")

    def unreached(self, lines: Lines) -> Iterable[types.CodeType]:
        """The user's code that ran, but to which the walk found no way. So there is a way that is not guarded."""
        nested = {id(each) for code, _, _ in lines.values() for each in code.co_consts if type(each) is types.CodeType}
        for code, namespace, _ in lines.values():
            if is_the_programs(code, namespace) and id(code) not in self.reached and id(code) not in nested:
                yield code
