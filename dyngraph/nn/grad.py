"""The gradients of a convolution, for a custom `Function` that computes them itself."""

from collections.abc import Callable, Sequence

from .._core import Tensor
from ..autograd import enable_grad, grad, is_grad_enabled
from . import functional as F
from .functional.operands import PerAxis

__all__ = ["conv1d_input", "conv1d_weight", "conv2d_input", "conv2d_weight", "conv3d_input", "conv3d_weight"]


def _pull_back(linear_map: Callable[[Tensor], Tensor], shape: Sequence[int], grad_output: Tensor) -> Tensor:
    """A linear map has the same gradient everywhere, so zeros serve for its argument."""
    create_graph = is_grad_enabled()
    with enable_grad():
        argument = grad_output.new_zeros(shape, requires_grad=True)
        result: Tensor = grad(linear_map(argument), argument, grad_output, create_graph=create_graph)[0]
    return result


def _gradients(convolve: Callable[..., Tensor]) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def of_input(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of an input of that size."""
        options = None, stride, padding, dilation, groups
        return _pull_back(lambda input: convolve(input, weight, *options), input_size, grad_output)

    def of_weight(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of a weight of that size."""
        options = None, stride, padding, dilation, groups
        return _pull_back(lambda weight: convolve(input, weight, *options), weight_size, grad_output)

    return of_input, of_weight


conv1d_input, conv1d_weight = _gradients(F.conv1d)
conv2d_input, conv2d_weight = _gradients(F.conv2d)
conv3d_input, conv3d_weight = _gradients(F.conv3d)
