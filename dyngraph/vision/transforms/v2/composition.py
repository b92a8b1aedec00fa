"""Transforms made of other transforms."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ....random import randperm
from .. import composition as v1
from ..composition import RandomChoice
from ..transform import as_probability, uniform
from .transform import Params, Transform, sample_of

__all__ = ["Compose", "Identity", "Lambda", "RandomApply", "RandomChoice", "RandomOrder"]

Step = Callable[..., Any]


def _applied(steps: Iterable[Step], *inputs: Any) -> Any:
    sample = sample_of(*inputs)
    for step in steps:
        sample = step(*sample) if len(inputs) > 1 else step(sample)
    return sample


class Compose(Transform):
    """Each of the transforms in turn."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        super().__init__()
        self.transforms = transforms

    def forward(self, img: Any, *more: Any) -> Any:
        return _applied(self.transforms, img, *more)


class RandomApply(Compose):
    """All of the transforms with probability `p`, and otherwise none."""

    def __init__(self, transforms: Sequence[Step], p: float = 0.5) -> None:
        super().__init__(transforms)
        self.p = as_probability("RandomApply", p)

    def forward(self, img: Any, *more: Any) -> Any:
        return _applied(self.transforms if uniform() < self.p else (), img, *more)


class RandomOrder(Compose):
    """Each of the transforms, in a random order."""

    def forward(self, img: Any, *more: Any) -> Any:
        return _applied([self.transforms[i] for i in randperm(len(self.transforms), device="cpu").tolist()], img, *more)


class Identity(Transform):
    """No change."""

    def __init__(self) -> None:
        super().__init__()

    def transform(self, inpt: Any, params: Params) -> Any:
        return inpt


class Lambda(Transform):
    """Any function, of each part that has one of the types or, if none is given, of each part."""

    _transformed_types = (object,)

    def __init__(self, lambd: Step, *types: type) -> None:
        super().__init__(lambd=v1.Lambda(lambd).lambd, types=types or (object,))

    def transform(self, inpt: Any, params: Params) -> Any:
        return self.lambd(inpt) if isinstance(inpt, self.types) else inpt
