"""What a row of the pointwise table holds, and the calls that add one."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from .symbols import Expression, Formula, Symbol, argument_names, chain, trace


class Kind(IntEnum):
    """How a row treats dtypes."""

    FLOAT = 0  # integers and bools become the default float
    NUMBER = 1  # any dtype, kept
    SIGNED = 2  # any dtype but bool
    INTEGER = 3  # integers and bools only
    PREDICATE = 4  # any dtype, with a bool result
    SELECT = 5  # a bool condition, then operands of any dtype
    CHOICE = 6  # any dtype; the result is one of the operands, so a number has to fit
    ARITHMETIC = 7  # any dtype; bools become int64


class Scope(IntEnum):
    """Where a row's function appears."""

    TENSOR = 0  # dyngraph.name, Tensor.name and Tensor.name_
    ACTIVATION = 1  # nn.functional.name, with inplace=
    BOTH = 2
    PRIVATE = 3  # behind a function with options of its own, or only inside formulas


FLOAT, NUMBER, SIGNED, INTEGER, PREDICATE, SELECT, CHOICE, ARITHMETIC = Kind
BOTH, PRIVATE = Scope.BOTH, Scope.PRIVATE


class Domain(IntEnum):
    """What a row's kernels compute in."""

    REAL = 0
    COMPLEX = 1
    COMPLEX_TO_REAL = 2  # the result is real


class Gradient(NamedTuple):
    """The gradient for one operand, as an expression in the incoming gradient `g`."""

    expression: Expression
    reads: tuple[str, ...]  # the operands, and the result `y`, that must be saved for it


class Routine(NamedTuple):
    """A long formula. The CPU has one loop for it, which the formulas that use it call."""

    quick: str | None  # C++ without branches that answers for the usual operands: see scalar/quick.h
    wide: bool  # float32 and complex64 are computed by the loops of float64 and complex128
    branchless: bool  # the row's own formula has no branches either, and takes whole vectors of what `quick` leaves


class Row(NamedTuple):
    name: str
    doc: str
    operands: tuple[str, ...]
    params: dict[str, float | None]  # plain numbers with their defaults; None means required
    value: str | Expression  # C++ in the operands and params, or a traced formula
    gradients: tuple[Gradient, ...]
    kind: Kind
    scope: Scope
    options: dict[str, Any]  # for `op`
    kernel: int  # the number of the value's kernel; each gradient's follows it
    kernel_params: dict[str, str | float]  # what each param of the kernels is given: one of `params`, or a constant
    domain: Domain = Domain.REAL
    routine: Routine | None = None
    small: bool = False  # integers of 8 to 32 bits have loops of their own, and need not be converted
    composed: bool = False  # it has no slopes: where it is differentiated, its value runs as separate operations


ROWS: dict[str, Row] = {}
# Rows with no kernels of their own, which run those of one in ROWS.
SPECIAL_CASES: dict[str, Row] = {}
# The keywords of a row that are no params. `in_place_at` is the `at` of its in-place form.
OPTIONS = ("at", "in_place_at", "aliases", "operators", "keywords", "autocast")


def gradient_of(slope: Formula | float, variables: tuple[str, ...]) -> Gradient:
    if not callable(slope):
        return Gradient(chain(Symbol("g"), slope), ())
    reads = tuple(name for name in variables if name in argument_names(slope))
    if len(reads) > 3:
        raise ValueError(f"a gradient's kernel has room for three tensors beside the gradient, not for {reads}")
    return Gradient(chain(Symbol("g"), trace(slope)), reads)


def _pop_options(keywords: dict[str, Any]) -> dict[str, Any]:
    return {option: keywords.pop(option) for option in OPTIONS if option in keywords}


def add_row(row: Row) -> None:
    """Enter the row, with the next free kernels."""
    last = next(reversed(ROWS.values()), None)
    ROWS[row.name] = row._replace(kernel=last.kernel + 1 + len(last.gradients) if last else 0)


def declare(
    name: str,
    doc: str,
    operands: tuple[str, ...],
    value: str | Formula,
    slopes: Sequence[Formula | float],
    kind: Kind,
    scope: Scope,
    params: dict[str, Any],
) -> None:
    gradients = tuple(gradient_of(slope, (*operands, "y")) for slope in slopes)
    traced = value if isinstance(value, str) else trace(value)
    options = _pop_options(params)
    kernel_params: dict[str, str | float] = {param: param for param in params}
    add_row(Row(name, doc, operands, params, traced, gradients, kind, scope, options, 0, kernel_params))


def special_case(name: str, doc: str, general: str, arguments: tuple[str | float, ...], /, **params: Any) -> None:
    """The row `general` under another name. `arguments` are for its params: each a constant, or one of `params`."""
    row, options = ROWS[general], _pop_options(params)
    kernel_params = dict(zip(row.params, arguments, strict=True))
    SPECIAL_CASES[name] = row._replace(name=name, doc=doc, params=params, options=options, kernel_params=kernel_params)


def unary(
    name: str,
    doc: str,
    value: str | Formula,
    slope: Formula | float | None = None,
    kind: Kind = Kind.FLOAT,
    scope: Scope = Scope.TENSOR,
    **params: Any,
) -> None:
    """A row of one operand `x`. A slope's arguments say what to save: `x`, the result `y`, or both."""
    declare(name, doc, ("x",), value, () if slope is None else (slope,), kind, scope, params)


def activation(name: str, doc: str, value: str | Formula, slope: Formula, /, **params: Any) -> None:
    declare(name, doc, ("x",), value, (slope,), Kind.FLOAT, Scope.ACTIVATION, params)


def binary(
    name: str,
    doc: str,
    value: str | Formula,
    *slopes: Formula | float,
    kind: Kind = Kind.NUMBER,
    scope: Scope = Scope.TENSOR,
    **params: Any,
) -> None:
    """A row of the operands `a` and `b`, with a slope for each."""
    declare(name, doc, ("a", "b"), value, slopes, kind, scope, params)


def ternary(name: str, doc: str, formula: str | Formula, *slopes: Formula | float, kind: Kind, **params: Any) -> None:
    """A private row of the operands `a`, `b` and `c`."""
    declare(name, doc, ("a", "b", "c"), formula, slopes, kind, Scope.PRIVATE, params)


def composite(name: str, formula: Formula, kind: Kind = Kind.FLOAT) -> None:
    """A private row that saves a composition its temporaries. Keyword-only arguments are params.

    With four operands, it can only be the term of a reduction.
    """
    names, count = argument_names(formula), formula.__code__.co_argcount
    declare(name, "", names[:count], formula, (), kind, Scope.PRIVATE, dict.fromkeys(names[count:]))
    ROWS[name] = ROWS[name]._replace(composed=kind != Kind.PREDICATE)


def routines(names: str, quick: str | None = None, wide: bool = False, branchless: bool = False) -> None:
    """Make rows routines. In `quick`, {} stands for the name."""
    for name in names.split():
        routine = Routine(quick and quick.format(name.removeprefix("complex_")), wide, branchless)
        ROWS[name] = ROWS[name]._replace(routine=routine)


def with_small_loops(names: str) -> None:
    for name in names.split():
        ROWS[name] = ROWS[name]._replace(small=True)
