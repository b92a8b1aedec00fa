"""Symbols, on which the formulas of the operation tables run to become expression trees."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

Formula: TypeAlias = Callable[..., Any]


def _operator(name: str, reflected: bool = False) -> Callable[[Symbol, Expression], Symbol]:
    return lambda self, other: Symbol(name, other, self) if reflected else Symbol(name, self, other)


class Symbol:
    """A variable or, with arguments, a pointwise operation on them. `x.exp()` calls the table's row `exp`."""

    def __init__(self, name: str, *arguments: Expression) -> None:
        self.name = name
        self.arguments = arguments

    def __getattr__(self, name: str) -> Callable[..., Symbol]:
        return lambda *others: Symbol(name, self, *others)

    def __neg__(self) -> Symbol:
        return Symbol("neg", self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a symbol; use where()")

    __add__ = _operator("add")
    __sub__ = _operator("sub")
    __mul__ = _operator("mul")
    __truediv__ = _operator("div")
    __radd__ = _operator("add", reflected=True)
    __rsub__ = _operator("sub", reflected=True)
    __rmul__ = _operator("mul", reflected=True)
    __rtruediv__ = _operator("div", reflected=True)
    __lt__ = _operator("lt")
    __le__ = _operator("le")
    __gt__ = _operator("gt")
    __ge__ = _operator("ge")


Expression: TypeAlias = Symbol | complex


def where(condition: Symbol, yes: Expression, no: Expression) -> Symbol:
    return Symbol("where", condition, yes, no)


def in_turn(*factors: Expression) -> Symbol:
    """A slope whose factors meet the gradient one after another, since their own product could overflow."""
    return Symbol("in_turn", *factors)


def whole(gradient: Symbol) -> Symbol:
    """In the place of a slope: the gradient itself, as a formula in `g`. It must be zero where `g` is."""
    return Symbol("whole", gradient)


def chain(gradient: Symbol, slope: Expression) -> Expression:
    """The gradient times the slope, but zero where the gradient is zero or the slope is the constant 0.

    A select inside the slope stays a select, so an infinite gradient that meets a flat piece gives zero too. A
    reciprocal divides the gradient, which is right at a subnormal number too.
    """
    if not isinstance(slope, Symbol):
        return 0 if slope == 0 else gradient if slope == 1 else gradient * slope
    if slope.name == "where":
        condition, yes, no = slope.arguments
        return Symbol("where", condition, chain(gradient, yes), chain(gradient, no))
    if slope.name == "whole":
        return slope.arguments[0]
    if slope.name == "in_turn":
        return functools.reduce(chain, slope.arguments, gradient)  # type: ignore[arg-type]
    if slope.name == "div" and not isinstance(slope.arguments[0], Symbol):
        return Symbol("chain_div", chain(gradient, slope.arguments[0]), slope.arguments[1])
    return Symbol("chain", gradient, slope)


def argument_names(formula: Formula) -> tuple[str, ...]:
    code = formula.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def trace(formula: Formula) -> Any:
    """Run a formula on one variable for each of its arguments."""
    return formula(**{name: Symbol(name) for name in argument_names(formula)})


def variables_in(expression: Expression) -> set[str]:
    """The variables that an expression's value varies with. Those that only steer a `where` are not among them."""
    if not isinstance(expression, Symbol):
        return set()
    if not expression.arguments:
        return {expression.name}
    return set().union(*map(variables_in, expression.arguments[expression.name == "where" :]))
