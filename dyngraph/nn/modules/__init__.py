"""The layers, a family a file. Pickled models name these files, so a class never moves."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ..._lazy import import_on_first_use as _import_on_first_use
from .activation import *
from .batchnorm import *
from .container import *
from .conv import *
from .dropout import *
from .flatten import *
from .linear import *
from .loss import *
from .module import Module as Module
from .normalization import *
from .parameter_containers import *
from .pooling import *

if _TYPE_CHECKING:
    from .adaptive import *
    from .attention import *
    from .distance import *
    from .instancenorm import *
    from .lazy import *
    from .padding import *
    from .patches import *
    from .rnn import *
    from .sparse import *
    from .sync_batchnorm import *
    from .transformer import *
    from .upsampling import *

# Families that no other layer needs.
_DEFERRED = {
    "adaptive": "AdaptiveLogSoftmaxWithLoss",
    "attention": "MultiheadAttention",
    "lazy": "LazyBatchNorm1d LazyBatchNorm2d LazyBatchNorm3d LazyConv1d LazyConv2d LazyConv3d LazyConvTranspose1d "
    "LazyConvTranspose2d LazyConvTranspose3d LazyLinear",
    "rnn": "GRU LSTM RNN GRUCell LSTMCell RNNBase RNNCell RNNCellBase",
    "sync_batchnorm": "SyncBatchNorm",
    "transformer": "Transformer TransformerDecoder TransformerDecoderLayer TransformerEncoder TransformerEncoderLayer",
    "distance": "CosineSimilarity PairwiseDistance",
    "instancenorm": "InstanceNorm1d InstanceNorm2d InstanceNorm3d",
    "padding": "CircularPad1d CircularPad2d CircularPad3d ConstantPad1d ConstantPad2d ConstantPad3d ReflectionPad1d "
    "ReflectionPad2d ReflectionPad3d ReplicationPad1d ReplicationPad2d ReplicationPad3d ZeroPad1d "
    "ZeroPad2d ZeroPad3d",
    "patches": "ChannelShuffle Fold PixelShuffle PixelUnshuffle Unfold",
    "sparse": "Embedding EmbeddingBag",
    "upsampling": "Upsample UpsamplingBilinear2d UpsamplingNearest2d",
}
for _family, _names in _DEFERRED.items():
    _import_on_first_use(__name__, _family, names=_names)
