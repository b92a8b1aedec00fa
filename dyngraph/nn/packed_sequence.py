"""Sequences of different lengths, as the recurrent layers take them."""

from typing import Any, NamedTuple, Self

from .._core import Tensor, as_tensor_operand


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


def _conversion(name: str) -> Any:
    def convert(self: "PackedSequence", *arguments: Any, **options: Any) -> "PackedSequence":
        data = getattr(self.data, name)(*arguments, **options)
        orders = (None if order is None else order.to(data.device) for order in self[2:])
        return type(self)(data, self.batch_sizes, *orders)

    convert.__name__ = name
    convert.__doc__ = f"`Tensor.{name}` of the data. The indices follow it to its device."
    return convert


class PackedSequence(_Fields):
    """The first elements of all sequences, longest sequence first; then their second elements; and so on.

    `batch_sizes`, always on the CPU, counts the sequences at each step. `sorted_indices` says which of the original
    sequences stands at each place, and `unsorted_indices` is its inverse; both are None if the order was kept.
    """

    __slots__ = ()
    __module__ = "dyngraph.nn.utils.rnn"  # Its public place, which files name.

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if not as_tensor_operand("PackedSequence", batch_sizes).is_cpu:
            raise ValueError(f"PackedSequence: batch_sizes must be on the CPU, got {batch_sizes.device}")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    to, cpu, cuda, pin_memory = map(_conversion, ("to", "cpu", "cuda", "pin_memory"))
    double, float, half = map(_conversion, ("double", "float", "half"))
    long, int, short, char, byte = map(_conversion, ("long", "int", "short", "char", "byte"))

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on a GPU."""
        return self.data.is_cuda

    def is_pinned(self) -> bool:
        """Whether the data is in pinned memory."""
        return self.data.is_pinned()


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The indices that undo a permutation."""
    return None if permutation is None else permutation.argsort()


def step_sizes(op: str, sequence: PackedSequence) -> list[int]:
    """The batch sizes, checked against the data."""
    sizes: list[int] = sequence.batch_sizes.tolist()
    if not sizes or sizes != sorted(sizes, reverse=True) or sizes[-1] <= 0 or sum(sizes) != len(sequence.data):
        raise RuntimeError(
            f"{op}: batch_sizes must be positive, never rise, and add up to the {len(sequence.data)} rows of the data, "
            f"got {sizes}"
        )
    return sizes
