"""One call that runs eagerly and is watched, so that a program can be made of it."""

import functools
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .._core import Tensor, log_stream_uses
from .._core import replay as core
from .._live import recordings
from ..autograd import grad_mode
from .bytecode import Author, Lines, Path, author_of, is_handled, is_the_programs, mentions_of, merged, path_to_return
from .kinds import is_ours, is_value
from .live import holds_only_tensors, keep_state, state_of
from .reach import Known, Places, Reach
from .rebuilding import Rebuilder
from .watches import Change, Refusal, Watch, swap_requires_grad

_Result = TypeVar("_Result")


def _enter(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The frame at which a recorded call begins."""
    return function(*args, **kwargs)


def _frames() -> list[types.FrameType]:
    """Those of the user's code in the recorded call, from the innermost."""
    frame: types.FrameType | None = sys._getframe(1)
    found = []
    while frame is not None and frame.f_code is not _enter.__code__:
        if author_of(frame.f_code, frame.f_globals) is Author.USER:
            found.append(frame)
        frame = frame.f_back
    return [] if frame is None else found


def _is_mode_decorator(frame: types.FrameType) -> bool:
    """Whether it is that of `no_grad` or its kin, which returns its function's result as it is."""
    return frame.f_globals is vars(grad_mode) and frame.f_code.co_name == "plain"


def _call_with_keywords(method: Callable[..., Any], names: tuple[str, ...], *values: Any) -> None:
    count = len(values) - len(names)
    method(*values[:count], **dict(zip(names, values[count:], strict=True)))


class Recording:
    """After `run`, `seen` is what the call ran, and there is a `program` or else a `reason`.

    Guards have to be made before the call, from what earlier calls ran. If this one ran other lines, its reason
    `is_provisional`.
    """

    def __init__(self, function: Any, home: str, known: Known | None) -> None:
        self.function, self.home, self.known = function, home, known
        self.program: Any = None
        self.places: Places | None = None
        self.reason, self.has_new_code, self.is_provisional = "", False, False
        self.trace = core.Trace()
        self.recorder = core.Recorder(self.trace, self._locate, self._take_number)
        self._early: Lines = self.trace.lines
        self._late: Lines = {}  # after the first live call
        self._in_live: Lines = {}
        self._live_arguments: list[Any] = []
        self._calls_before_live = 0
        self._depends_on_live = False  # what follows a live call is more than other such calls, and returning tensors
        self._live_changes = False
        self._numbers: dict[Path, int] = {}
        self._uses: list[Any] = []  # of generators
        self._first_step = 0  # since the last live call
        self._replaced_grads: list[Change] = []
        self._steps_before_live = sys.maxsize

    def refuse(self, reason: str) -> None:
        self.recorder.refusal = self.recorder.refusal or f"{self._locate()}: {reason}"

    def _locate(self) -> str:
        return next((f"{frame.f_code.co_filename}:{frame.f_lineno}" for frame in _frames()), self.home)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """No trouble with the program's objects may come out of the compiled function."""
        try:
            yield
        except Refusal as refusal:
            self.recorder.refusal = self.recorder.refusal or str(refusal)
        except Exception as error:
            self.refuse(f"its objects cannot be examined: {error!r}")

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        recorder = self.recorder
        self._modes = core.modes()
        if self.known is None:
            self.refuse("the first call only finds out which code runs")
        else:
            with self._refusing():
                self._prepare(self.known, args, kwargs)
        recordings[threading.get_ident()] = self
        log_stream_uses(self._uses)
        try:
            with recorder:
                result = self.trace.run(_enter, self.function, args, kwargs)
        finally:
            log_stream_uses(None)
            del recordings[threading.get_ident()]
            recorder.finish()
        self.seen = Known(merged(self._early, self._late), self.trace.named, self.trace.stored)
        self.is_provisional = self.has_new_code = self.known is None or not self._is_covered(self.seen, self.known)
        if self.has_new_code:
            self.refuse("it ran code that earlier calls had not")
        if recorder.refusal is None:
            with self._refusing():
                self._finish(result)
        self.reason = recorder.refusal or ""
        if self.program is None and self.known is not None:
            # What stands in the way may be reached only by lines that did not run this time.
            self.is_provisional |= not self._is_covered(self.known, self.seen)
        return result

    def close(self) -> None:
        """Let go of the call's objects now, not when the cycle collector comes."""
        for part in ("reach", "rebuilder"):
            if part in vars(self):
                vars(vars(self).pop(part)).clear()

    @staticmethod
    def _is_covered(part: Known, whole: Known) -> bool:
        if not (part.named <= whole.named and part.stored <= whole.stored):
            return False
        return all(
            (author_of(code, namespace) is Author.ENGINE and "warn" not in code.co_names)
            or (key in whole.lines and lines <= whole.lines[key][2])
            for key, (code, namespace, lines) in part.lines.items()
        )  # fmt: skip

    def _prepare(self, known: Known, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.reach = Reach(self.function, args, kwargs, known, self.home)
        if self.reach.obstacle is not None:
            self.recorder.refusal = self.reach.obstacle
            self.close()
            return
        self.guard = self.reach.guard
        self.recorder.add_inputs(self.guard.tensors)
        self.recorder.old_gradients = list(self.reach.gradients.values())
        self.reach.gradients.clear()
        self.rebuilder = Rebuilder(self.reach, self.recorder)
        self._versions = {slot: core.version_of(self.guard.values[slot]) for slot in self.reach.storages}
        self._guarded = len(self.guard.values)

    # What the call has done up to a live call, or up to its end

    def _commit(self, slots_of_values: Callable[[], list[int]]) -> list[int]:
        """Add the steps that leave all as it is now, and that make some more values."""
        self.recorder.old_gradients = []
        if obstacle := core.obstacle(self.recorder if recordings else None):
            raise Refusal(f"{self._locate()}: it leaves behind something of {obstacle}")
        if core.modes() != self._modes:
            raise Refusal(f"{self._locate()}: the grad mode, autocast or another mode is not the one that it began in")
        if any(any(watch.changes()) for watch in self.rebuilder.watches):
            raise Refusal(f"{self._locate()}: it changes what it had made before an optimizer's step")
        steps = self.recorder.steps
        self._take_draws()
        self._count_changes()
        assignments = []
        for change in self._changes(self.reach.watches):
            if change.swap is swap_requires_grad:
                steps.append(self._store(change))
                self._name_accumulator(change)
            else:
                assignments.append(change)
        stores = [self._store(change) for change in assignments]
        slots = slots_of_values()
        steps += [*self.rebuilder.flush(), *stores]
        self._versions |= {slot: core.version_of(storage) for slot, storage in self.rebuilder.storages.items()}
        return slots

    @staticmethod
    def _changes(watches: list[Watch]) -> list[Change]:
        return [change for watch in watches for change in watch.changes()]

    def _store(self, change: Change) -> Any:
        value = change.value
        # A counter would never be the same again.
        counts = is_value(value) and not isinstance(value, bool | None) and is_value(change.former)
        if change.swap is None or (counts and change.former is not core.ABSENT and value is not core.ABSENT):
            last = "" if change.key is None else f".{change.key}" if type(change.key) is str else "[...]"
            raise Refusal(f"{self.reach.places.describe(change.slot, last)} is changed by the call")
        self._depends_on_live |= bool(self._live_arguments) and not (value is None and change.swap is core.swap_grad)
        key = self.rebuilder.slot_of(change.key)
        self.rebuilder.used.add(change.slot)
        if change.swap is core.swap_grad and change.former is not None and not self._live_arguments:
            self._replaced_grads.append(change)
        return core.Store(change.swap, change.slot, key, self.rebuilder.slot_of(value))

    def _name_accumulator(self, change: Change) -> None:
        node = core.node_of_leaf(self.guard.values[change.slot])
        if id(node) not in self.reach.slots:
            slot = self.reach.slots[id(node)] = self.guard.slot(node)
            self.recorder.steps.append(core.Apply(core.node_of_leaf, [change.slot], slot))

    def _take_draws(self) -> None:
        """The numbers are taken at once before the steps that draw them."""
        thread, places = threading.get_ident(), self.rebuilder.draws
        taken: dict[int, list[int]] = {}  # for a stream's slot: the slot of what is taken from it, and how much
        unmoved: set[tuple[int, int]] = set()
        for user, stream, key, number, count in self._uses:
            if user != thread:
                continue
            if id(stream) not in self.reach.slots:
                unmoved.update((key, number + offset) for offset in range(count))
                continue
            if count == 0:
                raise Refusal(f"{self._locate()}: it reads or sets the state of a generator")
            slot = self.reach.slots[id(stream)]
            entry = taken.get(slot) or taken.setdefault(slot, [self.guard.slot(None), 0])
            for offset in range(count):
                if (key, number + offset) in places:
                    unmoved.add((key, number + offset))
                places[key, number + offset] = entry[0], entry[1] + offset
            entry[1] += count
        if not unmoved.isdisjoint(places):
            raise Refusal(f"{self._locate()}: two of its generators are in the same state")
        self.recorder.move_draws(self._first_step, places)
        takes = [core.Take(slot, count, target) for slot, (target, count) in taken.items()]
        self.recorder.steps[self._first_step : self._first_step] = takes

    def _count_changes(self) -> None:
        for slot, before in self._versions.items():
            storage = self.guard.values[slot]
            if count := core.version_of(storage) - before:
                self.recorder.steps.append(core.CountChanges(storage, slot, count))
                self._versions[slot] += count
                self.rebuilder.used.add(slot)

    # Live calls

    def call_live(self, method: Callable[..., _Result], args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Result:
        recorder, trace = self.recorder, self.trace
        if recorder.is_paused or trace.lines is None:
            return method(*args, **kwargs)
        recorder.is_paused, trace.lines = True, None
        try:
            if recorder.refusal is None:
                with self._refusing():
                    self._before_live(method, (*args, *kwargs.values()), tuple(kwargs))
            trace.lines = self._in_live
            result = method(*args, **kwargs)
            trace.lines = None
            if result is not None:
                self.refuse(f"{method.__name__} returns a value")
            if recorder.refusal is None:
                with self._refusing():
                    self._after_live()
            return result
        except BaseException:
            self.refuse(f"it catches an error of {method.__name__}")
            raise
        finally:
            recorder.is_paused, trace.lines = False, self._late

    def _before_live(self, method: Callable[..., Any], values: tuple[Any, ...], names: tuple[str, ...]) -> None:
        if any(map(callable, values)):
            raise Refusal(f"{self._locate()}: {method.__name__} is given a closure")
        if self.reach.slots.get(id(values[0]), self._guarded) >= self._guarded:
            raise Refusal(f"{self._locate()}: it makes its own {type(values[0]).__name__}")
        for frame in _frames():
            if is_handled(frame.f_code, frame.f_lasti):
                raise Refusal(f"{self._locate()}: {method.__name__} is called in a try or with block")
            # The rest of these lines comes after the call.
            key = id(frame.f_code), id(frame.f_globals)
            self._late.setdefault(key, (frame.f_code, frame.f_globals, set()))[2].add(frame.f_lineno)
        slots = self._commit(lambda: self.rebuilder.slots_of(values))
        if self._live_arguments:
            self._depends_on_live |= not holds_only_tensors(values)
        else:
            self._calls_before_live, self._steps_before_live = self.recorder.calls, len(self.recorder.steps)
        self._live_arguments += values
        call = functools.partial(_call_with_keywords, method, names) if names else method
        self.recorder.steps.append(core.Apply(call, slots, keep=keep_state))

    def _after_live(self) -> None:
        self._live_changes |= bool(self._changes(self.reach.watches + self.rebuilder.watches))
        self._versions = {slot: core.version_of(self.guard.values[slot]) for slot in self._versions}
        self._uses.clear()
        self._first_step = len(self.recorder.steps)

    def _guard_live_calls(self, result: Any) -> None:
        """No guard runs after a live call. So either nothing depends on it, or it must leave alone all that is read."""
        late = [
            (author_of(code, namespace), mentions_of(code, lines))
            for code, namespace, lines in self._late.values()
            if author_of(code, namespace) is not Author.ENGINE
        ]
        if not (
            self._depends_on_live
            or self.recorder.calls > self._calls_before_live
            or any(author is Author.USER and mentions.branches for author, mentions in late)
            or not (holds_only_tensors(result) or () in self._numbers)
        ):
            return
        state = list(state_of(*self._live_arguments))
        objects = [each for each in state if getattr(type(each), "_stays_live", False)]
        classes = frozenset(map(type, objects))
        is_plain = functools.partial(core.holds_only_data, classes)
        ran_user_code = any(is_the_programs(*entry[:2]) for entry in self._in_live.values())
        if ran_user_code or not all(map(is_ours, classes)) or not all(map(is_plain, objects)):
            raise Refusal(f"{self.home}: it goes on after a step that runs code of the program's, such as a lambda")
        names = set().union(*(mentions.attributes for _, mentions in late), (name for _, name in self.trace.named))
        names -= {"param_groups"} - self.reach.user_names
        attributes = {id(vars(each)) for each in objects}
        shared = [
            each
            for each in state
            if isinstance(each, dict | list | set) and id(each) in self.reach.slots and id(each) not in attributes
            if not (isinstance(each, list) and all(isinstance(item, Tensor) for item in each))
        ]
        if self._live_changes or shared or any(not names.isdisjoint(vars(each)) for each in objects):
            raise Refusal(f"{self.home}: it reads the state of an optimizer, scheduler or scaler, and steps it too")
        for kind in classes:
            self.guard.unchanged_class(self.reach.constant(kind, None, kind.__name__))
        for each in {id(each): each for each in self._live_arguments if type(each) in classes}.values():
            slot = self.guard.apply(self.reach.slots[id(each)], is_plain)
            self.reach.places.steps[slot] = self.reach.slots[id(each)], ""
            self.guard.equal(slot)

    def _take_number(self) -> int | None:
        frame = sys._getframe(1)
        function, caller = getattr(self.function, "__func__", self.function), frame.f_back
        while caller is not None and _is_mode_decorator(caller):
            function, caller = getattr(function, "__wrapped__", None), caller.f_back
        if caller is None or caller.f_code is not _enter.__code__:
            return None
        if frame.f_code is not getattr(function, "__code__", None):
            return None
        if (path := path_to_return(frame.f_code, frame.f_lasti)) is None:
            return None
        slot = self._numbers[path] = self.guard.slot(None)
        return slot

    # The end

    def _finish(self, result: Any) -> None:
        if not self.trace.is_whole or (id(_enter.__code__), id(globals())) not in self._early:
            raise Refusal(f"{self.home}: a debugger has taken over")
        for code in self.reach.unreached(self.seen.lines):
            raise Refusal(f"{code.co_filename}:{code.co_firstlineno}: no guard covers the way to {code.co_name}")
        (slot,) = self._commit(lambda: [self.rebuilder.slot_with_numbers(result, self._numbers)])
        if self._live_arguments:
            self._guard_live_calls(result)
        spare = list(self._spare_gradients())
        self.program, self.places = core.Program(self.guard, self.recorder, slot, spare), self.reach.places

    def _spare_gradients(self) -> Iterator[tuple[int, Any, bool]]:
        """A gradient that is replaced unread can go before the new one comes, as it does in an eager call."""
        settles_late = any(step.may_fail for step in self.recorder.steps[self._steps_before_live :])
        for change in self._replaced_grads:
            slot, is_early = self.reach.slots[id(change.former)], id(change.former) in self.recorder.freed_early
            if slot in self.reach.tensor_slots and (is_early or not settles_late):
                index, storage = self.reach.tensor_slots[slot]
                if self.rebuilder.used.isdisjoint((slot, storage)):
                    yield index, core.DropGradient(change.slot, slot, storage), is_early
