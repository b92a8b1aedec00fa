"""Layers, losses and the means to build models from them."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import common_types as common_types
from . import functional as functional
from . import init as init
from . import initializer as initializer
from . import modules as modules
from . import utils as utils
from .modules import *
from .parameter import Buffer as Buffer
from .parameter import Parameter as Parameter
from .parameter import UninitializedParameter as UninitializedParameter
from .summaries import summary as summary

if _TYPE_CHECKING:
    from . import parallel as parallel
    from .parallel import DataParallel as DataParallel
else:

    def __getattr__(name: str) -> object:
        """`parallel` is imported when it is first named."""
        if name not in ("parallel", "DataParallel"):
            raise AttributeError(f"module 'dyngraph.nn' has no attribute {name!r}")
        parallel = _import_module(f"{__name__}.parallel")
        return parallel if name == "parallel" else parallel.DataParallel
