"""The functions that the pointwise table's activations yield. The build writes this module's stub."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from ...tables.rows import Scope
from ...tensor import Tensor
from .operation import OPERATIONS

__all__: list[str] = []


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
# These keep an integer dtype. Their params lose their fractions, as in PyTorch.
ON_INTEGERS: dict[str, Callable[..., Tensor]] = {
    "hardtanh": lambda x, low, high: x.clamp(low, high),
    "relu6": lambda x, high: x.clamp(0, high),
    "threshold": lambda x, limit, value: x.masked_fill(x <= limit, value),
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


def _publish(template: FunctionType, name: str, doc: str, options: dict[str, Any]) -> None:
    """Give the template its name, and its arguments theirs, so that Python itself binds keywords and defaults."""
    code = template.__code__.replace(co_name=name, co_qualname=name, co_varnames=("input", *options))
    defaults = tuple(default for default in options.values() if default is not None)
    function = globals()[name] = FunctionType(code, globals(), name, defaults, template.__closure__)
    function.__doc__ = doc
    __all__.append(name)


for _name, _operation in OPERATIONS.items():
    _row = _operation.row
    if _row.scope in (Scope.ACTIVATION, Scope.BOTH):
        _plain, _in_place = _templates(_name, len(_row.params))
        _publish(_plain, _name, _row.doc, _row.params | {"inplace": False})
        _publish(_in_place, _name + "_", _row.doc + " In place.", _row.params)
