from typing import Any

class Caller:
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
