"""Weight norm and spectral norm: a forward pre-hook computes a module's weight from other tensors before each call."""

from collections.abc import Sequence
from typing import Any, Self

from ..._core import PARAMETERS, Tensor, normalize_dim, widened
from ...autograd.grad_mode import no_grad
from ..functional.distance import normalize
from ..functional.operands import full_precision
from ..modules.conv import ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from ..modules.hooks import ComputesAttribute
from ..modules.module import AnyModule, Module
from ..parameter import Parameter

__all__ = ["remove_spectral_norm", "remove_weight_norm", "spectral_norm", "weight_norm"]


class _Derivation(ComputesAttribute):
    """Keeps the attribute `name` up to date from the members `name_<suffix>`."""

    suffixes: tuple[str, ...]

    def sources(self, module: Module) -> list[Tensor]:
        return [getattr(module, f"{self.name}_{suffix}") for suffix in self.suffixes]

    def weight(self, module: Module, training: bool) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.weight(module, module.training))


class WeightNorm(_Derivation):
    """weight = g v / |v|, with a norm for each slice along `dim`, or one in all for None."""

    suffixes = ("g", "v")

    def __init__(self, name: str, dim: int | None) -> None:
        super().__init__(name)
        self.dim = dim

    @classmethod
    def of(cls, weight: Tensor, name: str, dim: int | None) -> Self:
        return cls(name, None if dim in (None, -1) else normalize_dim("weight_norm", dim, weight.ndim))

    def lengths(self, v: Tensor) -> Tensor:
        if self.dim is None:
            return v.norm()
        others = [dim for dim in range(v.ndim) if dim != self.dim]
        return v.norm(2, others, True) if others else v.abs()

    def weight(self, module: Module, training: bool) -> Tensor:
        return self.scaled(*self.sources(module))

    def scaled(self, g: Tensor, v: Tensor) -> Tensor:
        wide = widened(v)
        return (wide * (g / self.lengths(wide))).to(v.dtype)


class SpectralNorm(_Derivation):
    """weight = orig / (u @ orig @ v), where u and v follow the leading singular vectors by power iteration."""

    suffixes = ("orig", "u", "v")

    def __init__(self, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__(name)
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps

    @classmethod
    def of(cls, module: Module, weight: Tensor, name: str, iterations: int, dim: int | None, eps: float) -> Self:
        if iterations <= 0:
            raise ValueError(f"spectral_norm: n_power_iterations must be positive, got {iterations}")
        if dim is None:
            dim = int(isinstance(module, ConvTranspose1d | ConvTranspose2d | ConvTranspose3d) and weight.ndim > 1)
        return cls(name, iterations, normalize_dim("spectral_norm", dim, weight.ndim), eps)

    def random_vectors(self, weight: Tensor) -> list[Tensor]:
        sizes = self.matrix(weight.detach()).shape
        return [normalize(weight.new_empty(size).normal_(), 2, 0, self.eps) for size in sizes]

    def matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.size(self.dim), -1)

    def weight(self, module: Module, training: bool) -> Tensor:
        original, u, v = self.sources(module)
        return self.divided(original, u, v, self.n_power_iterations if training else 0)

    def divided(self, original: Tensor, u: Tensor, v: Tensor, iterations: int, left_first: bool = False) -> Tensor:
        matrix = self.matrix(original)
        halves = [(matrix.mH, u, v), (matrix, v, u)]
        with full_precision(original):
            with no_grad():
                for factor, source, target in halves[:: -1 if left_first else 1] * iterations:
                    normalize(factor @ source, 2, 0, self.eps, target)
            # Copies, since a second call may move the vectors before this one's backward reads them.
            return original / u.conj().clone().dot(matrix @ v.clone())


def _parameter(op: str, module: Module, name: str) -> Parameter:
    if any(isinstance(hook.function, _Derivation) and hook.function.name == name for hook in module._call_hooks):
        raise RuntimeError(f"{op}: {name!r} of this {type(module).__name__} is already reparametrized")
    parameter: Parameter = module._member_at(op, name, PARAMETERS)
    return parameter


def _install(module: Module, derivation: _Derivation, sources: Sequence[Tensor], start: Tensor) -> None:
    for suffix, source in zip(derivation.suffixes, sources, strict=True):
        if isinstance(source, Parameter):
            module.register_parameter(f"{derivation.name}_{suffix}", source)
        else:
            module.register_buffer(f"{derivation.name}_{suffix}", source)
    delattr(module, derivation.name)
    setattr(module, derivation.name, start)
    module.register_forward_pre_hook(derivation)


def _remove(op: str, kind: type[_Derivation], module: Module, name: str) -> None:
    for hook in module._call_hooks:
        if isinstance(derivation := hook.function, kind) and derivation.name == name:
            trained = any(source.requires_grad for source in derivation.sources(module))
            setattr(module, name, Parameter(derivation.weight(module, False).detach(), trained))
            for suffix in derivation.suffixes:
                delattr(module, f"{name}_{suffix}")
            del module._hook_table()[hook]
            return
    raise ValueError(f"{op}: {name!r} of this {type(module).__name__} has no such norm")


def weight_norm(module: AnyModule, name: str = "weight", dim: int | None = 0) -> AnyModule:
    """Train a parameter as a length `name_g` and a direction `name_v`, with a length for each slice along `dim`.

    A `dim` of None or -1 gives the whole tensor one length.
    """
    weight = _parameter("weight_norm", module, name)
    norm = WeightNorm.of(weight, name, dim)
    sources = [Parameter(each, weight.requires_grad) for each in (norm.lengths(weight.detach()), weight.detach())]
    _install(module, norm, sources, weight.detach().clone())
    return module


def spectral_norm(
    module: AnyModule, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> AnyModule:
    """Divide a parameter, kept as `name_orig`, by its largest singular value. Calls in training refine the estimate.

    `dim` is the dimension of the outputs: by default 1 for transposed convolutions and 0 for all else.
    """
    weight = _parameter("spectral_norm", module, name)
    norm = SpectralNorm.of(module, weight, name, n_power_iterations, dim, eps)
    vectors = norm.random_vectors(weight)
    # Until the first call the attribute is the original's memory, so that an initializer reaches it.
    _install(module, norm, [weight, *vectors], weight.detach())
    return module


def remove_weight_norm(module: AnyModule, name: str = "weight") -> AnyModule:
    """Undo `weight_norm`, leaving a plain parameter of the present value."""
    _remove("remove_weight_norm", WeightNorm, module, name)
    return module


def remove_spectral_norm(module: AnyModule, name: str = "weight") -> AnyModule:
    """Undo `spectral_norm`, leaving a plain parameter of the present, normalised value."""
    _remove("remove_spectral_norm", SpectralNorm, module, name)
    return module
