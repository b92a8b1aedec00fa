"""Transforms made of other transforms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..._core import make_tensor as tensor
from ...random import multinomial, randperm
from .transform import Transform, as_probability, below, uniform

__all__ = ["Compose", "Lambda", "RandomApply", "RandomChoice", "RandomOrder"]

Step = Callable[[Any], Any]


def _applied(steps: Iterable[Step], img: Any) -> Any:
    for step in steps:
        img = step(img)
    return img


@dataclass(eq=False)
class Compose:
    """Each of the transforms in turn."""

    transforms: Sequence[Step]

    def __call__(self, img: Any) -> Any:
        return _applied(self.transforms, img)


@dataclass(eq=False)
class Lambda:
    """Any function."""

    lambd: Step

    def __post_init__(self) -> None:
        if not callable(self.lambd):
            raise TypeError(f"Lambda: expected a function, got {type(self.lambd).__name__}")

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)


class RandomApply(Transform):
    """All of the transforms with probability `p`, and otherwise none."""

    def __init__(self, transforms: Sequence[Step], p: float = 0.5) -> None:
        super().__init__(transforms=transforms, p=as_probability("RandomApply", p))

    def forward(self, img: Any) -> Any:
        return _applied(self.transforms, img) if uniform() < self.p else img


class RandomChoice(Transform):
    """One of the transforms, picked with the weights `p` or evenly."""

    def __init__(self, transforms: Sequence[Step], p: Sequence[float] | None = None) -> None:
        if not transforms or (p is not None and len(p) != len(transforms)):
            raise ValueError(f"RandomChoice: expected transforms and a weight for each, got {len(transforms)} and {p}")
        super().__init__(transforms=transforms, p=p)

    def forward(self, *args: Any) -> Any:
        if self.p is None:
            return self.transforms[below(len(self.transforms))](*args)
        return self.transforms[int(multinomial(tensor(self.p, "float64", "cpu"), 1))](*args)


class RandomOrder(Compose):
    """Each of the transforms, in a random order."""

    def __call__(self, img: Any) -> Any:
        return _applied([self.transforms[i] for i in randperm(len(self.transforms), device="cpu").tolist()], img)
