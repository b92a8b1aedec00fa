from typing import Any

from .steps import Step

def lowered(steps: list[Step], regions: list[Any]) -> list[Step]: ...
