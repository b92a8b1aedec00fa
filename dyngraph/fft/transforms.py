"""The transforms. Each is a sequence of linear maps along one dimension, whose gradients are their adjoints."""

import operator
from collections.abc import Sequence

from .._core import Shape, Tensor, cat, floated, normalize_dim, op, view_as_complex, view_as_real, with_gradient
from .libraries import call

ADJOINTS = {"fft": "ifft", "ifft": "fft", "rfft": "irfft", "irfft": "rfft"}
# The power of the length that divides a forward transform. Its inverse takes the rest.
POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def as_signal(op: str, value: object) -> Tensor:
    signal = floated(op, value)
    if signal.element_size() < 4:
        raise RuntimeError(f"{op}: not defined for {signal.dtype.name}; cast to float32, or use autocast")
    return signal


def resized(x: Tensor, dim: int, size: int) -> Tensor:
    """Cut at the end of a dimension, or padded there with zeros."""
    missing = size - x.size(dim)
    if missing <= 0:
        return x.narrow(dim, 0, size) if missing else x
    shape = list(x.shape)
    shape[dim] = missing
    return cat([x, x.new_zeros(shape)], dim)


def _inner_bins_times(factor: float, spectrum: Tensor, dim: int, n: int) -> Tensor:
    """In half a spectrum, all bins but the zero and Nyquist frequencies also stand for their mirror images."""
    parts = view_as_real(spectrum)
    # Along the last dimension both parts get a factor, since a broadcast would go in runs of two.
    factors = parts.new_ones(n // 2 + 1, *([2] if dim == spectrum.ndim - 1 else [1] * (spectrum.ndim - dim)))
    factors[1 : (n + 1) // 2] = factor
    return view_as_complex((parts * factors).contiguous())


def _along(op: str, routine: str, x: Tensor, dim: int, n: int, power: float) -> Tensor:
    def adjoint(g: Tensor) -> Tensor:
        if routine == "rfft":
            g = _inner_bins_times(0.5, g, dim, n)
        g = _along(op, ADJOINTS[routine], g, dim, n, power)
        return _inner_bins_times(2, g, dim, n) if routine == "irfft" else g

    return with_gradient(op, call(op, routine, x, dim, n, power), x, adjoint)


def _integers(values: Shape) -> list[int]:
    return [operator.index(each) for each in (values if isinstance(values, Sequence) else [values])]


def _lengths(op: str, x: Tensor, s: Shape | None, dim: Shape | None, halved: bool) -> dict[int, int]:
    """The length of the signal in each dimension to transform. If `halved`, the last holds half a spectrum."""
    sizes = None if s is None else _integers(s)
    if dim is None:
        if sizes is not None and len(sizes) > x.ndim:
            raise RuntimeError(f"{op}: s={s} has more lengths than shape {tuple(x.shape)} has dimensions")
        dim = range(-(x.ndim if sizes is None else len(sizes)), 0)
    dims = [normalize_dim(op, each, x.ndim) for each in _integers(dim)]
    if dims and not x.ndim:
        raise IndexError(f"{op}: a 0-d tensor has no dimension to transform")
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"{op}: the dimensions must be unique, got {dim}")
    if sizes is not None and len(sizes) != len(dims):
        raise RuntimeError(f"{op}: s and dim must have the same length, got {s} and {dim}")
    lengths = {}
    for d, n in zip(dims, sizes or [-1] * len(dims), strict=True):
        if n == -1:
            n = 2 * (x.size(d) - 1) if halved and d == dims[-1] else x.size(d)
        lengths[d] = _checked_length(op, n)
    return lengths


def _checked_length(op: str, n: int) -> int:
    if n < 1:
        raise RuntimeError(f"{op}: the number of points must be at least 1, got {n}")
    return n


def transform(op: str, kind: str, input: Tensor, s: Shape | None, dim: Shape | None, norm: str | None) -> Tensor:
    """`kind` names the transform of the last dimension. The others have the complex one of the same direction."""
    x = as_signal(op, input)
    if norm not in POWERS:
        raise RuntimeError(f"{op}: norm must be 'backward', 'ortho' or 'forward', got {norm!r}")
    power = 1 - POWERS[norm] if kind.startswith("i") else POWERS[norm]
    from_real, to_real = kind in ("rfft", "ihfft"), kind in ("irfft", "hfft")
    if from_real and x.is_complex():
        raise RuntimeError(f"{op}: expected a real tensor, got {x.dtype.name}")
    lengths = _lengths(op, x, s, dim, to_real)
    if not lengths:
        if from_real or to_real:
            raise RuntimeError(f"{op}: expected at least one dimension to transform")
        return x.to(x.dtype.to_complex(), copy=True)
    *others, last = lengths
    for d, n in lengths.items():
        x = resized(x, d, n // 2 + 1 if to_real and d == last else n)

    # The Hermitian transforms are the real ones with the spectrum conjugated.
    if from_real:
        x = _along(op, "rfft", x, last, lengths[last], power)
        x = x.conj() if kind == "ihfft" else x
    else:
        x = x.to(x.dtype.to_complex())
    for d in reversed(others if from_real or to_real else lengths):
        x = _along(op, "ifft" if kind.startswith("i") else "fft", x, d, lengths[d], power)
    if to_real:
        x = _along(op, "irfft", x.conj() if kind == "hfft" else x, last, lengths[last], power)
    return x


def _declare(kind: str, doc: str) -> None:
    def one(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
        """Along `dim`, for a signal of `n` points: the input is cut or padded with zeros to fit."""
        if n is None and norm is None and kind in ("fft", "ifft", "rfft"):
            # The commonest calls have nothing to cut, pad or scale.
            x = as_signal(kind, input)
            if x.ndim and x.numel() and x.is_complex() != (kind == "rfft"):
                dim = normalize_dim(kind, operator.index(dim), x.ndim)
                return _along(kind, kind, x, dim, x.size(dim), kind == "ifft")
        s = None if n is None else _checked_length(kind, operator.index(n))
        return transform(kind, kind, input, s, operator.index(dim), norm)

    def two(input: Tensor, s: Shape | None = None, dim: Shape = (-2, -1), norm: str | None = None) -> Tensor:
        """In two dimensions, for a signal of shape `s`."""
        return transform(f"{kind}2", kind, input, s, dim, norm)

    def many(input: Tensor, s: Shape | None = None, dim: Shape | None = None, norm: str | None = None) -> Tensor:
        """In the dimensions `dim`, for a signal of shape `s`. The default is the last `len(s)`, or else all."""
        return transform(f"{kind}n", kind, input, s, dim, norm)

    for suffix, function in ("", one), ("2", two), ("n", many):
        function.__name__ = function.__qualname__ = kind + suffix
        function.__doc__ = f"{doc} {function.__doc__}"
        op(function, at="fft", out=True, autocast="float32", complex=True)


_declare("fft", "The discrete Fourier transform.")
_declare("ifft", "The inverse of `fft`.")
_declare("rfft", "The transform of a real signal, without the negative frequencies of the last dimension.")
_declare("irfft", "The inverse of `rfft`: the real signal with this half of a spectrum.")
_declare("hfft", "The real spectrum of a Hermitian signal, from half of that signal.")
_declare("ihfft", "The inverse of `hfft`: half of the Hermitian signal with this real spectrum.")
