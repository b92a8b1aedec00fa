"""PyTorch's two spellings of a request for TF32."""

from typing import Any


class Precision:
    _settings: Any  # of the kernels that it governs

    @property
    def allow_tf32(self) -> bool:
        return bool(self._settings.allow_tf32)

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        self._settings.allow_tf32 = bool(allowed)

    @property
    def fp32_precision(self) -> str:
        return "tf32" if self.allow_tf32 else "ieee"

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("none", "ieee", "tf32"):
            raise RuntimeError(f"fp32_precision: expected 'none', 'ieee' or 'tf32', got {precision!r}")
        self.allow_tf32 = precision == "tf32"
