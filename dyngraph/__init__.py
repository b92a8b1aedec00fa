"""An eager autograd engine with PyTorch's API: fast on small and dynamic models, and exactly reproducible."""

# `name as name` tells type checkers that a name is public. An `__all__` would hide the table's functions from them.
from importlib import import_module as _import_module
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _former_modules  # noqa: F401
from . import amp as amp
from . import autograd as autograd
from . import cuda as cuda
from . import nn as nn
from . import optim as optim
from . import random as random
from ._core.backend import Device as _Device
from ._core.backend import OutOfMemoryError as OutOfMemoryError
from ._core.cpu.threads import get_num_threads as get_num_threads
from ._core.cpu.threads import set_num_threads as set_num_threads
from ._core.cpu.winograd import is_winograd_enabled as is_winograd_enabled
from ._core.cpu.winograd import set_winograd_enabled as set_winograd_enabled
from ._core.dtypes import DType as _DType
from ._core.dtypes import as_dtype as _as_dtype
from ._core.dtypes import get_default_dtype as get_default_dtype
from ._core.dtypes import promote_types as promote_types
from ._core.dtypes import set_default_dtype as set_default_dtype
from ._core.layout import Size as Size
from ._core.layout import broadcast_shapes as broadcast_shapes
from ._core.ops.create.constructors import get_default_device as get_default_device
from ._core.ops.create.constructors import set_default_device as set_default_device
from ._core.ops.create.constructors import tensor as tensor
from ._core.ops.create.copy import clone as clone
from ._core.ops.create.factories import MemoryFormat as _MemoryFormat
from ._core.ops.create.factories import arange as arange
from ._core.ops.create.factories import as_tensor as as_tensor
from ._core.ops.create.factories import asarray as asarray
from ._core.ops.create.factories import empty as empty
from ._core.ops.create.factories import empty_like as empty_like
from ._core.ops.create.factories import eye as eye
from ._core.ops.create.factories import frombuffer as frombuffer
from ._core.ops.create.factories import full as full
from ._core.ops.create.factories import full_like as full_like
from ._core.ops.create.factories import linspace as linspace
from ._core.ops.create.factories import logspace as logspace
from ._core.ops.create.factories import ones as ones
from ._core.ops.create.factories import ones_like as ones_like
from ._core.ops.create.factories import scalar_tensor as scalar_tensor
from ._core.ops.create.factories import zeros as zeros
from ._core.ops.create.factories import zeros_like as zeros_like
from ._core.ops.create.tensor_types import TYPES as _TYPES
from ._core.ops.create.tensor_types import can_cast as can_cast
from ._core.ops.create.tensor_types import finfo as finfo
from ._core.ops.create.tensor_types import get_device as get_device
from ._core.ops.create.tensor_types import iinfo as iinfo
from ._core.ops.create.tensor_types import is_complex as is_complex
from ._core.ops.create.tensor_types import is_floating_point as is_floating_point
from ._core.ops.create.tensor_types import is_nonzero as is_nonzero
from ._core.ops.create.tensor_types import is_same_size as is_same_size
from ._core.ops.create.tensor_types import is_signed as is_signed
from ._core.ops.create.tensor_types import numel as numel
from ._core.ops.create.tensor_types import result_type as result_type
from ._core.ops.create.tensor_types import set_default_tensor_type as set_default_tensor_type
from ._core.ops.create.windows import bartlett_window as bartlett_window
from ._core.ops.create.windows import blackman_window as blackman_window
from ._core.ops.create.windows import hamming_window as hamming_window
from ._core.ops.create.windows import hann_window as hann_window
from ._core.ops.define.checks import is_tensor as is_tensor
from ._core.ops.define.output import add_out as _add_out
from ._core.ops.exchange.arrays import from_numpy as from_numpy
from ._core.ops.exchange.printing import set_printoptions as set_printoptions
from ._core.ops.index.advanced import index_put as index_put
from ._core.ops.index.gather import gather as gather
from ._core.ops.index.gather import index_select as index_select
from ._core.ops.index.masked import argwhere as argwhere
from ._core.ops.index.masked import count_nonzero as count_nonzero
from ._core.ops.index.masked import masked_scatter as masked_scatter
from ._core.ops.index.masked import masked_select as masked_select
from ._core.ops.index.masked import take as take
from ._core.ops.index.masked import take_along_dim as take_along_dim
from ._core.ops.index.scatter import index_add as index_add
from ._core.ops.index.scatter import index_copy as index_copy
from ._core.ops.index.scatter import index_fill as index_fill
from ._core.ops.index.scatter import index_reduce as index_reduce
from ._core.ops.index.scatter import put as put
from ._core.ops.index.scatter import scatter as scatter
from ._core.ops.index.scatter import scatter_add as scatter_add
from ._core.ops.index.scatter import scatter_reduce as scatter_reduce
from ._core.ops.layers.softmax import log_softmax as log_softmax
from ._core.ops.layers.softmax import softmax as softmax
from ._core.ops.matmul.contractions import addbmm as addbmm
from ._core.ops.matmul.contractions import addmm as addmm
from ._core.ops.matmul.contractions import addmv as addmv
from ._core.ops.matmul.contractions import addr as addr
from ._core.ops.matmul.contractions import baddbmm as baddbmm
from ._core.ops.matmul.contractions import cross as cross
from ._core.ops.matmul.contractions import inner as inner
from ._core.ops.matmul.contractions import kron as kron
from ._core.ops.matmul.contractions import tensordot as tensordot
from ._core.ops.matmul.einsum import einsum as einsum
from ._core.ops.matmul.matmul import bmm as bmm
from ._core.ops.matmul.matmul import dot as dot
from ._core.ops.matmul.matmul import matmul as matmul
from ._core.ops.matmul.matmul import mm as mm
from ._core.ops.matmul.matmul import mv as mv
from ._core.ops.pointwise.aliases import absolute as absolute
from ._core.ops.pointwise.aliases import adjoint as adjoint
from ._core.ops.pointwise.aliases import arccos as arccos
from ._core.ops.pointwise.aliases import arccosh as arccosh
from ._core.ops.pointwise.aliases import arcsin as arcsin
from ._core.ops.pointwise.aliases import arcsinh as arcsinh
from ._core.ops.pointwise.aliases import arctan as arctan
from ._core.ops.pointwise.aliases import arctan2 as arctan2
from ._core.ops.pointwise.aliases import arctanh as arctanh
from ._core.ops.pointwise.aliases import conj as conj
from ._core.ops.pointwise.aliases import detach as detach
from ._core.ops.pointwise.aliases import divide as divide
from ._core.ops.pointwise.aliases import fix as fix
from ._core.ops.pointwise.aliases import ger as ger
from ._core.ops.pointwise.aliases import greater as greater
from ._core.ops.pointwise.aliases import greater_equal as greater_equal
from ._core.ops.pointwise.aliases import less as less
from ._core.ops.pointwise.aliases import less_equal as less_equal
from ._core.ops.pointwise.aliases import moveaxis as moveaxis
from ._core.ops.pointwise.aliases import multiply as multiply
from ._core.ops.pointwise.aliases import negative as negative
from ._core.ops.pointwise.aliases import not_equal as not_equal
from ._core.ops.pointwise.aliases import positive as positive
from ._core.ops.pointwise.aliases import real as real
from ._core.ops.pointwise.aliases import sgn as sgn
from ._core.ops.pointwise.aliases import subtract as subtract
from ._core.ops.pointwise.aliases import true_divide as true_divide
from ._core.ops.pointwise.aliases import vdot as vdot
from ._core.ops.pointwise.arithmetic import add as add
from ._core.ops.pointwise.arithmetic import addcdiv as addcdiv
from ._core.ops.pointwise.arithmetic import addcmul as addcmul
from ._core.ops.pointwise.arithmetic import allclose as allclose
from ._core.ops.pointwise.arithmetic import bitwise_not as bitwise_not
from ._core.ops.pointwise.arithmetic import clamp as clamp
from ._core.ops.pointwise.arithmetic import clamp_ as clamp_
from ._core.ops.pointwise.arithmetic import div as div
from ._core.ops.pointwise.arithmetic import equal as equal
from ._core.ops.pointwise.arithmetic import floor_divide as floor_divide
from ._core.ops.pointwise.arithmetic import fmod as fmod
from ._core.ops.pointwise.arithmetic import isclose as isclose
from ._core.ops.pointwise.arithmetic import lerp as lerp
from ._core.ops.pointwise.arithmetic import masked_fill as masked_fill
from ._core.ops.pointwise.arithmetic import pow as pow
from ._core.ops.pointwise.arithmetic import remainder as remainder
from ._core.ops.pointwise.arithmetic import round as round
from ._core.ops.pointwise.arithmetic import rsub as rsub
from ._core.ops.pointwise.arithmetic import sub as sub
from ._core.ops.pointwise.arithmetic import where as where
from ._core.ops.pointwise.functions import *
from ._core.ops.pointwise.special import deg2rad as deg2rad
from ._core.ops.pointwise.special import float_power as float_power
from ._core.ops.pointwise.special import gcd as gcd
from ._core.ops.pointwise.special import heaviside as heaviside
from ._core.ops.pointwise.special import isneginf as isneginf
from ._core.ops.pointwise.special import isposinf as isposinf
from ._core.ops.pointwise.special import lcm as lcm
from ._core.ops.pointwise.special import ldexp as ldexp
from ._core.ops.pointwise.special import logaddexp2 as logaddexp2
from ._core.ops.pointwise.special import logit as logit
from ._core.ops.pointwise.special import mvlgamma as mvlgamma
from ._core.ops.pointwise.special import nan_to_num as nan_to_num
from ._core.ops.pointwise.special import nan_to_num_ as nan_to_num_
from ._core.ops.pointwise.special import nextafter as nextafter
from ._core.ops.pointwise.special import polygamma as polygamma
from ._core.ops.pointwise.special import rad2deg as rad2deg
from ._core.ops.reduce.distances import cdist as cdist
from ._core.ops.reduce.distances import dist as dist
from ._core.ops.reduce.distances import pdist as pdist
from ._core.ops.reduce.distances import renorm as renorm
from ._core.ops.reduce.moments import nanmean as nanmean
from ._core.ops.reduce.moments import nansum as nansum
from ._core.ops.reduce.moments import std_mean as std_mean
from ._core.ops.reduce.moments import var_mean as var_mean
from ._core.ops.reduce.samples import corrcoef as corrcoef
from ._core.ops.reduce.samples import cov as cov
from ._core.ops.reduce.samples import cumulative_trapezoid as cumulative_trapezoid
from ._core.ops.reduce.samples import histc as histc
from ._core.ops.reduce.samples import trapezoid as trapezoid
from ._core.ops.reduce.scans import cummax as cummax
from ._core.ops.reduce.scans import cummin as cummin
from ._core.ops.reduce.scans import cumprod as cumprod
from ._core.ops.reduce.scans import diff as diff
from ._core.ops.reduce.scans import logcumsumexp as logcumsumexp
from ._core.ops.reduce.statistics import all as all
from ._core.ops.reduce.statistics import amax as amax
from ._core.ops.reduce.statistics import amin as amin
from ._core.ops.reduce.statistics import aminmax as aminmax
from ._core.ops.reduce.statistics import any as any
from ._core.ops.reduce.statistics import argmax as argmax
from ._core.ops.reduce.statistics import argmin as argmin
from ._core.ops.reduce.statistics import cumsum as cumsum
from ._core.ops.reduce.statistics import logsumexp as logsumexp
from ._core.ops.reduce.statistics import max as max
from ._core.ops.reduce.statistics import min as min
from ._core.ops.reduce.statistics import norm as norm
from ._core.ops.reduce.statistics import prod as prod
from ._core.ops.reduce.statistics import std as std
from ._core.ops.reduce.statistics import var as var
from ._core.ops.reduce.sum import mean as mean
from ._core.ops.reduce.sum import sum as sum
from ._core.ops.shape.assembling import block_diag as block_diag
from ._core.ops.shape.assembling import cartesian_prod as cartesian_prod
from ._core.ops.shape.assembling import combinations as combinations
from ._core.ops.shape.assembling import diagflat as diagflat
from ._core.ops.shape.assembling import diagonal_scatter as diagonal_scatter
from ._core.ops.shape.assembling import select_scatter as select_scatter
from ._core.ops.shape.assembling import slice_scatter as slice_scatter
from ._core.ops.shape.assembling import tril_indices as tril_indices
from ._core.ops.shape.assembling import triu_indices as triu_indices
from ._core.ops.shape.assembling import unravel_index as unravel_index
from ._core.ops.shape.assembling import vander as vander
from ._core.ops.shape.cat import cat as cat
from ._core.ops.shape.cat import stack as stack
from ._core.ops.shape.diagonals import diag as diag
from ._core.ops.shape.diagonals import diag_embed as diag_embed
from ._core.ops.shape.diagonals import diagonal as diagonal
from ._core.ops.shape.diagonals import trace as trace
from ._core.ops.shape.rearranging import broadcast_to as broadcast_to
from ._core.ops.shape.rearranging import flip as flip
from ._core.ops.shape.rearranging import movedim as movedim
from ._core.ops.shape.rearranging import outer as outer
from ._core.ops.shape.rearranging import tril as tril
from ._core.ops.shape.rearranging import triu as triu
from ._core.ops.shape.shaping import atleast_1d as atleast_1d
from ._core.ops.shape.shaping import atleast_2d as atleast_2d
from ._core.ops.shape.shaping import atleast_3d as atleast_3d
from ._core.ops.shape.shaping import broadcast_tensors as broadcast_tensors
from ._core.ops.shape.shaping import column_stack as column_stack
from ._core.ops.shape.shaping import dsplit as dsplit
from ._core.ops.shape.shaping import dstack as dstack
from ._core.ops.shape.shaping import fliplr as fliplr
from ._core.ops.shape.shaping import flipud as flipud
from ._core.ops.shape.shaping import hsplit as hsplit
from ._core.ops.shape.shaping import hstack as hstack
from ._core.ops.shape.shaping import meshgrid as meshgrid
from ._core.ops.shape.shaping import ravel as ravel
from ._core.ops.shape.shaping import repeat_interleave as repeat_interleave
from ._core.ops.shape.shaping import roll as roll
from ._core.ops.shape.shaping import rot90 as rot90
from ._core.ops.shape.shaping import swapaxes as swapaxes
from ._core.ops.shape.shaping import swapdims as swapdims
from ._core.ops.shape.shaping import tensor_split as tensor_split
from ._core.ops.shape.shaping import tile as tile
from ._core.ops.shape.shaping import vsplit as vsplit
from ._core.ops.shape.shaping import vstack as vstack
from ._core.ops.shape.slicing import chunk as chunk
from ._core.ops.shape.slicing import narrow as narrow
from ._core.ops.shape.slicing import select as select
from ._core.ops.shape.slicing import split as split
from ._core.ops.shape.slicing import unbind as unbind
from ._core.ops.shape.strided import as_strided as as_strided
from ._core.ops.shape.views import flatten as flatten
from ._core.ops.shape.views import permute as permute
from ._core.ops.shape.views import reshape as reshape
from ._core.ops.shape.views import squeeze as squeeze
from ._core.ops.shape.views import t as t
from ._core.ops.shape.views import transpose as transpose
from ._core.ops.shape.views import unflatten as unflatten
from ._core.ops.shape.views import unsqueeze as unsqueeze
from ._core.ops.sort.quantiles import kthvalue as kthvalue
from ._core.ops.sort.quantiles import median as median
from ._core.ops.sort.quantiles import mode as mode
from ._core.ops.sort.quantiles import nanmedian as nanmedian
from ._core.ops.sort.quantiles import nanquantile as nanquantile
from ._core.ops.sort.quantiles import quantile as quantile
from ._core.ops.sort.sort import argsort as argsort
from ._core.ops.sort.sort import msort as msort
from ._core.ops.sort.sort import nonzero as nonzero
from ._core.ops.sort.sort import sort as sort
from ._core.ops.sort.sort import topk as topk
from ._core.ops.sort.unique import bincount as bincount
from ._core.ops.sort.unique import bucketize as bucketize
from ._core.ops.sort.unique import isin as isin
from ._core.ops.sort.unique import searchsorted as searchsorted
from ._core.ops.sort.unique import unique as unique
from ._core.ops.sort.unique import unique_consecutive as unique_consecutive
from ._core.tensor import Tensor as Tensor
from .amp import GradScaler as GradScaler
from .amp import autocast as autocast
from .amp import get_autocast_dtype as get_autocast_dtype
from .amp import is_autocast_enabled as is_autocast_enabled
from .amp import set_autocast_dtype as set_autocast_dtype
from .amp import set_autocast_enabled as set_autocast_enabled
from .autograd import enable_grad as enable_grad
from .autograd import inference_mode as inference_mode
from .autograd import is_anomaly_check_nan_enabled as is_anomaly_check_nan_enabled
from .autograd import is_anomaly_enabled as is_anomaly_enabled
from .autograd import is_grad_enabled as is_grad_enabled
from .autograd import no_grad as no_grad
from .autograd import set_grad_enabled as set_grad_enabled
from .configuration import config as config
from .exchange import from_dlpack as from_dlpack
from .matrices import cholesky as cholesky
from .matrices import cholesky_inverse as cholesky_inverse
from .matrices import cholesky_solve as cholesky_solve
from .matrices import det as det
from .matrices import inverse as inverse
from .matrices import logdet as logdet
from .matrices import matrix_exp as matrix_exp
from .matrices import matrix_power as matrix_power
from .matrices import pinverse as pinverse
from .matrices import qr as qr
from .matrices import slogdet as slogdet
from .matrices import svd as svd
from .nn.functional import celu as celu
from .nn.functional import celu_ as celu_
from .nn.functional import conv1d as conv1d
from .nn.functional import conv2d as conv2d
from .nn.functional import conv3d as conv3d
from .nn.functional import conv_transpose1d as conv_transpose1d
from .nn.functional import conv_transpose2d as conv_transpose2d
from .nn.functional import conv_transpose3d as conv_transpose3d
from .nn.functional import cosine_similarity as cosine_similarity
from .nn.functional import group_norm as group_norm
from .nn.functional import hardshrink as hardshrink
from .nn.functional import layer_norm as layer_norm
from .nn.functional import pairwise_distance as pairwise_distance
from .nn.functional import prelu as prelu
from .nn.functional import rms_norm as rms_norm
from .nn.functional import rrelu as rrelu
from .nn.functional import rrelu_ as rrelu_
from .nn.functional import selu as selu
from .nn.functional import selu_ as selu_
from .nn.functional import threshold as threshold
from .nn.functional import threshold_ as threshold_
from .random import Generator as Generator
from .random import bernoulli as bernoulli
from .random import default_generator as default_generator
from .random import get_cuda_rng_state as get_cuda_rng_state
from .random import get_rng_state as get_rng_state
from .random import initial_seed as initial_seed
from .random import manual_seed as manual_seed
from .random import multinomial as multinomial
from .random import normal as normal
from .random import poisson as poisson
from .random import rand as rand
from .random import rand_like as rand_like
from .random import randint as randint
from .random import randint_like as randint_like
from .random import randn as randn
from .random import randn_like as randn_like
from .random import randperm as randperm
from .random import seed as seed
from .random import set_cuda_rng_state as set_cuda_rng_state
from .random import set_rng_state as set_rng_state
from .random import uniform as uniform
from .random import uniform_like as uniform_like

if _TYPE_CHECKING:
    from . import distributed as distributed
    from . import distributions as distributions
    from . import linalg as linalg
    from . import profiler as profiler
    from . import serialization as serialization
    from . import special as special
    from . import testing as testing
    from . import utils as utils
    from . import vision as vision
    from . import viz as viz
    from .serialization import Snapshot as Snapshot
    from .serialization import load as load
    from .serialization import save as save


__version__ = "0.1.0"

device = _Device
dtype = _DType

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

BoolTensor = _TYPES["BoolTensor"]
ByteTensor = _TYPES["ByteTensor"]
CharTensor = _TYPES["CharTensor"]
ShortTensor = _TYPES["ShortTensor"]
IntTensor = _TYPES["IntTensor"]
LongTensor = _TYPES["LongTensor"]
HalfTensor = _TYPES["HalfTensor"]
BFloat16Tensor = _TYPES["BFloat16Tensor"]
FloatTensor = _TYPES["FloatTensor"]
DoubleTensor = _TYPES["DoubleTensor"]

memory_format = _MemoryFormat
contiguous_format, preserve_format, channels_last, channels_last_3d = _MemoryFormat

newaxis = None
trapz = trapezoid
abs_ = Tensor.abs_
clamp_max_ = Tensor.clamp_max_
clamp_min_ = Tensor.clamp_min_
exp_ = Tensor.exp_
log_ = Tensor.log_
neg_ = Tensor.neg_
reciprocal_ = Tensor.reciprocal_
relu_ = Tensor.relu_
rsqrt_ = Tensor.rsqrt_
sigmoid_ = Tensor.sigmoid_
sqrt_ = Tensor.sqrt_
square_ = Tensor.square_
tanh_ = Tensor.tanh_
clip = clamp
concat = concatenate = cat

_add_out(globals(), "all amax amin any argmax argmin cumsum logsumexp max min norm prod std var")
_add_out(globals(), "bernoulli multinomial nonzero normal outer sort topk tril triu")
_add_out(globals(), "bucketize cummax cummin cumprod diff kthvalue logcumsumexp median mode nanmedian nanquantile")
_add_out(globals(), "quantile searchsorted column_stack diag dstack hstack vstack masked_select take take_along_dim")
_add_out(globals(), "aminmax msort index_add index_copy index_reduce scatter scatter_add scatter_reduce")
_add_out(globals(), "arange eye full linspace logspace rand randint randn randperm", "dtype", "device")
row_stack = vstack


# Subpackages that most programs never use are imported when they are first named.
_LAZY: tuple[str, ...] = (
    "distributed",
    "distributions",
    "linalg",
    "profiler",
    "serialization",
    "special",
    "testing",
    "utils",
    "vision",
    "viz",
)
# Names that come from those subpackages.
_LAZY_MEMBERS = dict.fromkeys(("Snapshot", "load", "save"), "serialization")


def __dir__() -> list[str]:
    return [*{*globals(), *_LAZY, *_LAZY_MEMBERS}]


def __getattr__(name: str) -> _ModuleType:
    if name in _LAZY_MEMBERS:
        return getattr(__getattr__(_LAZY_MEMBERS[name]), name)  # type: ignore[no-any-return]
    if name not in _LAZY:
        raise AttributeError(f"module 'dyngraph' has no attribute {name!r}")
    return _import_module(f"{__name__}.{name}")
