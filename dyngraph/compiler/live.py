"""The state of the objects whose methods stay live, such as optimizers."""

from collections.abc import Callable, Iterator
from typing import Any

from .._core import NOT_RECORDING, Tensor
from .._core import replay as core


def state_of(*roots: Any) -> Iterator[Any]:
    """The objects, their containers and the tensors in those, each once."""
    pending, seen = list(roots), set()
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Tensor):
            pending.append(value.grad if value.is_leaf else None)
        elif isinstance(value, (dict, list, tuple, set)):
            pending += dict.values(value) if isinstance(value, dict) else value
        elif getattr(type(value), "_stays_live", False):
            pending.append(vars(value))
        else:
            continue
        yield value


def keep_state(*roots: Any) -> tuple[Callable[..., None], list[Any], list[Any]]:
    """How to undo a call of the library's own code with these arguments."""
    held = list(state_of(*roots))
    containers = [(each, each.copy()) for each in held if isinstance(each, (dict, list, set))]
    tensors = [(each, each.detach().clone(), each._version) for each in held if isinstance(each, Tensor)]
    return _restore, containers, tensors


def _restore(containers: list[Any], tensors: list[Any]) -> None:
    for container, copy in containers:
        container.clear()
        container.extend(copy) if isinstance(container, list) else container.update(copy)
    with NOT_RECORDING:
        for tensor, copy, version in tensors:
            if tensor._version != version:
                tensor.data.copy_(copy)
    for tensor, _, version in tensors:
        core.set_version(core.storage_of(tensor), version)


def holds_only_tensors(value: Any) -> bool:
    """Whether nothing in it can have been read from the state of a live object."""
    if type(value) in (tuple, list, dict):
        return all(map(holds_only_tensors, value.values() if type(value) is dict else value))
    return value is None or isinstance(value, Tensor) or getattr(type(value), "_stays_live", False)
