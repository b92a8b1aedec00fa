"""Transforms of whole samples: any nesting of images, videos, masks, boxes and points gets the same random change."""

from ..functional import InterpolationMode as InterpolationMode
from . import functional as functional
from .annotations import *
from .color import *
from .composition import *
from .conversion import *
from .geometry import *
from .mixing import *
from .policies import *
from .transform import *
