"""Declares the operations that the pointwise table's activations yield. The build writes this module's stub."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from ...dtypes import check_storable
from ...tables.rows import Row, Scope
from ...tensor import Tensor
from ..define import op
from .operation import OPERATIONS


class Demand(NamedTuple):
    """What a row's params must satisfy. No test holds for NaN."""

    text: str
    holds: Callable[..., bool]
    error: type[Exception]


DEMANDS = {
    "hardtanh": Demand("min_val <= max_val", lambda low, high: low <= high, ValueError),
    "brelu": Demand("t_min <= t_max", lambda low, high: low <= high, ValueError),
    "softshrink": Demand("lambd >= 0", lambda lambd: lambd >= 0, RuntimeError),
    "relu6": Demand("threshold >= 0", lambda threshold: threshold >= 0, ValueError),
    "soft_relu": Demand("threshold >= 0", lambda threshold: threshold >= 0, ValueError),
    "celu": Demand("alpha != 0", lambda alpha: abs(alpha) > 0, RuntimeError),
    "softplus": Demand("beta != 0", lambda beta, threshold: abs(beta) > 0, ValueError),
    "hard_swish": Demand(
        "threshold >= 0 and scale != 0", lambda threshold, scale, offset: threshold >= 0 and abs(scale) > 0, ValueError
    ),
}


def _integer_threshold(x: Tensor, limit: int, value: int) -> Tensor:
    check_storable("threshold", value, x.dtype)
    return OPERATIONS["integer_threshold"].run(x, limit, value, (), False, x.dtype)


# These keep an integer dtype. Their params lose their fractions, as in PyTorch.
ON_INTEGERS: dict[str, Callable[..., Tensor]] = {
    "hardtanh": lambda x, low, high: x.clamp(low, high),
    "relu6": lambda x, high: x.clamp(0, high),
    "threshold": _integer_threshold,
}


def _on_complex(formula: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda input, inplace=False: input.copy_(formula(input.clone())) if inplace else formula(input)


ON_COMPLEX = {
    "silu": _on_complex(lambda z: z * z.sigmoid()),
    "softsign": _on_complex(lambda z: z / (1 + z.abs())),
    "tanhshrink": _on_complex(lambda z: z - z.tanh()),
}


def _keeping_integers(name: str) -> Callable[..., Tensor]:
    def run(input: Tensor, b: None, c: None, values: tuple[float, ...], inplace: bool) -> Tensor:
        if not isinstance(input, Tensor) or input.is_floating_point():
            return on_floats(input, b, c, values, inplace)
        result = ON_INTEGERS[name](input, *map(int, values))
        return input.copy_(result) if inplace else result

    on_floats = OPERATIONS[name].run
    return run


def _runner(name: str) -> Callable[..., Tensor]:
    """`Operation.run`, behind the row's demand if it has one."""
    run = _keeping_integers(name) if name in ON_INTEGERS else OPERATIONS[name].run
    if name not in DEMANDS:
        return run
    text, holds, error = DEMANDS[name]

    def checked(input: Tensor, b: None, c: None, values: tuple[float, ...], inplace: bool) -> Tensor:
        try:
            if not holds(*values):
                found = ", ".join(map("{}={}".format, OPERATIONS[name].row.params, values))
                raise error(f"{name}: expected {text}, got {found}")
        except TypeError:
            pass  # `run` says which value is no number
        return run(input, b, c, values, inplace)

    return checked


def _templates(name: str, count: int) -> tuple[Any, Any]:
    """A function of `count` params and its in-place form. Spelled out, since `*args` would double the cost."""
    if count == 0:
        fresh, overwrite = OPERATIONS[name].function(False), OPERATIONS[name].function(True)
        return lambda x, inplace: overwrite(x) if inplace else fresh(x), lambda x: overwrite(x)
    run = _runner(name)
    return (
        (lambda x, p, inplace: run(x, None, None, (p,), inplace), lambda x, p: run(x, None, None, (p,), True)),
        (
            lambda x, p, q, inplace: run(x, None, None, (p, q), inplace),
            lambda x, p, q: run(x, None, None, (p, q), True),
        ),
        (
            lambda x, p, q, r, inplace: run(x, None, None, (p, q, r), inplace),
            lambda x, p, q, r: run(x, None, None, (p, q, r), True),
        ),
    )[count - 1]


def _named(template: FunctionType, name: str, doc: str, options: dict[str, Any]) -> FunctionType:
    """Give the template's arguments their names, so that Python itself binds keywords and defaults."""
    code = template.__code__.replace(co_name=name, co_qualname=name, co_varnames=("input", *options))
    defaults = tuple(default for default in options.values() if default is not None)
    function = FunctionType(code, globals(), name, defaults, template.__closure__)
    function.__doc__ = doc
    return function


def _declare(row: Row) -> None:
    """The options of a row that is also a method are that method's."""
    options: dict[str, Any] = {"at": "nn.functional"} | (row.options if row.scope == Scope.ACTIVATION else {})
    in_place_at = options.pop("in_place_at", None)
    fresh, changing = _templates(row.name, len(row.params))
    options["out"] = row.name in ("hardshrink", "softplus", "softshrink", "threshold")
    options.setdefault("complex", ON_COMPLEX.get(row.name))
    globals()[row.name] = op(_named(fresh, row.name, row.doc, row.params | {"inplace": False}), **options)
    if in_place_at:
        op(_named(changing, f"{row.name}_", row.doc + " In place.", row.params), at=in_place_at)


for _operation in OPERATIONS.values():
    if _operation.row.scope in (Scope.ACTIVATION, Scope.BOTH):
        _declare(_operation.row)
