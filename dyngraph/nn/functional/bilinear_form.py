"""The bilinear layer's function."""

from ..._core import Tensor, as_inexact_operand, cat, check_same_dtype, linear, op, widened
from .operands import full_precision
from .recomputed import Recomputed, block_length


def _forms(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    halves = linear(y, weight.flatten(0, 1)).view(*x.shape[:-1], *weight.shape[:2])
    return (halves * x.unsqueeze(-2)).sum(-1)


@op(at="nn.functional", complex=True)
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """For each output k, input1 @ weight[k] @ input2 + bias[k]. The inputs agree in all dimensions but the last."""
    first, second, form = (as_inexact_operand("bilinear", tensor).shape for tensor in (input1, input2, weight))
    if len(form) != 3 or first[:-1] != second[:-1] or first[-1:] + second[-1:] != form[1:]:
        raise RuntimeError(
            f"bilinear: expected shapes (..., m), (..., n) and (out, m, n), "
            f"got {tuple(first)}, {tuple(second)} and {tuple(form)}"
        )
    if bias is not None and as_inexact_operand("bilinear", bias).shape != form[:1]:
        raise RuntimeError(f"bilinear: expected a bias of shape {tuple(form[:1])}, got {tuple(bias.shape)}")
    operands = [input1, input2, weight, *([] if bias is None else [bias])]
    if any(operand.is_complex() for operand in operands):
        check_same_dtype("bilinear", *operands)
    x, y, weight, outputs = widened(input1), widened(input2), widened(weight), block_length(input1, input1.numel())
    with full_precision(input1):
        if len(weight) <= outputs:
            result = _forms(x, y, weight)
        else:
            result = cat([Recomputed.apply(_forms, x, y, part) for part in weight.split(outputs)], -1)
    return (result if bias is None else result + bias).to(input1.dtype)
