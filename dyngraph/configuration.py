"""What the engine runs on."""

from typing import TypedDict

from ._core.cpu import loops
from ._core.cpu.threads import get_num_threads


class Config(TypedDict):
    isa: str
    available_isas: tuple[str, ...]
    threads: int


def config() -> Config:
    """The instruction set in use, those that `DYNGRAPH_ISA` may choose on this CPU, and the thread count."""
    return {"isa": loops.CHOSEN, "available_isas": loops.AVAILABLE, "threads": get_num_threads()}
