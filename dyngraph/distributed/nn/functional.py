"""Collectives that return new tensors, and are differentiable. Every rank must take part in backward too."""

from typing import Any

from ..._core import Tensor, stack
from ...autograd.function import Function
from .. import collectives
from ..algorithms import ReduceOp
from ..groups import Group, get_rank, get_world_size


class _Sum(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, op: ReduceOp, group: Group) -> Tensor:
        ctx.options = op, group
        collectives.all_reduce(result := tensor.clone(), op, group)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Sum.apply(grad, *ctx.options), None, None


class _Gather(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: Group) -> tuple[Tensor, ...]:
        ctx.group = group
        parts = [tensor.new_empty(tensor.shape) for _ in range(get_world_size(group))]
        collectives.all_gather(parts, tensor, group)
        return tuple(parts)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return all_reduce(stack(grads), group=ctx.group)[get_rank(ctx.group)], None


class _Broadcast(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, src: int, group: Group) -> Tensor:
        ctx.src, ctx.group = src, group
        collectives.broadcast(result := tensor.clone(), src, group)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        total = all_reduce(grad, group=ctx.group)
        return total if get_rank() == ctx.src else total.new_zeros(total.shape), None, None


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None) -> Tensor:
    """The sum or the mean of the ranks' tensors."""
    if op not in (ReduceOp.SUM, ReduceOp.AVG) and tensor.requires_grad:
        raise NotImplementedError(f"all_reduce: only SUM and AVG have a gradient, got {op}")
    return _Sum.apply(tensor, op, group)  # type: ignore[no-any-return]


def all_gather(tensor: Tensor, group: Group = None) -> tuple[Tensor, ...]:
    """Each rank's tensor."""
    return _Gather.apply(tensor, group)  # type: ignore[no-any-return]


def broadcast(tensor: Tensor, src: int, group: Group = None) -> Tensor:
    """The tensor of rank `src`."""
    return _Broadcast.apply(tensor, src, group)  # type: ignore[no-any-return]
