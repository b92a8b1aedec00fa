"""Transforms of Pillow pictures and of tensors (..., C, H, W). Random ones draw from the default CPU generator."""

from . import functional as functional
from .composition import *
from .fixed import *
from .functional import InterpolationMode as InterpolationMode
from .randomized import *
