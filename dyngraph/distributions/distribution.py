"""What all distributions share: shapes, validation, and what follows from the rest."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

from .._core import Size, Tensor, broadcast_shapes, make_tensor, require
from .._diagnostics.watchers import name_methods
from ..autograd import no_grad
from .constraints import Constraint, is_dependent
from .utils import lazy_property, require_real


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    A subclass sets its parameters, lists them in `arg_constraints`, and then calls this constructor.
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: Mapping[str, Constraint] = {}
    _validate_args = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        name_methods(cls)

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._arguments().items():
                self._require(name, value, self.arg_constraints[name])
        super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Whether distributions check their parameters and the values given to `log_prob`. At first they do."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: expected True or False, got {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    @property
    def support(self) -> Any:
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws that carry no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def sample_n(self, n: int) -> Tensor:
        """`sample((n,))`."""
        return self.sample((n,))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws that are differentiable in the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, of each event."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw that is at most the value."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value along the first dimension. Without `expand`, the batch dimensions have size 1."""
        raise self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        """In nats, for each member of the batch."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distribution with a larger batch, on views of the parameters.

        A subclass that overrides this passes the result of `_get_checked_instance` as `_instance`, to have it filled.
        """
        kind = type(self)
        result = kind.__new__(kind) if _instance is None else _instance
        for name, value in vars(self).items():
            if isinstance(value, Tensor) and (constraint := self._constraint_of(name)) is not None:
                dims = value.ndim - len(self._batch_shape) if is_dependent(constraint) else constraint.event_dim
                value = value.expand((*batch_shape, *value.shape[value.ndim - dims :]))
            elif isinstance(getattr(kind, name, None), lazy_property) and isinstance(value, Tensor | Distribution):
                continue
            vars(result).setdefault(name, value)
        result._batch_shape = Size(batch_shape)
        return result

    def _constraint_of(self, name: str) -> Constraint | None:
        """A subclass may list other parameters than those that its bases keep."""
        if name in self.arg_constraints:
            return self.arg_constraints[name]
        listed = (vars(base).get("arg_constraints") for base in type(self).__mro__)
        return next((each[name] for each in listed if isinstance(each, dict) and name in each), None)

    def _get_checked_instance(self, cls: type, _instance: Self | None = None) -> Self:
        """An empty instance for the `expand` of `cls` to fill, unless a subclass needs more than that would give it."""
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise NotImplementedError(f"{type(self).__name__} has its own __init__, so it needs its own expand")
        return type(self).__new__(type(self))

    def __repr__(self) -> str:
        shown = (
            f"{name}: {value.item() if value.numel() == 1 else f'shape {tuple(value.shape)}'}"
            if isinstance(value, Tensor)
            else f"{name}: {value}"
            for name, value in self._arguments().items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def _arguments(self) -> dict[str, Any]:
        """The parameters that were given, or have been derived by now."""
        return {
            name: getattr(self, name)
            for name, constraint in self.arg_constraints.items()
            if name in vars(self)
            or not (is_dependent(constraint) or isinstance(getattr(type(self), name, None), lazy_property))
        }

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {name}")

    def _require(self, name: str, value: Tensor, constraint: Constraint) -> None:
        if is_dependent(constraint):
            return
        what = f"{type(self).__name__}: {name}"
        value = value.detach() if isinstance(value, Tensor) else make_tensor(value)
        require_real(what, value)
        valid = constraint.check(value)

        def found() -> object:
            # `cat` and `stack` answer for each element.
            event = () if valid.shape == value.shape else value.shape[value.ndim - constraint.event_dim :]
            first = value.expand((*valid.shape, *event)).reshape(-1, *event)[~valid.reshape(-1)][0]
            return first if event else first.item()

        wanted = constraint.description or f"in the set {type(constraint).__name__.removeprefix('_')}"
        require(valid, ValueError, f"{what} must be {wanted}", found)

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        op, event = type(self).__name__, self._event_shape
        if not isinstance(value, Tensor):
            raise ValueError(f"{op}: the value must be a tensor, got {type(value).__name__}")
        try:
            broadcast_shapes(value.shape, (*self._batch_shape, *event))
            fits = not event or value.shape[-len(event) :] == event
        except RuntimeError:
            fits = False
        if not fits:
            shapes = f"batch shape {tuple(self._batch_shape)} and event shape {tuple(event)}"
            raise ValueError(f"{op}: a value of shape {tuple(value.shape)} does not fit {shapes}")
        try:
            support = self.support
        except NotImplementedError:
            warnings.warn(
                f"{op} has no support to check values against; give it one, or validate_args=False", stacklevel=3
            )
        else:
            self._require("the value", value, support)
