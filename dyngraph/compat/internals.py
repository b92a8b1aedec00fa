"""The names that only PyTorch's libraries need, and that so have no place in dyngraph's own API.

A row here does nothing only where there is nothing to do: it advises a compiler or a tracer that dyngraph lacks, or it
asks whether one is at work.
"""

import math
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any, NamedTuple

from .. import __version__, _core, _utils, config
from ..nn import functional
from . import dtypes, operations, ranks, transforms
from .release import VERSIONS, Release


class Same(NamedTuple):
    """Stands for whatever another of PyTorch's names does."""

    path: str


class Later(NamedTuple):
    """A member of a module of this package, which few programs need to import."""

    module: str
    name: str


def unchanged(obj: Any = None, *args: Any, **options: Any) -> Any:
    """The function or module itself. Given only options, a decorator that does the same."""
    obj = options.get("model", options.get("fn")) if obj is None else obj
    return obj if callable(obj) else unchanged


def answer(value: object) -> Callable[..., object]:
    return lambda *args, **options: value


@contextmanager
def block(*args: Any, **options: Any) -> Iterator[None]:
    yield


def save(obj: object, f: Any, *args: Any, **options: Any) -> None:
    """Write PyTorch's format, unless the path ends in `.safetensors`: `torch.load` reads such a file as one."""
    from ..serialization import save

    named = isinstance(f, str | bytes | os.PathLike) and os.fsdecode(f).endswith(".safetensors")
    options.setdefault("format", "safetensors" if named else "pytorch")
    save(obj, f, *args, **options)


def _assert(condition: object, message: str = "") -> None:
    if not condition:
        raise AssertionError(message)


def _addindent(s_: str, numSpaces: int) -> str:
    return s_.replace("\n", "\n" + " " * numSpaces)


def _with_indices(name: str) -> Callable[..., Any]:
    def pool(*args: Any, **options: Any) -> Any:
        function = getattr(functional, name)
        return function(**signature(function).bind(*args, **options).arguments | {"return_indices": True})

    return pool


def _each(names: str, value: object) -> dict[str, object]:
    return dict.fromkeys(names.split(), value)


# These differ from dyngraph's own on purpose.
OVERRIDES: dict[str, object] = {
    "torch.__version__": Release(VERSIONS["torch"]),
    "torch.version.__version__": VERSIONS["torch"],
    "torch.torch_version.__version__": Same("torch.__version__"),
    "torchvision.__version__": VERSIONS["torchvision"],
    "torchvision.version.__version__": VERSIONS["torchvision"],
    "torch.finfo": dtypes.finfo,
    "torch.iinfo": dtypes.iinfo,
    "torch.save": save,
    "torch.serialization.save": save,
}

_DECORATORS = """
    compiler.nested_compile_region
    _disable_dynamo _dynamo.allow_in_graph _dynamo.disable _dynamo.assume_constant_result _dynamo.forbid_in_graph
    _dynamo.disallow_in_graph _dynamo.dont_skip_tracing _dynamo.nonstrict_trace
    utils.data.functional_datapipe fx.has_side_effect distributed.rpc.api._require_initialized
    jit._overload jit._overload_method jit._script_if_tracing _jit_internal._copy_to_script_wrapper
"""
_NOTHING = """
    _C._log_api_usage_once _C._log_api_usage_metadata _C._get_tracing_state _C._jit_set_profiling_executor
    _C._jit_set_profiling_mode _C._jit_override_can_fuse_on_cpu _C._jit_override_can_fuse_on_gpu
    _C._jit_set_texpr_fuser_enabled _C._jit_set_nvfuser_enabled
    _dynamo.reset _dynamo.graph_break _dynamo.mark_dynamic _dynamo.mark_static _dynamo.mark_static_address
    _dynamo.maybe_mark_dynamic _logging.set_logs
    jit.set_fusion_strategy jit.enable_onednn_fusion onnx.register_custom_op_symbolic
    _check_is_size cuda.ipc_collect cuda.nvtx.mark cuda.nvtx.range_push cuda.nvtx.range_pop sym_constrain_range
    sym_constrain_range_for_size
"""
_NO = """
    _dynamo.is_compiling _utils.is_compiling
    _dynamo.is_dynamo_supported _dynamo.is_inductor_supported fx._symbolic_trace.is_fx_tracing
    fx._symbolic_trace.is_fx_symbolic_tracing _C._is_tracing _subclasses.fake_tensor.is_fake _is_functional_tensor
    mtia.is_available backends.nnpack.is_available backends.kleidiai.is_available backends.cusparselt.is_available
    backends.opt_einsum.is_available backends.mha.get_fastpath_enabled backends.cuda.is_flash_attention_available
    distributed.rpc.is_available distributed.is_ucc_available distributed.is_xccl_available
    cuda.is_current_stream_capturing cuda._is_in_bad_fork
    __future__.get_overwrite_module_params_on_conversion __future__.get_swap_module_params_on_conversion
    is_warn_always_enabled profiler.kineto_available autograd.kineto_available
    is_vulkan_available utils._python_dispatch.is_traceable_wrapper_subclass
"""
_BLOCKS = "_dynamo.config.patch _inductor.config.patch jit.optimized_execution jit.fuser cuda.nvtx.range"
_BLOCKS += " autograd.set_multithreading_enabled autograd.profiler.emit_nvtx autograd.profiler.emit_itt"

_ROWS: dict[str, object] = {
    **_each(_DECORATORS, unchanged),
    **_each(_NOTHING, answer(None)),
    **_each(_NO, answer(False)),
    **_each(_BLOCKS, block),
    **dtypes.MISSING,
    **{
        f"distributed.tensor.{name}": Later("placements", name)
        for name in ("Partial", "Placement", "Replicate", "Shard")
    },
    **_each("_C._has_cuda _C._has_mps _C._has_xpu _C._has_cudnn _C._has_mkldnn has_mkl has_openmp", False),
    **{
        f"nn.functional.{name}": Same(f"torch.overrides.{name}")
        for name in ("has_torch_function_unary", "has_torch_function_variadic")
    },
    **{
        f"_C.{name}": getattr(_core, name)
        for name in ("DisableTorchFunction", "DisableTorchFunctionSubclass", "_disabled_torch_function_impl")
    },
    "_C._len_torch_dispatch_stack": answer(0),
    "_C._get_privateuse1_backend_name": answer("privateuseone"),
    "__config__.show": lambda: f"dyngraph {__version__}: {config()}",
    "__config__.parallel_info": lambda: f"dyngraph's own pool, with {config()['threads']} threads",
    "_dynamo.list_backends": Same("torch.compiler.list_backends"),
    "_VF": Same("torch"),
    # With no symbolic shapes, these are Python's.
    **{"sym_int": int, "sym_float": float, "sym_max": max, "sym_min": min, "sym_sum": sum, "sym_not": operator.not_},
    "nn.modules.module._addindent": _addindent,
    **{
        f"nn.functional.{kind}max_pool{rank}d_with_indices": _with_indices(f"{kind}max_pool{rank}d")
        for kind in ("", "adaptive_", "fractional_")
        for rank in (1, 2, 3)[kind == "fractional_" :]
    },
    "sym_sqrt": math.sqrt,
    "sym_ite": lambda b, t, f: t if b else f,
    "distributions.utils._Number": (bool, int, float),
    "distributions.utils.euler_constant": 0.5772156649015329,
    "optim.lr_scheduler.inf": math.inf,
    "_assert": _assert,
    "_C._nn._parse_to": _utils._parse_to,
    "_tensor._rebuild_from_type_v2": _utils._rebuild_from_type_v2,
    "storage._load_from_bytes": _utils._load_from_bytes,
    **operations.ROWS,
    **ranks.ROWS,
    **transforms.ROWS,
    "nn.modules.linear.NonDynamicallyQuantizableLinear": Same("torch.nn.Linear"),
    "torch_version.TorchVersion": Release,
}
# For what dyngraph has no object at the same path.
FALLBACKS = {f"torch.{name}": value for name, value in _ROWS.items()}
