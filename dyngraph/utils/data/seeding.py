"""A worker's global generators. The worker seeds each of them again and again, until the program seeds it itself."""

import pickle
import random
import sys
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import Any

import numpy as np

from ...random import default_generator


class GlobalGenerator:
    """One of them. No state shows whether it came from seeding or from drawing, so the calls that seed are watched."""

    def __init__(
        self, owner: Any, names: tuple[str, ...], state: Callable[[], Hashable], spell: Callable[[int], object] = int
    ) -> None:
        """`names` are of the owner's functions that seed, set a state and get one; `spell` adapts a seed to it."""
        self.state, self.spell = state, spell
        self.set_seed, self.set_state, self.get_state = originals = [getattr(owner, name) for name in names]
        watchers = self.watched_seed, self.watched_set_state, self.watched_get_state
        self.watchers = dict(zip(map(id, originals), watchers, strict=True))
        vars(owner).update(zip(names, watchers, strict=True))
        self.left_alone = False
        # The worker's last seed, and how many samples it was for.
        self.seed = self.samples = 0
        # How often the data set has seeded it since, and whether it had drawn before the first time.
        self.seedings, self.drew_first = 0, False
        # Hashes of the states that the data set has taken from the worker's stream since.
        self.taken: set[int] = set()

    def count_seeding(self) -> None:
        if not (self.seedings or self.left_alone):
            found = self.state()
            self.set_seed(self.spell(self.seed))
            self.drew_first = found != self.state()
        self.seedings += 1

    def watched_seed(self, *args: Any, **kwargs: Any) -> Any:
        self.count_seeding()
        return self.set_seed(*args, **kwargs)

    def watched_set_state(self, *args: Any, **kwargs: Any) -> Any:
        self.count_seeding()
        result = self.set_state(*args, **kwargs)
        # A data set that puts a state back has only borrowed the generator.
        if self.taken and hash(self.state()) in self.taken:
            self.seedings = 0
        return result

    def watched_get_state(self, *args: Any, **kwargs: Any) -> Any:
        if not (self.seedings or self.left_alone):
            self.taken.add(hash(self.state()))
        return self.get_state(*args, **kwargs)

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
            self.seed, self.seedings, self.taken = seed, 0, set()


def _numpy_state(get_state: Callable[..., object] = np.random.get_state) -> bytes:
    return pickle.dumps(get_state(legacy=False))


def _numpy_seed(seed: int) -> list[int]:
    """With a third word, since it is the same algorithm as Python's and would give the same numbers."""
    return [seed & 0xFFFFFFFF, seed >> 32, 1]


def _rebind(watchers: dict[int, Any]) -> None:
    """Replace, by their ids, the functions that modules have taken with `from random import seed` and the like."""
    skipped = sys.stdlib_module_names | {"numpy", "dyngraph"}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] not in skipped and type(module) is ModuleType:
            names = vars(module)
            if not watchers.keys().isdisjoint(map(id, names.values())):
                names.update({key: watchers[id(value)] for key, value in names.items() if id(value) in watchers})


def watch_global_generators() -> list[GlobalGenerator]:
    """dyngraph's, Python's and NumPy's. Only a worker calls this, once."""
    # NumPy's has a lock, which another thread of the parent may have held at the fork.
    np.random.set_bit_generator(type(np.random.get_bit_generator())())  # type: ignore[attr-defined]
    generators = [
        GlobalGenerator(default_generator, ("manual_seed", "set_state", "get_state"), default_generator.__getstate__),
        GlobalGenerator(random, ("seed", "setstate", "getstate"), random.getstate),
        GlobalGenerator(np.random, ("seed", "set_state", "get_state"), _numpy_state, _numpy_seed),
    ]
    _rebind({key: watcher for generator in generators for key, watcher in generator.watchers.items()})
    return generators
