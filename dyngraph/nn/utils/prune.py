"""Pruning: a forward pre-hook computes a module's tensor as the parameter `name_orig` times the buffer `name_mask`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral, Real
from typing import Any

from ..._core import PARAMETERS, Tensor, as_tensor_operand, cat, normalize_dim, widened
from ..modules.hooks import ComputesAttribute
from ..modules.module import AnyModule, Module

__all__ = [
    "BasePruningMethod", "CustomFromMask", "Identity", "L1Unstructured", "LnStructured", "PruningContainer",
    "RandomStructured", "RandomUnstructured", "custom_from_mask", "global_unstructured", "identity", "is_pruned",
    "l1_unstructured", "ln_structured", "random_structured", "random_unstructured", "remove",
]  # fmt: skip


def _hook_of(module: Module, name: str) -> Any:
    for hook in module._call_hooks:
        if isinstance(hook.function, BasePruningMethod) and hook.function.name == name:
            return hook
    return None


def _like(what: str, given: Tensor, t: Tensor) -> Tensor:
    if as_tensor_operand("prune", given).shape != t.shape:
        raise ValueError(f"prune: {what} of shape {tuple(given.shape)} cannot serve a tensor of {tuple(t.shape)}")
    return given


class BasePruningMethod(ComputesAttribute, ABC):
    """A subclass gives `compute_mask` and `PRUNING_TYPE`, which says what it is shown of a tensor pruned before.

    "unstructured" sees the elements that are left, "structured" the slices left along its `dim`, and "global" all.
    """

    PRUNING_TYPE: str

    def __init__(self) -> None:
        """The name comes with `apply`."""

    @property
    def _tensor_name(self) -> str:
        return self.name

    @abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` with more zeros, chosen by the scores `t`."""

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original: Tensor = getattr(module, f"{self.name}_orig")
        mask: Tensor = getattr(module, f"{self.name}_mask")
        return original * mask.to(original.dtype)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.apply_mask(module))

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> "BasePruningMethod":
        """Prune a parameter, or prune it further, by this method with these arguments. Returns the hook."""
        method, earlier = cls(*args, **kwargs), _hook_of(module, name)
        method.name = name
        if earlier is None:
            tensor = module._member_at("prune", name, PARAMETERS)
            mask = tensor.new_ones(tensor.shape)
        else:
            tensor, mask = earlier.function.apply_mask(module), getattr(module, f"{name}_mask").clone()
            before = earlier.function
            method = PruningContainer(*(before if isinstance(before, PruningContainer) else [before]), method)
        scores = tensor if importance_scores is None else _like("scores", importance_scores, tensor)
        # Before the module changes, so that a failure leaves it as it was.
        mask = _like("a mask", method.compute_mask(scores.detach(), default_mask=mask), tensor).detach()
        if earlier is None:
            module.register_parameter(f"{name}_orig", tensor)
            delattr(module, name)
        else:
            del module._hook_table()[earlier]
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        module.register_forward_pre_hook(method)
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of a tensor."""
        scores = t if importance_scores is None else _like("scores", importance_scores, t)
        mask = t.new_ones(t.shape) if default_mask is None else default_mask
        return t * self.compute_mask(scores.detach(), default_mask=mask)

    def remove(self, module: Module) -> None:
        """Make the original a plain parameter again, with the pruned elements at zero."""
        original = getattr(module, f"{self.name}_orig")
        original.data = self.apply_mask(module).detach()
        for suffix in ("", "_orig", "_mask"):
            delattr(module, self.name + suffix)
        setattr(module, self.name, original)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"PruningContainer: expected a pruning method, got {type(method).__name__}")
        name = getattr(method, "name", "")
        if self._pruning_methods and name != self.name:
            raise ValueError(f"PruningContainer: a method for {name!r} cannot join those for {self.name!r}")
        self.name = name
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, index: int) -> BasePruningMethod:
        return self._pruning_methods[index]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """The last method's mask, over what the others have left."""
        method: Any = self[-1]
        mask = default_mask.to(t.dtype, copy=True)
        left: Any = ...
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            left = (
                *[slice(None)] * normalize_dim("prune", method.dim, t.ndim),
                _slices(mask, method.dim).any(1).bool(),
            )
        elif method.PRUNING_TYPE != "global":
            raise ValueError(f"prune: {method.PRUNING_TYPE!r} is not 'unstructured', 'structured' or 'global'")
        mask[left] = method.compute_mask(t[left], default_mask=mask[left]).to(mask.dtype)
        return mask


def _slices(t: Tensor, dim: int) -> Tensor:
    if t.ndim < 2:
        raise ValueError(f"prune: structured pruning needs at least two dimensions, got shape {tuple(t.shape)}")
    return t.movedim(dim, 0).flatten(1)


class _Lowest(BasePruningMethod):
    """Prunes the lowest scores: `amount` of them if it is an integer, else that share."""

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, Real):
            raise TypeError(f"prune: amount must be an integer or a float, got {amount!r}")
        if not (amount >= 0 and (isinstance(amount, Integral) or amount <= 1)):
            raise ValueError(f"prune: amount must be a count, or a share from 0 to 1, got {amount}")
        self.amount: float = amount

    def _lowest(self, scores: Tensor) -> Tensor:
        total = scores.numel()
        count = int(self.amount) if isinstance(self.amount, Integral) else round(self.amount * total)
        if count > total:
            raise ValueError(f"prune: cannot prune {count} of {total}")
        chosen = scores.reshape(-1).topk(count, largest=False).indices
        return scores.new_zeros(total, dtype="bool").index_fill_(0, chosen, True).view(scores.shape)


class RandomUnstructured(_Lowest):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask.masked_fill(self._lowest(t.new_empty(t.shape, dtype="float64").uniform_()), 0)


class L1Unstructured(_Lowest):
    """Prunes the elements of the least magnitude."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask.masked_fill(self._lowest(t.abs()), 0)


class _Structured(_Lowest):
    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    @abstractmethod
    def _scores(self, slices: Tensor) -> Tensor: ...

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        chosen = self._lowest(self._scores(_slices(t, self.dim)))
        return default_mask.masked_fill(chosen.view(-1, *[1] * (t.ndim - 1)).movedim(0, self.dim), 0)


class RandomStructured(_Structured):
    """Prunes slices along `dim` at random."""

    def _scores(self, slices: Tensor) -> Tensor:
        return slices.new_empty(len(slices), dtype="float64").uniform_()


class LnStructured(_Structured):
    """Prunes the slices along `dim` whose `n`-norm is least."""

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount, dim)
        self.n = n

    def _scores(self, slices: Tensor) -> Tensor:
        return widened(slices).norm(self.n, 1)


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * _like("a mask", self.mask, default_mask).to(default_mask.dtype)


def identity(module: AnyModule, name: str) -> AnyModule:
    """Give a parameter a mask of ones, so that the module can load a pruned one's state."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: AnyModule, name: str, amount: float) -> AnyModule:
    """Prune a number, or a share, of the elements that are left, at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: AnyModule, name: str, amount: float, importance_scores: Tensor | None = None) -> AnyModule:
    """Prune a number, or a share, of the elements that are left: those whose value, or score, is nearest zero."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: AnyModule, name: str, amount: float, dim: int) -> AnyModule:
    """Prune a number, or a share, of the slices that are left along `dim`, at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: AnyModule, name: str, amount: float, n: float | str, dim: int, importance_scores: Tensor | None = None
) -> AnyModule:
    """Prune a number, or a share, of the slices that are left along `dim`: those of the least `n`-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: AnyModule, name: str, mask: Tensor) -> AnyModule:
    """Prune where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several parameters as if they were one vector. The keywords go to the method, which is unstructured."""
    method = pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: {pruning_method.__name__} is {method.PRUNING_TYPE}")
    places, scores, masks = list(parameters), [], []
    for module, name in places:
        hook = _hook_of(module, name)
        tensor = module._member_at("prune", name, PARAMETERS) if hook is None else hook.function.apply_mask(module)
        scores.append(_like("scores", (importance_scores or {}).get((module, name), tensor), tensor).detach())
        masks.append(tensor.new_ones(tensor.shape) if hook is None else getattr(module, f"{name}_mask"))
    whole = PruningContainer(method).compute_mask(
        *(cat([each.flatten() for each in group]) for group in (scores, masks))
    )
    for (module, name), old, new in zip(places, masks, whole.split([each.numel() for each in masks]), strict=True):
        custom_from_mask(module, name, new.view(old.shape))


def remove(module: AnyModule, name: str) -> AnyModule:
    """Make the pruning of a parameter permanent, and drop its mask and hook."""
    if (hook := _hook_of(module, name)) is None:
        raise ValueError(f"remove: {name!r} of this {type(module).__name__} is not pruned")
    hook.function.remove(module)
    del module._hook_table()[hook]
    return module


def is_pruned(module: Module) -> bool:
    """Whether the module, or one inside it, has a pruned parameter."""
    return any(isinstance(hook.function, BasePruningMethod) for each in module.modules() for hook in each._call_hooks)
