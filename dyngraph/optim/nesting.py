"""Copies of the nested lists, tuples and dicts that hold an optimizer's or a scheduler's state."""

from collections.abc import Callable
from typing import Any


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """New containers of the same form, with `change` applied to everything else in them."""
    if type(value) is dict:
        return {key: map_leaves(change, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_leaves(change, item) for item in value)
    return change(value)
