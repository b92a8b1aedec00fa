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
from ..._lazy import import_on_first_use as _import_on_first_use

# Importing a family declares its operations.
from . import activation, distance, grid, loss, normalization, pointwise_loss, pooling, resampling  # noqa: F401
from .dropout import dropout as _dropout  # noqa: F401

globals().update(_NAMESPACES["nn.functional"])

# Families that most programs never use, and that declare nothing for the top level.
_DEFERRED = {
    "alignment_loss": "ctc_loss",
    "attention": "multi_head_attention_forward scaled_dot_product_attention",
    "bilinear_form": "bilinear",
    "linear_loss": "linear_cross_entropy",
    "margin_loss": "cosine_embedding_loss hinge_embedding_loss margin_ranking_loss multi_margin_loss "
    "multilabel_margin_loss triplet_margin_loss triplet_margin_with_distance_loss",
    "sparse": "embedding embedding_bag",
}
for _family, _names in _DEFERRED.items():
    _import_on_first_use(__name__, _family, names=_names)

if _TYPE_CHECKING:
    from ._operations import *
