"""The layers, a family a file. Pickled models name these files, so a class never moves."""

from .activation import *
from .container import *
from .flatten import *
from .linear import *
from .module import Module as Module
from .batchnorm import *
from .conv import *
from .dropout import *
from .loss import *
from .normalization import *
from .pooling import *
from .sparse import *
