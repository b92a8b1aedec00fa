"""What the engine runs on."""

from typing import TypedDict

from .._core import AVAILABLE_ISAS, CHOSEN_ISA, get_num_threads


class Config(TypedDict):
    isa: str
    available_isas: tuple[str, ...]
    threads: int


def config() -> Config:
    """The instruction set in use, those that `DYNGRAPH_ISA` may choose on this CPU, and the thread count."""
    return {"isa": CHOSEN_ISA, "available_isas": AVAILABLE_ISAS, "threads": get_num_threads()}
