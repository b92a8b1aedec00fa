"""Regularizers and constraints: changes to a gradient just before an optimizer uses it."""

from .._core import Tensor


class Regularizer:
    """Adds the gradient of a penalty on a parameter. Subclasses define `apply`."""

    def apply(self, step: int, value: Tensor, grad: Tensor) -> Tensor:
        """Add the penalty's gradient at `value` to `grad` in place, and return `grad`."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(step, value, grad)")


class _NormPenalty(Regularizer):
    def __init__(self, coefficient: float) -> None:
        if not coefficient >= 0:
            raise ValueError(f"{type(self).__name__}: coefficient must be at least 0, got {coefficient}")
        self.coefficient = coefficient

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.coefficient})"


class L1Regularizer(_NormPenalty):
    """The penalty `coefficient * sum(abs(value))`."""

    def apply(self, step: int, value: Tensor, grad: Tensor) -> Tensor:
        return grad.add_(value.detach().sgn(), alpha=self.coefficient)


class L2Regularizer(_NormPenalty):
    """The penalty `coefficient * sum(value ** 2) / 2`."""

    def apply(self, step: int, value: Tensor, grad: Tensor) -> Tensor:
        return grad.add_(value.detach(), alpha=self.coefficient)


class Constraint:
    """Limits a parameter's gradient. Subclasses define `apply`."""

    def apply(self, step: int, value: Tensor, grad: Tensor) -> Tensor:
        """Limit `grad` in place, and return it."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(step, value, grad)")


class L2Constraint(Constraint):
    """Scales a gradient whose L2 norm is above `threshold` down to that norm."""

    def __init__(self, threshold: float) -> None:
        if not threshold > 0:
            raise ValueError(f"L2Constraint: threshold must be above 0, got {threshold}")
        self.threshold = threshold

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.threshold})"

    def apply(self, step: int, value: Tensor, grad: Tensor) -> Tensor:
        # The norm of a float16 gradient may not fit float16.
        norm = grad.detach().norm(dtype="float32" if grad.element_size() == 2 else None)
        return grad.mul_((self.threshold / norm).clamp_(max=1.0))
