"""Weight norm and spectral norm as parametrizations: the weight is up to date whenever it is read."""

from typing import Any

from ..._core import Tensor
from ..functional.distance import normalize
from ..modules.module import AnyModule, Module
from .parametrize import register_parametrization
from .reparametrization import SpectralNorm, WeightNorm

__all__ = ["spectral_norm", "weight_norm"]

FIRST_ITERATIONS = 15


class _WeightNorm(Module):
    def __init__(self, rule: WeightNorm) -> None:
        super().__init__()
        self.rule = rule

    def forward(self, g: Tensor, v: Tensor) -> Tensor:
        return self.rule.scaled(g, v)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self.rule.lengths(weight), weight

    def _rename_older_keys(self, module: Module, state: dict[str, Any], prefix: str, *others: object) -> None:
        for number, suffix in enumerate(self.rule.suffixes):
            if (key := f"{prefix}{self.rule.name}_{suffix}") in state:
                state[f"{prefix}parametrizations.{self.rule.name}.original{number}"] = state.pop(key)


class _SpectralNorm(Module):
    def __init__(self, rule: SpectralNorm, weight: Tensor) -> None:
        super().__init__()
        self.rule = rule
        if weight.ndim > 1:
            for name, vector in zip(("_u", "_v"), rule.random_vectors(weight), strict=True):
                self.register_buffer(name, vector)
            self._divided(weight, FIRST_ITERATIONS)

    def _divided(self, weight: Tensor, iterations: int) -> Tensor:
        return self.rule.divided(weight, self._u, self._v, iterations, left_first=True)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return normalize(weight, 2, 0, self.rule.eps)
        return self._divided(weight, self.rule.n_power_iterations if self.training else 0)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def _tensor(op: str, module: Module, name: str) -> Tensor:
    if not isinstance(found := getattr(module, name, None), Tensor):
        raise ValueError(f"{op}: {type(module).__name__} has no parameter or buffer {name!r}")
    return found


def weight_norm(module: AnyModule, name: str = "weight", dim: int | None = 0) -> AnyModule:
    """Like `nn.utils.weight_norm`, whose states it also loads. The length is `original0`, the direction `original1`."""
    norm = _WeightNorm(WeightNorm.of(_tensor("weight_norm", module, name), name, dim))
    register_parametrization(module, name, norm, unsafe=True)
    module.register_load_state_dict_pre_hook(norm._rename_older_keys)
    return module


def spectral_norm(
    module: AnyModule, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> AnyModule:
    """Like `nn.utils.spectral_norm`. Each read of the weight in training refines the estimate."""
    weight = _tensor("spectral_norm", module, name).detach()
    rule = SpectralNorm.of(module, weight, name, n_power_iterations, dim, eps)
    return register_parametrization(module, name, _SpectralNorm(rule, weight))
