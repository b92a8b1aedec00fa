"""Which of the CPU's kernels run."""

from .._core import CHOSEN_ISA


def get_cpu_capability() -> str:
    """The instruction set in use, by PyTorch's name for it."""
    return CHOSEN_ISA.upper() if CHOSEN_ISA.startswith("avx") else "DEFAULT"
