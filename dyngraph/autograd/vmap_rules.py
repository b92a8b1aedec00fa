"""A `Function` with a rule of its own for `vmap`, which computes on the whole batch."""

from typing import Any, NamedTuple

from .._core import Tensor, active_level
from .._core.vmap import Crossing, innermost_batching
from .._pytree import broadcast_prefix, tree_flatten, tree_map


class VmapInfo(NamedTuple):
    """What `Function.vmap` is told of the batch."""

    batch_size: int
    randomness: str


def is_differentiated_inside() -> bool:
    """Whether a transform or a dual level has begun within the innermost `vmap`."""
    batching = innermost_batching()
    return batching.batch.derivatives > 0 or batching.level is not active_level()


def apply_rule(function: Any, *inputs: Any) -> Any:
    """Leave the innermost batch, run the rule on the stacks, and come back with the examples of its results."""
    batching = innermost_batching()
    batch, crossing = batching.batch, Crossing(batching)
    leaves, spec = tree_flatten(inputs)
    places = [place for place, each in enumerate(leaves) if isinstance(each, Tensor) and crossing.differs(each)]
    batching.__exit__()
    try:
        if not places:
            return function.apply(*inputs)  # An outer batch has the examples.
        for place, stack in zip(places, crossing.leave([leaves[place] for place in places]), strict=True):
            leaves[place] = stack
        in_dims = spec.unflatten([0 if place in places else None for place in range(len(leaves))])
        answer = function.vmap(VmapInfo(batch.size, batch.randomness), in_dims, *spec.unflatten(leaves))
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise RuntimeError(f"{function.__name__}.vmap: expected it to return a tuple (outputs, out_dims)")
        results, spec = tree_flatten(answer[0])
        try:
            out_dims = broadcast_prefix(answer[1], spec)
        except ValueError as error:
            raise RuntimeError(f"{function.__name__}.vmap: out_dims does not fit the outputs; {error}") from None
        for place, dim in enumerate(out_dims):
            if dim is not None and isinstance(result := results[place], Tensor):
                if result.size(dim) != batch.size:
                    raise RuntimeError(
                        f"{function.__name__}.vmap: an output of shape {tuple(result.shape)} does not have "
                        f"the batch of {batch.size} in dimension {dim}"
                    )
                results[place] = crossing.enter(result.movedim(dim, 0))
        return spec.unflatten(results)
    finally:
        batching.__enter__()


def apply_rule_unrecorded(function: Any, *inputs: Any) -> Any:
    """`apply_rule` for the values alone."""
    return apply_rule(function, *tree_map(lambda each: each.detach() if isinstance(each, Tensor) else each, inputs))
