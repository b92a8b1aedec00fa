"""Type aliases that programs annotate with."""

import os
from typing import IO, TypeAlias

from . import _core

Number: TypeAlias = int | float | bool
Device: TypeAlias = _core.Device | str | int | None
FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]
