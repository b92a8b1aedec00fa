"""What a row of the operation table is made of, and how it runs on dyngraph or on PyTorch."""

import dataclasses
import math

import numpy as np

import dyngraph as dg

FLOATS = ("float16", "bfloat16", "float32", "float64")
DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", *FLOATS)
COMPLEXES = ("complex64", "complex128")
WRITERS = ("__setitem__", "copy_", "fill_", "zero_")
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError)


@dataclasses.dataclass(frozen=True)
class Input:
    """A tensor argument. Without a dtype of its own it takes the one that a test asks for."""

    shape: tuple
    low: float
    high: float
    dtype: str | None = None
    differentiable: bool = False
    ordered: bool = False

    def values(self, dtype, seed):
        """Distinct and not zero where the dtype allows, so that there are no ties and no division by zero."""
        if self.dtype is None and dtype in COMPLEXES:
            imaginary = dataclasses.replace(self, low=-1, high=1).values("float64", seed + 100)
            return np.array(self.values("float64", seed) + 1j * imaginary)
        random, count = np.random.RandomState(seed), math.prod(self.shape)
        ranks = np.arange(count) if self.ordered else random.permutation(count)
        if self.dtype is not None:
            values = self.low + ranks % (self.high - self.low)
        elif dtype in FLOATS:
            values = self.low + (self.high - self.low) * (ranks + random.uniform(0.3, 0.7, count)) / max(count, 1)
        elif dtype == "bool":
            values = ranks % 2
        else:
            values = ranks + 1 if self.low >= 0 or dtype == "uint8" else (ranks + 1) * (-1) ** ranks
        return np.array(values.reshape(self.shape), self.dtype or ("float64" if dtype in FLOATS else dtype))


def X(*shape, low=-2, high=2):
    return Input(shape, low, high, differentiable=True)


def Positive(*shape):
    return X(*shape, low=0.5, high=2.5)


def Constant(*shape, low=0.5, high=2.5, ordered=False):
    return Input(shape, low, high, ordered=ordered)


def Index(*shape, below):
    return Input(shape, 0, below, "int64")


def Mask(*shape):
    return Input(shape, 0, 2, "bool")


def substituted(value, replace):
    """The arguments, with each `Input` among them replaced."""
    if isinstance(value, Input):
        return replace(value)
    if isinstance(value, dict):
        return {key: substituted(item, replace) for key, item in value.items()}
    return type(value)(substituted(item, replace) for item in value) if isinstance(value, list | tuple) else value


class Row:
    """A call. The name is a function's, a method's or both, or starts with `F.`. Optional tensors go by keyword."""

    def __init__(self, name, *args, oracle=None, only=None, **kwargs):
        self.name, self.args, self.kwargs = name, args, kwargs
        self.oracle = oracle  # stands in for a function that PyTorch lacks
        self.only = only  # the only dtypes for which the call makes sense, the first being the usual
        self.inputs = []
        substituted((args, kwargs), self.inputs.append)

    @property
    def dtype(self):
        return self.only[0] if self.only else "float64"

    def forms(self, library, suffix=""):
        name = self.name.removeprefix("F.")
        owners = [library.nn.functional] if name != self.name else [library, library.Tensor]
        owners = owners[-1:] if name.startswith("__") else owners
        found = [getattr(owner, name + suffix, None) for owner in owners]
        if name == "where" and found[-1] is not None:
            found[-1] = lambda condition, input, other: library.Tensor.where(input, condition, other)
        if name == "polygamma" and found[-1] is not None:
            found[-1] = None if suffix else lambda n, input: library.Tensor.polygamma(input, n)
        return [form for form in found if callable(form) and not isinstance(form, type)]

    def arrays(self, dtype=None, shapes=None):
        shapes = shapes or [each.shape for each in self.inputs]
        resized = [dataclasses.replace(each, shape=shape) for each, shape in zip(self.inputs, shapes, strict=True)]
        return [each.values(dtype or self.dtype, seed) for seed, each in enumerate(resized)]

    def tensors(self, library, arrays, device, dtype=None):
        dtype = dtype or self.dtype
        return [
            library.tensor(array, device=device)
            .to(getattr(library, each.dtype or dtype))
            .requires_grad_(each.differentiable and dtype in FLOATS + COMPLEXES)
            for each, array in zip(self.inputs, arrays, strict=True)
        ]

    def call(self, library, tensors, form=None):
        """The results as a list."""
        if form is None:
            form = self.oracle if library is not dg and self.oracle else self.forms(library)[0]
        remaining = iter(tensors)
        args, kwargs = substituted((self.args, self.kwargs), lambda _: next(remaining))
        if "dtype" in kwargs:
            kwargs["dtype"] = getattr(library, kwargs["dtype"])
        if self.name in WRITERS and args[0] is not None:
            args = (args[0].clone(), *args[1:])
        result = form(*args, **kwargs)
        if result is None:
            return [args[0]]
        return list(result) if isinstance(result, tuple) else [result]


def host(tensor):
    tensor = tensor.detach().cpu().clone()  # which settles what PyTorch leaves for later: conjugates, and zeros
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy().copy()


def dtype_name(tensor):
    return str(tensor.dtype).split(".")[1]


def weights_for(library, tensor, seed=0):
    """Eighths, which every floating-point dtype holds exactly."""
    real, imaginary = np.random.RandomState(seed).randint(1, 12, (2, *tensor.shape)) / 8
    values = np.array(real - 1j * imaginary if tensor.is_complex() else real)
    return library.tensor(values, device=tensor.device).to(tensor.dtype)


def gradients(library, results, tensors, create_graph=False):
    """The gradient of a weighted sum of the results for each tensor that requires one."""
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    outputs = [result for result in results if getattr(result, "requires_grad", False)]
    if not outputs:
        return [library.zeros_like(leaf) for leaf in leaves]
    seeds = [weights_for(library, output, seed) for seed, output in enumerate(outputs)]
    return list(library.autograd.grad(outputs, leaves, seeds, create_graph=create_graph, materialize_grads=True))


def outcome(library, row, tensors, form=None):
    """The results, and then the gradients."""
    results = row.call(library, tensors, form)
    return results + gradients(library, results, tensors)


TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "float64": 1e-10}


def assert_same(found, expected, note="", *, dtypes=True, tolerance=None):
    assert len(found) == len(expected), note
    for place, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        where = f"{note}, item {place}"
        if not isinstance(ours, dg.Tensor):
            assert ours == theirs, where
            continue
        assert tuple(ours.shape) == tuple(theirs.shape), where
        assert not dtypes or dtype_name(ours) == dtype_name(theirs), where
        a, b = host(ours), host(theirs)
        if ours.is_floating_point() or ours.is_complex():
            bound = tolerance or TOLERANCES[ours.dtype.to_real().name]
            scale = min(np.abs(b[np.isfinite(b)]).max(initial=1), 100)
            np.testing.assert_allclose(a, b, rtol=bound, atol=bound * scale, err_msg=where)
        else:
            np.testing.assert_array_equal(a, b, err_msg=where)
