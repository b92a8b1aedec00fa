"""A complex layer from its real kernel."""

from collections.abc import Callable
from typing import Any

from ...tensor import Tensor
from ..define.checks import check_same_dtype
from ..pointwise.complex_numbers import from_parts


def by_parts(
    layer: Callable[..., Tensor], input: Tensor, weight: Tensor, bias: Tensor | None = None, *args: Any, **kwargs: Any
) -> Tensor:
    """`layer` is linear in the input and in the weight, and adds the bias.

    Three products would do, but would lose a small part beside a large one.
    """
    check_same_dtype(layer.__name__, input, weight, *([] if bias is None else [bias]))
    a, b, c, d = (part.contiguous() for tensor in (input, weight) for part in (tensor.real, tensor.imag))
    real_bias, imag_bias = (None, None) if bias is None else (bias.real, bias.imag)
    real = layer(a, c, real_bias, *args, **kwargs) - layer(b, d, None, *args, **kwargs)
    imag = layer(a, d, imag_bias, *args, **kwargs) + layer(b, c, None, *args, **kwargs)
    return from_parts(real, imag)
