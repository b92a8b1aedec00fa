"""Modules as arguments of a transform."""

from collections.abc import Sequence

from .._core import Tensor, stack
from ..nn.modules.module import Module


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like models, each stacked along a new first dimension into a new leaf."""
    if not len(models):
        raise RuntimeError("stack_module_state: expected at least one model")
    if len({type(model) for model in models}) > 1:
        raise RuntimeError("stack_module_state: expected all models to be of the same class")
    if len({model.training for model in models}) > 1:
        raise RuntimeError("stack_module_state: expected all models to have the same training/eval mode")
    return (
        _stacked([dict(model.named_parameters()) for model in models]),
        _stacked([dict(model.named_buffers()) for model in models]),
    )


def _stacked(tables: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    for table in tables:
        if odd := table.keys() ^ tables[0].keys():
            raise RuntimeError(f"stack_module_state: only some of the models have {sorted(odd)}")
    stacks = {}
    for name, first in tables[0].items():
        if any(table[name].requires_grad != first.requires_grad for table in tables):
            raise RuntimeError(f"stack_module_state: expected {name!r} to have the same requires_grad in all models")
        stacks[name] = stack([table[name].detach() for table in tables]).requires_grad_(first.requires_grad)
    return stacks
