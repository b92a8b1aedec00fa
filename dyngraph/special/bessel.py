"""Bessel and Airy functions."""

from collections.abc import Callable

from .._core import ROWS, Operation, Tensor, as_tensor_operand, op


def _declare(name: str, row: str, doc: str, order: int = 0) -> Callable[..., Tensor]:
    """A row takes as many as it needs of the input, the function's order, and 0 for no derivative."""
    operation = Operation(ROWS[row], name)

    def function(input: Tensor) -> Tensor:
        return operation.run(as_tensor_operand(name, input), order, 0)

    function.__doc__ = doc
    return op(function, name=name, at="special", out=True)


bessel_j0 = _declare("bessel_j0", "bessel_j", "The Bessel function of the first kind, of order 0.")
bessel_j1 = _declare("bessel_j1", "bessel_j", "The Bessel function of the first kind, of order 1.", 1)
bessel_y0 = _declare("bessel_y0", "bessel_y", "The Bessel function of the second kind, of order 0.")
bessel_y1 = _declare("bessel_y1", "bessel_y", "The Bessel function of the second kind, of order 1.", 1)
i1 = _declare("i1", "bessel_i", "The modified Bessel function of the first kind, of order 1.", 1)
i0e = _declare("i0e", "scaled_bessel_i", "exp(-|input|) * i0(input), also where i0 overflows.")
i1e = _declare("i1e", "scaled_bessel_i", "exp(-|input|) * i1(input), also where i1 overflows.", 1)
modified_bessel_k0 = _declare(
    "modified_bessel_k0", "bessel_k", "The modified Bessel function of the second kind, of order 0."
)
modified_bessel_k1 = _declare(
    "modified_bessel_k1", "bessel_k", "The modified Bessel function of the second kind, of order 1.", 1
)
scaled_modified_bessel_k0 = _declare(
    "scaled_modified_bessel_k0", "scaled_bessel_k", "exp(input) * K0(input), also where K0 underflows."
)
scaled_modified_bessel_k1 = _declare(
    "scaled_modified_bessel_k1", "scaled_bessel_k", "exp(input) * K1(input), also where K1 underflows.", 1
)
spherical_bessel_j0 = _declare("spherical_bessel_j0", "spherical_bessel_j0", "sin(input) / input, and 1 at 0.")
airy_ai = _declare("airy_ai", "airy_ai", "The Airy function Ai.")
