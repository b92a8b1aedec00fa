"""Transforms as functions. Each takes a Pillow picture, or a tensor (..., C, H, W) on any device."""

from .color import *
from .conversion import *
from .geometry import *
from .image import *
from .tones import *
from .warping import *
