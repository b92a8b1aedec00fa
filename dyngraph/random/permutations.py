"""The randomness of permutations, which must not repeat the numbers that other draws get from the same seed.

Keys taken straight from the generator would be those very numbers, and so would sort any data made of them.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from .._core import Philox, Tensor, derived_stream, draw_floats, draw_order, make_filled, open_batches
from .generators import Generator, stream_for
from .parameters import FLOAT64

_UNIFORM, _WEIGHTED = 0, 1

# True while a loader finishes an epoch that was stored before shuffles had streams of their own.
legacy_shuffles = ContextVar("legacy_shuffles", default=False)


@contextlib.contextmanager
def using_legacy_shuffles(enabled: bool) -> Iterator[None]:
    token = legacy_shuffles.set(enabled)
    try:
        yield
    finally:
        legacy_shuffles.reset(token)


def _key_stream(op: str, keys: Tensor, kind: int, length: int, generator: Generator | None) -> Philox:
    """One draw of the generator seeds a new stream, at a counter that no generator reaches.

    The counter holds the kind and the length, so that two unlike shuffles of one seed are independent too.
    """
    source = stream_for(op, keys, generator)
    # A seed that differs between the examples of a `vmap` cannot be read.
    batches = open_batches()
    if legacy_shuffles.get() or (batches and any(batch.randomness == "different" for batch in batches)):
        return source
    return derived_stream(op, source, 1 << 63 | kind << 62 | length)


def permutations(op: str, keys: Tensor, generator: Generator | None) -> Tensor:
    """Independent permutations along the first dimension. `keys` is new int64 scratch of the wanted shape."""
    return draw_order(keys, _key_stream(op, keys, _UNIFORM, len(keys), generator))


def race_keys(op: str, weights: Tensor, generator: Generator | None) -> Tensor:
    """Keys whose descending order along the last dimension is that of successive weighted draws.

    They are the speeds in a race of exponential clocks that run at the weights' rates. They overwrite the weights.
    """
    times = make_filled(op, weights.shape, None, FLOAT64, weights.device, False)
    stream = _key_stream(op, times, _WEIGHTED, weights.size(-1), generator)
    return weights.div_(draw_floats(op, times, "exponential", stream, 1.0))
