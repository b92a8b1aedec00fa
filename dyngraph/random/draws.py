"""New random tensors."""

import math
from collections.abc import Sequence
from typing import Any

from .._core import (
    DeviceLike,
    DTypeLike,
    MemoryFormat,
    Shape,
    Tensor,
    as_dtype,
    as_float_operand,
    as_inexact_operand,
    as_tensor_operand,
    draw_choices,
    draw_floats,
    is_tracked,
    make_filled,
    make_like,
    op,
    require,
    searchsorted,
    sizes_from,
    where,
)
from .fills import bernoulli_draws, fill_bernoulli, fill_integers, fill_normal, fill_uniform, unit_draws
from .generators import Generator, stream_for
from .parameters import (
    FLOAT64,
    INT64,
    ParameterError,
    check_integers_fit,
    integer,
    mean_and_std,
    real,
    working_dtype,
)
from .permutations import permutations, race_keys

_WEIGHTS_RULE = "multinomial: weights must be finite, at least 0 and not all 0"


def _empty_like(op: str, input: Tensor, dtype: DTypeLike, device: DeviceLike) -> Tensor:
    return make_like(op, input, as_tensor_operand(op, input).shape, None, dtype, device, False)


def _standard(op: str, distribution: str, target: Tensor, generator: Generator | None, requires_grad: bool) -> Tensor:
    """The parameters (0, 1) suit every dtype, so the commonest draws skip the checks."""
    if target.is_complex():
        (fill_normal if distribution == "normal" else fill_uniform)(op, target, 0.0, 1.0, generator)
    else:
        draw_floats(op, target, distribution, stream_for(op, target, generator), 0.0, 1.0)
    return target if requires_grad is False else target.requires_grad_(requires_grad)


@op(at="dyngraph", out="like")
def rand(
    *sizes: Shape,
    size: Shape | None = None,
    generator: Generator | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform draws from [0, 1)."""
    target = make_filled("rand", sizes_from("rand", sizes, size), None, dtype, device, False)
    return _standard("rand", "uniform", target, generator, requires_grad)


@op(at="dyngraph", complex=True)
def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Uniform draws from [0, 1), with the input's shape, dtype and device."""
    return _standard("rand_like", "uniform", _empty_like("rand_like", input, dtype, device), generator, requires_grad)


@op(at="dyngraph", out="like")
def randn(
    *sizes: Shape,
    size: Shape | None = None,
    generator: Generator | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Draws from the standard normal distribution."""
    target = make_filled("randn", sizes_from("randn", sizes, size), None, dtype, device, False)
    return _standard("randn", "normal", target, generator, requires_grad)


@op(at="dyngraph", complex=True)
def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Draws from the standard normal distribution, with the input's shape, dtype and device."""
    return _standard("randn_like", "normal", _empty_like("randn_like", input, dtype, device), generator, requires_grad)


@op(at="dyngraph")
def uniform(
    shape: Shape,
    dtype: DTypeLike = None,
    min: float = -1.0,
    max: float = 1.0,
    *,
    generator: Generator | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform draws from [min, max)."""
    target = make_filled("uniform", shape, None, dtype, device, False)
    return fill_uniform("uniform", target, min, max, generator).requires_grad_(requires_grad)


@op(at="dyngraph", complex=True)
def uniform_like(
    input: Tensor,
    dtype: DTypeLike = None,
    min: float = -1.0,
    max: float = 1.0,
    *,
    generator: Generator | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform draws from [min, max), with the input's shape, dtype and device."""
    target = _empty_like("uniform_like", input, dtype, device)
    return fill_uniform("uniform_like", target, min, max, generator).requires_grad_(requires_grad)


@op(at="dyngraph", out=True, complex=True)
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Shape | None = None,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal draws: of a `size`, or one for each element where `mean` or `std` is a tensor.

    As in PyTorch, such tensors get a gradient of zero; `mean + std * randn_like(std)` is the differentiable form.
    """
    if size is not None:
        target = make_filled("normal", size, None, dtype, device, False)
        mean, std = real("normal", "mean", mean), real("normal", "std", std)
        return fill_normal("normal", target, mean, std, generator).requires_grad_(requires_grad)
    if not isinstance(mean, Tensor) and not isinstance(std, Tensor):
        raise TypeError(f"normal: with numbers for both mean and std ({mean!r}, {std!r}), a size is needed")
    if dtype is not None or device is not None or requires_grad:
        raise TypeError("normal: dtype, device and requires_grad go with a size; here mean and std decide them")
    return _normal_of_tensors(mean, std, generator)


def _normal_of_tensors(mean: Any, std: Any, generator: Generator | None) -> Tensor:
    mean = as_inexact_operand("normal", mean) if isinstance(mean, Tensor) else mean_and_std("normal", mean, 0.0)[0]
    std = as_float_operand("normal", std) if isinstance(std, Tensor) else mean_and_std("normal", 0.0, std)[1]
    if isinstance(std, Tensor):
        require(std >= 0, ParameterError, "normal: std must be at least 0", lambda: std.min().item())
    # The sum has the right shape, dtype and device, and overwriting it leaves a history with zero gradient.
    result: Tensor = mean + std
    mean, std = (value.detach() if isinstance(value, Tensor) else value for value in (mean, std))
    noise = _empty_like("normal", result, working_dtype(result.dtype), None)
    return result.copy_(_standard("normal", "normal", noise, generator, False).mul_(std).add_(mean))


def _integer_bounds(op: str, low: Any, high: Any) -> tuple[int, int]:
    if low is None and high is None:
        raise TypeError(f"{op}: an upper bound is needed")
    return (0, low) if high is None else (0 if low is None else low, high)


@op(at="dyngraph", out="like")
def randint(
    low: int | None = None,
    high: int | Sequence[int] | None = None,
    size: Shape | None = None,
    *,
    shape: Shape | None = None,
    generator: Generator | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """Equally likely integers from [low, high), int64 by default. A lone bound is the upper one.

    So `randint(10, (3,))`, `randint(0, 10, size=(3,))` and `randint(low=10, shape=[3])` are the same.
    """
    if size is None and shape is None and isinstance(high, tuple | list):
        high, size = None, high
    if (size is None) == (shape is None):
        raise TypeError(f"randint: expected one shape, got size={size} and shape={shape}")
    target = make_filled(
        "randint", shape if size is None else size, None, INT64 if dtype is None else dtype, device, False
    )
    low, high = _integer_bounds("randint", low, high)
    return fill_integers("randint", target, low, high, generator).requires_grad_(requires_grad)


@op(at="dyngraph", complex=True)
def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Like `randint`, with the input's shape, dtype and device."""
    target = _empty_like("randint_like", input, dtype, device)
    low, high = _integer_bounds("randint_like", low, high)
    return fill_integers("randint_like", target, low, high, generator).requires_grad_(requires_grad)


@op(at="dyngraph", out="like")
def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The integers from 0 to n - 1 in random order, int64 by default."""
    n = integer("randperm", "n", n)
    dtype = None if dtype is INT64 else dtype
    if dtype is not None:
        check_integers_fit("randperm", 0, n, as_dtype(dtype, "randperm"))
    order = permutations("randperm", make_filled("randperm", (n,), None, INT64, device, False), generator)
    return order if dtype is None and requires_grad is False else order.to(dtype=dtype).requires_grad_(requires_grad)


@op(out=True)
def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """Ones with the probabilities that the input holds, else zeros. With `p`, the input gives only the form."""
    if p is None and as_tensor_operand("bernoulli", input).is_floating_point() and not is_tracked(input):
        return bernoulli_draws("bernoulli", input, generator)
    target = as_tensor_operand("bernoulli", input).clone()
    return fill_bernoulli("bernoulli", target, input if p is None else p, generator)


@op(out=True)
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices into a vector of weights, or into each row of a matrix, drawn in proportion to the weights.

    An index whose weight is zero is never drawn. Without replacement, the indices come in the order of drawing.
    """
    op = "multinomial"
    if as_float_operand(op, input).ndim not in (1, 2) or input.size(-1) == 0:
        raise RuntimeError(f"{op}: expected a vector of weights or rows of them, got shape {tuple(input.shape)}")
    count = integer(op, "num_samples", num_samples)
    if count < 1:
        raise ParameterError(f"{op}: num_samples must be at least 1, got {count}")
    if replacement or count == 1:
        chosen = draw_choices(op, input, count, stream_for(op, input, generator), ParameterError, _WEIGHTS_RULE)
        if chosen is not None:
            return chosen
        weights = _relative_weights(input)
        totals = weights.cumsum(-1)
        points = unit_draws(op, "uniform", (*weights.shape[:-1], count), weights, generator).mul_(totals[..., -1:])
        return searchsorted(totals, points, right=True)
    weights, possible = _relative_weights(input), input > 0
    if count > weights.size(-1):
        raise ParameterError(f"{op}: cannot draw {count} samples without replacement from {weights.size(-1)} weights")
    choices = possible.sum(-1)
    rule = f"{op}: drawing without replacement needs as many positive weights in each row as samples"
    require(
        choices >= count, ParameterError, rule, lambda: f"{count} samples from {choices.amin().item()} positive weights"
    )
    return where(possible, race_keys(op, weights, generator), -1.0).topk(count).indices


def _relative_weights(input: Tensor) -> Tensor:
    """In float64, with 1 as the largest of each row, so that a sum neither overflows nor loses the small ones."""
    weights = input.detach().to(dtype=FLOAT64, copy=True)
    largest = weights.amax(-1, keepdim=True)
    weights /= largest

    def found() -> object:
        invalid = input.detach()[~((input >= 0) & (input < math.inf))]
        return invalid[0].item() if len(invalid) else "a row of zeros"

    # A row of zeros, an infinity and a NaN have each left a NaN by now, so one question covers all.
    require((weights >= 0) & (largest > 0), ParameterError, _WEIGHTS_RULE, found)
    return weights
