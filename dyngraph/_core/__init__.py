"""The engine: tensors, the tape, operations and back ends. The layers above import these names, and reach no deeper."""

# The back ends must be complete before the first tensor is made.
from . import cpu  # isort: skip
from .interpose import meta as _meta  # type: ignore[attr-defined]  # isort: skip

from .backend import Device, LinAlgError, OutOfMemoryError, cuda_device_ids, current_cuda_device
from .batches import Batch, open_batches
from .caller import Caller
from .cpu.cores import cgroup_quotas, usable_cores
from .cpu.loops import AVAILABLE_ISAS, CHOSEN_ISA
from .cpu.memory import cpu_memory_stats
from .cpu.threads import get_num_threads, set_num_threads
from .cpu.winograd import is_winograd_enabled, set_winograd_enabled
from .cuda.availability import require_driver
from .cuda.current import current as current_streams
from .cuda.launching import device_ids, device_index, new_stream, opened_devices, synchronize, synchronize_stream
from .cuda.memory import (
    PinnedBlock,
    max_memory_allocated,
    memory_allocated,
    note_user,
    release_cache,
    reset_peak_memory_stats,
)
from .cuda.offloading import is_cudnn_on, switch_cudnn
from .cuda.settings import cuda_convolution_settings, cuda_matmul_settings
from .dtypes import ALL_DTYPES, DType, as_dtype, check_storable, get_default_dtype, promote_types, set_default_dtype
from .engine import (
    count_awaited,
    is_accumulating,
    order_streams_with,
    queue_callback,
    run_backward,
    walk_notes,
    watch_rules,
)
from .forward import push_along_tape
from .interop import from_dlpack
from .interpose.calls import Call, Interposer
from .interpose.watch import watch_kernels
from .layout import MAX_TENSOR_RANK, Size, broadcast_shapes, normalize_dim, normalize_dims
from .members import (
    BUFFERS,
    MEMBER_KINDS,
    MODULES,
    NOT_PERSISTENT,
    PARAMETERS,
    Members,
    MemberTable,
    adopt_members,
    skip_getattr,
)
from .naming import RENAMED, call_with_classes, home_of, path_of, rename, set_metaclass
from .ops.create.combinations import vander
from .ops.create.constructors import count_up, get_default_device, make_filled, set_default_device
from .ops.create.constructors import tensor as make_tensor
from .ops.create.factories import (
    as_tensor,
    empty,
    empty_like,
    eye,
    frombuffer,
    full,
    full_like,
    make_like,
    sizes_from,
    zeros,
    zeros_like,
)
from .ops.create.limits import FLOAT_FORMATS, integer_range
from .ops.create.random import (
    Philox,
    derived_stream,
    draw_choices,
    draw_each,
    draw_floats,
    draw_integers,
    draw_order,
    drop_elements,
    log_stream_uses,
)
from .ops.create.ranges import arange
from .ops.create.tensor_types import (
    TENSOR_TYPES,
    can_cast,
    finfo,
    iinfo,
    result_type,
    set_default_tensor_type,
)
from .ops.create.windows import kaiser_heights, mirrored_window
from .ops.define.autocast import autocast_dtype, cast_by_rule, set_autocast
from .ops.define.checks import (
    NUMBER_TYPES,
    Operand,
    as_float_operand,
    as_inexact_operand,
    as_tensor_operand,
    check_same_dtype,
    floated,
    in_double,
    is_complex,
    is_inexact,
    is_tensor,
    require,
    surely_all,
    widened,
)
from .ops.define.declaration import NAMESPACES, Op, named, op, watch_operations
from .ops.define.disabling import AS_PLAIN_TENSORS, DisableTorchFunction, DisableTorchFunctionSubclass
from .ops.define.kernels import address_of, call_kernel, count_change, foreign
from .ops.define.precision import WithoutAutocast
from .ops.define.switches import NOT_RECORDING, RECORDING, GradMode, ImmediateGradMode, Setting, Switch, open_switches
from .ops.exchange.arrays import from_address, from_numpy, is_read_only, strided_view
from .ops.exchange.dlpack import from_capsule, to_capsule
from .ops.exchange.printing import set_printoptions
from .ops.exchange.protocols import attributes_of, rebuild, set_attributes, wrap_as_class
from .ops.exchange.shared_memory import share_memory_
from .ops.exchange.storages import is_borrowed, is_sole_user, memory_id, storage_bytes, storage_elements, storage_part
from .ops.index.gather import scatter_sum, take_slices
from .ops.index.nonzero import unravel_index
from .ops.layers.convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
from .ops.layers.fused import (
    attention_kernel,
    has_fused_kernels,
    mend_product,
    mends_products,
    recurrence_kernel,
    takes_halves,
)
from .ops.layers.normalization import standardize
from .ops.layers.optimizer_step import apply_update, order_matters, rows_by_step
from .ops.layers.patches import channel_shuffle, fold, pixel_shuffle, pixel_unshuffle, unfold
from .ops.layers.pooling import Windows, adaptive_windows, sliding_windows
from .ops.layers.softmax import cross_entropy_rows, log_softmax, softmax
from .ops.linalg.solvers import (
    as_matrices,
    check_alike,
    check_system,
    cholesky_gradient,
    cholesky_tangent,
    factor_cholesky,
    factor_ldl,
    factor_lu,
    factor_qr,
    find_determinant,
    find_qr,
    order_rows,
    solve_cholesky,
    solve_factored,
    solve_ldl,
    solve_square,
    substitute,
    try_cholesky,
)
from .ops.matmul.matmul import cross, linear, matmul
from .ops.pointwise.activations import relu6
from .ops.pointwise.arithmetic import pow, round
from .ops.pointwise.complex_numbers import from_parts, polar, real_view
from .ops.pointwise.functions import (
    abs,
    acos,
    asin,
    atan,
    ceil,
    cos,
    digamma,
    erf,
    erfc,
    erfinv,
    exp,
    exp2,
    expm1,
    floor,
    lgamma,
    log,
    log1p,
    reciprocal,
    rsqrt,
    sigmoid,
    sin,
    sinc,
    sqrt,
    square,
    tanh,
    xlogy,
)
from .ops.pointwise.operation import OPERATIONS, Operation, chain
from .ops.pointwise.special import i0, igamma, igammac, logit, mvlgamma, polygamma
from .ops.pointwise.where import where
from .ops.reduce.axes import Axes, all_finite
from .ops.reduce.distances import pdist
from .ops.reduce.logsumexp import logsumexp
from .ops.reduce.prod import others_products
from .ops.shape.cat import cat, stack
from .ops.shape.complex_views import view_as_complex, view_as_real
from .ops.shape.pad import pad
from .ops.shape.views import flatten, unflatten
from .ops.sort.counting import one_hot
from .ops.sort.order import searchsorted
from .ops.tape.composed import composed_gradients
from .ops.tape.examples import is_batched, of_all_examples
from .ops.tape.function import record_function, with_gradient
from .ops.tape.history import adopt_layout, hooked_view, opaque_view
from .ops.tape.inspection import gradient_hooks, result_form
from .ops.tape.journal import Journal, JournaledStream
from .ops.tape.packing import current_packer, set_packer, shares_storage
from .ops.tape.recomputation import Segment, release_saved
from .ops.tape.tangents import Level, active_level
from .ops.tape.variables import reaches_outside, tangent_of, variable, with_tangent, without_history, without_tangent
from .overrides import (
    TorchFunctionMode,
    _disabled_torch_function_impl,
    current_modes,
    handle_torch_function,
    has_torch_function,
    overrides_operations,
)
from .signatures import (
    DeviceLike,
    Dims,
    DTypeLike,
    Histogram,
    MantissaAndExponent,
    MemoryFormat,
    MinAndMax,
    Shape,
    TensorLayout,
    ValuesAndIndices,
)
from .tables.formulas import ROWS
from .tensor import Node, Tensor, install, is_grad_enabled, is_recording, is_tracked, newest_node_number, open_journals
from .upcalls import UPWARD

# isort: split
# Importing a file declares its operations. These files have no name above.
from .ops.create import copy as _copy
from .ops.index import advanced as _advanced
from .ops.index import scatter as _scatter
from .ops.index import slice_scatter as _slice_scatter
from .ops.matmul import added as _added
from .ops.matmul import contractions as _contractions
from .ops.matmul import einsum as _einsum
from .ops.matmul import grouped as _grouped
from .ops.reduce import closeness as _closeness
from .ops.reduce import diff as _diff
from .ops.reduce import extremes as _extremes
from .ops.reduce import gradient as _gradient
from .ops.reduce import histogram as _histogram
from .ops.reduce import integrate as _integrate
from .ops.reduce import norm as _norm
from .ops.reduce import scans as _scans
from .ops.reduce import statistics as _statistics
from .ops.shape import axes as _axes
from .ops.shape import diagonals as _diagonals
from .ops.shape import flip as _flip
from .ops.shape import repeat as _repeat
from .ops.shape import slicing as _slicing
from .ops.shape import split as _split
from .ops.shape import stack as _stack
from .ops.shape import strided as _strided
from .ops.sort import quantiles as _quantiles
from .ops.sort import ranks as _ranks
