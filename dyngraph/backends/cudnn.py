"""Hints for cuDNN, which dyngraph does not use."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

allow_tf32 = False
benchmark = False
benchmark_limit = None
deterministic = True
enabled = False
fp32_precision = "none"
conv = SimpleNamespace(fp32_precision="none")
rnn = SimpleNamespace(fp32_precision="none")


def is_available() -> bool:
    """No."""
    return False


def version() -> None:
    """None, as where PyTorch has no cuDNN."""


@contextmanager
def flags(*values: object, **settings: object) -> Iterator[None]:
    """A block with other hints."""
    yield
