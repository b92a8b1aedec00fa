"""An unpickler for files that are not trusted, whatever wrote them."""

import inspect
import pickle
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._core import Tensor
from .allowlist import allowed
from .limits import IMMUTABLE, Allowance, check_nesting
from .streams import Source

# Bytes that a copy may take for each member of a container, and so the allowance for each byte of the pickle.
SLOT = 64


class Elsewhere(Exception):
    """Carries an error that does not mean a damaged file past the handlers that would say so."""


@contextmanager
def not_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Elsewhere(error) from None


def _before(opcode: bytes, check: Callable[["GuardedUnpickler"], None]) -> dict[int, Callable[[Any], None]]:
    load: Callable[[Any], None] = pickle._Unpickler.dispatch[opcode[0]]

    def checked(self: "GuardedUnpickler") -> None:
        if not self.trusted:
            check(self)
        load(self)

    return {opcode[0]: checked}


class GuardedUnpickler(pickle._Unpickler):
    """Python's own unpickler, since the C one sets aside whatever a pickle declares and cannot be watched as it goes.

    After a mark, `stack` holds only what came since, and what came before is the last of `metastack`.
    """

    memo: dict[int, Any]
    stack: list[Any]
    metastack: list[list[Any]]
    read: Callable[[int], bytes]

    def __init__(self, file: Any, size: int, name: str, trusted: bool = False, **arguments: Any) -> None:
        super().__init__(file, **{"encoding": "utf-8", **arguments})
        self.name, self.trusted = name, trusted
        self.allowance = Allowance(SLOT * size)
        self.allowed = allowed()

    def load(self) -> Any:
        value = super().load()
        if max(self.memo, default=0) > len(self.memo):
            raise ValueError("a memo index is out of range")
        check_nesting(value)
        return value

    def find_class(self, module: str, name: str) -> Any:
        if (path := f"{module}.{name}") in self.allowed:
            return self.allowed[path]
        raise self.untrusted(path)

    def untrusted(self, what: str) -> Elsewhere:
        return Elsewhere(
            pickle.UnpicklingError(
                f"load: {self.name} holds {what}, and unpickling can run any code; pass weights_only=False if you "
                "trust the file, or list it in serialization.safe_globals"
            )
        )

    def pay_for_copy(self, value: object) -> None:
        if isinstance(value, str | bytes):
            self.allowance.spend(len(value))
        elif isinstance(value, tuple | list | dict):
            self.allowance.spend(SLOT * len(value))
            if not isinstance(value, tuple):
                # Most members hold nothing, and a look at their type is the quickest way past them.
                kinds = {kind for kind in set(map(type, value)) if issubclass(kind, (list, *IMMUTABLE))}
                holders = [each for each in value if type(each) in kinds] if kinds else []
                self.allowance.visit(each[0] if type(each) is list and each else each for each in holders)

    def may_change(self, target: object) -> bool:
        """Whether the pickle may set attributes on it. Classes and functions belong to the whole program."""
        return not (inspect.isclass(target) or inspect.isroutine(target))

    def _adding(self, target: object, keys: list[Any]) -> None:
        if isinstance(target, Tensor):
            raise TypeError("items are added to a Tensor")
        self.allowance.visit(keys)

    def _calling(self, function: object, arguments: object) -> None:
        if type(arguments) is not tuple:
            raise TypeError(f"a call's arguments are a {type(arguments).__name__}")

    def _building(self) -> None:
        target, state = self.stack[-2:]
        if not self.may_change(target):
            raise TypeError(f"a {type(target).__name__} is given a state")
        if not hasattr(type(target), "__setstate__"):
            for part in state if type(state) is tuple and len(state) == 2 else [state]:
                if not isinstance(part, dict | None):
                    raise TypeError(f"an object's state is a {type(part).__name__}")
                self.pay_for_copy(part)

    def _refuse(self) -> None:
        raise ValueError("it has an instruction that is followed only with weights_only=False")

    def _load_bytearray(self) -> None:
        """The original allocates the declared size before it reads."""
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch = {  # noqa: RUF012
        **pickle._Unpickler.dispatch,
        **_before(pickle.SETITEM, lambda self: self._adding(self.stack[-3], self.stack[-2:-1])),
        **_before(pickle.SETITEMS, lambda self: self._adding(self.metastack[-1][-1], self.stack[::2])),
        **_before(pickle.ADDITEMS, lambda self: self._adding(self.metastack[-1][-1], self.stack)),
        **_before(pickle.DICT, lambda self: self.allowance.visit(self.stack[::2])),
        **_before(pickle.FROZENSET, lambda self: self.allowance.visit(self.stack)),
        **_before(pickle.REDUCE, lambda self: self._calling(self.stack[-2], self.stack[-1])),
        **_before(pickle.NEWOBJ, lambda self: self._calling(self.stack[-2], self.stack[-1])),
        **_before(pickle.NEWOBJ_EX, _refuse),
        **_before(pickle.INST, _refuse),
        **_before(pickle.OBJ, _refuse),
        **_before(pickle.BUILD, _building),
        # An extension code can reach a class that another unpickler has cached, without `find_class`.
        **_before(pickle.EXT1, _refuse),
        **_before(pickle.EXT2, _refuse),
        **_before(pickle.EXT4, _refuse),
        pickle.BYTEARRAY8[0]: _load_bytearray,
    }


@contextmanager
def unpickling(source: Source, part: str, *others: type[Exception]) -> Iterator[None]:
    """Like `source.parsing`, for a block that runs one of these unpicklers."""
    try:
        with source.parsing(part, pickle.UnpicklingError, struct.error, EOFError, *others):
            yield
    except Elsewhere as carrier:
        raise carrier.args[0] from carrier.args[0].__cause__
