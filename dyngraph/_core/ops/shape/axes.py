"""Views that move, add or broadcast dimensions."""

from collections.abc import Callable, Sequence
from typing import Any

from ...layout import broadcast_shapes, normalize_shape
from ...signatures import Shape
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand


@op(at="Tensor")
def view_as(self: Tensor, other: Tensor) -> Tensor:
    """`view` in another tensor's shape."""
    return self.view(as_tensor_operand("view_as", other).shape)


@op(at="Tensor")
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    """`reshape` to another tensor's shape."""
    return self.reshape(as_tensor_operand("reshape_as", other).shape)


@op(at="Tensor")
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    """`expand` to another tensor's shape."""
    return self.expand(as_tensor_operand("expand_as", other).shape)


@op
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """`expand`, as a function."""
    return as_tensor_operand("broadcast_to", input).expand(size)


@op(at="Tensor")
def sum_to_size(self: Tensor, *size: Shape) -> Tensor:
    """Add up along the dimensions that a tensor of this size would be broadcast along."""
    shape = normalize_shape("sum_to_size", size)
    padded = (1,) * (self.ndim - len(shape)) + shape
    if len(shape) > self.ndim or any(new not in (1, old) for new, old in zip(padded, self.shape, strict=True)):
        raise RuntimeError(f"sum_to_size: size {shape} does not broadcast to {tuple(self.shape)}")
    dims = [dim for dim in range(self.ndim) if padded[dim] != self.size(dim) or dim < self.ndim - len(shape)]
    return self.sum(dims).view(shape) if dims or not shape else self


@op(in_place="layout")
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, by NumPy's name."""
    return as_tensor_operand("swapaxes", input).transpose(axis0, axis1)


@op(in_place="layout")
def swapdims(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """`transpose`, by another name."""
    return as_tensor_operand("swapdims", input).transpose(dim0, dim1)


@op
def adjoint(input: Tensor) -> Tensor:
    """The conjugate with its last two dimensions swapped. For a real tensor that is a view."""
    return input.conj().mT if as_tensor_operand("adjoint", input).ndim else input.conj()


@op(name="mH", at="Tensor", attribute=True)
def _adjoint(self: Tensor) -> Tensor:
    """The conjugate with its last two dimensions swapped. For a real tensor that is a view."""
    return adjoint(self)


@op(name="H", at="Tensor", attribute=True)
def _hermitian(self: Tensor) -> Tensor:
    """The conjugate transpose of a matrix."""
    return self.conj().t()


@op
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector; a view if the input is contiguous."""
    return as_tensor_operand("ravel", input).contiguous().view(-1)


def _unpacked(op: str, given: tuple[Any, ...]) -> list[Tensor]:
    """Tensors that come one by one or as one sequence."""
    return as_tensor_list(op, given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given)


@op(at="dyngraph")
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors in the shape that they broadcast to."""
    shape = broadcast_shapes(*(as_tensor_operand("broadcast_tensors", each).shape for each in tensors))
    return tuple(each.expand(shape) for each in tensors)


@op(at="dyngraph")
def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views in which each vector runs along a dimension of its own. "xy" swaps the first two; the default is "ij"."""
    vectors = _unpacked("meshgrid", tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}")
    if len({(each.dtype, each.device) for each in vectors}) != 1 or any(each.ndim > 1 for each in vectors):
        found = [(each.dtype.name, str(each.device), tuple(each.shape)) for each in vectors]
        raise RuntimeError(f"meshgrid: expected vectors of one dtype on one device, got {found}")
    dims, shape = list(range(len(vectors))), [each.numel() for each in vectors]
    if indexing == "xy":
        dims[:2], shape[:2] = dims[1::-1], shape[1::-1]
    ones = (1,) * (len(dims) - 1)
    return tuple([each.reshape(shape[dim], *ones[dim:]).expand(shape) for dim, each in zip(dims, vectors, strict=True)])


def pad_rank(input: Tensor, rank: int) -> Tensor:
    """A vector becomes a row, and a matrix gets a last dimension."""
    while input.ndim < rank:
        input = input.unsqueeze(2 if input.ndim == 2 else 0)
    return input


def _at_least(rank: int) -> Callable[..., Any]:
    def at_least(*tensors: Tensor | Sequence[Tensor]) -> Any:
        results = tuple(pad_rank(each, rank) for each in _unpacked(at_least.__name__, tensors))
        return results[0] if len(tensors) == 1 and isinstance(tensors[0], Tensor) else results

    at_least.__name__ = at_least.__qualname__ = f"atleast_{rank}d"
    at_least.__doc__ = f"Each tensor, or a view of it with dimensions of size 1 added until it has {rank}."
    return op(at_least, at="dyngraph")


atleast_1d, atleast_2d, atleast_3d = _at_least(1), _at_least(2), _at_least(3)


@op(at="dyngraph")
def detach(input: Tensor) -> Tensor:
    """A tensor on the same memory, outside the graph."""
    return as_tensor_operand("detach", input).detach()


def as_tensor_list(op: str, given: Sequence[Any]) -> list[Tensor]:
    if not isinstance(given, tuple | list):
        raise TypeError(f"{op}: expected a sequence of tensors, got {type(given).__name__}")
    return [as_tensor_operand(op, item) for item in given]
