"""Transforms of Pillow pictures and of tensors (..., C, H, W). Random ones draw from the default CPU generator."""

from . import functional as functional
from . import v2 as v2
from .composition import *
from .fixed import *
from .functional import InterpolationMode as InterpolationMode
from .randomized import *

# On one image, the newer transforms are the older ones of their names.
from .v2 import AugMix as AugMix
from .v2 import AutoAugment as AutoAugment
from .v2 import AutoAugmentPolicy as AutoAugmentPolicy
from .v2 import ElasticTransform as ElasticTransform
from .v2 import LinearTransformation as LinearTransformation
from .v2 import RandAugment as RandAugment
from .v2 import RandomAdjustSharpness as RandomAdjustSharpness
from .v2 import RandomAutocontrast as RandomAutocontrast
from .v2 import RandomEqualize as RandomEqualize
from .v2 import RandomInvert as RandomInvert
from .v2 import RandomPerspective as RandomPerspective
from .v2 import RandomPosterize as RandomPosterize
from .v2 import RandomSolarize as RandomSolarize
from .v2 import TrivialAugmentWide as TrivialAugmentWide
