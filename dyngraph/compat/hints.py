"""PyTorch's names that only advise on speed, or that ask about the machine. No result depends on a hint."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any, Final

from .. import cuda
from .._core import Device


def unchanged(obj: Any = None, *args: Any, **options: Any) -> Any:
    """The function or module itself, to run eagerly. Given only options, a decorator that does the same."""
    obj = options.get("model", options.get("fn")) if obj is None else obj
    return obj if callable(obj) else unchanged


def answer(value: object) -> Callable[..., object]:
    return lambda *args, **options: value


@contextmanager
def any_kernel(*args: Any, **options: Any) -> Iterator[None]:
    """A block that asks for certain kernels. There is one for each job."""
    yield


class SDPBackend(Enum):
    """The attention kernels that a program may ask for."""

    MATH, FLASH_ATTENTION, EFFICIENT_ATTENTION, CUDNN_ATTENTION = range(4)


def set_float32_matmul_precision(precision: str) -> None:
    """Products keep their full precision. `dyngraph.cuda.set_allow_tf32` is what lowers it."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"set_float32_matmul_precision: expected 'highest', 'high' or 'medium', got {precision!r}")


def current_accelerator(check_available: bool = False) -> Device | None:
    """The CUDA device type if there is such a device."""
    return Device("cuda") if cuda.is_available() else None


HINTS: dict[str, object] = {
    "compile": unchanged,
    "compiler.disable": unchanged,
    "jit.script": unchanged,
    "jit.script_if_tracing": unchanged,
    "jit.Final": Final,
    "jit.annotate": lambda the_type, the_value: the_value,
    "jit.export": unchanged,
    "jit.ignore": unchanged,
    "jit.unused": unchanged,
    "set_float32_matmul_precision": set_float32_matmul_precision,
    "get_float32_matmul_precision": answer("highest"),
    "use_deterministic_algorithms": answer(None),
    "are_deterministic_algorithms_enabled": answer(True),
    "set_num_interop_threads": answer(None),
    "get_num_interop_threads": answer(1),
    "multiprocessing.set_sharing_strategy": answer(None),
    "compiler.allow_in_graph": unchanged,
    "_dynamo.allow_in_graph": unchanged,
    "_dynamo.disable": unchanged,
    "_dynamo.reset": answer(None),
    "_dynamo.config.suppress_errors": False,
    "_inductor.config.coordinate_descent_tuning": False,
    **{f"backends.cuda.enable_{kernel}_sdp": answer(None) for kernel in ("cudnn", "flash", "math", "mem_efficient")},
    "compiler.cudagraph_mark_step_begin": answer(None),
    "mps.empty_cache": answer(None),
    "mps.manual_seed": answer(None),
    "nn.attention.SDPBackend": SDPBackend,
    "nn.attention.sdpa_kernel": any_kernel,
    "backends.cuda.sdp_kernel": any_kernel,
    "backends.cudnn.flags": any_kernel,
    "backends.mkldnn.enabled": False,
    "backends.cuda.matmul.allow_tf32": False,
    "backends.cudnn.allow_tf32": False,
    "backends.cudnn.benchmark": False,
    "backends.cudnn.deterministic": True,
    "backends.cudnn.enabled": False,
}

QUERIES: dict[str, object] = {
    "accelerator.current_accelerator": current_accelerator,
    "accelerator.current_device_index": cuda.current_device,
    "accelerator.device_count": cuda.device_count,
    "accelerator.is_available": cuda.is_available,
    "accelerator.set_device_index": cuda.set_device,
    "accelerator.synchronize": cuda.synchronize,
    "backends.cudnn.version": answer(None),
    "backends.cuda.is_built": cuda.is_available,
    **dict.fromkeys(
        (
            "backends.cudnn.is_available",
            "backends.mkldnn.is_available",
            "backends.mps.is_available",
            "backends.mps.is_built",
            "compiler.is_compiling",
            "jit.is_scripting",
            "jit.is_tracing",
            "mps.is_available",
            "xpu.is_available",
        ),
        answer(False),
    ),
}
