"""Stops at the first operation, forward or backward, that makes a NaN from inputs that had none.

Every kernel is checked, and every call that may compute without kernels. But a composed operation or a gradient rule
may make a NaN and mask it again, so there a step only raises a suspicion, which is settled by what the operation
returns or the rule sends on.
"""

import cmath
import functools
import threading
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from .._core import (
    Node,
    Tensor,
    address_of,
    gradient_hooks,
    is_accumulating,
    is_inexact,
    newest_node_number,
    of_all_examples,
    queue_callback,
)
from .._pytree import parts_of
from . import watchers
from .stacks import Line, user_lines
from .watchers import Call, Run

_REMEMBERED_NODES = 500_000
# These only move values, so a NaN in their result was given as a number.
_MOVING = frozenset(("copy", "nan_to_num", "threshold", "transfer", "where"))


class _Origin(NamedTuple):
    """Where the nodes that come after a number were made."""

    after: int
    operation: str | None
    lines: tuple[Line, ...]


class _Scope:
    """A running operation or gradient rule. Whichever comes first counts: a NaN that it is given, or that it makes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.was_given_nan = False
        self.suspicion: str | None = None

    def note(self, suspicion: str | None) -> None:
        if self.suspicion is None and not self.was_given_nan:
            self.suspicion, self.was_given_nan = suspicion, suspicion is None


class _ThreadsOwn(threading.local):
    def __init__(self) -> None:
        self.rules: list[tuple[Node, _Scope]] = []
        self.operation: _Scope | None = None  # None while the user's own code runs
        self.hooked: set[Node] = set()


def _has_nan(value: object) -> bool:
    if isinstance(value, Tensor):
        with watchers.unwatched():
            return is_inexact(value) and bool(of_all_examples(value).isnan().any())
    return isinstance(value, float | complex) and cmath.isnan(value)


def _contents(value: object) -> Iterator[object]:
    """Everything in nested containers and in the attributes of dyngraph's objects."""
    pending, seen = [value], {}
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value  # Kept alive, so that its id is not used again.
        yield value
        if (parts := parts_of(value)) is not None:
            pending += parts
        if any(map(watchers.is_ours, type(value).__mro__)):
            pending += getattr(value, "__dict__", {}).values()


def _holds_nan(value: object) -> bool:
    return any(map(_has_nan, _contents(value)))


def _outcome(name: str, inputs: object, result: object) -> object:
    """An operation that returns nothing works on its arguments, and so does an optimizer's step."""
    return [result, inputs] if result is None or name.endswith(".step") else result


def _is_final(operation: str, result: Tensor, inputs: list[Tensor]) -> bool:
    """Whether a kernel changes the user's tensor, which the operation may not return: a `.grad`, for example."""
    return operation.endswith("_") and any(address_of(each) == address_of(result) for each in inputs)


def _listing(lines: tuple[Line, ...]) -> str:
    import traceback

    return "".join(traceback.format_list([(*line, None) for line in reversed(lines)])).rstrip()


def _forward_report(called: str, step: str) -> str:
    within = "" if called == step else f" (in its step {step})"
    return f"detect_anomaly: {called} made a NaN from inputs that had none{within}, at\n{_listing(user_lines())}"


class Detector:
    """The watcher behind `detect_anomaly`."""

    def __init__(self) -> None:
        self.enabled = False
        self.check_nan = True
        self.origins: deque[_Origin] = deque(maxlen=_REMEMBERED_NODES)
        self.own = _ThreadsOwn()

    def switch(self, enabled: bool, check_nan: bool) -> None:
        if enabled and not self.enabled:
            self.enabled = True
            watchers.add(self)
        elif self.enabled and not enabled:
            watchers.remove(self)
            self.origins.append(_Origin(newest_node_number(), None, ()))
            self.drop_hooks()
        self.enabled, self.check_nan = enabled, check_nan

    def kernel(self, name: str, run: Run, result: Tensor, inputs: list[Tensor]) -> None:
        self.note_origin(name)
        # Before the kernel runs, since it may overwrite an input.
        given = self.check_nan and (name.endswith(" of NaN") or any(map(_has_nan, inputs)))
        run()
        if given or (self.check_nan and name not in _MOVING and _has_nan(result)):
            operation = self.own.operation
            self.judge(name, given, final=operation is not None and _is_final(operation.name, result, inputs))

    def call(self, call: Call, run: Run) -> object:
        if call.name is None:
            return self.run_as(None, run)
        self.note_origin(call.name)
        scope = _Scope(call.name)
        given = call.is_foreign and self.check_nan and _holds_nan(call.inputs)
        result = self.run_as(scope if call.is_composite else None, run)
        if call.is_foreign:  # A Function's node is made after its forward, which has lines of its own.
            self.note_origin(call.name)
        if given:
            self.judge(call.name, given)
        elif call.is_foreign and self.check_nan and _holds_nan(result):
            # A NaN that its kernels were given was of its own making.
            for _, rule in self.own.rules[-1:]:
                rule.was_given_nan = False
            self.judge(call.name, given)
        elif scope.suspicion is not None and _holds_nan(_outcome(call.name, call.inputs, result)):
            raise RuntimeError(scope.suspicion)
        return result

    def run_as(self, operation: _Scope | None, run: Run) -> object:
        outer = self.own.operation
        try:
            self.own.operation = operation
            return run()
        finally:
            self.own.operation = outer

    def note_origin(self, step: str) -> None:
        """Remember the user's lines for the nodes that come next."""
        operation = self.own.operation
        whole = None if operation is None or operation.name == step else operation.name
        origin = _Origin(newest_node_number(), whole, user_lines())
        if self.origins and self.origins[-1].after == origin.after:
            self.origins[-1] = origin
        else:
            self.origins.append(origin)

    def judge(self, step: str, given: bool, final: bool = False) -> None:
        """A step was given a NaN, or else made one. Unless that is final, the rule or operation around it decides."""
        operation = self.own.operation
        if self.own.rules:
            node, scope = self.own.rules[-1]
            scope.note(None if given else self.backward_report(node))
        elif operation is not None and (given or not final):
            operation.note(None if given else _forward_report(operation.name, step))
        elif not given:
            called = operation.name if operation else "backward" if is_accumulating() else step
            raise RuntimeError(_forward_report(called, step))

    def rule(self, node: Node, run: Run) -> None:
        scope = _Scope(node.name())
        self.own.rules.append((node, scope))
        try:
            run()
        except Exception as error:
            self.drop_hooks()
            error.add_note(f"detect_anomaly: this came from {node.name()}. {self.origin_report(node)}")
            raise
        finally:
            self.own.rules.pop()
        if scope.suspicion is not None:
            self.check_gradients(node, scope.suspicion)

    def check_gradients(self, node: Node, suspicion: str) -> None:
        """Have the gradients of the node's inputs checked before any other hook, rule or `.grad` gets them."""

        def check(gradient: Tensor) -> None:
            if _has_nan(gradient):
                self.drop_hooks()
                raise RuntimeError(suspicion)

        for below, _ in node.next_functions:
            if below is not None and self not in (hooks := gradient_hooks(below)):
                others = hooks.copy()
                hooks.clear()
                hooks.update({self: check} | others)
                self.own.hooked.add(below)
                queue_callback(functools.partial(self.drop_hook, below))

    def drop_hook(self, node: Node) -> None:
        self.own.hooked.discard(node)
        gradient_hooks(node).pop(self, None)

    def drop_hooks(self) -> None:
        for node in tuple(self.own.hooked):
            self.drop_hook(node)

    def backward_report(self, node: Node) -> str:
        # Programs match the words from "returned" on, which are PyTorch's.
        return (
            f"detect_anomaly: Function '{node.name()}' returned nan values, from a gradient and inputs that had none. "
            + self.origin_report(node)
        )

    def origin_report(self, node: Node) -> str:
        number = node._sequence_nr()
        origin = next((each for each in reversed(self.origins.copy()) if each.after < number), None)
        if origin is None or not origin.lines:
            return "To see the line of its forward operation, run that under detect_anomaly too."
        part = f", a part of {origin.operation}," if origin.operation else ""
        return f"Its forward operation{part} ran at\n{_listing(origin.lines)}"
