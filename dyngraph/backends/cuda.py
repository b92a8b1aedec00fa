"""Settings for CUDA's matrix products and attention. All but TF32 are hints."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from .._core import cuda_matmul_settings
from ..cuda import is_available


class _Matmul:
    allow_fp16_accumulation = False
    allow_fp16_reduced_precision_reduction = allow_bf16_reduced_precision_reduction = True

    @property
    def allow_tf32(self) -> bool:
        return bool(cuda_matmul_settings.allow_tf32)

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        cuda_matmul_settings.allow_tf32 = bool(allowed)

    @property
    def fp32_precision(self) -> str:
        return "tf32" if self.allow_tf32 else "ieee"

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("none", "ieee", "tf32"):
            raise RuntimeError(f"fp32_precision: expected 'none', 'ieee' or 'tf32', got {precision!r}")
        self.allow_tf32 = precision == "tf32"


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
