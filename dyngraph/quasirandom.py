"""Points that fill a cube more evenly than random ones. They need SciPy: `pip install dyngraph[quasirandom]`."""

import operator
from typing import Self

import numpy as np

from ._core import DTypeLike, Tensor, as_dtype, as_tensor, empty, finfo, get_default_dtype, op

__all__ = ["SobolEngine"]


class SobolEngine:
    """Sobol's sequence in [0, 1) ** dimension. A scrambled one depends on `seed`, or else on the default generator."""

    MAXBIT = 30
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        try:
            from scipy.stats.qmc import Sobol
        except ImportError as error:
            raise ImportError("SobolEngine needs SciPy: pip install dyngraph[quasirandom]") from error
        if not 1 <= operator.index(dimension) <= self.MAXDIM:
            raise ValueError(f"SobolEngine: dimension must be from 1 to {self.MAXDIM}, got {dimension}")
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        if scramble and seed is None:
            seed = int(empty((), dtype="int64", device="cpu").random_())
        self._sequence = Sobol(dimension, scramble=scramble, bits=self.MAXBIT, rng=operator.index(seed or 0) % 2**64)

    @property
    def num_generated(self) -> int:
        """How many points were drawn or skipped."""
        return int(self._sequence.num_generated)

    def _checked(self, method: str, n: int) -> int:
        left = 2**self.MAXBIT - self.num_generated
        if not 0 <= operator.index(n) <= left:
            raise ValueError(f"SobolEngine.{method}: n must be from 0 to the {left} points that are left, got {n}")
        return int(n)

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: DTypeLike = None) -> Tensor:
        """The next `n` points, one row each."""
        dtype = get_default_dtype() if dtype is None else as_dtype(dtype)
        # SciPy warns of a first draw that is no power of two.
        first = min(self._checked("draw", n), 1)
        points = np.concatenate([self._sequence.random(count) for count in (first, n - first) if count] or [[]])
        # Rounding must not reach 1.
        result = as_tensor(points.reshape(n, self.dimension), dtype).clamp_max(1 - finfo(dtype).eps / 2)
        return _draw(result, out=out)  # type: ignore[call-arg]

    def draw_base2(self, m: int, out: Tensor | None = None, dtype: DTypeLike = None) -> Tensor:
        """The next 2 ** m points. They must bring the total to a power of two, at which the points are balanced."""
        if (total := self.num_generated + 2**m) & (total - 1):
            raise ValueError(f"SobolEngine.draw_base2: {self.num_generated} + 2 ** {m} is no power of two; use draw")
        return self.draw(2**m, out, dtype)

    def reset(self) -> Self:
        """Go back to the first point."""
        self._sequence.reset()
        return self

    def fast_forward(self, n: int) -> Self:
        """Skip `n` points."""
        if self._checked("fast_forward", n):
            self._sequence.fast_forward(n)
        return self

    def __repr__(self) -> str:
        options = [f"dimension={self.dimension}", "scramble=True" * self.scramble]
        options += [] if self.seed is None else [f"seed={self.seed}"]
        return f"SobolEngine({', '.join(filter(None, options))})"


@op(name="SobolEngine.draw", at="", out=True)
def _draw(points: Tensor) -> Tensor:
    """Gives `out=` the meaning that it has everywhere."""
    return points
