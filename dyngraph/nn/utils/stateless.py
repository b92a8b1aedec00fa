"""Calling a module with other tensors than its own."""

from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any

from ..._core import BUFFERS, PARAMETERS, Tensor, as_tensor_operand
from ..modules.module import Module
from .parametrize import is_parametrized

__all__ = ["functional_call"]

_ABSENT = object()


def functional_call(
    module: Module,
    parameters_and_buffers: Mapping[str, Tensor] | tuple[Mapping[str, Tensor], ...],
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)` while the given tensors, by dotted name, stand in for its parameters and buffers.

    With `tie_weights`, a tensor stands in under all names of the one it replaces. With `strict`, all must be given.
    A tensor that the call assigns to one of the names goes into the given dictionary.
    """
    with _reparametrize_module(module, parameters_and_buffers, tie_weights, strict):
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {}))


@contextmanager
def _reparametrize_module(
    module: Module,
    parameters_and_buffers: Mapping[str, Tensor] | tuple[Mapping[str, Tensor], ...],
    tie_weights: bool = False,
    strict: bool = False,
) -> Iterator[None]:
    op = "functional_call"
    tables = [parameters_and_buffers] if isinstance(parameters_and_buffers, Mapping) else parameters_and_buffers
    given = {name: as_tensor_operand(op, value) for table in tables for name, value in table.items()}
    # One walk, since a transform makes this call in every step.
    owners = dict(module.named_modules(remove_duplicate=False))
    own: dict[str, Tensor] = {
        f"{path}.{name}" if path else name: tensor
        for path, owner in owners.items()
        for name, tensor in owner._members_of(PARAMETERS) + owner._members_of(BUFFERS)
    }
    if tie_weights and len(set(map(id, own.values()))) < len(own):
        stand_ins: dict[Tensor, Tensor] = {}
        for name, value in given.items():
            if name in own and stand_ins.setdefault(own[name], value) is not value:
                raise ValueError(f"{op}: {name!r} is tied to another name, which was given a different tensor")
        given |= {name: stand_ins[tensor] for name, tensor in own.items() if tensor in stand_ins}
    if strict and given.keys() != own.keys():
        raise RuntimeError(f"{op}: missing {sorted(own.keys() - given)}, unexpected {sorted(given.keys() - own)}")
    swaps = {}
    for target in given:
        path, _, name = target.rpartition(".")
        owner = owners[path] if path in owners else module.get_submodule(path)
        if target not in own and is_parametrized(owner, name):
            raise ValueError(f"{op}: {target!r} is computed by a parametrization; give its originals instead")
        table = (
            owner._parameters
            if name in owner._parameters
            else owner._buffers
            if name in owner._buffers
            else vars(owner)
        )
        swaps[target] = table, name, table.get(name, _ABSENT)
    try:
        for target, (attributes, name, _) in swaps.items():
            attributes[name] = given[target]
        yield
    finally:
        left = {target: attributes.get(name, given[target]) for target, (attributes, name, _) in swaps.items()}
        for attributes, name, before in swaps.values():
            if before is _ABSENT:
                attributes.pop(name, None)
            else:
                attributes[name] = before
        if isinstance(parameters_and_buffers, MutableMapping):
            for target in parameters_and_buffers:
                if left[target] is not given[target]:
                    parameters_and_buffers[target] = left[target]
