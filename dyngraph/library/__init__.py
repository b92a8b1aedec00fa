"""Define operators of your own, with kernels in Python, and call them as `ops.NAMESPACE.NAME`."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial, update_wrapper
from typing import Any, Self

from .._core import DType
from .operators import ANY_DEVICE, Kernel, add_operator, find_operator, remove_operator
from .schema import parse_schema

__all__ = [
    "CustomOpDef", "Library", "custom_op", "define", "impl", "impl_abstract", "register_autocast", "register_autograd",
    "register_fake", "register_kernel", "register_vmap",
]  # fmt: skip

_DeviceTypes = str | Iterable[str] | None


def _now_or_later(register: Callable[[Kernel], object], function: Kernel | None) -> Any:
    """Register a function, or give a decorator that does."""

    def decorator(function: Kernel) -> Kernel:
        register(function)
        return function

    return decorator if function is None else decorator(function)


def register_kernel(op: Any, device_types: _DeviceTypes, func: Kernel | None = None, /, *, lib: Any = None) -> Any:
    """Give an operator its kernel for "cpu", "cuda" or several, or with None for every device. Also a decorator."""
    given = [device_types or "default"] if isinstance(device_types, str | None) else device_types
    keys = [ANY_DEVICE[0] if each == "default" else each.lower() for each in given]
    return _now_or_later(lambda kernel: find_operator(op)._kernels.update(dict.fromkeys(keys, kernel)), func)


def register_fake(op: Any, func: Kernel | None = None, /, *, lib: Any = None, allow_override: bool = True) -> Any:
    """Give an operator its kernel for the meta device. Also a decorator."""
    return register_kernel(op, "meta", func)


impl_abstract = register_fake


def register_autograd(op: Any, backward: Kernel, /, *, setup_context: Kernel | None = None, lib: Any = None) -> None:
    """Give an operator its gradient: `backward(ctx, *gradients)`, after `setup_context(ctx, inputs, output)`."""
    find_operator(op)._set_gradient(backward, setup_context)


def register_autocast(op: Any, device_type: str, cast_inputs: DType, /, *, lib: Any = None) -> None:
    """Under autocast on that kind of device, cast the operator's floating-point arguments to a dtype."""
    find_operator(op)._set_autocast(device_type, cast_inputs)


def register_vmap(op: Any, func: Kernel | None = None, /, *, lib: Any = None) -> Any:
    """Give an operator a rule for `vmap`: `func(info, in_dims, *args)` gives (output, out_dims). Also a decorator.

    Without one, `vmap` batches the operations that the kernel calls.
    """
    return register_kernel(op, "vmap", func)


class CustomOpDef:
    """What `custom_op` makes. Calling it calls the operator, and its methods are this module's functions on it."""

    def __init__(
        self,
        name: str,
        function: Kernel,
        mutates_args: str | Iterable[str],
        device_types: _DeviceTypes,
        schema: str | None,
    ) -> None:
        update_wrapper(self, function)
        signature = inspect.signature(function) if schema is None else parse_schema(schema)[1]
        mutated = signature.parameters if mutates_args == "unknown" else mutates_args
        self._qualname, self._opoverload = name, add_operator(name, signature, mutated, replace=True)
        register_kernel(self, device_types, function)
        register_autograd(self, self._lacking_gradient)
        for register in (register_kernel, register_fake, register_autograd, register_autocast, register_vmap):
            setattr(self, register.__name__, partial(register, self._opoverload))

    register_kernel: Kernel
    register_fake: Kernel
    register_autograd: Kernel
    register_autocast: Kernel
    register_vmap: Kernel

    def _lacking_gradient(self, ctx: Any, *gradients: Any) -> None:
        raise RuntimeError(f"backward: {self._qualname} has no autograd formula; give it one with register_autograd")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._opoverload(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._qualname})>"


def custom_op(
    name: str,
    fn: Kernel | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: _DeviceTypes = None,
    schema: str | None = None,
    tags: object = None,
) -> Any:
    """Make a function the operator "namespace::name", which autograd does not look into. Also a decorator.

    `mutates_args` names the arguments that it writes to, or is "unknown" for all. `tags` is a hint.
    """
    define = partial(CustomOpDef, name, mutates_args=mutates_args, device_types=device_types, schema=schema)
    return define if fn is None else define(fn)


class Library:
    """Defines operators in a namespace by their schemas, and gives them kernels by PyTorch's dispatch keys."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "IMPL", "FRAGMENT"):
            raise ValueError(f"Library: kind must be 'DEF', 'IMPL' or 'FRAGMENT', got {kind!r}")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._defined: list[str] = []

    def _qualified(self, name: Any) -> Any:
        return f"{self.ns}::{name}" if isinstance(name, str) and "::" not in name else name

    def define(self, schema: str, alias_analysis: str = "", *, tags: object = ()) -> str:
        """Define an operator, as by "scale(Tensor x, float by=2.) -> Tensor", and return its name."""
        name, signature, mutated = parse_schema(schema)
        self._defined.append(add_operator(self._qualified(name), signature, mutated).name())
        return name.rpartition("::")[2]

    def impl(self, op_name: Any, fn: Kernel, dispatch_key: str = "", *, allow_override: bool = False) -> None:
        """Give an operator its kernel for a key such as "CPU", "Meta", "Autograd" or "CompositeExplicitAutograd"."""
        register_kernel(self._qualified(op_name), dispatch_key or self.dispatch_key, fn)

    def _register_fake(self, op_name: Any, fn: Kernel, _stacklevel: int = 1, *, allow_override: bool = False) -> None:
        register_fake(self._qualified(op_name), fn)

    def _destroy(self) -> None:
        while self._defined:
            remove_operator(self._defined.pop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._destroy()


def define(qualname: Any, schema: str, *, lib: Library | None = None, tags: object = ()) -> Any:
    """Define the operator "namespace::name" by a schema without a name, such as "(Tensor x) -> Tensor"."""
    if isinstance(qualname, Library):
        return lambda kernel: _now_or_later(partial(qualname.impl, qualname.define(schema)), kernel)
    (lib or Library(qualname.partition("::")[0], "FRAGMENT")).define(qualname + schema.strip())
    return None


def impl(qualname: Any, types: Any, func: Any = None, *, lib: Library | None = None) -> Any:
    """`register_kernel`, where "default" is every device. `impl(library, name, key)` is a decorator for its `impl`."""
    if isinstance(qualname, Library):
        return _now_or_later(lambda kernel: qualname.impl(types, kernel, func or ""), None)
    return register_kernel(qualname, types, func)
