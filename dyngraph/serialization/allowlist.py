"""The classes and functions that the program lets a file use even with `weights_only=True`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from .._core import path_of

SafeGlobal: TypeAlias = Callable[..., Any] | tuple[Callable[..., Any], str]

# An entry is here once for each time that it was added, so that one block's end leaves another block's entries.
_entries: list[SafeGlobal] = []


def _checked(op: str, entries: Iterable[SafeGlobal]) -> list[SafeGlobal]:
    entries = list(entries)
    for entry in entries:
        named = isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], str)
        if not named and not (callable(entry) and hasattr(entry, "__qualname__")):
            raise TypeError(f"{op}: expected classes, functions or (object, 'module.name') pairs, got {entry!r}")
    return entries


def add_safe_globals(safe_globals: Iterable[SafeGlobal]) -> None:
    """Let every later `load` use these classes and functions. A pair gives one the name that files know it by.

    A file can call them with any arguments, and set any attributes on their instances.
    """
    _entries.extend(_checked("add_safe_globals", safe_globals))


def get_safe_globals() -> list[SafeGlobal]:
    """What has been added and not cleared."""
    return list(dict.fromkeys(_entries))


def clear_safe_globals() -> None:
    """Take back all that has been added."""
    _entries.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[SafeGlobal]) -> Iterator[None]:
    """Like `add_safe_globals`, until the block ends."""
    added = _checked("safe_globals", safe_globals)
    _entries.extend(added)
    try:
        yield
    finally:
        for entry in added:
            if entry in _entries:
                _entries.remove(entry)


def allowed() -> dict[str, Any]:
    """Each listed object, by its name in a pickle."""
    names = {}
    for entry in _entries:
        if isinstance(entry, tuple):
            names[entry[1]] = entry[0]
        else:
            names[f"{entry.__module__}.{entry.__qualname__}"] = names[".".join(path_of(entry))] = entry
    return names
