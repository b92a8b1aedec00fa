"""Transforms of Pillow pictures and of tensors (..., C, H, W). Random ones draw from the default CPU generator."""

from . import functional as functional
from . import v2 as v2
from .composition import *
from .fixed import *
from .functional import InterpolationMode as InterpolationMode
from .randomized import *
