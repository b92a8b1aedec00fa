from typing import TypeVar

from ...dtypes import DType

_T = TypeVar("_T")

RULES: dict[str, tuple[str, ...]]

def cast_by_rule(rule: str, value: _T) -> _T: ...
def autocast_dtype(device_type: str) -> DType | None: ...
def set_autocast(device_type: str, dtype: DType | None) -> DType | None: ...
