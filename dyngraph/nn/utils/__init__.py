"""Tools that work on models and their inputs."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import parametrizations as parametrizations
from . import parametrize as parametrize
from . import rnn as rnn
from . import stateless as stateless
from .clip_grad import *
from .convert_parameters import *
from .fusion import *
from .reparametrization import *

if _TYPE_CHECKING:
    from . import prune as prune
else:

    def __dir__() -> list[str]:
        return [*{*globals(), "prune"}]

    def __getattr__(name: str) -> object:
        """`prune` is imported when it is first named."""
        if name != "prune":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _import_module(f"{__name__}.prune")
