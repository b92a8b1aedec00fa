"""Which stream each thread's work goes to."""

import threading
from collections.abc import Mapping
from typing import Any


class Current(threading.local):
    # CuPy's streams by the index of their device, where that is not the default stream. It is replaced, never changed.
    streams: Mapping[int, Any] = {}


current = Current()
