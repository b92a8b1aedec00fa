"""An eager autograd engine with PyTorch's API: fast on small and dynamic models, and exactly reproducible."""

from . import autograd, cuda, nn, optim, random, serialization
from ._core.backend import Device as device
from ._core.backend import OutOfMemoryError
from ._core.cpu.threads import get_num_threads, set_num_threads
from ._core.dtypes import DType as dtype
from ._core.dtypes import as_dtype as _as_dtype
from ._core.dtypes import get_default_dtype, promote_types, set_default_dtype
from ._core.layout import Size, broadcast_shapes
from ._core.ops import advanced_indexing, conversions, printing
from ._core.ops.arithmetic import (
    add,
    addcdiv,
    addcmul,
    allclose,
    bitwise_not,
    clamp,
    div,
    equal,
    floor_divide,
    fmod,
    isclose,
    lerp,
    masked_fill,
    pow,
    remainder,
    round,
    sub,
    where,
)
from ._core.ops.checks import is_tensor
from ._core.ops.copying import clone
from ._core.ops.creation import tensor
from ._core.ops.factories import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from ._core.ops.interop import from_numpy
from ._core.ops.joining import cat, stack
from ._core.ops.ordering import searchsorted
from ._core.ops.picking import gather, index_select
from ._core.ops.products import bmm, dot, matmul, mm, mv
from ._core.ops.rearranging import broadcast_to, flip, movedim, outer, tril, triu
from ._core.ops.reductions import mean, sum
from ._core.ops.slicing import chunk, narrow, select, split, unbind
from ._core.ops.softmax import log_softmax, softmax
from ._core.ops.sorting import argsort, nonzero, sort, topk
from ._core.ops.statistics import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    cumsum,
    logsumexp,
    max,
    min,
    norm,
    prod,
    std,
    var,
)
from ._core.ops.table_functions import *
from ._core.ops.views import flatten, permute, reshape, squeeze, t, transpose, unflatten, unsqueeze
from ._core.tensor import Tensor
from .autograd import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from .configuration import config
from .random import *
from .serialization import *

# Imported only for the methods that they install.
del advanced_indexing, conversions, printing

__version__ = "0.1.0"

bool = _as_dtype("bool")
uint8 = _as_dtype("uint8")
int8 = _as_dtype("int8")
int16 = short = _as_dtype("int16")
int32 = int = _as_dtype("int32")
int64 = long = _as_dtype("int64")
float16 = half = _as_dtype("float16")
bfloat16 = _as_dtype("bfloat16")
float32 = float = _as_dtype("float32")
float64 = double = _as_dtype("float64")

clip = clamp
concat = concatenate = cat
