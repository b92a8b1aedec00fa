"""The switches of the top level. A hint is remembered, for programs that read it back, and changes no result."""

from operator import index
from types import SimpleNamespace

from .._core import cuda_matmul_settings

DEBUG_MODES = ("default", "warn", "error")
_asked = SimpleNamespace(deterministic=False, warn_only=False, precision="high", interop_threads=1)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Every algorithm is deterministic, asked or not."""
    if not isinstance(mode, bool):
        raise RuntimeError(f"use_deterministic_algorithms: expected True or False, got {mode!r}")
    _asked.deterministic, _asked.warn_only = mode, warn_only


def are_deterministic_algorithms_enabled() -> bool:
    """The mode that `use_deterministic_algorithms` was last given."""
    return bool(_asked.deterministic)


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that `use_deterministic_algorithms` was last given."""
    return bool(_asked.warn_only)


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms` by name or number: "default", "warn" or "error"."""
    level = DEBUG_MODES.index(debug_mode) if debug_mode in DEBUG_MODES else debug_mode
    if level not in (0, 1, 2):
        raise RuntimeError(f"set_deterministic_debug_mode: expected 0, 1, 2 or one of {DEBUG_MODES}, got {level!r}")
    use_deterministic_algorithms(level != 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    """The number that `set_deterministic_debug_mode` takes."""
    return 0 if not _asked.deterministic else 1 if _asked.warn_only else 2


def set_float32_matmul_precision(precision: str) -> None:
    """Anything but "highest" lets float32 products on a GPU use TF32. On the CPU they keep their full precision."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"set_float32_matmul_precision: expected 'highest', 'high' or 'medium', got {precision!r}")
    cuda_matmul_settings.allow_tf32 = precision != "highest"
    _asked.precision = "medium" if precision == "medium" else "high"


def get_float32_matmul_precision() -> str:
    """The least precision that the program has said it needs."""
    return str(_asked.precision) if cuda_matmul_settings.allow_tf32 else "highest"


def set_num_interop_threads(count: int, /) -> None:
    """Operations run one after another, each on the threads of `set_num_threads`."""
    if index(count) < 1:
        raise RuntimeError(f"set_num_interop_threads: expected a positive number, got {count}")
    _asked.interop_threads = index(count)


def get_num_interop_threads() -> int:
    """What `set_num_interop_threads` was last given."""
    return int(_asked.interop_threads)
