"""Dropout layers. They act in training mode only."""

from ..._core import Tensor
from ...random.generators import Generator
from .functions import functions
from .module import Module

__all__ = ["AlphaDropout", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "FeatureAlphaDropout"]


class _DropoutNd(Module):
    _drop: str

    def __init__(self, p: float = 0.5, inplace: bool = False, *, generator: Generator | None = None) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"{type(self).__name__}: the probability must be between 0 and 1, got {p}")
        self.p = p
        self.inplace = inplace
        self.generator = generator

    def forward(self, input: Tensor) -> Tensor:
        if self.generator is None:
            return functions[self._drop](input, self.p, self.training, self.inplace)
        return functions[self._drop](input, self.p, self.training, self.inplace, generator=self.generator)

    def extra_repr(self) -> str:
        return self._repr_keywords("p", "inplace")


class Dropout(_DropoutNd):
    """Zeroes each element with probability `p`, and scales the others by 1 / (1 - p)."""

    _drop = "dropout"


class Dropout1d(_DropoutNd):
    """Drops whole channels of (N, C, L) or (C, L)."""

    _drop = "dropout1d"


class Dropout2d(_DropoutNd):
    """Drops whole channels of (N, C, H, W)."""

    _drop = "dropout2d"


class Dropout3d(_DropoutNd):
    """Drops whole channels of (N, C, D, H, W) or (C, D, H, W)."""

    _drop = "dropout3d"


class AlphaDropout(_DropoutNd):
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""

    _drop = "alpha_dropout"


class FeatureAlphaDropout(_DropoutNd):
    """`AlphaDropout` of whole channels."""

    _drop = "feature_alpha_dropout"
