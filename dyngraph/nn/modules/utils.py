"""Small tools for programs that write layers of their own, under the names that those import."""

from collections.abc import Callable, Iterable
from typing import Any

__all__ = ["consume_prefix_in_state_dict_if_present"]


def _ntuple(n: int, name: str = "") -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * n


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strip a prefix, such as a wrapper's "module.", from the keys that have it, in place."""
    for entries in (state_dict, getattr(state_dict, "_metadata", {})):
        for key in list(entries):
            if entries is not state_dict and f"{key}." == prefix:
                entries[""] = entries.pop(key)
            elif key.startswith(prefix):
                entries[key.removeprefix(prefix)] = entries.pop(key)
