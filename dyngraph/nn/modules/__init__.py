"""The layers, a family a file. Pickled models name these files, so a class never moves."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ..._lazy import import_on_first_use as _import_on_first_use
from .activation import *
from .batchnorm import *
from .container import *
from .conv import *
from .distance import *
from .dropout import *
from .flatten import *
from .instancenorm import *
from .linear import *
from .loss import *
from .module import Module as Module
from .normalization import *
from .padding import *
from .parameter_containers import *
from .patches import *
from .pooling import *
from .sparse import *
from .upsampling import *

if _TYPE_CHECKING:
    from .adaptive import *
    from .attention import *
    from .lazy import *
    from .rnn import *
    from .sync_batchnorm import *
    from .transformer import *

# Families that no other layer needs.
_DEFERRED = {
    "adaptive": "AdaptiveLogSoftmaxWithLoss",
    "attention": "MultiheadAttention",
    "lazy": "LazyBatchNorm1d LazyBatchNorm2d LazyBatchNorm3d LazyConv1d LazyConv2d LazyConv3d LazyConvTranspose1d "
    "LazyConvTranspose2d LazyConvTranspose3d LazyLinear",
    "rnn": "GRU LSTM RNN GRUCell LSTMCell RNNBase RNNCell RNNCellBase",
    "sync_batchnorm": "SyncBatchNorm",
    "transformer": "Transformer TransformerDecoder TransformerDecoderLayer TransformerEncoder TransformerEncoderLayer",
}
for _family, _names in _DEFERRED.items():
    _import_on_first_use(__name__, _family, names=_names)
