"""The layers, a family a file. Pickled models name these files, so a class never moves."""

from .activation import *
from .container import *
from .flatten import *
from .linear import *
from .module import Module as Module
