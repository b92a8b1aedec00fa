from collections.abc import Iterable
from typing import Any

def apply_update(op: str, rule: str, rows: Iterable[Any], coefficients: dict[str, float]) -> None: ...
