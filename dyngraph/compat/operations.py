"""PyTorch's inner operations that libraries call, each a line over a public one."""

import functools
import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import dyngraph

from .. import _core
from .._core import Tensor, arange, require, stack
from ..autograd import set_grad_enabled


def _copying(view: str) -> Callable[..., Any]:
    def copy(input: Tensor, *args: Any, **options: Any) -> Any:
        result = (getattr(Tensor, view, None) or getattr(_core, view))(input, *args, **options)
        return result.clone() if isinstance(result, Tensor) else tuple(each.clone() for each in result)

    return copy


def _check_with(error_type: type[Exception], cond: object, message: Callable[[], str] | None = None) -> None:
    if not cond:
        raise error_type(message() if message else "a check failed")


def _check_tensor_all_with(error_type: type[Exception], cond: Tensor, message: Callable[[], str] | None = None) -> None:
    _check_with(error_type, cond.is_meta or cond.all(), message)


def _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: Any) -> Tensor:
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype)


def _typename(obj: Any) -> str:
    if isinstance(obj, Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def _use_grad_for_differentiable(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def switched(self: Any, *args: Any, **options: Any) -> Any:
        with set_grad_enabled(self.defaults["differentiable"]):
            return step(self, *args, **options)

    return switched


def _owners(lengths: Tensor) -> Tensor:
    """For each element, the number of its segment."""
    return arange(len(lengths), device=lengths.device).repeat_interleave(lengths)


def _segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    if offsets is not None:
        data, lengths = data.narrow(axis, int(offsets[0]), int(offsets[-1] - offsets[0])), offsets.diff()
    if lengths is None or lengths.ndim != 1:
        raise NotImplementedError("segment_reduce: needs lengths or offsets, of one dimension")
    how = {"max": "amax", "min": "amin", "mean": "sum"}.get(reduce, reduce)
    start = {"amax": -math.inf, "amin": math.inf, "prod": 1}.get(how, 0) if initial is None else initial
    rows, column = data.movedim(axis, 0), (-1, *[1] * (data.ndim - 1))
    segments = _owners(lengths).view(column).expand_as(rows)
    result = rows.new_full((len(lengths), *rows.shape[1:]), start).scatter_reduce(0, segments, rows, how)
    if reduce == "mean":
        result = result / (lengths if initial is None else lengths.clamp_min(1)).view(column)
    return result.movedim(0, axis)


def _coo_to_csr(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    return _core.searchsorted(input, arange(size + 1, device=input.device)).to("int32" if out_int32 else "int64")


def _csr_to_coo(offsets: Tensor, columns: Tensor, *, out_int32: bool = False, transpose: bool = False) -> Tensor:
    pair = [_owners(offsets.diff()), columns]
    return stack(pair[::-1] if transpose else pair).to("int32" if out_int32 else "int64")


def _standard_gamma(input: Tensor, generator: Any = None) -> Tensor:
    from ..random.gamma_draws import log_gamma_draws

    draws = log_gamma_draws(input, input.shape, generator).exp().to(input.dtype)
    return draws.clamp_min(_core.finfo(input.dtype).tiny)


def _get_activation_fn(activation: str) -> Any:
    from ..nn.modules import transformer

    return transformer._ACTIVATIONS[activation]


def _deferred(path: str, *first: Any) -> Callable[..., Any]:
    """A function of dyngraph's, whose module is not imported until it is called."""
    return lambda *args, **options: attrgetter(path)(dyngraph)(*first, *args, **options)


class _SparseType(type):
    """A class of older programs, such as `sparse.FloatTensor`. Calling it makes a tensor in the layout COO."""

    dense: Any

    def __call__(cls, *arguments: Any) -> Any:
        if not arguments or isinstance(arguments[0], int):
            arguments = (arguments or (0,),)
        device = "cuda" if cls.dense.is_cuda else "cpu"
        return dyngraph.sparse_coo_tensor(*arguments, dtype=cls.dense.dtype, device=device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.dense) and instance.is_sparse


_VIEWS = """
    as_strided detach diagonal expand narrow permute select split split_with_sizes squeeze t transpose unbind unfold
    unsqueeze view view_as_complex view_as_real
"""
_CHECKS = {"": RuntimeError, "_index": IndexError, "_type": TypeError, "_value": ValueError}
ROWS: dict[str, object] = {
    **{f"{view}_copy": _copying(view) for view in _VIEWS.split()},
    **{f"_check{kind}": functools.partial(_check_with, error) for kind, error in _CHECKS.items()},
    "_check_with": _check_with,
    "_check_tensor_all_with": _check_tensor_all_with,
    "_check_tensor_all": functools.partial(_check_tensor_all_with, RuntimeError),
    "_assert_async": lambda valid, message="an assertion failed": require(valid.bool(), RuntimeError, message),
    "_softmax_backward_data": _softmax_backward_data,
    **{
        f"{'cuda.' * dense.is_cuda}sparse.{dense.__name__}": _SparseType(dense.__name__, (), {"dense": dense})
        for dense in _core.TENSOR_TYPES.values()
    },
    "typename": _typename,
    "utils.tensorboard.summary.hparams": _deferred("utils.tensorboard._hparams"),
    "segment_reduce": _segment_reduce,
    "_segment_reduce": _segment_reduce,
    "_convert_indices_from_coo_to_csr": _coo_to_csr,
    "_convert_indices_from_csr_to_coo": _csr_to_coo,
    "_standard_gamma": _standard_gamma,
    "dsmm": lambda input, mat2: input @ mat2,
    "_C._get_default_device": lambda: _core.get_default_device().type,
    "utils._foreach_utils._group_tensors_by_device_and_dtype": _deferred(
        "optim.Optimizer._group_tensors_by_device_and_dtype"
    ),
    "get_autocast_cpu_dtype": _deferred("amp.get_autocast_dtype", "cpu"),
    "get_autocast_gpu_dtype": _deferred("amp.get_autocast_dtype", "cuda"),
    "is_autocast_cpu_enabled": _deferred("amp.is_autocast_enabled", "cpu"),
    "_C._get_accelerator": lambda check=False: dyngraph.accelerator.current_accelerator() or _core.Device("cpu"),
    "nn.modules.transformer._get_activation_fn": _get_activation_fn,
    "optim.optimizer._use_grad_for_differentiable": _use_grad_for_differentiable,
    "optim.optimizer._default_to_fused_or_foreach": lambda params, differentiable, use_fused=False: (False, False),
    "optim.optimizer._get_capturable_supported_devices": lambda supports_xla=True: ["cuda"],
    "optim.optimizer._get_scalar_dtype": lambda is_fused=None: _core.promote_types(
        _core.get_default_dtype(), "float32"
    ),
    "optim.optimizer._get_value": lambda x: x.item() if isinstance(x, Tensor) else x,
}
