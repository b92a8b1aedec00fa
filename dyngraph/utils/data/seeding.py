"""A worker's global generators. The worker seeds each of them again and again, until the program seeds it itself."""

import pickle
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from ...random import default_generator


class GlobalGenerator:
    """One of them. No state shows whether it came from seeding or from drawing, so the calls that seed are watched."""

    def __init__(
        self, owner: Any, names: tuple[str, str], state: Callable[[], object], spell: Callable[[int], object] = int
    ) -> None:
        """`names` are those of the owner's functions that set a seed and a state; `spell` adapts a seed to it."""
        self.state, self.spell = state, spell
        self.set_seed, self.set_state = (getattr(owner, name) for name in names)
        setattr(owner, names[0], self.watched_seed)
        setattr(owner, names[1], self.watched_set_state)
        self.left_alone = False
        # The worker's last seed, and how many samples it was for.
        self.seed = self.samples = 0
        # How often the data set has seeded it since, the state that it first found, and whether it had drawn by then.
        self.seedings, self.drew_first = 0, False
        self.found: object = None

    def watched_seed(self, *args: Any, **kwargs: Any) -> Any:
        if not (self.seedings or self.left_alone):
            self.found = self.state()
            self.set_seed(self.spell(self.seed))
            self.drew_first = self.found != self.state()
        self.seedings += 1
        return self.set_seed(*args, **kwargs)

    def watched_set_state(self, *args: Any, **kwargs: Any) -> Any:
        result = self.set_state(*args, **kwargs)
        # A data set that puts the state back has only borrowed the generator.
        if self.seedings and self.state() == self.found:
            self.seedings = 0
        return result

    def renew(self, seed: int, samples: int) -> None:
        """Seed it for that many samples, unless that would overwrite a seed of the data set's."""
        # Samples that each draw a seed and then set it, as for an image and its mask, leave none that is meant to last.
        if self.seedings and not (self.drew_first and self.seedings >= self.samples):
            self.left_alone = True
        self.reseed(seed)
        self.samples = samples

    def reseed(self, seed: int) -> None:
        if not self.left_alone:
            self.set_seed(self.spell(seed))
            self.seed, self.seedings = seed, 0


def _numpy_state() -> object:
    return pickle.dumps(np.random.get_state(legacy=False))


def _numpy_seed(seed: int) -> list[int]:
    """With a third word, since it is the same algorithm as Python's and would give the same numbers."""
    return [seed & 0xFFFFFFFF, seed >> 32, 1]


def watch_global_generators() -> list[GlobalGenerator]:
    """dyngraph's, Python's and NumPy's. Only a worker calls this, once."""
    # NumPy's has a lock, which another thread of the parent may have held at the fork.
    np.random.set_bit_generator(type(np.random.get_bit_generator())())  # type: ignore[attr-defined]
    return [
        GlobalGenerator(default_generator, ("manual_seed", "set_state"), default_generator.__getstate__),
        GlobalGenerator(random, ("seed", "setstate"), random.getstate),
        GlobalGenerator(np.random, ("seed", "set_state"), _numpy_state, _numpy_seed),
    ]
