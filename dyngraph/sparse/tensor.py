"""The class of sparse tensors: a pattern and dense values, behind a shell that has only the shape and the dtype.

The shell is an expanded tensor of the meta device, so code that misses the dispatch can neither read it, write it nor
mix it with real tensors. Autograd knows only the values. So a gradient has the pattern of its tensor.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from .._core import (
    AS_PLAIN_TENSORS,
    NAMESPACES,
    DType,
    Size,
    Tensor,
    TensorLayout,
    as_dtype,
    can_cast,
    empty,
    is_grad_enabled,
    is_recording,
    is_tracked,
    searchsorted,
    where,
    wrap_as_class,
)
from .pattern import Pattern, in_order

_Function = TypeVar("_Function", bound=Callable[..., Any])

STRIDED, COO, CSR, CSC = TensorLayout
INT64 = as_dtype("int64")
# The dimension by which a layout groups its entries.
COMPRESSED_DIM = {CSR: 0, CSC: 1}
NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
HANDLERS: dict[Any, Callable[..., Any]] = {}


def implements(*functions: Any) -> Callable[[_Function], _Function]:
    """Decorator: what these operations do if an argument is sparse."""

    def register(handler: _Function) -> _Function:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def getter(name: str) -> Any:
    """What a handler is given for a property of `Tensor`."""
    return vars(Tensor)[name].__get__


def setter(name: str) -> Any:
    return vars(Tensor)[name].__set__


def unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(f"{what}; to_dense() gives a dense copy, if that fits in memory")


class SparseTensor(Tensor):
    """A tensor that stores only some of its elements. The others are zero."""

    __slots__ = "form", "index_dtype", "pattern", "stored", "whole_shape"
    form: TensorLayout
    index_dtype: DType  # in which a compressed layout shows its indices
    pattern: Pattern
    stored: Tensor  # the values, of shape (entries, *dense dimensions)
    whole_shape: Size

    def __new__(cls, *arguments: Any, **named: Any) -> "SparseTensor":
        raise TypeError("a sparse tensor comes from sparse_coo_tensor, sparse_csr_tensor or to_sparse")

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (handler := HANDLERS.get(func)) is None:
            named = getattr(func, "__self__", func)
            raise unsupported(f"{getattr(named, 'fget', named).__name__}: not supported for sparse tensors")
        if not kwargs:
            return handler(*args)
        options = {NUMPY_KEYWORDS.get(name, name): value for name, value in kwargs.items()}
        out = options.pop("out", None)
        return handler(*args, **options) if out is None else _deliver(func.__name__, handler(*args, **options), out)

    @property
    def layout(self) -> TensorLayout:
        return self.form

    @property
    def shape(self) -> Size:
        return self.whole_shape

    @property
    def is_sparse(self) -> bool:
        return self.form is COO

    @property
    def is_sparse_csr(self) -> bool:
        return self.form is CSR

    def as_subclass(self, cls: type[Tensor]) -> Any:
        raise unsupported("as_subclass: not supported for sparse tensors")

    def like(self, values: Tensor, pattern: Pattern | None = None) -> "SparseTensor":
        """A tensor of this layout with other values, and perhaps another pattern."""
        return make_sparse(self.form, pattern or self.pattern, values, self.index_dtype)

    def set_entries(self, pattern: Pattern, values: Tensor) -> None:
        """Become the tensor with these entries."""
        if self.form is not COO and (order := pattern.compressed(COMPRESSED_DIM[self.form]).order) is not None:
            pattern, values = Pattern(in_order(pattern.indices, order, 1), pattern.sizes), in_order(values, order)
        self.pattern, self.stored, self.whole_shape = pattern, values, Size((*pattern.sizes, *values.shape[1:]))
        self._share(empty((), dtype=values.dtype, device="meta").expand(self.whole_shape))


def make_sparse(layout: TensorLayout, pattern: Pattern, values: Tensor, index_dtype: DType = INT64) -> SparseTensor:
    """Nothing is checked, and `values` has to be an object that no one else has."""
    if layout is not COO and len(pattern.sizes) != 2:
        raise NotImplementedError(f"{layout.name} has two sparse dimensions and no batch, got {len(pattern.sizes)}")
    result = Tensor.__new__(SparseTensor)
    result.form, result.index_dtype = layout, index_dtype
    result.set_entries(pattern, values)
    return result


def as_sparse(op: str, value: object) -> SparseTensor:
    if not isinstance(value, SparseTensor):
        found = "a dense tensor" if isinstance(value, Tensor) else type(value).__name__
        raise (RuntimeError if isinstance(value, Tensor) else TypeError)(f"{op}: expected a sparse tensor, got {found}")
    return value


def linked(values: Tensor) -> Tensor:
    """Another object on the same memory, which follows the first in the graph."""
    return values[...] if is_tracked(values) and is_recording() else values.detach()


def plain(x: Tensor) -> Tensor:
    """Contiguous, outside the graph and of no subclass, as kernels and patterns need it."""
    return wrap_as_class(Tensor, x.detach().contiguous(), False)


def added_up(values: Tensor, places: Tensor, count: int) -> Tensor:
    """The totals of the values that go to each of `count` places."""
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, places, values)


def merged(x: SparseTensor) -> tuple[Pattern, Tensor]:
    """The coalesced pattern, and its values."""
    pattern, places = x.pattern.merged()
    return pattern, x.stored if places is None else added_up(x.stored, places, pattern.count)


def per_entry(flags: Tensor, values: Tensor) -> Tensor:
    """A vector, shaped to broadcast over the dense dimensions of `values`."""
    return flags.view(len(flags), *[1] * (values.ndim - 1))


def values_at(x: Tensor, pattern: Pattern) -> Tensor:
    """The elements of a dense or sparse tensor at each entry of a pattern."""
    if not isinstance(x, SparseTensor):
        return x[tuple(pattern.indices)] if pattern.sizes else x.expand(pattern.count, *x.shape)
    if x.pattern.sizes != pattern.sizes:
        raise RuntimeError(f"sparse dimensions of sizes {x.pattern.sizes} and {pattern.sizes} do not fit together")
    own, values = merged(x)
    if own is pattern:
        return linked(values)
    if not own.count:
        return added_up(values, own.keys, pattern.count)
    keys, wanted = own.keys, pattern.keys
    places = searchsorted(keys, wanted).clamp(max=own.count - 1)
    return where(per_entry(keys[places] == wanted, values), values[places], values.new_zeros(()))


def as_gradient(x: SparseTensor, of_values: Tensor) -> SparseTensor:
    """The gradient of `x`, from that of its values. Entries at one place all have that place's whole gradient."""
    pattern, places = x.pattern.merged()
    if places is None or pattern.count == x.pattern.count:
        return x.like(of_values, pattern if places is None else None)
    return x.like(of_values.new_zeros(pattern.count, *of_values.shape[1:]).index_copy(0, places, of_values), pattern)


def replace_entries(op: str, x: SparseTensor, pattern: Pattern, values: Tensor) -> SparseTensor:
    """An in-place change. Tensors that share the values see it only if the pattern stays."""
    old = x.stored
    if pattern.matches(x.pattern) and values.shape == old.shape:
        old.copy_(values)
    elif not old.requires_grad or (is_grad_enabled() and not old.is_leaf):
        x.set_entries(pattern, values.to(old.dtype, copy=True))
    elif is_grad_enabled():
        raise RuntimeError(f"{op}: a leaf that requires a gradient cannot be changed in place; use no_grad()")
    else:
        assign_data(x, make_sparse(x.form, pattern, values.to(old.dtype, copy=True)))
    return x


def without_duplicates(x: SparseTensor) -> tuple[Pattern, Tensor]:
    """What a leaf keeps, since an optimizer would move each duplicate by the whole step."""
    return merged(x) if x.pattern.merged()[0].count < x.pattern.count else (x.pattern, x.stored)


@implements(setter("data"))
def assign_data(x: SparseTensor, source: Tensor) -> None:
    source = as_sparse("data", source)
    if source.form is not x.form:
        raise RuntimeError(f"data: a {x.form.name} tensor cannot take a {source.form.name} one")
    if x.stored.requires_grad:
        pattern, values = without_duplicates(source)
        source = source.like(values.detach(), pattern)
    grad = x.grad if source.pattern is not x.pattern and source.shape == x.shape else None
    x.stored.data = source.stored
    if source.shape != x.shape:
        x.stored.grad = None
    x.set_entries(source.pattern, x.stored)
    if grad is not None:
        x.grad = grad.to(x.device, x.dtype)


def _deliver(op: str, result: Tensor, out: Tensor) -> Tensor:
    if result.layout is not out.layout:
        raise RuntimeError(f"{op}: a {result.layout.name} result cannot be stored in a {out.layout.name} out=")
    if result.requires_grad or (out.requires_grad and is_grad_enabled()):
        raise RuntimeError(f"{op}: out= cannot be used with tensors that require a gradient")
    if not can_cast(result.dtype, out.dtype):
        raise RuntimeError(f"{op}: a {result.dtype.name} result cannot be stored in a {out.dtype.name} tensor")
    if isinstance(out, SparseTensor):
        if isinstance(result, SparseTensor) and is_tracked(result.stored):
            raise NotImplementedError(f"{op}: a sparse out= cannot take a result that has a tangent")
        out.data = result.to(out.dtype, copy=True)
        return out
    return result.mul(True, out=out)


def _of_shell(function: Callable[..., Any]) -> None:
    @implements(function)
    def ask(*args: Any, **kwargs: Any) -> Any:
        with AS_PLAIN_TENSORS:
            return function(*args, **kwargs)


def _of_values(function: Callable[..., Any]) -> None:
    implements(function)(lambda x, *args, **kwargs: function(x.stored, *args, **kwargs))


for _name in [
    "size",
    "dim",
    "numel",
    "element_size",
    "is_floating_point",
    "is_complex",
    "is_signed",
    "is_same_size",
    "__len__",
]:
    _of_shell(getattr(Tensor, _name))
for _name in "numel", "is_floating_point", "result_type":
    _of_shell(NAMESPACES["dyngraph"][_name])
for _name in ["shape", "ndim", "dtype", "itemsize", "_base", "is_nested", "is_quantized"]:
    _of_shell(getter(_name))
for _name in ["retain_grad", "get_device", "is_pinned", "new_tensor", "new_ones", "new_full"]:
    _of_values(getattr(Tensor, _name))
for _name in [
    "device",
    "is_cuda",
    "is_cpu",
    "is_meta",
    "is_mps",
    "is_xpu",
    "requires_grad",
    "is_leaf",
    "grad_fn",
    "retains_grad",
    "_version",
    "_cdata",
]:
    _of_values(getter(_name))
