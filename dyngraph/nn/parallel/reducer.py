"""Averaging gradients over the ranks, a bucket at a time, while backward goes on.

Buckets start in one order on every rank, each as soon as it and those before it are complete. Those with a parameter
that this rank did not use start when backward ends. So the ranks' graphs may differ in any way.
"""

import functools
import itertools
import math
import time
import weakref
from collections.abc import Callable, Sequence
from operator import attrgetter, is_
from typing import Any

from ..._core import Tensor, is_accumulating, queue_callback, zeros_like
from ..._pytree import instances_in
from ...distributed import buckets
from ...distributed.groups import ProcessGroup, spans_hosts
from ...distributed.pickles import gather_objects
from ...distributed.work import Work, advance
from ..modules.members import KINDS
from ..modules.module import Module
from .agreement import OP, check_alike, outline

# How often backward stops to move the buckets on. Each stop finds the caches cold, and so costs more than it seems.
_POLL_SECONDS = 0.005

# What a rank notes when backward ends: that a gradient is None, and that its model is not as it was last compared.
_LACKS, _CHANGED = 1, 2

_numbers = itertools.count()


def _reach_if_armed(owner: Callable[[], "Reducer | None"], grad: Tensor) -> None:
    if (reducer := owner()) and reducer._is_armed:
        reducer._reached()


class _Census:
    """What a model held at one time. To see that nothing has changed is several times quicker than to walk it."""

    def __init__(self, module: Module) -> None:
        self.parameters, self.has_buffers = list(module.parameters()), bool(list(module.buffers()))
        self._attributes = [vars(each) for each in module.modules()]
        self._members = self._members_now()

    def _members_now(self) -> list[object]:
        return [each[name] for each in self._attributes for kind in KINDS for name in each[kind]]

    def is_current(self) -> bool:
        members = self._members_now()
        return len(members) == len(self._members) and all(map(is_, members, self._members))


class _Ending:
    """The end of one backward, for all the models that it goes through. Only the engine holds it."""

    current: Callable[[], "_Ending | None"] = staticmethod(lambda: None)

    def __init__(self) -> None:
        self.reducers: list[Reducer] = []
        _Ending.current = weakref.ref(self)
        queue_callback(self)

    def __call__(self) -> None:
        _Ending.current = lambda: None
        # Ranks may meet the models in different orders, and models may share parameters.
        reducers = sorted(self.reducers, key=attrgetter("number"))
        try:
            averages = [reducer.collect() for reducer in reducers]
            for reducer, found in zip(reducers, averages, strict=True):
                reducer.deliver(found)
        finally:
            for reducer in reducers:
                reducer.reset()


class Reducer:
    """The gradients of one model."""

    def __init__(self, module: Module, group: ProcessGroup, cap: int, shares_buffers: bool, always_views: bool) -> None:
        self._hooked: dict[int, dict[Any, Any]] = {}
        self.number = next(_numbers)
        self._module, self._group, self._cap = module, group, cap
        self._shares_buffers, self._always_views = shares_buffers, always_views
        # A lane of its own, since buckets fall between other collectives at places that differ by rank.
        self._lane = group.lane.fork(OP, "")
        self._steps = 0
        self._parameters: Sequence[Tensor] = []
        self._layout: list[tuple[int, object, object]] | None = None
        self._is_armed = False
        self._census = _Census(module)
        self._plan()
        self._compare()
        self._buffers_are_due = True

    def _plan(self) -> None:
        """Follow the model, whose parameters may have been thawed, replaced or cast. One that is frozen again stays."""
        if has_changed := not self._census.is_current():
            self._census = _Census(self._module)
        known = set(map(id, self._parameters))
        parameters = [each for each in self._census.parameters if each.requires_grad or id(each) in known]
        layout: list[tuple[int, object, object]] = [(id(each), each.dtype, each.device) for each in parameters]
        if has_changed or layout != self._layout:
            self._outline = outline(self._module, parameters, self._shares_buffers)
        if layout == self._layout:
            return
        self._unhook()
        self._parameters, self._layout = parameters, layout
        self.buckets = buckets.plan(parameters, self._cap)
        self._bucket_of = {index: number for number, bucket in enumerate(self.buckets) for index in bucket}
        # NCCL shares the device's one stream, so an early start would hide nothing, and could block SyncBatchNorm.
        self._starts_early = all(self._lane.carrier(each.device).type == "cpu" for each in parameters)
        self.reset()

    def _compare(self) -> None:
        self._name = check_alike(self._group.lane, self._module, self._outline)
        self._agreed = self._outline

    def _share_buffers(self, when: str) -> None:
        if self._shares_buffers and self._census.has_buffers:
            about = f"the buffers of {self._name} {when}"
            buckets.copy_from_first(self._group.lane, OP, about, list(self._module.buffers()), self._cap)

    def begin_step(self) -> None:
        """Before a forward in training. Since the last backward, the program may have written to the buffers."""
        if self._buffers_are_due and self._ending() is None:
            self._share_buffers("before forward")
            self._buffers_are_due = False

    def _hook(self) -> None:
        """The hooks do not keep this object alive, and go with it."""
        this, key = weakref.proxy(self), (OP, self.number)
        for index, parameter in enumerate(self._parameters):
            if parameter.requires_grad and key not in (hooks := parameter._hooks(True)):
                hooks[key] = functools.partial(Reducer._completed, this, index)
                self._hooked[id(hooks)] = hooks

    def _unhook(self) -> None:
        while self._hooked:
            self._hooked.popitem()[1].pop((OP, self.number), None)

    __del__ = _unhook

    def reset(self) -> None:
        """Forget the backward that was under way."""
        self._ending: Callable[[], _Ending | None] = lambda: None
        self._awaited = [set(bucket) for bucket in self.buckets]
        self._fresh = [each.grad is None for each in self._parameters]
        self._works: list[Work] = []
        self._next_poll = math.inf

    def expect(self, output: object, synchronize: bool) -> None:
        """After a forward: whether the backward that follows, or any that goes through its output, is to average."""
        if self._ending() is not None:
            return  # A checkpoint is running the model again.
        self._is_armed = synchronize
        if synchronize:
            self._plan()
            self._hook()
            # Even a rank that used no parameter at all has to take part.
            for tensor in instances_in(Tensor, output, depth=3):  # A model may return objects, such as distributions.
                if not tensor.is_leaf:
                    tensor._hooks()[OP, self.number] = self._reached
                elif tensor.requires_grad:
                    # A leaf outlives this graph, and may outlive the model.
                    tensor._hooks()[OP, self.number] = functools.partial(_reach_if_armed, weakref.ref(self))

    def _reached(self, grad: Tensor | None = None) -> None:
        if self._ending() is None and is_accumulating():
            # The last backward may have raised.
            self.reset()
            ending = _Ending.current() or _Ending()
            ending.reducers.append(self)
            self._ending = weakref.ref(ending)

    def _completed(self, index: int) -> None:
        """Backward has added to this parameter's gradient."""
        if self._ending() is None:
            if not self._is_armed:
                return
            self._reached()
        number, works = self._bucket_of[index], self._works
        if number < len(works):
            name = next(name for name, each in self._module.named_parameters() if each is self._parameters[index])
            raise RuntimeError(
                f"{OP}: {name} got a second gradient, from a backward inside backward, after its first had been sent; "
                "use dyngraph.utils.checkpoint, which needs no inner backward"
            )
        self._awaited[number].discard(index)
        while self._starts_early and len(works) < len(self.buckets) and not self._awaited[len(works)]:
            self._start_next()
        if time.monotonic() > self._next_poll:
            advance()
            self._next_poll = time.monotonic() + _POLL_SECONDS

    def _start_next(self) -> None:
        number = len(self._works)
        members = [self._parameters[index] for index in self.buckets[number]]
        grads = [zeros_like(each) if each.grad is None else each.grad for each in members]
        about = f"backward {self._steps + 1}, bucket {number + 1} of {len(self.buckets)}"
        self._works.append(self._lane.start(OP, buckets.average(self._lane, OP, about, grads)))
        self._next_poll = time.monotonic() + _POLL_SECONDS
        # Within a host, this rank's own core does the copying, so a thread for it would only be in the way.
        if spans_hosts():
            self._lane.attend(self._works[-1])

    def collect(self) -> dict[int, Tensor]:
        """Finish all buckets, and return the averages of the gradients that any rank has."""
        lane, self._is_armed = self._group.lane, False
        lacking = {index for index, each in enumerate(self._parameters) if each.grad is None}
        # On the group's own lane, this meets whatever a rank that has left the training loop calls next.
        about = f"backward {self._steps + 1}, of {len(self._parameters)} parameters"
        meeting = lane.start(
            OP, lane.agree(OP, about, _LACKS * bool(lacking) | _CHANGED * (self._outline != self._agreed))
        )
        if not self._starts_early:
            meeting.wait()
        while len(self._works) < len(self.buckets):
            self._start_next()
        notes = meeting.result()
        if any(note & _CHANGED for note in notes):
            self._compare()
        all_lack = all(note & _LACKS for note in notes)
        unused = set.intersection(*gather_objects(lane, OP, lacking)) if all_lack else set()
        self._steps += 1
        return {
            index: average
            for bucket, work in zip(self.buckets, self._works, strict=True)
            for index, average in zip(bucket, work.result(), strict=True)
            if index not in unused
        }

    def deliver(self, averages: dict[int, Tensor]) -> None:
        """A `.grad` that this backward made is replaced, at no cost. An older one may be held by others, and stays."""
        for index, average in averages.items():
            parameter = self._parameters[index]
            grad = parameter.grad
            if self._fresh[index] or self._always_views or grad is None or grad.requires_grad:
                parameter.grad = average
            else:
                grad.copy_(average)
        self._share_buffers("after backward")
        self._buffers_are_due = True
