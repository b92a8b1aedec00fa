"""Operations, losses and layers of detection and segmentation models."""

from .boxes import *
from .losses import *
from .misc import *
from .regions import *
