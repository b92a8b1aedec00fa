"""Trading time for memory: run part of a model again during backward, instead of keeping what it saved."""

import functools
import pickle
import random
import sys
import threading
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeVar

from .._core import (
    RECORDING,
    Journal,
    JournaledStream,
    Node,
    Segment,
    Setting,
    Switch,
    Tensor,
    active_level,
    call_kernel,
    current_packer,
    is_grad_enabled,
    newest_node_number,
    open_batches,
    queue_callback,
    release_saved,
    set_packer,
    zeros,
)
from .._pytree import instances_in
from ..amp import autocast, get_autocast_dtype, is_autocast_enabled
from ..nn.modules.module import Module
from ..random.generators import Generator, default_generator_of

__all__ = [
    "checkpoint",
    "checkpoint_sequential",
    "detach_variable",
    "get_device_states",
    "noop_context_fn",
    "set_device_states",
]

Result = TypeVar("Result")
Context = AbstractContextManager[Any]

Generator._stream = JournaledStream("_stream")  # type: ignore[assignment]

_ADVICE = (
    "what it reads must not be changed in place or replaced before backward, and it must not draw from a generator "
    "object of Python's or NumPy's"
)


def _device_checksum(tensors: Iterable[Tensor]) -> Tensor:
    """A tensor that depends on all bits of these, which are contiguous and on one GPU. The host does not wait."""
    for number, tensor in enumerate(tensors):
        if number == 0:
            sums = zeros(1024, dtype="int64", device=tensor.device)
        call_kernel("checksum", sums, tensor, number)
    return sums


def _host_states(names: Container[str] = ("random", "numpy.random")) -> dict[str, Any]:
    """Those of Python's and NumPy's global generators, in forms that can be compared."""
    states: dict[str, Any] = {"random": random.getstate()} if "random" in names else {}
    if "numpy.random" in names and (module := sys.modules.get("numpy.random")) is not None:
        states["numpy.random"] = pickle.dumps(module.get_state(legacy=False))
    return states


def _set_host_states(states: dict[str, Any]) -> None:
    if "random" in states:
        random.setstate(states["random"])
    if "numpy.random" in states:
        sys.modules["numpy.random"].set_state(pickle.loads(states["numpy.random"]))


def _modules_of(value: object) -> Iterator[Module]:
    """The modules that a function or an argument names, and that a call of it may run."""
    if isinstance(value, Module):
        yield from value.modules()
    elif isinstance(value, functools.partial):
        for part in value.func, *value.args:
            yield from _modules_of(part)
    elif isinstance(owner := getattr(value, "__self__", None), Module):
        # Any other method may run one layer of a large model.
        is_whole = getattr(value, "__name__", None) in ("forward", "__call__", Module.__call__.__name__)
        yield from owner.modules() if is_whole else [owner]


class _Noting(Switch):
    """The journal is open inside this block."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def _save(self) -> None:
        pass

    def _apply(self, saved: None) -> None:
        self._journal.open()

    def _restore(self, saved: None) -> None:
        self._journal.close()


class _Undoing(_Noting):
    """What the journal notes inside this block is undone at its end."""

    def _restore(self, saved: None) -> None:
        self._journal.close()
        self._journal.rewind()


class _HostDraws(Switch):
    """Inside this block some global generators have these states."""

    def __init__(self, states: dict[str, Any]) -> None:
        self._states = states

    def _save(self) -> dict[str, Any]:
        return _host_states(self._states)

    def _apply(self, saved: object) -> None:
        _set_host_states(self._states)

    def _restore(self, saved: dict[str, Any]) -> None:
        _set_host_states(saved)


class _Attempt(NamedTuple):
    """Where a second run starts: from the first one's tensors and modules or the present ones; from which draws."""

    rewinds: bool
    host_states: dict[str, Any]


class _Checkpoint:
    """Runs a function, and runs it again for the first node that misses what it saved. It holds none of the nodes."""

    def __init__(self, run: Callable[[], Any], contexts: Callable[[], tuple[Context, Context]], checks: bool) -> None:
        self._run, self._contexts, self._checks = run, contexts, checks
        self._precisions = [(kind, get_autocast_dtype(kind), is_autocast_enabled(kind)) for kind in ("cpu", "cuda")]
        self._journal = Journal()
        self._saved: dict[int, object] = {}
        self._unverified: list[Node] | None = None

    def first_run(self, modules: Iterable[Module]) -> Any:
        first, second = self._contexts()
        self._unused_contexts = [second]
        before = _host_states()
        with _Noting(self._journal):
            for module in modules:
                self._journal.note_attributes(module)
            result, segment = self._recorded(first)
        after = _host_states()
        self._host_states = {name: state for name, state in before.items() if state != after[name]}
        self._names, self._forms, self._device_sums = segment.names(), segment.forms, segment.device_sums
        # The graph stays, so hooks, captured tensors and higher derivatives need no care. Only what it saved goes.
        segment.forget(self._recall)
        return result

    def _recorded(self, context: Context) -> tuple[Any, Segment]:
        from xxhash import xxh3_64_intdigest

        start = newest_node_number()
        # Hooks from outside would pack what is about to be dropped.
        with Setting(current_packer, set_packer, None), context:
            result = self._run()
        segment = Segment(instances_in(Tensor, result), start)
        segment.describe(xxh3_64_intdigest if self._checks else None, _device_checksum)
        return result, segment

    def _recall(self, node: Node, place: int) -> object:
        while (saved := self._saved.pop(place, None)) is None:
            self._saved = dict(enumerate(self._second_run()))
        if self._unverified is not None:
            self._unverified.append(node)
        return saved

    def _second_run(self) -> list[object]:
        """Any start will do from which the function saves the same bits."""
        usual = _Attempt(True, self._host_states)
        attempts = [usual]
        if self._host_states and self._checks and threading.active_count() > 1:
            # The draws may have been another thread's, which must not get the same numbers again.
            attempts.insert(0, _Attempt(True, {}))
        if not self._journal.is_empty:
            # The function may set something up once, and remember that where no journal sees it.
            attempts.append(_Attempt(False, self._host_states))
        errors = []
        try:
            for attempt in attempts:
                untouched = _host_states(self._host_states)
                try:
                    return self._attempted(attempt, may_defer=attempt is usual)
                except MemoryError:
                    raise
                except Exception as error:
                    errors.append(error)
                    _set_host_states(untouched)
            raise errors[attempts.index(usual)]
        finally:
            errors.clear()  # their tracebacks lead back to this frame

    def _attempted(self, attempt: _Attempt, may_defer: bool) -> list[object]:
        context = self._unused_contexts.pop() if self._unused_contexts else self._contexts()[1]
        journal, (cpu, cuda) = Journal(self._journal), self._precisions
        with _Undoing(journal), _HostDraws(attempt.host_states), RECORDING, autocast(*cpu), autocast(*cuda):
            journal.cover(self._journal)
            if attempt.rewinds:
                self._journal.rewind()
            rewinding = journal.changes
            try:
                segment = self._recorded(context)[1]
            except Exception as error:
                if type(error) not in (RuntimeError, ValueError, IndexError):
                    raise
                raise type(error)(f"checkpoint: the function failed when it ran again ({error}); {_ADVICE}") from error
            saved = segment.saved(journal.has_written)
        self._compare(segment)
        if segment.device_sums and may_defer and journal.changes - rewinding == self._journal.changes:
            # Waiting here would leave the device idle once for each checkpoint.
            self._unverified = []
            queue_callback(functools.partial(self._compare_on_devices, segment.device_sums))
        else:
            self._compare_on_devices(segment.device_sums)
        return saved

    def _compare(self, segment: Segment) -> None:
        if (names := segment.names()) != self._names:
            raise RuntimeError(f"checkpoint: the function recorded {self._names} at first, and now {names}; {_ADVICE}")
        for form, expected in zip(segment.forms, self._forms, strict=True):
            if form != expected:
                raise RuntimeError(f"checkpoint: {form[0]} saved other tensors when the function ran again; {_ADVICE}")

    def _compare_on_devices(self, sums: dict[Any, Tensor]) -> None:
        served, self._unverified = self._unverified or [], None
        for device, expected in self._device_sums.items():
            if not sums[device].equal(expected):
                self._saved = {}
                for node in served:
                    release_saved(node)
                raise RuntimeError(
                    f"checkpoint: the function saved other values on {device} when it ran again; {_ADVICE}"
                )


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The tuple, with each tensor replaced by a leaf that requires a gradient if that did."""
    return tuple(x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs)


def noop_context_fn() -> tuple[Context, Context]:
    """The default `context_fn`: two blocks that do nothing."""
    return nullcontext(), nullcontext()


def checkpoint(
    function: Callable[..., Result],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], tuple[Context, Context]] | None = None,
    determinism_check: str = "default",
    **kwargs: Any,
) -> Result:
    """`function(*args, **kwargs)`, which keeps only its arguments for backward and then runs a second time.

    The second run has the same autocast state and random numbers, finds what the first one overwrote as that found it,
    and leaves no change behind. Unless `determinism_check` is "none", backward raises if it computes other values.
    `context_fn()` gives a context manager for each of the two runs. `use_reentrant` and `preserve_rng_state` are hints.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(f"checkpoint: determinism_check must be 'default' or 'none', got {determinism_check!r}")
    contexts, run = context_fn or noop_context_fn, functools.partial(function, *args, **kwargs)
    # A second run would be outside the dual level or the `vmap` that the first one was in.
    if not is_grad_enabled() or active_level() is not None or open_batches():
        with contexts()[0]:
            return run()
    result: Result = _Checkpoint(run, contexts, determinism_check == "default").first_run(_modules_of(run))
    return result


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The GPUs that the tensors among the arguments are on, and the states of those devices' default generators."""
    devices = sorted({each.get_device() for each in instances_in(Tensor, args) if each.is_cuda})
    return devices, [default_generator_of(index).get_state() for index in devices]


def set_device_states(devices: Iterable[int], states: Iterable[Tensor], *, device_type: str | None = None) -> None:
    """Put back what `get_device_states` gave. `device_type` is a hint."""
    for index, state in zip(devices, states, strict=True):
        default_generator_of(index).set_state(state)


def _in_turn(value: Any, *functions: Callable[[Any], Any]) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Run a `Sequential`, or a list of functions, in so many segments. All but the last are checkpoints."""
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(f"checkpoint_sequential: cannot cut {len(steps)} functions into {segments} segments")
    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(_in_turn, input, *steps[start : start + size])
    return _in_turn(input, *steps[last:])
