"""`torch.save` for a program that takes itself to be running on PyTorch."""

import os
from typing import Any


def save(obj: object, f: Any, *args: Any, **options: Any) -> None:
    """Write PyTorch's format, unless the path ends in `.safetensors`: `torch.load` reads such a file as one."""
    from ..serialization import save

    named = isinstance(f, str | bytes | os.PathLike) and os.fsdecode(f).endswith(".safetensors")
    options.setdefault("format", "safetensors" if named else "pytorch")
    save(obj, f, *args, **options)
