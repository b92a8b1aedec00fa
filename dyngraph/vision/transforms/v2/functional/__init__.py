"""Transforms as functions of a picture, a plain tensor, or any of the `tv_tensors`, whose class the result keeps."""

from ...functional import InterpolationMode as InterpolationMode
from ...functional import convert_image_dtype as convert_image_dtype
from ...functional import get_image_size as get_image_size
from ...functional import pil_to_tensor as pil_to_tensor
from ...functional import to_pil_image as to_pil_image
from ...functional import to_tensor as to_tensor
from .coordinates import *
from .dispatch import is_pure_tensor as is_pure_tensor
from .dispatch import kernels_by_name as _kernels_by_name
from .dispatch import register_kernel as register_kernel
from .geometry import *
from .pixels import *

globals().update(_kernels_by_name(__name__))
