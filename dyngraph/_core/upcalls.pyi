from typing import Any

UPWARD: Any
