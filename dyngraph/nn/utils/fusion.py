"""Folding a batch norm in evaluation mode into the layer before it."""

import copy
from typing import TypeVar

from ...autograd.grad_mode import no_grad
from ..modules.module import Module
from ..parameter import Parameter

__all__ = ["fuse_conv_bn_eval", "fuse_linear_bn_eval"]

Layer = TypeVar("Layer", bound=Module)


def _fused(op: str, layer: Layer, norm: Module, dim: int) -> Layer:
    if layer.training or norm.training or norm.running_mean is None:
        raise AssertionError(f"{op}: expected both layers in evaluation mode, and a norm with running statistics")
    weight, fused = layer.weight, copy.deepcopy(layer)
    if norm.num_features != weight.size(dim):
        raise AssertionError(f"{op}: {norm.num_features} features do not fit a weight of shape {tuple(weight.shape)}")
    with no_grad():
        scale = (norm.running_var + norm.eps).rsqrt() * (1 if norm.weight is None else norm.weight)
        bias = ((0 if layer.bias is None else layer.bias) - norm.running_mean) * scale
        bias = bias if norm.bias is None else bias + norm.bias
        fused.weight.mul_(scale.view(-1, *[1] * (weight.ndim - 1 - dim)))
    fused.bias = Parameter(bias.to(weight.dtype), weight.requires_grad)
    return fused


def fuse_conv_bn_eval(conv: Layer, bn: Module, transpose: bool = False) -> Layer:
    """A copy of a convolution that computes `bn(conv(x))`. A transposed one needs `transpose`."""
    return _fused("fuse_conv_bn_eval", conv, bn, int(transpose))


def fuse_linear_bn_eval(linear: Layer, bn: Module) -> Layer:
    """A copy of a linear layer that computes `bn(linear(x))`."""
    return _fused("fuse_linear_bn_eval", linear, bn, 0)
