"""Batches of sequences of different lengths: padded to one length, or packed without padding."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..._core import Tensor, as_tensor_operand, cat
from ..._core import make_tensor as tensor
from ..packed_sequence import PackedSequence, invert_permutation, step_sizes

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack (T, N, ...), or (N, T, ...) with `batch_first`. Unless `enforce_sorted` is False, no length may rise."""
    op = "pack_padded_sequence"
    if as_tensor_operand(op, input).ndim < 2:
        raise RuntimeError(f"{op}: expected at least 2 dimensions, got shape {tuple(input.shape)}")
    batch, steps = input.shape[:2] if batch_first else input.shape[1::-1]
    given = lengths.tolist() if isinstance(lengths, Tensor) else [int(length) for length in lengths]
    counts = np.array(given, np.int64)
    if counts.shape != (batch,) or not batch or counts.min() <= 0 or counts.max() > steps or (counts != given).any():
        raise RuntimeError(f"{op}: expected {batch} whole lengths, at least one, from 1 to {steps}, got {given}")
    if enforce_sorted and (counts[1:] > counts[:-1]).any():
        raise RuntimeError(f"{op}: the lengths {given} are not in decreasing order; pass enforce_sorted=False")
    order = np.argsort(-counts, kind="stable")
    present = np.arange(counts.max())[:, None] < counts[order]
    step, place = present.nonzero()
    rows = order[place] * steps + step if batch_first else step * batch + order[place]
    data = input.flatten(0, 1).index_select(0, tensor(rows, device=input.device))
    orders = () if enforce_sorted else (tensor(each, device=input.device) for each in (order, np.argsort(order)))
    return PackedSequence(data, tensor(present.sum(1), device="cpu"), *orders)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: the padded batch, in the original order, and the lengths on the CPU."""
    op = "pad_packed_sequence"
    if not isinstance(sequence, PackedSequence):
        raise TypeError(f"{op}: expected a PackedSequence, got {type(sequence).__name__}")
    data, sizes = sequence.data, step_sizes(op, sequence)
    if total_length is not None and total_length < len(sizes):
        raise ValueError(f"{op}: total_length {total_length} is less than the longest sequence's {len(sizes)}")
    present = np.arange(sizes[0]) < np.pad(sizes, (0, (total_length or len(sizes)) - len(sizes)))[:, None]
    # Every gap reads one row of padding, which is put after the data.
    rows = np.full(present.shape, len(data))
    rows[present] = np.arange(len(data))
    lengths = present.sum(0)
    if sequence.unsorted_indices is not None:
        order = sequence.unsorted_indices.tolist()
        rows, lengths = rows[:, order], lengths[order]
    rows = rows.T if batch_first else rows
    source = cat([data, data.new_full((1, *data.shape[1:]), padding_value)])
    padded = source.index_select(0, tensor(rows.ravel(), device=data.device)).unflatten(0, rows.shape)
    return padded, tensor(lengths, device="cpu")


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack tensors of (length, ...) as (T, N, ...), or (N, T, ...) with `batch_first`, where T is the longest."""
    op = "pad_sequence"
    parts = [as_tensor_operand(op, each) for each in sequences]
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"{op}: padding_side must be 'left' or 'right', got {padding_side!r}")
    if not parts or any(not part.ndim or part.shape[1:] != parts[0].shape[1:] for part in parts):
        shapes = [tuple(part.shape) for part in parts]
        raise RuntimeError(f"{op}: expected one or more tensors that differ only in length, got shapes {shapes}")
    first, longest = parts[0], max(map(len, parts))
    padding = first.new_full((longest, *first.shape[1:]), padding_value)
    pieces: list[Tensor] = []
    for part in parts:
        pair = part.to(first.dtype), padding[len(part) :]
        pieces += pair if padding_side == "right" else pair[::-1]
    padded = cat(pieces).unflatten(0, (len(parts), longest))
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence` with padding on the right."""
    op = "unpad_sequence"
    parts = as_tensor_operand(op, padded_sequences).unbind(0 if batch_first else 1)
    counts = lengths.tolist() if isinstance(lengths, Tensor) else list(lengths)
    if len(counts) != len(parts) or not all(0 <= count <= len(parts[0]) for count in counts):
        raise RuntimeError(f"{op}: the lengths {counts} do not fit a batch of shape {tuple(padded_sequences.shape)}")
    return [part[:count].clone() for part, count in zip(parts, counts, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack tensors of (length, ...)."""
    return pack_padded_sequence(pad_sequence(sequences, True), [len(each) for each in sequences], True, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences, True), True)
