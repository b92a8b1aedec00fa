"""Layers, losses and the means to build models from them."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .._lazy import import_on_first_use as _import_on_first_use
from . import common_types as common_types
from . import functional as functional
from . import init as init
from . import initializer as initializer
from . import modules as modules
from .parameter import Buffer as Buffer
from .parameter import Parameter as Parameter
from .parameter import UninitializedParameter as UninitializedParameter

if _TYPE_CHECKING:
    from . import attention as attention
    from . import grad as grad
    from . import parallel as parallel
    from . import utils as utils
    from .modules import *
    from .parallel import DataParallel as DataParallel
    from .summaries import summary as summary

# `import *` would import the deferred layers too.
globals().update({name: layer for name, layer in vars(modules).items() if isinstance(layer, type)})
_import_on_first_use(__name__, "modules", names=" ".join(modules._DEFERRED.values()))
_import_on_first_use(__name__, "attention grad utils")
_import_on_first_use(__name__, "parallel", names="DataParallel")
_import_on_first_use(__name__, "summaries", names="summary")
