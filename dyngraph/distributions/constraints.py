"""The sets that parameters and samples must lie in. Private class names are PyTorch's, which libraries derive from."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from .. import _core
from .._core import Tensor, where
from ..linalg import cholesky_ex, eigvalsh

__all__ = [
    "Constraint", "MixtureSameFamilyConstraint", "boolean", "cat", "corr_cholesky", "dependent", "dependent_property",
    "greater_than", "greater_than_eq", "half_open_interval", "independent", "integer_interval", "interval",
    "is_dependent", "less_than", "lower_cholesky", "lower_triangular", "multinomial", "nonnegative",
    "nonnegative_integer", "one_hot", "positive", "positive_definite", "positive_integer", "positive_semidefinite",
    "real", "real_vector", "simplex", "square", "stack", "symmetric", "unit_interval",
]  # fmt: skip


class Constraint:
    """A set, of values that each take up the last `event_dim` dimensions. Override `check`, or pass a function."""

    is_discrete: Any = False
    event_dim: Any = 0
    # What follows "must be" in an error.
    description: Any = None

    def __init__(
        self, description: str | None = None, check: Callable[[Tensor], Tensor] | None = None, event_dim: int = 0
    ) -> None:
        if check is not None:
            vars(self).update(description=description, check=check, event_dim=event_dim)

    def check(self, value: Tensor) -> Tensor:
        """Whether each value is in the set."""
        raise NotImplementedError(f"{type(self).__name__} has no check")

    def __repr__(self) -> str:
        shown = (f"{name}={value}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__.removeprefix('_')}({', '.join(shown)})"


class _Dependent(Constraint):
    """Stands for a set that depends on other values. Calling it gives one that knows more about itself."""

    def __init__(self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented) -> None:
        self._is_discrete, self._event_dim = is_discrete, event_dim

    def _known(self, name: str) -> Any:
        if (value := getattr(self, f"_{name}")) is NotImplemented:
            raise NotImplementedError(f"this dependent constraint's {name} is not known in advance")
        return value

    is_discrete = property(lambda self: self._known("is_discrete"))
    event_dim = property(lambda self: self._known("event_dim"))

    def __call__(self, **facts: Any) -> Any:
        return _Dependent(**{"is_discrete": self._is_discrete, "event_dim": self._event_dim, **facts})

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint cannot check a value by itself")


class _DependentProperty(property, _Dependent):
    """A property that gives a constraint on an instance, and is a dependent constraint on the class."""

    def __init__(
        self,
        fn: Callable[[Any], Constraint] | None = None,
        *,
        is_discrete: Any = NotImplemented,
        event_dim: Any = NotImplemented,
    ) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, is_discrete=is_discrete, event_dim=event_dim)

    def __call__(self, fn: Callable[[Any], Constraint]) -> Any:  # type: ignore[override]
        return _DependentProperty(fn, is_discrete=self._is_discrete, event_dim=self._event_dim)


def is_dependent(constraint: Constraint) -> bool:
    """Whether the set is known only once other values are."""
    return isinstance(constraint, _Dependent)


def _all(valid: Tensor, dims: int) -> Tensor:
    return valid.flatten(-dims).all(-1) if dims else valid


def _each(base: Constraint, dims: int, x: Tensor) -> Tensor:
    valid = base.check(x)
    if valid.ndim < dims:
        raise ValueError(f"independent: a value needs {base.event_dim + dims} dimensions, got shape {tuple(x.shape)}")
    return _all(valid, dims)


def _between(low: Tensor | float, below: Callable[[Tensor, Any], Tensor], high: Tensor | float, x: Tensor) -> Tensor:
    return (x >= low) & below(x, high)


def _whole(base: Constraint, x: Tensor) -> Tensor:
    return base.check(x) & (x % 1 == 0) if x.is_floating_point() else base.check(x)


def _shown(bound: Tensor | float) -> str:
    """To print a tensor would make a GPU wait."""
    return "its bound" if isinstance(bound, Tensor) else str(bound).removesuffix(".0")


class _Wrapper(Constraint):
    def __init__(self, base_constraint: Constraint) -> None:
        if not isinstance(base_constraint, Constraint):
            raise AssertionError(f"expected a constraint, got {type(base_constraint).__name__}")
        self.base_constraint = base_constraint

    is_discrete = property(lambda self: self.base_constraint.is_discrete)
    event_dim = property(lambda self: self.base_constraint.event_dim)
    description = property(lambda self: self.base_constraint.description)


class _IndependentConstraint(_Wrapper):
    """Arrays of that many dimensions whose elements all satisfy the base constraint."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        super().__init__(base_constraint)
        if not isinstance(reinterpreted_batch_ndims, int) or reinterpreted_batch_ndims < 0:
            raise AssertionError(f"independent: expected a number of dimensions, got {reinterpreted_batch_ndims!r}")
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    event_dim = property(lambda self: self.base_constraint.event_dim + self.reinterpreted_batch_ndims)

    def check(self, value: Tensor) -> Tensor:
        return _each(self.base_constraint, self.reinterpreted_batch_ndims, value)

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


def _with_event_dim(constraint: Constraint, event_dim: int) -> Constraint:
    added = event_dim - constraint.event_dim
    return _IndependentConstraint(constraint, added) if added > 0 else constraint


class MixtureSameFamilyConstraint(_Wrapper):
    """Values that every component of a mixture allows."""

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"a mixture's value needs {self.event_dim} dimensions, got shape {tuple(value.shape)}")
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)


class _Real(Constraint):
    description = "a number"

    def check(self, value: Tensor) -> Tensor:
        return value == value


class _Boolean(Constraint):
    is_discrete, description = True, "0 or 1"

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


class _Above(Constraint):
    def __init__(self, lower_bound: Tensor | float) -> None:
        self.lower_bound = lower_bound


class _Below(Constraint):
    def __init__(self, upper_bound: Tensor | float) -> None:
        self.upper_bound = upper_bound


class _Bounded(Constraint):
    def __init__(self, lower_bound: Tensor | float, upper_bound: Tensor | float) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound


class _GreaterThan(_Above):
    """Numbers above the bound."""

    description = property(lambda self: "positive" if (low := _shown(self.lower_bound)) == "0" else f"above {low}")

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class _GreaterThanEq(_Above):
    """Numbers from the bound up."""

    description = property(lambda self: f"at least {_shown(self.lower_bound)}")

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class _LessThan(_Below):
    """Numbers below the bound."""

    description = property(lambda self: f"below {_shown(self.upper_bound)}")

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class _Interval(_Bounded):
    """Numbers between the bounds, both included."""

    @property
    def description(self) -> str:
        if isinstance(self.lower_bound, Tensor) or isinstance(self.upper_bound, Tensor):
            return "within the bounds"
        return f"within the bounds {_shown(self.lower_bound)} and {_shown(self.upper_bound)}"

    def check(self, value: Tensor) -> Tensor:
        return _between(self.lower_bound, operator.le, self.upper_bound, value)


class _HalfOpenInterval(_Bounded):
    """Numbers from the lower bound up to, but without, the upper one."""

    description = property(lambda self: f"at least {_shown(self.lower_bound)} and below {_shown(self.upper_bound)}")

    def check(self, value: Tensor) -> Tensor:
        return _between(self.lower_bound, operator.lt, self.upper_bound, value)


class _IntegerInterval(_Bounded):
    """Whole numbers between the bounds, both included."""

    is_discrete = True
    description = property(lambda self: f"a whole number from {_shown(self.lower_bound)} to {_shown(self.upper_bound)}")

    def check(self, value: Tensor) -> Tensor:
        return _whole(_Interval(self.lower_bound, self.upper_bound), value)


class _IntegerGreaterThan(_Above):
    is_discrete = True
    description = property(lambda self: f"a whole number of at least {_shown(self.lower_bound)}")

    def check(self, value: Tensor) -> Tensor:
        return _whole(_GreaterThanEq(self.lower_bound), value)


class _IntegerLessThan(_Below):
    is_discrete = True
    description = property(lambda self: f"a whole number of at most {_shown(self.upper_bound)}")

    def check(self, value: Tensor) -> Tensor:
        return _whole(_Interval(-float("inf"), self.upper_bound), value)


class _OneHot(Constraint):
    is_discrete, event_dim, description = True, 1, "a single 1 among zeros"

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


def _near_one(total: Tensor) -> Tensor:
    return (total - 1).abs() < (1e-2 if total.element_size() == 2 else 1e-5)


class _Simplex(Constraint):
    event_dim, description = 1, "at least 0 and add up to 1"

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & _near_one(value.sum(-1))


class _Multinomial(_Below):
    """Vectors of counts whose total is at most the bound."""

    is_discrete, event_dim = True, 1
    description = property(lambda self: f"counts of at most {_shown(self.upper_bound)} in all")

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _LowerTriangular(Constraint):
    event_dim, description = 2, "lower triangular"

    def check(self, value: Tensor) -> Tensor:
        return _all(value == value.tril(), 2)


class _LowerCholesky(Constraint):
    event_dim, description = 2, "lower triangular with a positive diagonal"

    def check(self, value: Tensor) -> Tensor:
        return lower_triangular.check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _CorrCholesky(Constraint):
    event_dim, description = 2, "lower triangular with a positive diagonal and rows of length 1"

    def check(self, value: Tensor) -> Tensor:
        slack = 10 * value.size(-1) * _core.FLOAT_FORMATS[value.dtype].eps
        return lower_cholesky.check(value) & ((value.square().sum(-1).sqrt() - 1).abs() <= slack).all(-1)


class _Square(Constraint):
    event_dim, description = 2, "square"

    def check(self, value: Tensor) -> Tensor:
        return value.new_full(value.shape[:-2], value.size(-2) == value.size(-1), dtype="bool")


class _Symmetric(_Square):
    description = "symmetric"

    def check(self, value: Tensor) -> Tensor:
        if value.size(-2) != value.size(-1):
            return super().check(value)
        return _all(value.isclose(value.mT, atol=1e-6), 2)


class _PositiveSemidefinite(_Symmetric):
    description = "symmetric and positive semidefinite"

    def check(self, value: Tensor) -> Tensor:
        valid = super().check(value)
        if value.size(-2) != value.size(-1):
            return valid
        finite = value.isfinite()
        spectrum = eigvalsh(where(finite, value.detach(), 0.0))
        # Rounding puts an eigenvalue of zero on either side.
        slack = spectrum[..., -1:] * (value.size(-1) * _core.FLOAT_FORMATS[value.dtype].eps)
        return valid & _all(finite, 2) & (spectrum >= -slack).all(-1)


class _PositiveDefinite(_Symmetric):
    description = "symmetric and positive definite"

    def check(self, value: Tensor) -> Tensor:
        valid = super().check(value)
        return valid & (cholesky_ex(value.detach())[1] == 0) if value.size(-2) == value.size(-1) else valid


class _Joined(Constraint):
    def __init__(self, cseq: Iterable[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        if not all(isinstance(each, Constraint) for each in self.cseq):
            raise AssertionError(f"expected constraints, got {self.cseq}")

    is_discrete = property(lambda self: any(each.is_discrete for each in self.cseq))
    event_dim = property(lambda self: max(each.event_dim for each in self.cseq))


def _lengths(lengths: Iterable[int] | None, count: int) -> list[int]:
    found = [1] * count if lengths is None else list(lengths)
    if len(found) != count:
        raise AssertionError(f"expected a length for each of {count} parts, got {found}")
    return found


def _slices(value: Tensor, dim: int, count: int) -> tuple[Tensor, ...]:
    if not -value.ndim <= dim < value.ndim or value.size(dim) != count:
        raise AssertionError(f"expected {count} slices along dimension {dim}, got shape {tuple(value.shape)}")
    return tuple(value.unbind(dim))


class _Cat(_Joined):
    """A constraint for each stretch of a dimension."""

    def __init__(self, cseq: Iterable[Constraint], dim: int = 0, lengths: Iterable[int] | None = None) -> None:
        super().__init__(cseq, dim)
        self.lengths = _lengths(lengths, len(self.cseq))

    def check(self, value: Tensor) -> Tensor:
        parts = zip(self.cseq, value.split(self.lengths, self.dim), strict=True)
        return _core.cat([each.check(part) for each, part in parts], self.dim)


class _Stack(_Joined):
    """A constraint for each slice along a dimension."""

    @property
    def event_dim(self) -> int:
        inner: int = super().event_dim
        return inner + (self.dim + inner < 0)

    def check(self, value: Tensor) -> Tensor:
        parts = zip(self.cseq, _slices(value, self.dim, len(self.cseq)), strict=True)
        return _core.stack([each.check(part) for each, part in parts], self.dim)


dependent_property = _DependentProperty
independent = _IndependentConstraint
greater_than = _GreaterThan
greater_than_eq = _GreaterThanEq
less_than = _LessThan
interval = _Interval
half_open_interval = _HalfOpenInterval
integer_interval = _IntegerInterval
multinomial = _Multinomial
cat = _Cat
stack = _Stack

dependent = _Dependent()
real = _Real()
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
boolean = _Boolean()
nonnegative_integer = _IntegerGreaterThan(0)
positive_integer = _IntegerGreaterThan(1)
one_hot = _OneHot()
simplex = _Simplex()
lower_triangular = _LowerTriangular()
lower_cholesky = _LowerCholesky()
corr_cholesky = _CorrCholesky()
square = _Square()
symmetric = _Symmetric()
positive_semidefinite = _PositiveSemidefinite()
positive_definite = _PositiveDefinite()
