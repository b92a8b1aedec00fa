"""Products of elements."""

from ...layout import MAX_TENSOR_RANK, normalize_dim
from ...signatures import DTypeLike
from ...tensor import Tensor, is_recording
from ..define import op
from ..define.checks import as_tensor_operand, is_inexact
from ..pointwise.operation import OPERATIONS, chain
from ..pointwise.where import where
from .axes import Axes, all_finite

_ONLY_FROM, _GRADIENT = OPERATIONS["only_from"].run, OPERATIONS["product_gradient"].run


def accumulating(op: str, input: Tensor, dtype: DTypeLike) -> Tensor:
    """The input in the dtype of a sum or product: the given one, or else int64 for integers and bools."""
    if dtype is None and not is_inexact(as_tensor_operand(op, input)):
        dtype = "int64"
    return as_tensor_operand(op, input).to(dtype=dtype)


def others_products(x: Tensor) -> Tensor:
    """For each element, the product of the others in the last dimension, by a tree of products and no division."""
    count = x.size(-1)
    if count <= 1:
        return x.new_ones(x.shape)
    if x.ndim == MAX_TENSOR_RANK:  # no room for the dimension of the pairs
        return others_products(x.flatten(0, -2)).reshape(x.shape)
    pairs = x.new_ones(*x.shape[:-1], count + count % 2)
    pairs[..., :count] = x
    pairs = pairs.unflatten(-1, (pairs.size(-1) // 2, 2))
    outside = others_products(pairs[..., 0] * pairs[..., 1])
    return (outside.unsqueeze(-1) * pairs[..., ::-1]).flatten(-2)[..., :count]


def _complex_product(input: Tensor, along: int | None) -> Tensor:
    """Unrecorded, with the dimensions kept: halves are multiplied until one element is left."""
    if along is None or input.ndim == 0:
        return _complex_product(input.reshape(-1), 0).reshape((1,) * input.ndim)
    rest = input.detach().to("complex128", copy=True)
    while (count := rest.size(along)) > 1:
        rest.narrow(along, 0, count // 2).mul_(rest.narrow(along, -(count // 2), count // 2))
        rest = rest.narrow(along, 0, (count + 1) // 2)
    return rest.to(input.dtype, copy=True) if count else input.detach().sum(along, True).fill_(1)


def _by_division(axes: Axes, x: Tensor, g: Tensor) -> Tensor | None:
    """The gradient, if dividing the product by each element is sure to give that of the others."""
    product = axes.fold("product", x, "float64")
    normal = _ONLY_FROM(product, None, None, (2.0**-1022,))
    if x.numel() and not all_finite(normal):
        # A product may be so far below the range that it is zero without any one element, too.
        least = axes.fold_row("minimum", "abs", (x,), "float64").log()
        vanishes = least.isfinite()
        if x.element_size() == 8:
            vanishes &= axes.fold_row("sum", "log_size", (x,)) - least < -760
        if not all_finite(where(vanishes, product, normal)):
            return None
    result = x.new_empty(x.shape).copy_(x)
    return _GRADIENT(result, product, g, (), True, product.dtype)


@op(out=True, autocast="float32", complex=True)
def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> Tensor:
    """The product along a dimension, or of all elements."""
    input = accumulating("prod", input, dtype)
    along = None if dim is None else normalize_dim("prod", dim, input.ndim)
    axes = Axes("prod", input, along, keepdim)

    def gradient(g: Tensor, x: Tensor) -> Tensor:
        g = axes.kept(g)
        if not (is_recording() or x.is_complex()) and (quotients := _by_division(axes, x, g)) is not None:
            return quotients
        if along is None or x.ndim == 0:
            return chain(g, others_products(x.conj().reshape(-1)).reshape(x.shape))
        return chain(g, others_products(x.conj().transpose(along, -1)).transpose(along, -1))

    product = _complex_product(input, along) if input.is_complex() else axes.fold("product", input)
    return axes.finished(product, input, gradient)
