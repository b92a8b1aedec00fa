"""Turns neighbouring pointwise calls that are plain arithmetic into instructions for one loop.

Each operation of the formulas stays one rounded operation, so the bits stay too. What one call only hands to the next
stays in registers.
"""

import functools
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ..tables.formulas import ROWS
from ..tables.symbols import Symbol

_BINARY = ("add", "sub", "mul", "div", "chain")
# C++ that means the same in Python: operators on the operands, and on integers.
_PLAIN = re.compile(r"(?!.*\w\()[\w +\-*/()]+")
COPY = -1  # in the place of a kernel


class Operand(NamedTuple):
    place: Hashable  # a lane, or a constant's `float.hex`
    is_single: bool  # one value a row


class Term(NamedTuple):
    name: str
    arguments: tuple["Term | Operand", ...]


class Instruction(NamedTuple):
    name: str  # of `_BINARY`, or "xor", "load", "broadcast", "store" or "prefetch"
    arguments: tuple[int, ...] = ()  # the numbers of earlier instructions
    lane: int = 0


class PointwiseCall(NamedTuple):
    kernel: int
    out: Operand
    inputs: Sequence[Operand]
    parameters: Sequence[float]
    ended: Sequence[Operand]  # whose values nothing reads after this call


def _expand(expression: Any, variables: dict[str, Any]) -> Term | Operand:
    """The expression in `_BINARY` and "xor" alone. A LookupError says that it needs more."""
    if isinstance(expression, str):
        if not _PLAIN.fullmatch(expression) or not variables.keys() >= set(re.findall(r"[a-zA-Z_]\w*", expression)):
            raise LookupError(expression)
        expression = eval(expression, {name: Symbol(name) for name in variables})
    if not isinstance(expression, Symbol):
        return Operand(float(expression).hex(), True)
    if not expression.arguments:
        return variables[expression.name]  # type: ignore[no-any-return]
    arguments = tuple(_expand(each, variables) for each in expression.arguments)
    if expression.name == "neg":
        return Term("xor", (*arguments, _expand(-0.0, {})))
    if expression.name in _BINARY:
        return Term(expression.name, arguments)
    row = ROWS[expression.name]
    return _expand(row.value, dict(zip((*row.operands, *row.params), arguments, strict=True)))


@functools.cache
def _formulas() -> dict[int, tuple[Any, tuple[str, ...], tuple[str, ...]]]:
    """For each kernel: its expression, and the names of its inputs and of its parameters."""
    found = {COPY: (Symbol("x"), ("x",), ())}
    for row in ROWS.values():
        own = Symbol(row.name, *map(Symbol, (*row.operands, *row.params)))
        kernels = [(own, row.operands), *((each.expression, ("g", *each.reads)) for each in row.gradients)]
        for kernel, (expression, inputs) in enumerate(kernels, row.kernel):
            found[kernel] = expression, inputs, tuple(row.params)  # type: ignore[assignment]
    return found  # type: ignore[return-value]


def term_of(call: PointwiseCall) -> Term | Operand | None:
    """None unless its formula is plain arithmetic."""
    expression, inputs, parameters = _formulas()[call.kernel]
    constants = {name: Operand(value.hex(), True) for name, value in zip(parameters, call.parameters, strict=False)}
    try:
        return _expand(expression, dict(zip(inputs, call.inputs, strict=True)) | constants)
    except LookupError:
        return None


def _lasting(calls: Sequence[PointwiseCall]) -> list[bool]:
    """For each call, whether its result is read after the last of them."""
    unread: set[Hashable] = set()
    found = []
    for call in reversed(calls):
        unread.update(each.place for each in call.ended)
        found.append(call.out.place not in unread)
        unread.add(call.out.place)
    return found[::-1]


def instructions_for(
    calls: Sequence[PointwiseCall], is_far: Callable[[Any], bool]
) -> tuple[list[Instruction], list[Hashable]]:
    """The instructions, and the place of each lane. Those that are far from the cache are asked for ahead."""
    numbers: dict[Instruction, int] = {}  # so that nothing is computed twice
    lanes: dict[Hashable, int] = {}
    written: dict[Hashable, int] = {}

    def number_of(instruction: Instruction) -> int:
        return numbers.setdefault(instruction, len(numbers))

    def access(name: str, place: Hashable, *arguments: int) -> int:
        lane = lanes.setdefault(place, len(lanes))
        if name != "broadcast" and is_far(place):
            number_of(Instruction("prefetch", (), lane))
        return number_of(Instruction(name, arguments, lane))

    def value_of(term: Term | Operand) -> int:
        if isinstance(term, Term):
            return number_of(Instruction(term.name, tuple(map(value_of, term.arguments))))
        if term.place in written:
            return written[term.place]
        return access("broadcast" if term.is_single else "load", term.place)

    for call, lasts in zip(calls, _lasting(calls), strict=True):
        written[call.out.place] = value_of(term_of(call) or call.out)
        if lasts:
            access("store", call.out.place, written[call.out.place])
    return list(numbers), list(lanes)
