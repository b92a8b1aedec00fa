"""Layers look their functions up in `nn.functional` at each call, so that a patch of that module reaches them."""

from collections.abc import Callable

from ..._core import Tensor
from .. import functional

# For a family of layers that differ in the name of their function.
functions: dict[str, Callable[..., Tensor]] = vars(functional)
