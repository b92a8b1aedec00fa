"""The options of the built-in optimizers: their valid values, and those that are functions of the step."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .._core import Tensor
from .regularizers import Constraint, Regularizer

Options: TypeAlias = dict[str, Any]
Scheduled: TypeAlias = float | Tensor | Callable[[int], float]

SCHEDULED = ("lr", "momentum")
NON_NEGATIVE = (
    *SCHEDULED,
    "alpha",
    "decay_mult",
    "eps",
    "epsilon",
    "initial_accumulator_value",
    "lr_decay",
    "lr_mult",
    "momentum_decay",
    "rho",
    "weight_decay",
)
REFUSED = {"capturable": "a step cannot be captured in a graph", "differentiable": "a step is never recorded"}
ADJUSTERS = {"regularizer": Regularizer, "constraint": Constraint}


def arguments(scope: dict[str, Any]) -> Options:
    """A constructor's options by name, from its `locals()`."""
    return {name: value for name, value in scope.items() if name not in ("self", "params", "__class__")}


def _number(op: str, name: str, value: Any) -> float:
    if isinstance(value, Tensor) and value.numel() != 1:
        raise ValueError(f"{op}: {name} must be one number, got a tensor of shape {tuple(value.shape)}")
    if not hasattr(value, "__float__"):
        raise TypeError(f"{op}: {name} must be a number, got {value!r}")
    return float(value)


def _non_negative(op: str, name: str, value: Any) -> float:
    number = _number(op, name, value)
    if not number >= 0:
        raise ValueError(f"{op}: {name} must be at least 0, got {number}")
    return number


def count_of(op: str, name: str, value: Any) -> int:
    """A saved count, which PyTorch keeps as a float tensor."""
    if not 0 <= _number(op, name, value) < 2**63:
        raise ValueError(f"{op}: {name} must be a count, got {float(value)}")
    return int(value)


def check_options(op: str, options: Options) -> None:
    """Refuse invalid values. An option means the same in every optimizer that has it."""
    for name, value in options.items():
        if name in NON_NEGATIVE and not (name in SCHEDULED and callable(value)):
            _non_negative(op, name, value)
        if name in REFUSED and value:
            raise ValueError(f"{op}: {name}=True is not supported: {REFUSED[name]}")
        if name in ADJUSTERS and not (value is None or isinstance(value, ADJUSTERS[name])):
            raise TypeError(f"{op}: {name} must be an optim.{ADJUSTERS[name].__name__}, got {value!r}")
    if options.get("rho", 0) > 1:
        raise ValueError(f"{op}: rho must be at most 1, got {options['rho']}")
    betas = options.get("betas", (0, 0))
    if not hasattr(betas, "__len__") or len(betas) != 2 or not all(0 <= _number(op, "a beta", b) < 1 for b in betas):
        raise ValueError(f"{op}: betas must be two numbers, each at least 0 and below 1, got {betas!r}")
    if options.get("weight_decay") and options.get("regularizer") is not None:
        raise ValueError(
            f"{op}: weight_decay={options['weight_decay']} and a regularizer would both penalize the weights; "
            "set weight_decay=0, or leave the regularizer out"
        )


def at_step(op: str, group: Options, step: int) -> Options:
    """A copy of a group's options, with each function of the step replaced by its value."""
    options = dict(group)
    for name in SCHEDULED:
        if callable(group.get(name)):
            options[name] = _non_negative(op, f"{name}({step})", group[name](step))
    return options
