"""What the layers compute, as functions."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ..._core import NAMESPACES as _NAMESPACES
from ..._core import abs as abs
from ..._core import acos as acos
from ..._core import asin as asin
from ..._core import atan as atan
from ..._core import ceil as ceil
from ..._core import cos as cos
from ..._core import exp as exp
from ..._core import floor as floor
from ..._core import log as log
from ..._core import pow as pow
from ..._core import reciprocal as reciprocal
from ..._core import round as round
from ..._core import rsqrt as rsqrt
from ..._core import sigmoid as sigmoid
from ..._core import sin as sin
from ..._core import sqrt as sqrt
from ..._core import square as square
from ..._core import tanh as tanh

# Importing a family declares its operations.
from . import (  # noqa: F401
    activation,
    alignment_loss,
    attention,
    bilinear_form,
    distance,
       grid,
    linear_loss,
    loss,
    margin_loss,
    normalization,
    pointwise_loss,
    pooling,
    resampling,
    sparse,
)  # fmt: skip
from .dropout import dropout as _dropout  # noqa: F401

globals().update(_NAMESPACES["nn.functional"])

if _TYPE_CHECKING:
    from ._operations import *
