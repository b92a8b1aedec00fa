"""Settings for CUDA's matrix products and attention. All but TF32 are hints."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from .._core import cuda_matmul_settings
from ..cuda import is_available
from ._precision import Precision


class _Matmul(Precision):
    _settings = cuda_matmul_settings
    allow_fp16_accumulation = False
    allow_fp16_reduced_precision_reduction = allow_bf16_reduced_precision_reduction = True


matmul = _Matmul()


def is_built() -> bool:
    """Whether CUDA can be used."""
    return is_available()


def _switch() -> tuple[Callable[[bool], None], Callable[[], bool]]:
    state = [True]

    def enable(enabled: bool) -> None:
        """Allow or forbid one of PyTorch's attention kernels."""
        state[0] = enabled

    def is_enabled() -> bool:
        """Whether that attention kernel is allowed."""
        return state[0]

    return enable, is_enabled


enable_cudnn_sdp, cudnn_sdp_enabled = _switch()
enable_flash_sdp, flash_sdp_enabled = _switch()
enable_math_sdp, math_sdp_enabled = _switch()
enable_mem_efficient_sdp, mem_efficient_sdp_enabled = _switch()


def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> AbstractContextManager[None]:
    """A block that asks for certain attention kernels."""
    return nullcontext()
