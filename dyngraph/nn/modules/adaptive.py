"""Adaptive softmax, for very many classes of very unequal frequency."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ..._core import DeviceLike, DTypeLike, Tensor, as_tensor_operand, cat, is_batched, require
from .container import ModuleList, Sequential
from .linear import Linear
from .module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class ASMoutput(NamedTuple):
    """Each target's log-probability, and minus their mean."""

    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """A softmax over the classes below `cutoffs[0]` and one entry for each cluster of rarer classes.

    Each further cluster is `div_value` times narrower, and runs only for the samples whose target is in it.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__()
        if not len(cutoffs) or any(low >= high for low, high in itertools.pairwise([0, *cutoffs, n_classes])):
            raise ValueError(f"{type(self).__name__}: cutoffs must rise from 1 to {n_classes - 1}, got {cutoffs}")
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.cutoffs = [*cutoffs, n_classes]
        self.shortlist_size, self.n_clusters = cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for number, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            width = int(in_features // div_value**number)
            narrow, scores = (
                Linear(*sizes, False, device, dtype) for sizes in ((in_features, width), (width, high - low))
            )
            self.tail.append(Sequential(narrow, scores))

    def reset_parameters(self) -> None:
        """Fill the parameters afresh."""
        for layer in (self.head, *itertools.chain(*self.tail)):
            layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> ASMoutput:
        op = type(self).__name__
        if as_tensor_operand(op, target_).ndim > 1 or as_tensor_operand(op, input_).shape[:-1] != target_.shape:
            raise RuntimeError(
                f"{op}: shape {tuple(input_.shape)} cannot take a target of shape {tuple(target_.shape)}"
            )
        x, labels = input_.reshape(target_.numel(), input_.size(-1)), target_.reshape(-1, 1)
        require(
            (labels >= 0) & (labels < self.n_classes), RuntimeError, f"{op}: a target is not in [0, {self.n_classes})"
        )
        if is_batched(labels):
            # Each example would pick other rows for a cluster.
            output = self.log_prob(x).gather(1, labels).view(target_.shape)
            return ASMoutput(output, -output.mean())
        head = self.head(x).log_softmax(1)
        entries, within = labels, head.new_zeros(labels.shape)
        for number, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            members = (labels >= low) & (labels < high)
            if len(rows := members.nonzero()[:, 0]):
                entries = entries.masked_fill(members, self.shortlist_size + number)
                scores = self.tail[number](x[rows]).log_softmax(1)
                within = within.index_add(0, rows, scores.gather(1, labels[rows] - low))
        output = (head.gather(1, entries) + within).view(target_.shape)
        return ASMoutput(output, -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes."""
        shortlist, *clusters = self.head(input).log_softmax(-1).split([self.shortlist_size] + [1] * self.n_clusters, -1)
        rare = (share + tail(input).log_softmax(-1) for share, tail in zip(clusters, self.tail, strict=True))
        return cat([shortlist, *rare], -1)

    def predict(self, input: Tensor) -> Tensor:
        """The most probable class."""
        return self.log_prob(input).argmax(-1)
