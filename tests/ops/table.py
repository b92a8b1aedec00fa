"""Sample inputs for every public operation. `test_table.py` runs each row through every generic test."""

import math

from ops.samples import DTYPES, FLOATS, Constant, Index, Mask, Positive, Row, X

ROWS = []
WHOLE = ("int64", *DTYPES[:5])
REAL = FLOATS[::-1]
ALL = slice(None)


def rows(names, *args, **kwargs):
    ROWS.extend(Row(name, *args, **kwargs) for name in names.split())


def functional(names, *args, **kwargs):
    rows(" ".join(f"F.{name}" for name in names.split()), *args, **kwargs)


def weighted_counts(input, weights):
    """Of no elements, PyTorch's are integers."""
    return input.bincount(weights).to(weights.dtype)


def pair_distances(input):
    """The gradient of PyTorch's `pdist` crashes on empty inputs."""
    count, _ = input.shape
    return (input.unsqueeze(1) - input)[input.new_ones(count, count).triu(1).bool()].norm(dim=-1)


def like_method(name):
    return lambda input, *args: getattr(input, name)(*args)


# Pointwise

rows("abs neg sign square floor ceil trunc round frac reciprocal relu __neg__ __pos__ __abs__", X(2, 3))
rows("exp exp2 expm1 sin cos atan sinh cosh tanh sigmoid erf erfc isnan isinf isfinite logical_not", X(2, 3))
rows("sqrt rsqrt log log2 log10 log1p", Positive(2, 3))
rows("asin acos tan", X(2, 3, low=-0.9, high=0.9))
rows("round", X(2, 3), decimals=1, only=FLOATS[:1:-1])
for other in (X(2, 3), 3, -1.5):
    rows("add sub mul div floor_divide remainder fmod eq ne lt le gt ge", X(2, 3), other)
    rows("__add__ __sub__ __mul__ __truediv__ __floordiv__ __mod__", X(2, 3), other)
rows("__eq__ __ne__ __lt__ __le__ __gt__ __ge__", X(2, 3), X(2, 3))
rows("__radd__ __rsub__ __rmul__ __rtruediv__ __rfloordiv__ __rmod__ __rpow__", X(2, 3), 3)
rows("maximum minimum max min clamp_min clamp_max logical_and logical_or logical_xor", X(2, 3), X(2, 3))
rows("add sub", X(2, 3), X(3), alpha=2)
for mode in ("floor", "trunc"):
    rows("div", X(2, 3), X(2, 3), rounding_mode=mode)
for exponent in (Positive(2, 3), 0, 1, 2, 3, 0.5, -0.5, -1.0, 1.7):
    rows("pow", Positive(2, 3), exponent)
rows("__pow__", X(2, 3), 4)
rows("clamp clip", X(2, 3), 0, 1)
rows("clamp", X(2, 3), min=0.5)
rows("clamp", X(2, 3), max=X(3))
rows("clamp", X(2, 3), min=X(2, 3, low=-1.5, high=0), max=Positive(3), only=FLOATS[::-1])
rows("addcmul addcdiv", X(2, 3), X(2, 3), Positive(3), value=2)
rows("lerp", X(2, 3), X(2, 3), 0.3)
rows("lerp", X(2, 3), X(2, 3), X(2, 3, low=0, high=1))
rows("where", Mask(2, 3), X(2, 3), X(2, 3))
rows("where", Mask(3), X(2, 3), 2.5)
rows("masked_fill", X(2, 3), Mask(3), 1)
rows("masked_fill", X(2, 3), Mask(2, 3), X())
rows("isclose allclose", X(2, 3), X(2, 3), rtol=0.5, atol=0.5)
rows("equal", X(2, 3), X(2, 3))
rows("bitwise_not __invert__", X(2, 3), only=WHOLE)
rows("bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__", X(2, 3), X(2, 3), only=WHOLE)
rows("__rand__ __ror__ __rxor__", X(2, 3), 5, only=WHOLE)

# Special functions and aliases

rows("asinh sinc lgamma signbit nan_to_num isposinf isneginf deg2rad rad2deg", X(2, 3))
rows("digamma", X(2, 3, low=8, high=12))  # lower down, PyTorch's slope has only 9 digits
rows("acosh arccosh", X(2, 3, low=1.2, high=4))
rows("atanh erfinv arcsin arccos arctanh", X(2, 3, low=-0.9, high=0.9))
rows("logit", X(2, 3, low=0.1, high=0.9))
rows("logit", X(2, 3, low=-0.5, high=1.5), 0.125, only=FLOATS[::-1])
rows("polygamma", 2, Positive(2, 3), only=FLOATS[:1:-1])
rows("atan2 arctan2 hypot logaddexp copysign fmax fmin", X(2, 3), X(2, 3))
rows("nextafter", X(2, 3), X(2, 3), only=FLOATS[:1:-1])
rows("xlogy", X(2, 3), Positive(2, 3))
rows("i0", X(2, 3))
rows("igamma igammac", Constant(2, 3), Positive(2, 3), only=REAL)
rows("bitwise_left_shift bitwise_right_shift __lshift__ __rshift__", X(2, 3), X(2, 3), only=WHOLE[:1] + WHOLE[2:])
rows("__rlshift__ __rrshift__", X(2, 3), 5, only=WHOLE[:1])
rows("absolute negative fix arctan arcsinh", X(2, 3))
rows("sgn angle conj_physical resolve_conj resolve_neg isreal is_conj is_neg", X(2, 3))
rows("multiply subtract divide true_divide greater greater_equal less less_equal not_equal", X(2, 3), X(2, 3))

# Reductions and order

rows("amax amin max min argmax argmin prod var std logsumexp nansum nanmean", X(2, 3), axis=1, keepdims=True)
rows("any all", Mask(2, 3), axis=1, keepdims=True)
rows("cumsum", X(2, 3), axis=1)
rows("nansum nanmean var_mean std_mean", X(2, 3))
rows("var_mean std_mean", X(2, 3, 4), (0, 2), correction=0, keepdim=True)
rows("sum mean prod amax amin max min argmax argmin norm var std", X(2, 3))
rows("sum mean prod amax amin max min argmax argmin var std logsumexp cumsum", X(2, 3, 4), 0)
rows("sum mean prod amax amin max min argmax argmin var std logsumexp", X(2, 3, 4), dim=-1, keepdim=True)
rows("sum mean amax amin var std logsumexp", X(2, 3, 4), (0, 2))
rows("sum mean prod cumsum softmax log_softmax", X(2, 3), 1, dtype="float64")
rows("sum mean", X(2, 3), axis=1, keepdims=True)
rows("var std", X(2, 5), 1, correction=2)
rows("var std", X(2, 5), 1, False)
for p in (0, 1, 2, 3, 0.5, -1, math.inf, -math.inf):
    rows("norm", X(2, 3), p, -1)
for dims in ((), (1,), ((0, 1), True), ((),)):
    rows("any all", Mask(3, 2), *dims)
rows("any all nonzero", X(2, 3))
rows("nonzero", Mask(2, 3, 2), as_tuple=True)
rows("softmax log_softmax", X(2, 3, 4), -1)
rows("softmax log_softmax", X(2, 3, 4), 0)
rows("sort argsort", X(2, 4))
rows("sort argsort", X(4, 2), dim=0, descending=True, stable=True)
rows("topk", X(2, 4), 2)
rows("topk", X(4, 2), 1, 0, False)
rows("searchsorted", Constant(5, ordered=True), Constant(2, 3))
rows("searchsorted", Constant(2, 4, ordered=True), Constant(2, 3), side="right")

# Products

for left, right in [((3,), (3,)), ((2, 3), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3, 5)), ((2, 1, 4, 3), (2, 3, 2))]:
    rows("matmul", X(*left), X(*right))
rows("matmul mm __matmul__", X(2, 3), X(3, 4))
rows("__rmatmul__", X(3, 4), X(2, 3))
rows("bmm", X(2, 4, 3), X(2, 3, 5))
rows("mv", X(2, 3), X(3))
rows("dot outer", X(3), X(3))

rows("einsum", "bij,bkj->bik", X(2, 3, 4), X(2, 5, 4))
rows("einsum", "...ii,i,j", X(2, 3, 3), X(3), X(4), only=FLOATS[::-1])
rows("tensordot", X(2, 3, 4), X(4, 5, 2), ([0, -1], [2, 0]))
rows("inner kron", X(2, 3), X(2, 4, 3))
rows("cross", X(3, 2), X(3, 2), 0)
rows("addmm", X(2, 4), X(2, 3), X(3, 4), beta=2, alpha=3)
rows("addmv", X(2), X(2, 3), X(3), beta=0)
rows("baddbmm", X(2, 4, 5), X(2, 4, 3), X(2, 3, 5))
rows("dist", X(2, 3), X(3), 3)
for p in (1, 2, math.inf):
    rows("cdist", X(2, 4, 3), X(5, 3), p)
rows("cdist", X(4, 3), X(2, 5, 3), compute_mode="use_mm_for_euclid_dist")

# Shapes, copies and indices

rows("clone contiguous t flatten squeeze zero_", X(3, 2))
rows("bool char short int long half bfloat16 float double", X(2, 3))
rows("byte", Positive(2, 3))
rows("to", X(2, 3), dtype="float64", copy=True)
rows("type_as", X(2, 3), Index(1, below=1))
rows("reshape view", X(2, 3, 4), (2, -1, 2, 2))
rows("view_as reshape_as", X(6), Constant(2, 3))
rows("flatten transpose movedim", X(2, 3, 4), 0, -1)
rows("flatten", X(2, 3, 4), 1)
rows("movedim", X(2, 3, 4), (0, 1), (2, 0))
rows("permute", X(2, 3, 4), (2, 0, 1))
rows("unflatten", X(2, 6), 1, (-1, 2))
rows("squeeze unsqueeze unbind", X(2, 1, 3), 1)
rows("unsqueeze unbind", X(2, 3), -1)
rows("expand broadcast_to", X(3, 1), (2, -1, 4))
rows("expand_as", X(3), Constant(2, 3))
rows("repeat", X(2, 3), 2, 1, 2)
rows("flip", X(2, 3, 4), (0, -1))
rows("tril triu", X(2, 3, 4), -1)
rows("tril triu", X(3, 3))
rows("select", X(2, 3), 1, -1)
rows("narrow", X(2, 4), 1, 1, 2)
rows("split chunk", X(2, 5), 2, 1)
rows("split split_with_sizes", X(5, 2), [1, 0, 4])
rows("cat concat concatenate", [X(2, 3), X(2, 1), X(2, 4), X(2, 3), X(2, 1)], 1)
rows("cat stack", [X(2, 3), X(2, 3)])
rows("stack", [X(2, 3), X(2, 3)], -1)
rows("gather", X(3, 4), 1, Index(2, 5, below=4))
rows("gather index_select", X(4), 0, Index(5, below=4))
rows("index_select", X(2, 3, 4), 1, Index(5, below=3))
for index in [(1, slice(None, None, 2)), (..., None, -1), (ALL, [0, 0, -1])]:
    rows("__getitem__", X(2, 3, 4), index)
    rows("__setitem__", X(2, 3, 4), index, 1)
rows("__getitem__", X(2, 3, 4), (Index(5, 1, below=2), ALL, Index(3, below=4)))
rows("__getitem__", X(2, 3, 4), (Mask(2, 3),))
rows("__setitem__", X(2, 3), (Mask(2, 3),), 1)
rows("__setitem__", X(2, 3), (ALL, slice(1, None)), X(2))
rows("__setitem__", X(2, 4), (ALL, Index(3, below=3)), X(2, 3))
rows("copy_", X(2, 3), X(3))
rows("fill_", X(2, 3), 1)
rows("fill_", X(2, 3), X())
rows("zeros_like ones_like", X(2, 3))
rows("full_like", X(2, 3), 1)
rows("new_zeros new_ones", X(2), (3, 4))
rows("new_full", X(2), (3, 4), 1)
rows("new_tensor new", X(2), [[1, 0]])

# Scattering and selecting


def on_trimmed_source(name):
    """PyTorch's gradient is wrong for a source that is larger than the index."""

    def oracle(input, dim, index, src, *args, **kwargs):
        trimmed = src[tuple(map(slice, index.shape))] if index.numel() else src
        return getattr(input, name)(dim, index, trimmed, *args, **kwargs)

    return oracle


for name in ("scatter", "scatter_add"):
    rows(name, X(2, 4), 1, Index(2, 2 if name == "scatter" else 5, below=4), X(2, 5), oracle=on_trimmed_source(name))
    rows(name, X(2, 4), -1, Index(1, 3, below=4), X(2, 5), oracle=on_trimmed_source(name))
rows("scatter", X(3, 2), 0, Index(4, 2, below=3), 1)
for reduce in ("sum", "prod", "mean", "amax", "amin"):
    for include_self in (True, False):
        arguments = X(4, 2), 0, Index(5, 2, below=3), X(5, 2), reduce
        rows("scatter_reduce", *arguments, include_self=include_self, oracle=on_trimmed_source("scatter_reduce"))
rows("index_reduce", X(2, 4), 1, Index(5, below=3), X(2, 5), "prod")
rows("index_reduce", X(4, 2), 0, Index(5, below=3), X(5, 2), "amax", include_self=False)
rows("index_add", X(2, 4, 3), 1, Index(4, below=3), X(2, 4, 3))
rows("index_add", X(4), 0, Index(5, below=3), X(5), alpha=2, only=DTYPES[:0:-1])
rows("index_copy", X(2, 4), -1, Index(3, below=3), X(2, 3))
rows("index_fill", X(2, 4), 1, Index(3, below=2), 1)
rows("index_fill", X(4, 3), 0, Index(2, below=2), X())
rows("index_put", X(4, 2), (Index(3, below=3),), X(3, 2))
rows("index_put", X(2, 4), (Index(5, below=2), Index(5, below=2)), X(5), accumulate=True)
rows("index_put", X(2, 3), (Mask(2),), X(3), accumulate=True)
rows("take take_along_dim", X(2, 3), Index(2, 4, below=6))
rows("take_along_dim", X(3, 2), Index(4, 1, below=3), 0)
rows("masked_select", X(2, 3), Mask(3))
rows("masked_scatter", X(2, 3), Mask(3), X(5))
rows("argwhere count_nonzero", Mask(2, 3))
rows("count_nonzero", X(2, 3), 1)

# Sets, ranks and scans

rows("unique unique_consecutive", Index(3, 4, below=3), return_inverse=True, return_counts=True, only=WHOLE[:1])
rows("unique unique_consecutive", Mask(7, 2), return_inverse=True, return_counts=True, dim=0, only=WHOLE[:1])
rows("unique", Constant(2, 3))
rows("bincount", Index(7, below=3), minlength=5)
rows("bincount", Index(7, below=3), weights=Constant(7), only=FLOATS[:1:-1], oracle=weighted_counts)
rows("bucketize", Constant(2, 3), Constant(5, ordered=True), right=True, out_int32=True)
rows("isin", Index(2, 4, below=5), Index(3, below=2))
rows("isin", Constant(2, 3), Constant(4), invert=True)
rows("median nanmedian mode diff", X(2, 4))
rows("median nanmedian mode", X(4, 2), 0, True)
rows("kthvalue", X(2, 4), 2)
rows("median", X(2, 3), axis=1, keepdims=True)
rows("quantile nanquantile", X(2, 4), 0.3)
rows("quantile", X(4, 2), X(3, low=0.1, high=0.9), 0, True)
for interpolation in ("lower", "higher", "nearest", "midpoint"):
    rows("quantile", X(2, 4), 0.4, 1, interpolation=interpolation)
rows("cumprod cummax cummin logcumsumexp", X(2, 7), 1)
rows("cummax cummin", X(70, 2), 0)
rows("diff", X(3, 2), 2, 0, prepend=X(1, 2), append=X(4, 2))

# Diagonals and more shapes

rows("diag diagonal trace fliplr flipud ravel rot90", X(2, 3))
rows("diag diag_embed", X(3), -1)
rows("diagonal diag_embed", X(2, 3, 4), 1, 2, 0)
rows("unfold", X(6, 2), 0, 3, 2)
rows("rot90", X(2, 3, 4), -1, (2, 0))
rows("roll repeat_interleave tensor_split", X(5, 3), 2)
rows("roll", X(2, 3), (1, -4), (0, 1))
rows("repeat_interleave", X(2, 3), 2, 1)
rows("repeat_interleave", X(2, 4), Index(4, below=3), 1)
rows("tile", X(2, 3), (2,))
rows("tensor_split", X(2, 5), indices=[1, 4, 2, 9], dim=1)
rows("swapaxes", X(2, 3, 4), 0, -1)
rows("meshgrid", X(2), X(3), X(4), indexing="xy")
rows("broadcast_tensors atleast_1d atleast_2d atleast_3d", X(2, 1), X(3), X())
rows("hstack vstack row_stack dstack column_stack", [X(3), X(3)])
rows("hstack vstack dstack column_stack", [X(2, 3), X(2, 3)])

rows("swapdims moveaxis", X(2, 3, 4), 0, -1)
rows("hsplit vsplit dsplit", X(2, 4, 6), 2, only=REAL)
rows("adjoint conj real positive msort diagflat aminmax", X(2, 3), only=REAL)
rows("sum_to_size", X(2, 3, 4), (3, 1))
rows("block_diag", X(), X(2, 3), only=REAL)  # after an empty block, PyTorch misplaces the gradient
rows("vander", Constant(3), 4)
rows("cartesian_prod", X(2), X(3), only=REAL)
rows("combinations", X(4), 3, only=REAL)
rows("select_scatter", X(2, 3), X(2), 1, -1, only=REAL)
rows("slice_scatter", X(2, 5), X(2, 2), 1, 1, None, 2, only=REAL)
rows("diagonal_scatter", X(3, 4), X(3), 1, only=REAL)
rows("put", X(2, 3), Index(4, below=3), X(4), True)

# Samples, and rarer arithmetic

rows("cov corrcoef", X(3, 5))
rows("histc", Constant(2, 5), 3, only=REAL[:2])
rows("trapezoid cumulative_trapezoid", X(4, 2), x=X(4), dim=0, only=REAL)
rows("histogram", Constant(2, 5), 3, weight=Constant(2, 5), density=True, only=REAL[:2])
rows("gradient", X(3, 4), spacing=0.5, only=REAL)
rows("frexp", X(2, 3), only=REAL)
rows("nonzero_static", Mask(2, 3), size=5)
rows("fill", X(2, 3), 1)
rows("__rdiv__", X(2, 3), 3)
rows("unsafe_chunk unsafe_split", X(4, 3), 2)
rows("constant_pad_nd", X(2, 3), (1, -1, 2, 0), 1)
rows("grid_sampler", X(1, 2, 3, 3), X(1, 2, 2, 2, low=-0.9, high=0.9), 0, 1, False, only=REAL[:2])
rows("trapz", X(2, 3), dx=0.5, only=REAL)
rows("pdist", X(4, 3), only=REAL[:2], oracle=pair_distances)
rows("renorm", X(2, 3), 2, 1, 1.5, only=REAL)
rows("addr", X(2, 3), X(2), X(3), beta=2, alpha=3, only=REAL)
rows("addbmm", X(2, 4), X(5, 2, 3), X(5, 3, 4), beta=2, only=REAL)
rows("ger vdot", X(3), X(3), only=REAL)
rows("rsub", X(2, 3), X(3), alpha=2, only=REAL)
rows("logaddexp2 ldexp", X(2, 3), X(2, 3), only=REAL)
rows("float_power", Positive(2, 3), X(3), only=REAL[:2])
rows("heaviside", Constant(2, 3, low=-1, high=1), Constant(3))
rows("mvlgamma", X(2, 3, low=9, high=12), 3, only=REAL)
rows("gcd lcm", X(2, 3), X(3), only=WHOLE[:1] + WHOLE[2:])

# nn.functional

functional("one_hot", Index(2, 4, below=3))
functional("one_hot", Index(4, below=3), 5)
for name in ("abs", "acos", "asin", "atan", "ceil", "cos", "exp", "floor", "reciprocal", "round", "sin", "square"):
    functional(name, X(2, 3, low=-0.9, high=0.9), oracle=like_method(name))
for name in ("log", "rsqrt", "sqrt"):
    functional(name, Positive(2, 3), oracle=like_method(name))
functional("pow", Positive(2, 3), 1.5, oracle=like_method("pow"))
WIDE = X(2, 6, low=-7, high=7)
functional("celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu relu6", WIDE)
functional("rrelu selu sigmoid silu softplus softshrink softsign tanh tanhshrink", WIDE)
functional("celu elu hardshrink leaky_relu softplus softshrink", WIDE, 1.5)
functional("hardtanh threshold", WIDE, 1, 3)
functional("gelu", WIDE, approximate="tanh")
functional("prelu", X(2, 3, 4), X(3))
functional("softmax softmin log_softmax", X(2, 3), 0)
for name, definition in {
    "brelu": lambda x: x.clamp(0, 24),
    "hard_shrink": lambda x: x * (x.abs() > 0.5),
    "hard_sigmoid": lambda x: (0.2 * x + 0.5).clamp(0, 1),
    "hard_swish": lambda x: x * (x + 3).clamp(0, 6) / 6,
    "soft_relu": lambda x: x.exp().log1p(),
    "stanh": lambda x: 1.7159 * (0.67 * x).tanh(),
    "swish": lambda x: x * x.sigmoid(),
    "tanh_shrink": lambda x: x - x.tanh(),
    "thresholded_relu": lambda x: x * (x > 1),
}.items():
    functional(name, WIDE, oracle=definition, only=FLOATS[::-1])
functional("linear", X(2, 3), X(4, 3), bias=X(4))
functional("linear", X(2, 5, 3), X(4, 3), bias=X(4))
functional("linear", X(3), X(4, 3))
functional("conv1d", X(2, 3, 7), X(4, 3, 2), bias=X(4), stride=3, padding=1)
functional("conv1d", X(3, 7), X(2, 3, 3), padding="same", dilation=2)
functional("conv2d", X(2, 3, 5, 4), X(4, 3, 3, 3), bias=X(4), padding=1)
functional("conv2d", X(2, 4, 5, 6), X(6, 2, 2, 3), stride=(2, 1), padding=(0, 2), dilation=(1, 2), groups=2)
functional("conv3d", X(2, 1, 3, 4, 3), X(2, 1, 2, 2, 2), bias=X(2), stride=(1, 2, 1))
for rank, image in enumerate([X(2, 3, 7), X(2, 1, 5, 4), X(1, 3, 4, 5)], 1):
    functional(f"max_pool{rank}d avg_pool{rank}d adaptive_avg_pool{rank}d adaptive_max_pool{rank}d", image, 3)
    functional(f"max_pool{rank}d", image, 2, 2, 1, ceil_mode=True, return_indices=True)
    functional(f"max_pool{rank}d", image, 2, 1, dilation=2)
    functional(f"avg_pool{rank}d", image, 3, 2, 1, ceil_mode=True, count_include_pad=False)
functional("layer_norm", X(2, 3, 4), (3, 4), weight=X(3, 4), bias=X(3, 4))
functional("layer_norm", X(2, 5), (5,))
functional("batch_norm", X(4, 3, 2), None, None, weight=X(3), bias=X(3), training=True)
functional("batch_norm", X(4, 3), running_mean=Constant(3), running_var=Constant(3), weight=X(3), bias=X(3))
QKV = X(2, 3, 4), X(2, 5, 4), X(2, 5, 2)
functional("scaled_dot_product_attention", *QKV, is_causal=True)
functional("scaled_dot_product_attention", *QKV, attn_mask=X(3, 5), scale=0.3)
functional("embedding", Index(2, 4, below=5), X(5, 3))
functional("pad", X(2, 3), (1, 2, 0, -1), value=1)
for mode in ("reflect", "replicate", "circular"):
    functional("pad", X(2, 3, 4), (1, 2, 2, 0), mode)
for reduction in ("mean", "sum", "none"):
    functional("mse_loss l1_loss", X(2, 3), X(2, 3), reduction=reduction)
    functional("cross_entropy nll_loss", X(4, 3), Index(4, below=3), reduction=reduction)
functional("cross_entropy nll_loss", X(2, 3, 4), Index(2, 4, below=3), weight=Constant(3), ignore_index=1)
functional("cross_entropy", X(4, 3), Index(4, below=3), label_smoothing=0.25)
functional("cross_entropy", X(4, 3), X(4, 3, low=0, high=1))


def unshuffled(image, r):
    return image.unflatten(2, (-1, r)).unflatten(1, (-1, r)).permute(0, 2, 4, 1, 3).flatten(0, 2)


def real(names, *args, **kwargs):
    functional(names, *args, only=FLOATS[::-1], **kwargs)


real("conv_transpose1d", X(2, 3, 4), X(3, 2, 2), bias=X(2), stride=2, output_padding=1)
real("conv_transpose2d", X(4, 3, 2), X(4, 1, 3, 3), stride=(2, 1), padding=1, groups=2)
real("conv_transpose3d", X(1, 2, 2, 3, 2), X(2, 1, 2, 2, 2), dilation=2)
real("group_norm", X(3, 4, 3), 2, weight=X(4), bias=X(4))
real("instance_norm", X(2, 3, 4), weight=X(3), bias=X(3))
real("rms_norm", X(2, 5), (5,), weight=X(5))
real("local_response_norm", X(2, 4, 3), 3, 0.5)
real("embedding_bag", Index(2, 4, below=5), X(5, 3), padding_idx=1)
real("interpolate upsample", X(2, 3, 4, 5), (6, 3), mode="bilinear")
real("unfold", X(2, 3, 4, 5), 2, padding=1, stride=2)
real("fold", X(2, 8, 6), (3, 4), 2)
functional("pixel_shuffle", X(1, 4, 2, 3), 2)
# PyTorch's own leaves the shape of an empty image as it is.
functional("pixel_unshuffle", X(2, 4, 6), 2, oracle=unshuffled)
real("bilinear", X(2, 3), X(2, 4), X(5, 3, 4), bias=X(5))
real("normalize", X(2, 3))
real("cosine_similarity pairwise_distance", X(2, 3), X(2, 3))
rows("cosine_similarity pairwise_distance", X(3), X(2, 3), 1, only=FLOATS[::-1])
SHARES = X(2, 3, low=0.1, high=0.9)
real("binary_cross_entropy", SHARES, SHARES, weight=Constant(3))
real("binary_cross_entropy_with_logits", X(2, 3), SHARES, pos_weight=Constant(3))
real("kl_div multilabel_soft_margin_loss poisson_nll_loss", X(2, 3), SHARES, reduction="sum")
real("soft_margin_loss", X(2, 3), Constant(2, 3, low=-1, high=1), reduction="sum")
real("smooth_l1_loss huber_loss", X(2, 3), X(2, 3))
real("gaussian_nll_loss", X(2, 3), X(2, 3), Positive(2, 3))
real("margin_ranking_loss", X(4), X(4), Constant(4, low=-1, high=1))
real("hinge_embedding_loss", X(4), Index(4, below=2))
real("cosine_embedding_loss", X(4, 3), X(4, 3), Index(4, below=2))
real("triplet_margin_loss triplet_margin_with_distance_loss", X(4, 3), X(4, 3), X(4, 3), swap=True)
real("multi_margin_loss", X(4, 3), Index(4, below=3), reduction="sum")
real("linear_cross_entropy", X(2, 4), X(3, 4), Index(2, below=3), linear_bias=X(3))
real("multilabel_margin_loss", X(2, 3), Index(2, 3, below=2), reduction="sum")

# The tests that call the public names without a row: those that take no tensor, draw numbers or are not operations.
ELSEWHERE = (
    "test_namespaces.py",
    "test_spellings.py",
    "func/test_transforms.py",
    "amp/test_autocast.py",
    "amp/test_grad_scaler.py",
    "autograd/test_anomaly_mode.py",
    "autograd/test_backward.py",
    "autograd/test_callbacks.py",
    "test_overrides.py",
    "test_storage.py",
    "compat/test_inner_names.py",
    "compiler/test_hints.py",
    "ops/test_grouped.py",
    "sparse/test_sparse.py",
    "autograd/test_grad_mode.py",
    "autograd/test_in_place.py",
    "linalg/test_iterations.py",
    "nn/test_activation_functions.py",
    "nn/test_attention.py",
    "nn/test_dropout.py",
    "nn/test_fractional_pooling.py",
    "nn/test_rarer_layers.py",
    "ops/test_complex_numbers.py",
    "ops/test_creation.py",
    "ops/test_dtypes.py",
    "ops/test_errors.py",
    "ops/test_everyday.py",
    "ops/test_large.py",
    "ops/test_objects.py",
    "ops/test_samples.py",
    "ops/test_shaping.py",
    "ops/test_sharing.py",
    "ops/test_spellings.py",
    "ops/test_tensor_types.py",
    "random/test_draws.py",
    "random/test_generators.py",
    "random/test_poisson.py",
    "random/test_random_state.py",
    "serialization/test_snapshot.py",
    "serialization/test_structure.py",
    "test_configuration.py",
    "test_exchange.py",
    "test_fft.py",
    "test_matrices.py",
)
