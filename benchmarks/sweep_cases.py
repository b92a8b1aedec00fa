"""The sweep's cases: each row of the operation table, and of the operations that it leaves out, at two sizes."""

import dataclasses
import functools
import itertools
import math
import sys
from pathlib import Path

import numpy as np

import dyngraph

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from ops import table
from ops.samples import FLOATS, WRITERS, Constant, Index, Input, Positive, Row, X, substituted

DTYPES = ("float32", "float64", "int64")
LARGE = 1 << 18  # the elements of a large case's largest operand or result
ROWS = list(table.ROWS)


class Size(int):
    """An argument that grows with the operands."""


@dataclasses.dataclass(frozen=True)
class Definite(Input):
    """Symmetric positive definite matrices."""

    def values(self, dtype, seed):
        values = super().values("float64", seed)
        return values + values.swapaxes(-1, -2) + 4 * self.shape[-1] * np.eye(self.shape[-1])


def S(*shape):
    return Definite(shape, -1, 1, differentiable=True)


def rows(prefix, names, *args, only=DTYPES[:2], **kwargs):
    ROWS.extend(Row(prefix + name, *args, only=only, **kwargs) for name in names.split())


def ctc_loss(library):
    def loss(scores, targets):
        steps, batch, _ = scores.shape
        return library.nn.functional.ctc_loss(scores.log_softmax(2), targets + 1, [steps] * batch, [steps // 4] * batch)

    return loss


def sampler(name):
    return lambda library: lambda *parameters: getattr(library.distributions, name)(*parameters).sample()


# Calls that are more than a name and its arguments.
COMPOSED = {"ctc_loss": ctc_loss, **{name: sampler(name) for name in ("Gamma", "Beta", "Dirichlet", "Categorical")}}

rows("linalg.", "cholesky inv det slogdet qr lu_factor eigvalsh svdvals pinv matrix_norm matrix_exp", S(3, 3))
rows("linalg.", "cholesky inv det slogdet", S(2, 3, 3))
rows("linalg.", "solve", S(3, 3), X(3, 2))
rows("linalg.", "solve_triangular", S(3, 3), X(3, 2), upper=False)
rows("linalg.", "matrix_power", S(3, 3), 3)
rows("linalg.", "vector_norm", X(2, 3), dim=1)
rows("", "cholesky_solve", X(3, 2), S(3, 3))
rows("fft.", "fft ifft rfft irfft fft2 rfft2 fftshift", X(2, 8))
rows("special.", "erfcx ndtr log_ndtr i0e i1 i1e expit", X(2, 3))
rows("special.", "ndtri entr", X(2, 3, low=0.1, high=0.9))
rows("special.", "xlog1py", X(2, 3), Positive(2, 3))
rows("", "zeros ones empty", (Size(2), Size(3)), dtype=None, only=DTYPES)
rows("", "rand randn", (Size(2), Size(3)), dtype=None)
rows("", "full", (Size(2), Size(3)), 2, dtype=None, only=DTYPES)
rows("", "eye arange", Size(4), dtype=None, only=DTYPES)
rows("", "linspace logspace", 0, 1, Size(4), dtype=None)
rows("", "hann_window", Size(4), dtype=None)
rows("", "randint", 9, (Size(2), Size(3)), dtype=None, only=DTYPES[2:])
rows("", "randperm", Size(4), dtype=None, only=DTYPES[2:])
rows("", "tril_indices", Size(4), Size(4), dtype=None, only=DTYPES[2:])
rows("", "bernoulli rand_like randn_like exponential_ cauchy_ log_normal_", Constant(2, 3, low=0.1, high=0.9))
rows("", "poisson", Constant(2, 3, high=30))
rows("", "normal Gamma Beta", Constant(2, 3), Constant(2, 3))
rows("", "Dirichlet Categorical", Constant(2, 3))
rows("", "binomial", Constant(2, 3, low=40, high=40), Constant(2, 3, low=0.05, high=0.95))
rows("", "multinomial", Constant(2, 3), 2)
rows("", "multinomial", Constant(2, 3), Size(3), True)
rows("F.", "dropout gumbel_softmax", X(2, 3))
for mode in ("nearest", "bilinear", "bicubic", "area"):
    rows("F.", "interpolate", X(2, 3, 4, 5), scale_factor=2, mode=mode)
rows("F.", "grid_sample", X(1, 3, 4, 5), X(1, 4, 5, 2, low=-1, high=1), align_corners=False)
rows("", "ctc_loss", X(8, 3, 5), Index(3, 2, below=4))

# Their tuples of integers are shapes.
SHAPED = ("F.layer_norm", "F.rms_norm", "F.interpolate", "F.upsample", "new_zeros", "new_ones", "new_full")
SHAPED += ("sum_to_size", "expand", "broadcast_to")


def function_of(library, row):
    if row.name in COMPOSED:
        return COMPOSED[row.name](library)
    owner, _, name = row.name.rpartition(".")
    if owner not in ("", "F"):
        return getattr(getattr(library, owner), name)
    return next(iter(row.forms(library)), row.oracle)


def grown(row, sizes, factor, indices):
    """The row's arguments, with each dimension that has one of `sizes` enlarged, and perhaps the indices' range."""

    def grow(value, in_tuple=False):
        if isinstance(value, Input):
            is_filter = row.name.startswith("F.conv") and value is row.inputs[1]
            shape = [n * factor if n in sizes and not (is_filter and d > 1) else n for d, n in enumerate(value.shape)]
            high = value.high * factor if indices and value.dtype == "int64" else value.high
            return dataclasses.replace(value, shape=tuple(shape), high=high)
        if isinstance(value, dict):
            return {key: grow(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(grow(item, value is not row.args) for item in value)
        is_size = isinstance(value, Size) or (in_tuple and row.name in SHAPED and value > 1)
        return int(value) * factor if is_size else value

    return grow(row.args), grow(row.kwargs)


@functools.lru_cache(maxsize=24)
def values_of(operand, dtype, seed):
    return operand.values(dtype, seed).astype(operand.dtype or dtype)


def prepared(library, row, dtype, growth, *, gradient, function=None):
    """The call without arguments, and its operands."""
    operands = []

    def make(operand):
        tensor = library.from_numpy(values_of(operand, dtype, len(operands))).clone()
        # What is written in place cannot be a leaf that requires a gradient.
        written = row.name in WRITERS
        operands.append(tensor.requires_grad_(gradient and operand.differentiable and dtype in FLOATS and not written))
        return tensor

    args, kwargs = substituted(grown(row, *growth), make)
    if "dtype" in kwargs:
        kwargs["dtype"] = getattr(library, kwargs["dtype"] or dtype)
    return functools.partial(function or function_of(library, row), *args, **kwargs), operands


def tensors_in(result):
    return [each for each in (result if isinstance(result, tuple | list) else [result]) if hasattr(each, "numel")]


TINY = (), 1, False


@functools.cache
def large(row):
    """How to grow the row to about `LARGE` elements, in as many dimensions as it allows. None if it allows none."""
    sizes = sorted({n for each in row.inputs for n in each.shape} - {1})
    subsets = [subset for count in range(len(sizes), -1, -1) for subset in itertools.combinations(sizes, count)]

    def elements(growth):
        call, operands = prepared(dyngraph, row, row.dtype, growth, gradient=False)
        return max(each.numel() for each in operands + tensors_in(call()))

    # Repeating each element by an index that grows too would square the size.
    for subset, indices in itertools.product(subsets, (row.name != "repeat_interleave", False)):
        try:
            before, after = (elements((subset, factor, indices)) for factor in (3, 6))
        except Exception:
            continue
        if degree := round(math.log2(max(after / before, 1))):
            factor = 6 * (LARGE / after) ** (1 / degree)
            # A transform's length is usually a power of two.
            return subset, 2 ** round(math.log2(factor)) if "fft" in row.name else round(factor), indices
    return None


def label(row):
    def show(value):
        if isinstance(value, Input):
            return f"{ {'int64': 'index', 'bool': 'mask'}.get(value.dtype, '') }[{','.join(map(str, value.shape))}]"
        if isinstance(value, list | tuple):
            return f"({', '.join(map(show, value))})"
        return ":" if isinstance(value, slice) else str(value)

    keywords = [f"{key}={show(value)}" for key, value in row.kwargs.items() if value is not None]
    return f"{row.name}({', '.join([*map(show, row.args), *keywords])})"


def cases():
    """Each case's row, dtype and size, by its name."""
    found = {}
    for row in ROWS:
        typed = not row.inputs or any(each.dtype is None for each in row.inputs)
        dtypes = [each for each in (DTYPES if typed else DTYPES[2:]) if not row.only or each in row.only]
        for dtype, size in itertools.product(dtypes, ("tiny", "large")):
            found.setdefault(f"{size} {dtype} {label(row)}", (row, dtype, size))
    return found
