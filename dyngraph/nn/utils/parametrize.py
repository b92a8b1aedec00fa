"""A module's tensor as a function of other tensors, computed whenever it is read."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ..._core import Tensor
from ...autograd.grad_mode import no_grad
from ..modules.container import ModuleDict, ModuleList
from ..modules.module import AnyModule, Module
from ..parameter import Parameter

__all__ = [
    "ParametrizationList", "cached", "is_parametrized", "register_parametrization", "remove_parametrizations",
    "type_before_parametrizations",
]  # fmt: skip


_cache: ContextVar[dict[Module, Tensor] | None] = ContextVar("parametrizations", default=None)


@contextmanager
def cached() -> Iterator[None]:
    """Within the block, each parametrized tensor is computed once."""
    outer = _cache.get()
    token = _cache.set({} if outer is None else outer)
    try:
        yield
    finally:
        _cache.reset(token)


class ParametrizationList(ModuleList):
    """The functions behind one tensor, and what the first one reads: `original`, or `original0`, `original1`, ..."""

    def __init__(self, modules: Sequence[Module], original: Tensor) -> None:
        super().__init__(modules)
        sources = self._inverted(original.detach(), lenient=True)
        self.is_tensor = isinstance(sources, Tensor)
        self._source_names = ["original"] if self.is_tensor else [f"original{i}" for i in range(len(sources))]
        for name, source in zip(self._source_names, [sources] if self.is_tensor else sources, strict=True):
            if isinstance(original, Parameter):
                self.register_parameter(name, Parameter(source, original.requires_grad))
            else:
                self.register_buffer(name, source)

    def _inverted(self, value: Any, lenient: bool) -> Any:
        with no_grad():
            for function in reversed(list(self)):
                try:
                    value = getattr(function, "right_inverse", _no_inverse)(value)
                except NotImplementedError:
                    if not lenient:
                        raise RuntimeError(f"parametrize: {type(function).__name__} has no right_inverse") from None
        return value

    def _sources(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._source_names]

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the result is `value`."""
        found = self._inverted(value, lenient=False)
        with no_grad():
            for source, new in zip(self._sources(), [found] if self.is_tensor else found, strict=True):
                source.copy_(new)

    def forward(self) -> Tensor:
        first, *later = self
        value: Tensor = first(*self._sources())
        for function in later:
            value = function(value)
        return value


def _no_inverse(value: Tensor) -> Tensor:
    raise NotImplementedError


def _attribute(name: str) -> property:
    def read(module: Module) -> Tensor:
        functions, cache = module.parametrizations[name], _cache.get()
        if cache is None:
            return functions()  # type: ignore[no-any-return]
        if functions not in cache:
            cache[functions] = functions()
        return cache[functions]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


@functools.cache
def _class_for(base: Any, names: tuple[str, ...]) -> type[Any]:
    """The subclass in which these attributes are computed, so that other modules pay nothing."""

    def assign(module: Module, name: str, value: object) -> None:
        # It would be registered and trained, while the computed attribute hid it.
        if name in names and isinstance(value, Parameter):
            raise KeyError(f"parametrize: {name!r} is computed; assign a plain tensor, or call remove_parametrizations")
        base.__setattr__(module, name, value)

    members: dict[str, object] = {name: _attribute(name) for name in names}
    members["__setattr__"] = assign
    members["__reduce_ex__"] = lambda module, protocol: (_blank, (base, names), module.__getstate__())
    return type(f"Parametrized{base.__name__}", (base,), members) if names else base


def _blank(base: type, names: tuple[str, ...]) -> Any:
    return Module.__new__(_class_for(base, names))


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module, or any, is parametrized."""
    table = getattr(module, "parametrizations", None)
    return isinstance(table, ModuleDict) and (len(table) > 0 if tensor_name is None else tensor_name in table)


def type_before_parametrizations(module: Module) -> type:
    """The module's class as the program made it."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def _require_like(op: str, result: object, before: Tensor) -> None:
    if not isinstance(result, Tensor) or (result.shape, result.dtype) != (before.shape, before.dtype):
        found = f"{result.dtype.name} of shape {tuple(result.shape)}" if isinstance(result, Tensor) else repr(result)
        raise ValueError(
            f"{op}: expected {before.dtype.name} of shape {tuple(before.shape)}, got {found}; see `unsafe`"
        )


def register_parametrization(
    module: AnyModule, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> AnyModule:
    """Make a parameter or buffer read as `parametrization(original)`. Further ones apply to the result.

    A `right_inverse` method sets the original, now and on assignment, and may split it into several tensors. Unless
    `unsafe`, the result must keep the shape and dtype.
    """
    op, base = "register_parametrization", type_before_parametrizations(module)
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            before = getattr(module, tensor_name)
            _require_like(op, parametrization(before), before)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None:
        raise ValueError(f"{op}: {type(module).__name__} has no parameter or buffer {tensor_name!r}")
    functions = ParametrizationList([parametrization], original)
    if not unsafe:
        _require_like(op, functions(), original)
    if functions.is_tensor:
        # The same object, so that optimizers and ties hold.
        original.data = functions.original.detach()
        functions.original = original
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = functions
    module.__class__ = _class_for(base, tuple(module.parametrizations))
    return module


def remove_parametrizations(module: AnyModule, tensor_name: str, leave_parametrized: bool = True) -> AnyModule:
    """Make the tensor plain again: with its present value or, without `leave_parametrized`, the original's."""
    op, base = "remove_parametrizations", type_before_parametrizations(module)
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{op}: {tensor_name!r} of this {type(module).__name__} is not parametrized")
    functions = module.parametrizations[tensor_name]
    if not (functions.is_tensor or leave_parametrized):
        raise ValueError(f"{op}: {tensor_name!r} is made of several tensors, so it needs leave_parametrized=True")
    plain = functions._sources()[0]
    if not functions.is_tensor:
        value = functions().detach()
        plain = Parameter(value, plain.requires_grad) if isinstance(plain, Parameter) else value
    elif leave_parametrized:
        plain.data = functions().detach()
    del module.parametrizations[tensor_name]
    module.__class__ = _class_for(base, tuple(module.parametrizations))
    if not len(module.parametrizations):
        del module.parametrizations
    (module.register_parameter if isinstance(plain, Parameter) else module.register_buffer)(tensor_name, plain)
    return module
