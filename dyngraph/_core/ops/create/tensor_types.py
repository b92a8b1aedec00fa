"""Questions about a tensor's type: the limits of dtypes, and the classes such as `FloatTensor` of older programs."""

from typing import Any, overload

from ...dtypes import ALL_DTYPES, DType, as_dtype, get_default_dtype, set_default_dtype
from ...signatures import DeviceLike, DTypeLike, TensorLayout
from ...tensor import Tensor, install
from ..define import op
from ..define.checks import Operand, as_tensor_operand
from ..pointwise.arithmetic import add
from .constructors import set_default_device
from .factories import empty, legacy_tensor
from .limits import FLOAT_FORMATS, integer_range


class _Limits:
    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value}' for name, value in vars(self).items())})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and vars(self) == vars(other)


class finfo(_Limits):
    """The limits of a floating-point dtype, or of the default one."""

    def __init__(self, type: DTypeLike = None) -> None:
        dtype = get_default_dtype() if type is None else as_dtype(type, "finfo").to_real()
        if not dtype.is_floating_point:
            raise TypeError(f"finfo: expected a floating-point dtype, got {dtype.name}; use iinfo")
        form = FLOAT_FORMATS[dtype]
        self.dtype = dtype.name
        self.bits = 8 * dtype.itemsize
        self.eps = form.eps
        self.max = form.largest
        self.min = -self.max
        self.tiny = self.smallest_normal = form.smallest_normal
        self.resolution = 10.0**-form.digits


class iinfo(_Limits):
    """The limits of an integer dtype."""

    def __init__(self, type: DTypeLike) -> None:
        dtype = as_dtype(type, "iinfo")
        if not dtype.element.integers or dtype.name == "bool":
            raise TypeError(f"iinfo: expected an integer dtype, got {dtype.name}")
        self.dtype = dtype.name
        self.bits = 8 * dtype.itemsize
        self.min, end = integer_range(dtype)
        self.max = end - 1


class TensorType(type):
    """A dtype and a kind of device. Calling it makes a plain `Tensor`, and `isinstance` looks at those two."""

    dtype: DType
    is_cuda: bool

    def __call__(cls, *arguments: Any, device: DeviceLike = None) -> Tensor:
        usual = "cuda" if cls.is_cuda else "cpu"
        result = legacy_tensor(cls.__name__, arguments, cls.dtype, usual if device is None else device)
        if result.is_cuda != cls.is_cuda:
            raise RuntimeError(f"{cls.__name__}: expected a {usual} device, got {device}")
        return result

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype and instance.is_cuda == cls.is_cuda


# By their names below the package, such as "cuda.FloatTensor".
TENSOR_TYPES = {
    f"{place}{dtype.element.title}Tensor": TensorType(
        f"{dtype.element.title}Tensor",
        (),
        {"dtype": dtype, "is_cuda": bool(place), "__module__": f"dyngraph.{place}".rstrip(".")},
    )
    for dtype in ALL_DTYPES
    for place in ("", "cuda.")
}


def _named_type(op: str, dotted: str) -> TensorType:
    package, _, name = dotted.partition(".")
    if package not in ("dyngraph", "torch") or name not in TENSOR_TYPES:
        raise ValueError(f"{op}: {dotted!r} is not the name of a tensor type")
    return TENSOR_TYPES[name]


def set_default_tensor_type(t: TensorType | str) -> None:
    """Set the default dtype and device to those of a class such as `DoubleTensor`, or of its dotted name."""
    op = "set_default_tensor_type"
    kind = _named_type(op, t) if isinstance(t, str) else t
    if not isinstance(kind, TensorType) or not kind.dtype.is_floating_point:
        raise TypeError(f"{op}: expected a floating-point tensor type, got {t!r}")
    set_default_device("cuda" if kind.is_cuda else "cpu")
    set_default_dtype(kind.dtype)


@overload
def _type(self: Tensor, dtype: None = None, non_blocking: bool = False) -> str: ...
@overload
def _type(self: Tensor, dtype: DType | str | type, non_blocking: bool = False) -> Tensor: ...
@op(name="type", at="Tensor")
def _type(self: Tensor, dtype: DTypeLike = None, non_blocking: bool = False) -> Tensor | str:
    """The tensor as a dtype, as a class such as `FloatTensor`, or as its name. With no argument, that name."""
    if dtype is None:
        place = "" if self.is_cpu else f"{self.device.type}."
        return f"{Tensor.__module__.partition('.')[0]}.{place}{self.dtype.element.title}Tensor"
    if dtype is Tensor:
        return self.to("cpu", get_default_dtype(), non_blocking=non_blocking)
    if isinstance(dtype, str) and dtype.endswith("Tensor"):
        dtype = _named_type("type", dtype)
    if not isinstance(dtype, TensorType):
        return self.to(dtype=as_dtype(dtype, "type"), non_blocking=non_blocking)
    device = None if dtype.is_cuda == self.is_cuda else "cuda" if dtype.is_cuda else "cpu"
    return self.to(device=device, dtype=dtype.dtype, non_blocking=non_blocking)


@op(at="dyngraph")
def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is one of the four floating-point types."""
    return as_tensor_operand("is_floating_point", input).is_floating_point()


@op(at="dyngraph")
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex64 or complex128."""
    return as_tensor_operand("is_complex", input).dtype.is_complex


@op(at="dyngraph")
def numel(input: Tensor) -> int:
    """The number of elements."""
    return as_tensor_operand("numel", input).numel()


@op
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative values."""
    return as_tensor_operand("is_signed", input).dtype.is_signed


@op
def is_inference(input: Tensor) -> bool:
    """False: what `inference_mode` makes is an ordinary tensor, which may be used anywhere."""
    as_tensor_operand("is_inference", input)
    return False


@op
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(as_tensor_operand("is_nonzero", input))


@op
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return as_tensor_operand("is_same_size", input).shape == as_tensor_operand("is_same_size", other).shape


@op
def get_device(input: Tensor) -> int:
    """The index of the CUDA device, or -1 on the CPU."""
    return (input.device.index or 0) if as_tensor_operand("get_device", input).is_cuda else -1


@op(at="dyngraph")
def result_type(tensor: Operand, other: Operand) -> DType:
    """The dtype of `tensor + other`."""
    a, b = (
        empty((0,) if each.ndim else (), dtype=each.dtype, device="cpu") if isinstance(each, Tensor) else each
        for each in (tensor, other)
    )
    return add(a, b).dtype


def can_cast(from_: DTypeLike, to: DTypeLike) -> bool:
    """Whether arithmetic may store such a result in place: only in its own category of dtype, or a higher one."""
    source, target = (as_dtype(each, "can_cast") for each in (from_, to))
    return source.element.category <= target.element.category


@op(at="Tensor", attribute=True)
def itemsize(self: Tensor) -> int:
    """The size of one element in bytes."""
    return self.element_size()


@op(at="Tensor", attribute=True)
def _cdata(self: Tensor) -> int:
    """A number that tells this tensor from all others."""
    return id(self)


@op(at="Tensor")
def _is_view(self: Tensor) -> bool:
    """Whether the tensor has a `_base`."""
    return self._base is not None


install("_grad", property(lambda self: self.grad, lambda self, value: setattr(self, "grad", value)))


@op(at="Tensor", attribute=True)
def nbytes(self: Tensor) -> int:
    """The size of the elements in bytes."""
    return self.numel() * self.element_size()


@op(at="Tensor", attribute=True)
def layout(self: Tensor) -> TensorLayout:
    """`strided`, or one of the sparse layouts."""
    return TensorLayout.strided


def _declare_flag(kind: str, doc: str) -> None:
    def flag(self: Tensor) -> bool:
        return self.device.type == kind

    flag.__doc__ = doc
    op(flag, name=f"is_{kind}", at="Tensor", attribute=True)


_declare_flag("sparse", "Whether the layout is `sparse_coo`.")
_declare_flag("sparse_csr", "Whether the layout is `sparse_csr`.")
for _kind in ("quantized", "nested", "mkldnn"):
    _declare_flag(_kind, f"Whether the tensor is {_kind}, which none is.")
for _kind in ("cpu", "xpu", "mps", "meta", "ipu", "maia", "mtia", "vulkan", "xla"):
    _declare_flag(_kind, f"Whether the device's type is {_kind!r}.")
