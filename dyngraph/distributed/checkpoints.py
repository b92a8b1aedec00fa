"""One file for a whole job: the state that the ranks share, and what each has for itself."""

import random
import warnings
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from .._core import device_ids, opened_devices
from ..random import Generator, get_rng_state, set_rng_state
from ..random.generators import default_generator_of
from ..serialization import load, save
from ..serialization.streams import FileLike
from .channel import Channel
from .groups import Group, required
from .pickles import broadcast_object, gather_objects, scatter_objects
from .work import DistError, Result

RANKS = "dyngraph.ranks"


def _methods(op: str, name: str, owner: Any) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    if isinstance(owner, Generator):
        return owner.get_state, owner.set_state
    if not (hasattr(owner, "state_dict") and hasattr(owner, "load_state_dict")):
        raise TypeError(
            f"{op}: per_rank[{name!r}] must be a Generator, or have state_dict and load_state_dict; "
            f"got {type(owner).__name__}"
        )
    return owner.state_dict, owner.load_state_dict


def _generator_states() -> dict[str, Any]:
    return {
        "cpu": get_rng_state(),
        "cuda": {index: default_generator_of(index).get_state() for index in opened_devices()},
        "python": random.getstate(),
        "numpy": np.random.get_state(legacy=False),
    }


def _restore_generators(states: Mapping[str, Any]) -> None:
    set_rng_state(states["cpu"])
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    for index, state in states["cuda"].items():
        if index in device_ids():
            default_generator_of(index).set_state(state)
        else:
            warnings.warn(
                f"load_checkpoint: there is no cuda:{index} here, to take its generator's state", stacklevel=3
            )


def _on_first_rank(channel: Channel, op: str, action: Callable[[], Result]) -> Result:
    """Rank 0 acts, and every rank gets the result or the error."""
    result = failure = None
    if channel.rank == 0:
        try:
            result = action()
        except Exception as error:
            failure = error
    result, failure = broadcast_object(channel, op, (result, failure), 0)
    if failure is not None:
        raise failure
    return cast(Result, result)


def save_checkpoint(
    state: Mapping[str, Any], f: FileLike, per_rank: Mapping[str, Any] | None = None, group: Group = None
) -> None:
    """Write rank 0's `state` as `save` does, with every rank's global generators and the states of its `per_rank`.

    That maps names to loaders, generators or whatever has a `state_dict`. Every rank calls this, and returns when the
    file is whole.
    """
    op = "save_checkpoint"
    channel = required(op, group).channel
    if not isinstance(state, Mapping):
        raise TypeError(f"{op}: state must be a mapping, got {type(state).__name__}")
    objects = {name: _methods(op, name, owner)[0]() for name, owner in (per_rank or {}).items()}
    ranks = gather_objects(channel, op, {"generators": _generator_states(), "objects": objects}, 0)
    _on_first_rank(channel, op, lambda: save({**state, RANKS: ranks}, f))


def load_checkpoint(
    f: FileLike, per_rank: Mapping[str, Any] | None = None, group: Group = None, *, weights_only: bool = True
) -> dict[str, Any]:
    """Give each rank back its generators and the states of its `per_rank`, and return the shared state, on the CPU.

    Every rank calls this, but only rank 0 reads the file. If that is from a job of another size, no rank's own state
    applies, and a warning says so.
    """
    op = "load_checkpoint"
    channel = required(op, group).channel
    setters = {name: _methods(op, name, owner)[1] for name, owner in (per_rank or {}).items()}
    ranks: list[Any] = []

    def read() -> tuple[dict[str, Any], int]:
        state = load(f, map_location="cpu", weights_only=weights_only)
        if not isinstance(state, dict):
            raise RuntimeError(f"{op}: {f!s} is not a checkpoint: it holds a {type(state).__name__}")
        ranks.extend(state.pop(RANKS, ()))
        return state, len(ranks)

    state, size = _on_first_rank(channel, op, read)
    if size != channel.size:
        # One process may well have stored all that it needs with `save`.
        if channel.rank == 0 and (size or setters or channel.size > 1):
            origin = f"was saved by {size} rank{'s' * (size > 1)}" if size else "holds no rank's own state"
            warnings.warn(
                f"{op}: {f!s} {origin}, and this job has {channel.size}. The shared state is restored, but not each "
                f"rank's {', '.join(['random generators', *map(repr, setters)])}: from here on, draws and batches "
                "differ from those of the saved run",
                stacklevel=2,
            )
        return state
    own = scatter_objects(channel, op, ranks, 0)
    if missing := [name for name in setters if name not in own["objects"]]:
        raise DistError(f"{op}: {f!s} has no {missing} for rank {channel.rank}, only {list(own['objects'])}")
    for name, restore in setters.items():
        restore(own["objects"][name])
    _restore_generators(own["generators"])
    return state
