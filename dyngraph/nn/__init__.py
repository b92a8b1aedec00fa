"""Layers, losses and the means to build models from them."""

from . import functional as functional
from . import init as init
from . import initializer as initializer
from . import modules as modules
from . import utils as utils
from .modules import *
from .parameter import Parameter as Parameter
