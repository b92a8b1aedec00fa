"""The handle of any hook. It imports nothing of the package, so every layer may use it."""

import weakref
from collections.abc import Callable
from typing import Any, Self


def _reference(value: Any) -> Callable[[], Any]:
    """Weak where the type allows it, so that a handle keeps neither a hook nor its owner alive."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


class RemovableHandle:
    """Takes a hook out of `hooks_dict` and of each `extra_dict`, by `remove()` or at the end of a `with` block.

    The caller stores the hook as `hooks_dict[handle.id]`, or names the `key` that it has used.
    """

    next_id = 0

    def __init__(self, hooks_dict: Any, key: object = None, *, extra_dict: Any = None) -> None:
        extras = extra_dict if isinstance(extra_dict, list) else [] if extra_dict is None else [extra_dict]
        self._bind([hooks_dict, *extras], RemovableHandle.next_id if key is None else key)

    def _bind(self, tables: list[Any], key: object) -> None:
        if isinstance(key, int):
            RemovableHandle.next_id = max(RemovableHandle.next_id, key + 1)
        self.id = key if isinstance(key, int) else id(key)
        self._tables, self._key = list(map(_reference, tables)), _reference(key)

    def remove(self) -> None:
        """Take the hook off. A second call does nothing."""
        tables, key = self.__getstate__()
        for table in tables:
            # A module stands in for its table, which it makes anew after a copy.
            (table._hook_table() if hasattr(table, "_hook_table") else table).pop(key, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.remove()

    def __getstate__(self) -> tuple[list[Any], object]:
        if (key := self._key()) is None:
            return [], None
        return [table for reference in self._tables if (table := reference()) is not None], key

    def __setstate__(self, state: tuple[list[Any], object] | dict[str, Any]) -> None:
        # Older pickles have a dictionary for a tensor's or an optimizer's handle. Those two never store their hooks.
        self._bind(*(([], None) if isinstance(state, dict) else state))


def add_hook(hooks_dict: dict[Any, Any], hook: object) -> RemovableHandle:
    """Store a hook under a new id."""
    handle = RemovableHandle(hooks_dict)
    hooks_dict[handle.id] = hook
    return handle
