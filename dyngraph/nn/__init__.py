"""Layers, losses and the means to build models from them."""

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
