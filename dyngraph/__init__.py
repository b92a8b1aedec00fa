"""An eager autograd engine with PyTorch's API: fast on small and dynamic models, and exactly reproducible."""

# `name as name` tells type checkers that a name is public. The operations come from their declarations.
from importlib import import_module as _import_module
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._collector import paused as _collector_paused

with _collector_paused():
    from . import _former_modules  # noqa: F401
    from . import autograd as autograd
    from . import cuda as cuda
    from . import nn as nn
    from . import random as random

from ._core import NAMESPACES as _NAMESPACES
from ._core import TENSOR_TYPES as _TENSOR_TYPES
from ._core import UPWARD as _UPWARD
from ._core import Device as _Device
from ._core import DType as _DType
from ._core import MemoryFormat as _MemoryFormat
from ._core import OutOfMemoryError as OutOfMemoryError
from ._core import Size as Size
from ._core import Tensor as Tensor
from ._core import TensorLayout as _TensorLayout
from ._core import as_dtype as _as_dtype
from ._core import broadcast_shapes as broadcast_shapes
from ._core import can_cast as can_cast
from ._core import finfo as finfo
from ._core import get_default_device as get_default_device
from ._core import get_default_dtype as get_default_dtype
from ._core import get_num_threads as get_num_threads
from ._core import iinfo as iinfo
from ._core import is_tensor as is_tensor
from ._core import is_winograd_enabled as is_winograd_enabled
from ._core import promote_types as promote_types
from ._core import set_default_device as set_default_device
from ._core import set_default_dtype as set_default_dtype
from ._core import set_default_tensor_type as set_default_tensor_type
from ._core import set_num_threads as set_num_threads
from ._core import set_printoptions as set_printoptions
from ._core import set_winograd_enabled as set_winograd_enabled
from ._diagnostics.configuration import config as config
from ._lazy import import_on_first_use as _import_on_first_use
from .autograd import enable_grad as enable_grad
from .autograd import inference_mode as inference_mode
from .autograd import is_anomaly_check_nan_enabled as is_anomaly_check_nan_enabled
from .autograd import is_anomaly_enabled as is_anomaly_enabled
from .autograd import is_grad_enabled as is_grad_enabled
from .autograd import is_inference_mode_enabled as is_inference_mode_enabled
from .autograd import no_grad as no_grad
from .autograd import set_grad_enabled as set_grad_enabled
from .random import Generator as Generator
from .random import default_generator as default_generator
from .random import get_cuda_rng_state as get_cuda_rng_state
from .random import get_rng_state as get_rng_state
from .random import initial_seed as initial_seed
from .random import manual_seed as manual_seed
from .random import seed as seed
from .random import set_cuda_rng_state as set_cuda_rng_state
from .random import set_rng_state as set_rng_state

if _TYPE_CHECKING:
    from . import accelerator as accelerator
    from . import amp as amp
    from . import backends as backends
    from . import compiler as compiler
    from . import cpu as cpu
    from . import distributed as distributed
    from . import distributions as distributions
    from . import fft as fft
    from . import func as func
    from . import fx as fx
    from . import hub as hub
    from . import jit as jit
    from . import library as library
    from . import linalg as linalg
    from . import masked as masked
    from . import mps as mps
    from . import multiprocessing as multiprocessing
    from . import onnx as onnx
    from . import ops as ops
    from . import optim as optim
    from . import overrides as overrides
    from . import profiler as profiler
    from . import quasirandom as quasirandom
    from . import serialization as serialization
    from . import signal as signal
    from . import sparse as sparse
    from . import special as special
    from . import storage as storage
    from . import testing as testing
    from . import types as types
    from . import utils as utils
    from . import version as version
    from . import vision as vision
    from . import viz as viz
    from . import xpu as xpu
    from ._operations import *
    from ._spellings import *
    from .accelerator import get_device_module as get_device_module
    from .amp import GradScaler as GradScaler
    from .amp import autocast as autocast
    from .amp import get_autocast_dtype as get_autocast_dtype
    from .amp import is_autocast_enabled as is_autocast_enabled
    from .amp import set_autocast_dtype as set_autocast_dtype
    from .amp import set_autocast_enabled as set_autocast_enabled
    from .backends import are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled
    from .backends import get_deterministic_debug_mode as get_deterministic_debug_mode
    from .backends import get_float32_matmul_precision as get_float32_matmul_precision
    from .backends import get_num_interop_threads as get_num_interop_threads
    from .backends import is_deterministic_algorithms_warn_only_enabled as is_deterministic_algorithms_warn_only_enabled
    from .backends import set_deterministic_debug_mode as set_deterministic_debug_mode
    from .backends import set_float32_matmul_precision as set_float32_matmul_precision
    from .backends import set_num_interop_threads as set_num_interop_threads
    from .backends import use_deterministic_algorithms as use_deterministic_algorithms
    from .compiler import compile as compile
    from .func import vmap as vmap
    from .serialization import Snapshot as Snapshot
    from .serialization import load as load
    from .serialization import save as save
    from .storage import TypedStorage as TypedStorage
    from .storage import UntypedStorage as UntypedStorage
    from .storage import from_file as from_file
    from .storage import is_storage as is_storage


globals().update(_NAMESPACES["dyngraph"])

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
complex64 = cfloat = _as_dtype("complex64")
complex128 = cdouble = _as_dtype("complex128")

BoolTensor = _TENSOR_TYPES["BoolTensor"]
ByteTensor = _TENSOR_TYPES["ByteTensor"]
CharTensor = _TENSOR_TYPES["CharTensor"]
ShortTensor = _TENSOR_TYPES["ShortTensor"]
IntTensor = _TENSOR_TYPES["IntTensor"]
LongTensor = _TENSOR_TYPES["LongTensor"]
HalfTensor = _TENSOR_TYPES["HalfTensor"]
BFloat16Tensor = _TENSOR_TYPES["BFloat16Tensor"]
FloatTensor = _TENSOR_TYPES["FloatTensor"]
DoubleTensor = _TENSOR_TYPES["DoubleTensor"]

memory_format = _MemoryFormat
contiguous_format, preserve_format, channels_last, channels_last_3d = _MemoryFormat

layout = _TensorLayout
strided, sparse_coo, sparse_csr, sparse_csc = _TensorLayout

newaxis = None

# What most programs never use. A package that declares operations for the top level or for `Tensor` lists them here.
_import_on_first_use(__name__, "distributed distributions optim overrides profiler quasirandom special testing")
_import_on_first_use(__name__, "func", names="vmap")
_import_on_first_use(__name__, "signal utils vision viz")
_import_on_first_use(__name__, "accelerator cpu fx hub jit mps multiprocessing onnx types version xpu")
_SPELLINGS = """
    acos_ acosh_ adaptive_avg_pool1d adaptive_max_pool1d addmv_ alpha_dropout alpha_dropout_ arccos_ arccosh_ arcsin_
    arcsinh_ arctan_ arctanh_ asin_ asinh_ atan_ atanh_ avg_pool1d batch_norm bilinear
    binary_cross_entropy_with_logits ceil_ channel_shuffle cond convolution cos_ cosh_ cosine_embedding_loss
    deg2rad_ detach_ dropout dropout_ embedding erf_ erfc_ exp2_ expm1_ feature_alpha_dropout feature_alpha_dropout_
    fix_ floor_ frac_ gcd_ gru_cell hinge_embedding_loss i0_ index_put_ instance_norm kl_div lcm_
    ldexp_ log10_ log1p_ log2_ logit_ lstm_cell margin_ranking_loss max_pool1d max_pool1d_with_indices max_pool2d
    max_pool3d norm_except_dim pixel_shuffle pixel_unshuffle poisson_nll_loss rad2deg_ range rnn_relu_cell
    rnn_tanh_cell round_ set_anomaly_enabled set_flush_denormal sin_ sinc_ sinh_ tan_ to_dlpack triplet_margin_loss
    trunc_ while_loop xlogy_
"""
_import_on_first_use(__name__, "_spellings", names=_SPELLINGS)
_HINTS = """
    are_deterministic_algorithms_enabled get_deterministic_debug_mode get_float32_matmul_precision
    get_num_interop_threads is_deterministic_algorithms_warn_only_enabled set_deterministic_debug_mode
    set_float32_matmul_precision set_num_interop_threads use_deterministic_algorithms
"""
_import_on_first_use(__name__, "backends", names=_HINTS)
_import_on_first_use(__name__, "compiler", names="compile")
_import_on_first_use(__name__, "fft", names="istft stft", methods="istft stft")
_AMP = "GradScaler autocast get_autocast_dtype is_autocast_enabled set_autocast_dtype set_autocast_enabled"
_import_on_first_use(__name__, "amp", names=_AMP)
_import_on_first_use(__name__, "serialization", names="Snapshot load save")
_LINALG_METHODS = """
    cholesky cholesky_inverse cholesky_solve det geqrf inverse logdet lu lu_solve matrix_exp matrix_power orgqr ormqr
    pinverse qr slogdet svd triangular_solve
"""
_LINALG_FUNCTIONS = "chain_matmul lobpcg lu_unpack pca_lowrank svd_lowrank"
_import_on_first_use(__name__, "linalg", names=_LINALG_METHODS + _LINALG_FUNCTIONS, methods=_LINALG_METHODS)
_SPARSE_METHODS = """
    _coalesced_ _indices _nnz _values ccol_indices coalesce col_indices crow_indices dense_dim indices is_coalesced
    row_indices sparse_dim sparse_mask to_dense to_sparse to_sparse_coo to_sparse_csc to_sparse_csr values
"""
_SPARSE_FUNCTIONS = "sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor spmm"
_import_on_first_use(__name__, "sparse", names=_SPARSE_FUNCTIONS, methods=_SPARSE_METHODS)

_import_on_first_use(__name__, "accelerator", names="get_device_module")
_import_on_first_use(__name__, "_utils library masked ops")
_STORAGES = " ".join(f"{name.removesuffix('Tensor')}Storage" for name in _TENSOR_TYPES if "." not in name)
_import_on_first_use(
    __name__,
    "storage",
    names=f"{_STORAGES} Storage TypedStorage UntypedStorage from_file is_storage resize_as_",
    methods="_typed_storage is_set_to resize_ resize_as_ set_ storage storage_type untyped_storage",
)
_FOREACH_BOTH_WAYS = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor frac lerp
    lgamma log log10 log1p log2 maximum minimum mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan
    tanh trunc
"""
_FOREACH = [name + ending for name in _FOREACH_BOTH_WAYS.split() for ending in ("", "_")]
_FOREACH += ["clone", "copy_", "max", "mm", "norm", "powsum", "zero_"]
_import_on_first_use(__name__, "_foreach", names=" ".join(f"_foreach_{name}" for name in _FOREACH))

_UPWARD.find_module = _import_module
_UPWARD.nuclear_norm = lambda input, *where: _import_module(".linalg", __name__).matrix_norm(input, "nuc", *where)
