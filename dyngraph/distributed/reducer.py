"""Averaging gradients over the ranks, a bucket at a time, while backward goes on.

Buckets start in one order on every rank, each as soon as it and those before it are complete. Those with a parameter
that this rank did not use start when backward ends. So the ranks' graphs may differ in any way.
"""

import contextlib
import functools
import itertools
import math
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, Protocol

from .._core import Tensor, is_accumulating, queue_callback, zeros_like
from .._pytree import instances_in
from ..cuda import Stream, current_stream
from . import buckets
from .channel import Channel
from .groups import ProcessGroup, spans_hosts
from .pickles import gather_objects
from .work import Work, advance

OP = "DistributedDataParallel"

# How often backward stops to move the buckets on. Each stop finds the caches cold, and so costs more than it seems.
_POLL_SECONDS = 0.005

# What a rank notes when backward ends: that a gradient is None, and that its model is not as it was last compared.
_LACKS, _CHANGED = 1, 2

_numbers = itertools.count()


def _reach_if_armed(owner: Callable[[], "Reducer | None"], grad: Tensor) -> None:
    if (reducer := owner()) and reducer._is_armed:
        reducer._reached()


def _hand_over(tensors: Iterable[Tensor], maker: Stream, user: Stream) -> None:
    user.wait_stream(maker)
    for tensor in tensors:
        if tensor.device == user.device:
            tensor.record_stream(user)


class Model(Protocol):
    """What a reducer needs of this rank's model."""

    parameters: list[Tensor]

    def refresh(self) -> bool:
        """Bring `parameters` up to date, and tell whether any member has changed."""

    def shared_buffers(self) -> list[Tensor]:
        """Those that are to have the first rank's values."""

    def name_of(self, parameter: Tensor) -> str: ...

    def outline(self, trained: Sequence[Tensor]) -> Any:
        """The model without its values."""

    def check_alike(self, channel: Channel, own: Any) -> str:
        """Raise on every rank unless all outlines agree. Return a name that the model has on all of them."""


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

    def __init__(self, model: Model, group: ProcessGroup, cap: int, always_views: bool) -> None:
        self._hooked: dict[int, dict[Any, Any]] = {}
        self.number = next(_numbers)
        self._model, self._group, self._cap, self._always_views = model, group, cap, always_views
        # A channel of its own, since buckets fall between other collectives at places that differ by rank.
        self._channel = group.channel.fork(OP, "")
        self._steps = 0
        self._parameters: Sequence[Tensor] = []
        self._layout: list[tuple[int, object, object]] | None = None
        self._is_armed = False
        self._stream: Stream | None = None
        self._plan()
        self._compare()
        self._connect()
        self._buffers_are_due = True

    def _connect(self) -> None:
        """Give NCCL's buckets a stream and a communicator of their own, so that they travel while backward goes on."""
        devices = {self._channel.carrier(each.device) for each in self._parameters if each.is_cuda}
        if self._channel.peers and len(devices) == 1 and (device := devices.pop()).type == "cuda":
            self._channel.start(OP, self._channel.connect_apart(OP, device)).wait()
            self._stream = Stream(device, priority=-1)
            self._starts_early = True

    def _plan(self) -> None:
        """Follow the model, whose parameters may have been thawed, replaced or cast. One that is frozen again stays."""
        has_changed = self._model.refresh()
        known = set(map(id, self._parameters))
        parameters = [each for each in self._model.parameters if each.requires_grad or id(each) in known]
        layout: list[tuple[int, object, object]] = [(id(each), each.dtype, each.device) for each in parameters]
        if has_changed or layout != self._layout:
            self._outline = self._model.outline(parameters)
        if layout == self._layout:
            return
        self._unhook()
        self._parameters, self._layout = parameters, layout
        self.buckets = buckets.plan(parameters, self._cap)
        self._bucket_of = {index: number for number, bucket in enumerate(self.buckets) for index in bucket}
        # In backward's own stream an early start would hide nothing, and could block SyncBatchNorm.
        on_host = all(self._channel.carrier(each.device).type == "cpu" for each in parameters)
        self._starts_early = on_host or self._stream is not None
        self.reset()

    def _compare(self) -> None:
        self._name = self._model.check_alike(self._group.channel, self._outline)
        self._agreed = self._outline

    def _share_buffers(self, when: str) -> None:
        if shared := self._model.shared_buffers():
            about = f"the buffers of {self._name} {when}"
            buckets.copy_from_first(self._group.channel, OP, about, shared, self._cap)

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
            name = self._model.name_of(self._parameters[index])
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

    def _beside_backward(self, grads: Sequence[Tensor]) -> contextlib.AbstractContextManager[object]:
        if self._stream is None:
            return contextlib.nullcontext()
        _hand_over(grads, current_stream(self._stream.device), self._stream)
        return self._stream._on(OP)

    def _start_next(self) -> None:
        number = len(self._works)
        members = [self._parameters[index] for index in self.buckets[number]]
        grads = [zeros_like(each) if each.grad is None else each.grad for each in members]
        about = f"backward {self._steps + 1}, bucket {number + 1} of {len(self.buckets)}"
        with self._beside_backward(grads):
            self._works.append(self._channel.start(OP, buckets.average(self._channel, OP, about, grads)))
        self._next_poll = time.monotonic() + _POLL_SECONDS
        # Within a host, this rank's own core does the copying, so a thread for it would only be in the way.
        if spans_hosts():
            self._channel.attend(self._works[-1])

    def collect(self) -> dict[int, Tensor]:
        """Finish all buckets, and return the averages of the gradients that any rank has."""
        channel, self._is_armed = self._group.channel, False
        lacking = {index for index, each in enumerate(self._parameters) if each.grad is None}
        # On the group's own channel, this meets whatever a rank that has left the training loop calls next.
        about = f"backward {self._steps + 1}, of {len(self._parameters)} parameters"
        meeting = channel.start(
            OP, channel.agree(OP, about, _LACKS * bool(lacking) | _CHANGED * (self._outline != self._agreed))
        )
        if not self._starts_early:
            meeting.wait()
        while len(self._works) < len(self.buckets):
            self._start_next()
        notes = meeting.result()
        if any(note & _CHANGED for note in notes):
            self._compare()
        all_lack = all(note & _LACKS for note in notes)
        unused = set.intersection(*gather_objects(channel, OP, lacking)) if all_lack else set()
        self._steps += 1
        averages = {
            index: average
            for bucket, work in zip(self.buckets, self._works, strict=True)
            for index, average in zip(bucket, work.result(), strict=True)
            if index not in unused
        }
        if self._stream is not None:
            _hand_over(averages.values(), self._stream, current_stream(self._stream.device))
        return averages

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
