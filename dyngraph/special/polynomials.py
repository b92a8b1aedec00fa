"""Orthogonal polynomials."""

from collections.abc import Callable

from .._core import ROWS, Operand, Operation, Tensor, get_default_dtype, op, result_type


def _declare(name: str, doc: str) -> Callable[..., Tensor]:
    operation = Operation(ROWS[name.removeprefix("shifted_").replace("_polynomial", "")], name)

    def plain(x: Operand, n: Operand) -> Tensor:
        return operation.run(x, n, 0)

    def shifted(x: Operand, n: Operand) -> Tensor:
        # Near the ends, a high degree magnifies the rounding of 2 x - 1.
        dtype = result_type(x, n)
        wide_x, wide_n = (each.double() if isinstance(each, Tensor) else each for each in (x, n))
        return plain(2 * wide_x - 1, wide_n).to(dtype if dtype.is_floating_point else get_default_dtype())

    function = shifted if name.startswith("shifted_") else plain
    function.__doc__ = f"{doc}, of degree `n`. A fraction of `n` is dropped, and a negative degree gives 0."
    return op(function, name=name, at="special", out=True, keywords={"input": "x"})


chebyshev_polynomial_t = _declare("chebyshev_polynomial_t", "Chebyshev's polynomial of the first kind")
chebyshev_polynomial_u = _declare("chebyshev_polynomial_u", "Chebyshev's polynomial of the second kind")
chebyshev_polynomial_v = _declare("chebyshev_polynomial_v", "Chebyshev's polynomial of the third kind")
chebyshev_polynomial_w = _declare("chebyshev_polynomial_w", "Chebyshev's polynomial of the fourth kind")
shifted_chebyshev_polynomial_t = _declare(
    "shifted_chebyshev_polynomial_t", "Chebyshev's polynomial of the first kind at 2 x - 1"
)
shifted_chebyshev_polynomial_u = _declare(
    "shifted_chebyshev_polynomial_u", "Chebyshev's polynomial of the second kind at 2 x - 1"
)
shifted_chebyshev_polynomial_v = _declare(
    "shifted_chebyshev_polynomial_v", "Chebyshev's polynomial of the third kind at 2 x - 1"
)
shifted_chebyshev_polynomial_w = _declare(
    "shifted_chebyshev_polynomial_w", "Chebyshev's polynomial of the fourth kind at 2 x - 1"
)
hermite_polynomial_h = _declare("hermite_polynomial_h", "The physicists' Hermite polynomial")
hermite_polynomial_he = _declare("hermite_polynomial_he", "The probabilists' Hermite polynomial")
laguerre_polynomial_l = _declare("laguerre_polynomial_l", "Laguerre's polynomial")
legendre_polynomial_p = _declare("legendre_polynomial_p", "Legendre's polynomial")
