"""Whole Jacobians and Hessians: one derivative under `vmap`, for all unit vectors."""

import functools
from collections.abc import Sequence
from typing import Any

from .._core import Tensor, cat
from .._pytree import TreeSpec, tree_map
from ..autograd.batched import run_in_chunks, unit_vectors
from .arguments import Argnums, Func, check_chunk_size, check_randomness, choose_arguments, flatten_tensors
from .forward import jvp
from .mapping import vmap
from .reverse import Recording


def _check_real(op: str, tensors: Sequence[Tensor]) -> None:
    for each in tensors:
        if each.is_complex():
            raise RuntimeError(f"{op}: expected real inputs and outputs, got {each.dtype.name}; use view_as_real")


def _nested(blocks: list[list[Tensor]], outputs: TreeSpec, inputs: TreeSpec, argnums: Argnums) -> Any:
    """In the place of each output, its blocks in the structure of the arguments."""
    rows = map(inputs.unflatten, blocks)
    return outputs.unflatten(rows if isinstance(argnums, tuple) else [row[0] for row in rows])


def _pieces(stack: Tensor, likes: Sequence[Tensor]) -> Sequence[Tensor]:
    return [stack] if len(likes) == 1 else stack.split([each.numel() for each in likes])


def _rows(call: Recording, chunk_size: int | None) -> list[Tensor]:
    """For each input, its gradient for every element of the outputs."""
    total = sum([each.numel() for each in call.outputs])
    if total == 1 or chunk_size == 1:
        # Without `vmap`, a backward that cannot be batched works too.
        pulled = [
            call.pull([each[0] for each in unit_vectors(call.op, call.outputs, at, at + 1)]) for at in range(total)
        ]
        chunks = [[each[None] for each in row] for row in pulled]
    else:
        step = chunk_size or total or 1
        units = (unit_vectors(call.op, call.outputs, at, at + step) for at in range(0, total, step))
        chunks = [run_in_chunks(call.op, call.pull, each) for each in units]
    if not chunks:
        return [x.new_zeros(0, *x.shape) for x in call.inputs]
    return chunks[0] if len(chunks) == 1 else [cat(parts) for parts in zip(*chunks, strict=True)]


def jacrev(
    func: Func,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
    _preallocate_and_copy: bool = False,
) -> Func:
    """The function that gives the Jacobian by the arguments at `argnums`, in reverse mode: best for few outputs.

    A block has the output's shape followed by the input's. With `has_aux`, `func` returns `(output, aux)` and the new
    function `(jacobian, aux)`. `chunk_size` rows are computed at a time.
    """
    check_chunk_size("jacrev", chunk_size)

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        of_chosen, primals = choose_arguments("jacrev", func, argnums, args, kwargs)
        call = Recording("jacrev", of_chosen, primals, has_aux)
        _check_real("jacrev", call.inputs + call.outputs)
        columns = [_pieces(rows, call.outputs) for rows in _rows(call, chunk_size)]
        blocks = [
            [column[place].reshape(y.shape + x.shape) for column, x in zip(columns, call.inputs, strict=True)]
            for place, y in enumerate(call.outputs)
        ]
        found = _nested(blocks, call.output_spec, call.input_spec, argnums)
        return (found, call.export(call.aux)) if has_aux else found

    return jacobian


def jacfwd(func: Func, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error") -> Func:
    """Like `jacrev`, but in forward mode: best for few inputs. `randomness` is that of `vmap`."""
    check_randomness("jacfwd", randomness)

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        of_chosen, primals = choose_arguments("jacfwd", func, argnums, args, kwargs)
        inputs, input_spec = flatten_tensors("jacfwd", "arguments to differentiate by", primals)
        _check_real("jacfwd", inputs)

        def push(*units: Tensor) -> tuple[Any, Any]:
            found = jvp(of_chosen, primals, input_spec.unflatten(units), has_aux=has_aux)
            return found[1], found[2:]

        # Under "different" draws the aux differs between the columns, and is that of the first.
        aux_dim = 0 if randomness == "different" else None
        tangents, aux = vmap(push, 0, (0, aux_dim), randomness)(*unit_vectors("jacfwd", inputs))
        stacks, output_spec = flatten_tensors("jacfwd", "function's output", tangents, differentiable=False)
        _check_real("jacfwd", stacks)
        blocks = [
            [
                piece.movedim(0, -1).reshape(stack.shape[1:] + x.shape)
                for piece, x in zip(_pieces(stack, inputs), inputs, strict=True)
            ]
            for stack in stacks
        ]
        found = _nested(blocks, output_spec, input_spec, argnums)
        return (found, aux[0] if aux_dim is None else tree_map(lambda each: each[0], aux[0])) if has_aux else found

    return jacobian


def hessian(func: Func, argnums: Argnums = 0) -> Func:
    """The function that gives the second derivatives, with a block for each pair of the arguments at `argnums`."""
    return jacrev(jacrev(func, argnums), argnums)
