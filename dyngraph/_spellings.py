"""PyTorch's top-level spellings of methods, and of `nn.functional`'s functions with arguments in another order."""

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

from ._core import DeviceLike, DTypeLike, Tensor, arange, get_default_dtype, is_batched, normalize_dim, where
from ._pytree import tree_map
from .autograd import set_detect_anomaly
from .nn import functional as F
from .nn.functional.operands import PerAxis
from .nn.functional.recurrence import CELLS, cell_step
from .utils.dlpack import to_dlpack as to_dlpack

acos_, acosh_, asin_, asinh_ = Tensor.acos_, Tensor.acosh_, Tensor.asin_, Tensor.asinh_
arccos_, arccosh_, arcsin_, arcsinh_ = acos_, acosh_, asin_, asinh_
arctan_, arctanh_ = atan_, atanh_ = Tensor.atan_, Tensor.atanh_
cos_, cosh_, sin_, sinc_, sinh_, tan_ = Tensor.cos_, Tensor.cosh_, Tensor.sin_, Tensor.sinc_, Tensor.sinh_, Tensor.tan_
ceil_, fix_, floor_, frac_ = Tensor.ceil_, Tensor.fix_, Tensor.floor_, Tensor.frac_
round_, trunc_, deg2rad_, rad2deg_ = Tensor.round_, Tensor.trunc_, Tensor.deg2rad_, Tensor.rad2deg_
erf_, erfc_, exp2_, expm1_, i0_ = Tensor.erf_, Tensor.erfc_, Tensor.exp2_, Tensor.expm1_, Tensor.i0_
log10_, log1p_, log2_, logit_, xlogy_ = Tensor.log10_, Tensor.log1p_, Tensor.log2_, Tensor.logit_, Tensor.xlogy_
gcd_, lcm_, ldexp_, addmv_ = Tensor.gcd_, Tensor.lcm_, Tensor.ldexp_, Tensor.addmv_
detach_, index_put_ = Tensor.detach_, Tensor.index_put_

adaptive_avg_pool1d, avg_pool1d, bilinear = F.adaptive_avg_pool1d, F.avg_pool1d, F.bilinear
channel_shuffle, pixel_shuffle, pixel_unshuffle = F.channel_shuffle, F.pixel_shuffle, F.pixel_unshuffle


def _dropout(name: str, inplace: bool) -> Callable[..., Tensor]:
    def drop(input: Tensor, p: float, train: bool) -> Tensor:
        """The function of `nn.functional`, with no defaults."""
        return getattr(F, name)(input, p, train, inplace)  # type: ignore[no-any-return]

    return drop


dropout, dropout_, alpha_dropout, alpha_dropout_, feature_alpha_dropout, feature_alpha_dropout_ = (
    _dropout(name, inplace)
    for name in ("dropout", "alpha_dropout", "feature_alpha_dropout")
    for inplace in (False, True)
)


def _max_pool(name: str, return_indices: bool = False) -> Callable[..., Any]:
    def pool(
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
    ) -> Any:
        """The function of `nn.functional`. An empty stride stands for the window."""
        stride = None if stride in ((), []) else stride
        return getattr(F, name)(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)

    return pool


max_pool1d, max_pool2d, max_pool3d = (_max_pool(f"max_pool{rank}d") for rank in (1, 2, 3))
max_pool1d_with_indices = _max_pool("max_pool1d", return_indices=True)


def adaptive_max_pool1d(input: Tensor, output_size: PerAxis) -> Any:
    """The maxima and their positions."""
    return F.adaptive_max_pool1d(input, output_size, True)


def _normalization(name: str) -> Callable[..., Tensor]:
    def normalize(
        input: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
        cudnn_enabled: bool,
    ) -> Tensor:
        """The function of `nn.functional`, with the weights before the statistics."""
        function: Callable[..., Tensor] = getattr(F, name)
        return function(input, running_mean, running_var, weight, bias, training, momentum, eps)

    return normalize


batch_norm, instance_norm = _normalization("batch_norm"), _normalization("instance_norm")


def embedding(
    weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Tensor:
    """`nn.functional.embedding`, with the weight first. A negative `padding_idx` stands for none."""
    return F.embedding(indices, weight, None if padding_idx < 0 else padding_idx, None, 2.0, scale_grad_by_freq, sparse)


def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    """A convolution, or its transpose, over as many dimensions as the weight says."""
    if weight.ndim not in (3, 4, 5):
        raise RuntimeError(f"convolution: expected a weight of 3, 4 or 5 dimensions, got shape {tuple(weight.shape)}")
    convolve: Callable[..., Tensor] = getattr(F, f"conv{'_transpose' * transposed}{weight.ndim - 2}d")
    others = (output_padding, groups, dilation) if transposed else (dilation, groups)
    return convolve(input, weight, bias, stride, padding, *others)


def _cell(kind: str) -> Callable[..., Any]:
    def cell(
        input: Tensor, hx: Any, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
    ) -> Any:
        """One step of a recurrent cell with these weights. An LSTM's state is a pair."""
        state = cell_step(CELLS[kind], input, tuple(hx) if kind == "LSTM" else (hx,), w_ih, b_ih, w_hh, b_hh)
        return state if kind == "LSTM" else state[0]

    return cell


gru_cell, lstm_cell, rnn_relu_cell, rnn_tanh_cell = map(_cell, ("GRU", "LSTM", "RNN_RELU", "RNN_TANH"))


def _loss(name: str, order: str) -> Callable[..., Tensor]:
    """`order` lists the arguments that come before the reduction."""
    names = [*order.split(), "reduction"]

    def loss(*args: Any, **kwargs: Any) -> Tensor:
        """The function of `nn.functional`, with its reduction by number: 0 (the default), 1 for mean, 2 for sum."""
        if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
            raise TypeError(f"{name}: expected at most one value for each of {', '.join(names)}")
        given = dict(zip(names, args, strict=False)) | kwargs
        if (number := given.get("reduction", 0)) not in (0, 1, 2):
            raise ValueError(f"{name}: reduction must be 0, 1 or 2, got {number!r}")
        return getattr(F, name)(**given | {"reduction": ("none", "mean", "sum")[number]})  # type: ignore[no-any-return]

    return loss


binary_cross_entropy_with_logits = _loss("binary_cross_entropy_with_logits", "input target weight pos_weight")
cosine_embedding_loss = _loss("cosine_embedding_loss", "input1 input2 target margin")
hinge_embedding_loss = _loss("hinge_embedding_loss", "input target margin")
kl_div = _loss("kl_div", "input target")
margin_ranking_loss = _loss("margin_ranking_loss", "input1 input2 target margin")
poisson_nll_loss = _loss("poisson_nll_loss", "input target log_input full eps")
triplet_margin_loss = _loss("triplet_margin_loss", "anchor positive negative margin p eps swap")


def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """The norm over all dimensions but `dim`, which are kept with size 1. With -1, the norm of the whole."""
    if dim == -1:
        return v.norm(pow)
    others = [each for each in builtins.range(v.ndim) if each != normalize_dim("norm_except_dim", dim, v.ndim)]
    return v.norm(pow, others, True) if others else v.abs()


def range(
    start: float,
    end: float,
    step: float = 1,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """`arange`, but with `end` included and floating-point by default."""
    if step == 0 or not 0 <= (steps := (end - start) / step) < math.inf:
        raise RuntimeError(f"range: steps of {step} do not lead from {start} to {end}")
    values = start + step * arange(int(steps) + 1, dtype="float64", device=device)
    return values.to(dtype or get_default_dtype()).requires_grad_(requires_grad)


def cond(
    pred: Tensor | bool, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Sequence[Any] = ()
) -> Any:
    """Call one of two functions on the operands. If the examples of a `vmap` choose for themselves, both run."""
    if isinstance(pred, Tensor) and is_batched(pred):
        chosen = pred.reshape(()).bool()
        return tree_map(lambda one, other: where(chosen, one, other), true_fn(*operands), false_fn(*operands))
    return (true_fn if pred else false_fn)(*operands)


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]) -> Any:
    """Replace the values by `body_fn` of them for as long as `cond_fn` of them holds."""
    values = tuple(carried_inputs)
    while cond_fn(*values):
        values = tuple(body_fn(*values))
    return values


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """`autograd.set_detect_anomaly`, without a block."""
    set_detect_anomaly(enabled, check_nan)


def set_flush_denormal(mode: bool) -> bool:
    """False, for "not supported": subnormal numbers are kept, so that results are the same on every CPU."""
    return False
