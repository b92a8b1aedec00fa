"""Turns neighbouring pointwise calls that are plain arithmetic into instructions for one loop (cpu/simd/arithmetic.h).

Each operation of the formulas stays one rounded operation, so the bits stay too. What one call only hands to the next
stays in registers.
"""

import enum
import functools
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ..tables.formulas import ROWS
from ..tables.symbols import Symbol


class Code(enum.IntEnum):
    LOAD, ADD, SUBTRACT, SUBTRACT_FROM, MULTIPLY, DIVIDE, DIVIDE_INTO, CHAIN_TO, CHAIN_FROM = range(9)
    NEGATE, SQUARE, STORE, PREFETCH = range(9, 13)


# With the value at hand on the left, and on the right.
_BINARY = {
    "add": (Code.ADD, Code.ADD),
    "sub": (Code.SUBTRACT, Code.SUBTRACT_FROM),
    "mul": (Code.MULTIPLY, Code.MULTIPLY),
    "div": (Code.DIVIDE, Code.DIVIDE_INTO),
    "chain": (Code.CHAIN_TO, Code.CHAIN_FROM),
}
# C++ that means the same in Python: operators on the operands, and on integers.
_PLAIN = re.compile(r"(?!.*\w\()[\w +\-*/()]+")
COPY = -1  # in the place of a kernel


class Operand(NamedTuple):
    place: Hashable  # a lane, a constant's `float.hex`, or the number of a temporary
    is_single: bool  # one value a row


class Term(NamedTuple):
    name: str
    arguments: tuple["Term | Operand", ...]


class PointwiseCall(NamedTuple):
    kernel: int
    out: Operand
    inputs: Sequence[Operand]
    parameters: Sequence[float]
    ended: Sequence[Operand]  # whose values nothing reads after this call


def _expand(expression: Any, variables: dict[str, Any]) -> Term | Operand:
    """The expression in `_BINARY` and "neg" alone. A LookupError says that it needs more."""
    if isinstance(expression, str):
        if not _PLAIN.fullmatch(expression) or not variables.keys() >= set(re.findall(r"[a-zA-Z_]\w*", expression)):
            raise LookupError(expression)
        expression = eval(expression, {name: Symbol(name) for name in variables})
    if not isinstance(expression, Symbol):
        return Operand(float(expression).hex(), True)
    if not expression.arguments:
        return variables[expression.name]  # type: ignore[no-any-return]
    arguments = tuple(_expand(each, variables) for each in expression.arguments)
    if expression.name in _BINARY or expression.name == "neg":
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


class _Writer:
    def __init__(self) -> None:
        self.instructions: list[tuple[Code | None, Operand | None]] = []  # a code of None ends an operand's life
        self.at_hand: Operand | None = None

    def emit(self, code: Code, operand: Operand | None = None) -> None:
        self.instructions.append((code, operand))
        self.at_hand = operand if code in (Code.LOAD, Code.STORE) else None

    def compute(self, term: Term | Operand, depth: int = 0) -> None:
        if isinstance(term, Operand):
            if term != self.at_hand:
                self.emit(Code.LOAD, term)
            return
        if term.name == "neg" or (term.name == "mul" and term.arguments[0] == term.arguments[1]):
            self.compute(term.arguments[0], depth)
            self.emit(Code.NEGATE if term.name == "neg" else Code.SQUARE)
            return
        (left, right), (forward, backward) = term.arguments, _BINARY[term.name]
        if isinstance(left, Operand) and (isinstance(right, Term) or right == self.at_hand):
            left, right, forward = right, left, backward
        elif isinstance(right, Term):
            self.compute(right, depth)
            right, depth = Operand(depth, False), depth + 1
            self.emit(Code.STORE, right)
        self.compute(left, depth)
        self.emit(forward, right)  # type: ignore[arg-type]


def instructions_for(calls: Sequence[PointwiseCall]) -> list[tuple[Code, Operand | None]]:
    writer = _Writer()
    for call in calls:
        writer.compute(term_of(call) or call.out)
        writer.emit(Code.STORE, call.out)
        writer.instructions += [(None, each) for each in call.ended]
    kept, unread = [], set()
    for code, operand in reversed(writer.instructions):
        if code is not None and not (code is Code.STORE and operand in unread):
            kept.append((code, operand))
        if code is None or code is Code.STORE:
            unread.add(operand)
        else:
            unread.discard(operand)
    return kept[::-1]
