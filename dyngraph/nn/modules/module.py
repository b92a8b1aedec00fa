"""The base class of layers and models."""

import builtins
import copy
import copyreg
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

from ..._core import (
    BUFFERS,
    MEMBER_KINDS,
    MODULES,
    NOT_PERSISTENT,
    PARAMETERS,
    DeviceLike,
    DType,
    Members,
    Tensor,
    adopt_members,
    empty,
    empty_like,
    open_journals,
    share_memory_,
    skip_getattr,
)
from ...autograd.grad_mode import no_grad
from ..parameter import Buffer, Parameter
from .global_hooks import register_module_backward_hook as register_module_backward_hook
from .global_hooks import register_module_buffer_registration_hook as register_module_buffer_registration_hook
from .global_hooks import register_module_forward_hook as register_module_forward_hook
from .global_hooks import register_module_forward_pre_hook as register_module_forward_pre_hook
from .global_hooks import register_module_full_backward_hook as register_module_full_backward_hook
from .global_hooks import register_module_full_backward_pre_hook as register_module_full_backward_pre_hook
from .global_hooks import register_module_module_registration_hook as register_module_module_registration_hook
from .global_hooks import register_module_parameter_registration_hook as register_module_parameter_registration_hook
from .hooks import EVERY_MODULE, ComputesAttribute
from .state import IncompatibleKeys as IncompatibleKeys
from .state import Stateful

AnyModule = TypeVar("AnyModule", bound="Module")

_IncompatibleKeys = IncompatibleKeys


def _not_implemented(self: "Module", *args: Any, **kwargs: Any) -> Any:
    """What a call of the module computes. Subclasses define it."""
    raise NotImplementedError(f"{type(self).__name__} has no forward method")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _convert(module: AnyModule, convert: Callable[[Tensor], Tensor], recurse: bool = True) -> AnyModule:
    """`_apply`, with ties kept: buffers are replaced, so each is converted once, however often it is met."""
    # The list keeps their ids from being reused.
    buffers = [buffer for _, buffer in module._members_below(BUFFERS, "", recurse, True)]
    converted = {id(buffer): convert(buffer) for buffer in buffers}
    converted |= {id(result): result for result in converted.values()}

    def once(tensor: Tensor) -> Tensor:
        return converted[id(tensor)] if id(tensor) in converted else convert(tensor)

    # A subclass' `_apply` may take the function alone.
    return module._apply(once) if recurse else module._apply(once, False)


class _CallSignature:
    """Tells `inspect` what an instance takes, which it cannot read off a native `__call__`."""

    def __get__(self, module: "Module | None", owner: type) -> inspect.Signature:
        if module is None or inspect.isfunction(owner.__call__):
            raise AttributeError("__signature__")
        return inspect.signature(lambda *args, **kwargs: None)


class Module(Stateful):
    """A layer or a model: a `forward` method, and the parameters, buffers and modules assigned to its attributes."""

    training: bool
    forward: Callable[..., Any] = _not_implemented

    call_super_init = False  # whether `__init__` goes on to the classes after Module

    dump_patches = False
    _compiled_call_impl = None
    __signature__ = _CallSignature()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__getattr__ is Module.__getattr__ and cls.__getattribute__ is object.__getattribute__:
            skip_getattr(cls)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update({PARAMETERS: {}, BUFFERS: {}, MODULES: {}, NOT_PERSISTENT: set()}, training=True)
        adopt_members(self)
        if self.call_super_init:
            super().__init__(*args, **kwargs)
        elif args or kwargs:
            raise TypeError(f"{type(self).__name__}: Module.__init__ takes no arguments, got {[*args, *kwargs]}")

    # Members

    def __getattr__(self, name: str) -> Any:
        """The member of that name. Only a subclass's own `__getattr__` gets here: see `_core/members.pyx`."""
        attributes = vars(self)
        for kind in MEMBER_KINDS:
            if name in attributes.get(kind, ()):
                return attributes[kind][name]
        if name in MEMBER_KINDS:
            return object.__getattribute__(self, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __dir__(self) -> list[str]:
        names = {*super().__dir__(), *(name for kind in MEMBER_KINDS for name in vars(self).get(kind, ()))}
        return [name for name in names if not name[:1].isdigit()]

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if open_journals and any(name in each for each in (attributes, *(attributes.get(k, ()) for k in MEMBER_KINDS))):
            # A checkpoint may reach the module through a method, and never call it.
            for journal in open_journals:
                journal.note_attributes(self)
        is_tensor = isinstance(value, Tensor)  # quicker to ask than the two below
        if (is_tensor and isinstance(value, Parameter)) or name in attributes.get(PARAMETERS, ()):
            self._assign(self._parameters, name, self._admitted(name, value, Parameter))
        elif isinstance(value, Module) or name in attributes.get(MODULES, ()):
            self._assign(self._modules, name, self._admitted(name, value, Module))
        elif is_tensor and isinstance(value, Buffer):
            self._assign(self._buffers, name, self._admitted(name, value, Tensor))
            self._set_persistent(name, value.persistent)
        elif name in attributes.get(BUFFERS, ()):
            self._buffers[name] = self._admitted(name, value, Tensor)
        else:
            super().__setattr__(name, value)
            if name == "__class__" or name == "__dict__":
                adopt_members(self)

    def __delattr__(self, name: str) -> None:
        if not self._unregister(name):
            super().__delattr__(name)

    def _assign(self, members: Members, name: str, value: Any) -> None:
        if name not in members:
            self._unregister(name)
        members[name] = value

    def _unregister(self, name: str) -> bool:
        """Remove the member of that name, and say whether there was one."""
        for kind in MEMBER_KINDS:
            if name in vars(self).get(kind, ()):
                del getattr(self, kind)[name]
                self._non_persistent_buffers_set.discard(name)
                return True
        return False

    def _set_persistent(self, name: str, persistent: bool) -> None:
        (self._non_persistent_buffers_set.discard if persistent else self._non_persistent_buffers_set.add)(name)

    def _checked_member(self, name: str, value: Any, kind: "builtins.type") -> Any:
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"{type(self).__name__}: {name!r} must be a {kind.__name__} or None, got {type(value).__name__}"
            )
        return value

    def _admitted(self, name: str, value: Any, kind: "builtins.type") -> Any:
        """A new member, checked, and as the registration hooks leave it."""
        self._checked_member(name, value, kind)
        if EVERY_MODULE._call_hooks:
            for hook in EVERY_MODULE._hooked({Parameter: PARAMETERS, Tensor: BUFFERS, Module: MODULES}[kind]):
                if (result := hook(self, name, value)) is not None:
                    value = result
        return value

    def _register_member(self, op: str, members: Members, name: str, value: Any, kind: "builtins.type") -> None:
        if not isinstance(name, str):
            raise TypeError(f"{op}: the name must be a string, got {name!r}")
        if not name or "." in name:
            raise KeyError(f"{op}: the name must not be empty or contain a dot, got {name!r}")
        if name not in members and hasattr(self, name):
            raise KeyError(f"{op}: {type(self).__name__} already has an attribute {name!r}")
        members[name] = self._admitted(name, value, kind)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, or with None keep its place."""
        self._register_member("register_parameter", self._parameters, name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module but is not trained. If `persistent`, state dicts hold it."""
        self._register_member("register_buffer", self._buffers, name, tensor, Tensor)
        self._set_persistent(name, persistent)

    def add_module(self, name: str, module: "Module | None") -> None:
        """Add a child."""
        self._register_member("add_module", self._modules, name, module, Module)

    register_module = add_module

    def _member_at(self, op: str, target: str, kind: str) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        # A wrapper's `__getattr__`, or a property, may offer a member of another module.
        member = getattr(owner, name, None)
        if member is None or not (name in getattr(owner, kind) or isinstance(member, _LENT.get(kind, ()))):
            choices = [each for each, _ in owner._members_of(kind)]
            raise AttributeError(f"{op}: {type(self).__name__} has no {target!r}; the choices there are {choices}")
        return member

    def get_submodule(self, target: str) -> Any:
        """The module at a dotted path."""
        return self._member_at("get_submodule", target, MODULES) if target else self

    def set_submodule(self, target: str, module: "Module", strict: bool = False) -> None:
        """Put a module at a dotted path, whose parent must exist. With `strict`, it must replace another."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"set_submodule: expected a path and a module, got {target!r} and {type(module).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            self._member_at("set_submodule", target, MODULES)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Any:
        """The parameter at a dotted path."""
        return self._member_at("get_parameter", target, PARAMETERS)

    def get_buffer(self, target: str) -> Any:
        """The buffer at a dotted path."""
        return self._member_at("get_buffer", target, BUFFERS)

    # Walking the tree

    def named_modules(
        self, memo: set["Module"] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, "Module"]]:
        """This module and all below it, parents first, with their dotted paths. Those in `memo` are left out."""
        seen = set() if memo is None else memo
        pending = [(prefix, self)]
        while pending:
            path, module = pending.pop()
            if module not in seen:
                if remove_duplicate:
                    seen.add(module)
                yield path, module
                if module._modules:
                    pending += [(_joined(path, name), child) for name, child in reversed(module._members_of(MODULES))]

    def modules(self, remove_duplicate: bool = True) -> Iterator["Module"]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """The modules directly below this one, each once, with their names."""
        seen = set()
        for name, child in self._members_of(MODULES):
            if id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator["Module"]:
        """The modules directly below this one, each once."""
        return (child for _, child in self.named_children())

    def _members_below(
        self, kind: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        return self._named_members(lambda module: module._members_of(kind), prefix, recurse, remove_duplicate)

    def _named_members(
        self,
        get_members_fn: Callable[["Module"], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
            for name, member in get_members_fn(module):
                if member is not None and (not remove_duplicate or id(member) not in seen):
                    seen.add(id(member))
                    yield _joined(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted names. A tied one comes once, under its first name."""
        return self._members_below(PARAMETERS, prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted names."""
        return self._members_below(BUFFERS, prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Call a function on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Training

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in training mode, or with False in evaluation mode."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: expected True or False, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`: dropout is off, and batch norm uses its running statistics."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw all parameters."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or fill them with zeros."""
        # This runs every step, so it builds no names and no generators.
        modules, seen = [self], {id(self), id(None)}
        for module in modules:
            for parameter in module._parameters.values():
                if parameter is not None and parameter.grad is not None:
                    parameter.grad = None if set_to_none else parameter.grad.detach().zero_()
            for child in module._modules.values():
                if id(child) not in seen:
                    seen.add(id(child))
                    modules.append(child)

    # Devices and dtypes

    def _apply(self, convert: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Parameters stay the same objects, so optimizers hold. A subclass extends this for tensors of its own."""
        for child in self.children() if recurse else ():
            child._apply(convert)
        with no_grad():
            # Not by `parameters()`, which a subclass may narrow to those that it trains.
            for _, parameter in self._members_of(PARAMETERS):
                values, grad = convert(parameter), parameter.grad
                if values is not parameter:
                    parameter.data = values
                    parameter.grad = None if grad is None else convert(grad)
        for name, buffer in self._members_of(BUFFERS):
            self._buffers[name] = convert(buffer)
        return self

    def to(self, *targets: Any, **named: Any) -> Self:
        """Move or cast the module in place, by `Tensor.to`'s arguments. Integers and bools are not cast.

        Complex tensors are cast to a complex dtype only.
        """
        dtype = empty(0).to(*targets, **named).dtype
        if not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"to: a module can only be cast to a floating-point or complex dtype, got {dtype.name}")

        def convert(tensor: Tensor) -> Tensor:
            if tensor.is_floating_point() or (tensor.is_complex() and dtype.is_complex):
                return tensor.to(*targets, **named)
            return tensor.to(device=tensor.new_empty(0, dtype=dtype).to(*targets, **named).device)

        return _convert(self, convert)

    def share_memory(self) -> Self:
        """`share_memory_` of each parameter and buffer, so that several processes can train one model."""
        for kind in (PARAMETERS, BUFFERS):
            for _, tensor in self._members_below(kind, "", True, True):
                share_memory_(tensor)
        return self

    # A subclass's `to` may call these, so they do not call it.

    def cpu(self) -> Self:
        """Move the module to the CPU."""
        return Module.to(self, device="cpu")

    def cuda(self, device: DeviceLike = None) -> Self:
        """Move the module to a CUDA device."""
        return Module.to(self, device="cuda" if device is None else device)

    def half(self) -> Self:
        """Cast the floating-point tensors to float16."""
        return Module.to(self, dtype="float16")

    def bfloat16(self) -> Self:
        """Cast the floating-point tensors to bfloat16."""
        return Module.to(self, dtype="bfloat16")

    def float(self) -> Self:
        """Cast the floating-point tensors to float32."""
        return Module.to(self, dtype="float32")

    def double(self) -> Self:
        """Cast the floating-point tensors to float64."""
        return Module.to(self, dtype="float64")

    def to_empty(self, *, device: DeviceLike, recurse: bool = True) -> Self:
        """Give the parameters and buffers fresh memory on a device, without copying their values."""
        return _convert(self, lambda tensor: empty_like(tensor, device=device), recurse)

    def compile(self, *args: Any, fullgraph: bool = False, disable: bool = False, **hints: Any) -> None:
        """Have this module's `forward` run as `dyngraph.compile` would run it. Copies and pickles are not compiled."""
        from ...compiler.modules import compile_in_place

        compile_in_place(self, fullgraph, disable, hints)

    def type(self, dst_type: DType | str) -> Self:
        """Cast all parameters and buffers, the integer ones too, by `Tensor.type`."""
        return _convert(self, lambda tensor: tensor.type(dst_type))

    # Copying

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__reduce__()  # which a subclass may override

    def __reduce__(self) -> Any:
        # A plain object's pickle, which names nothing of the native base class.
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        state |= {kind: state[kind].copy() for kind in MEMBER_KINDS if kind in state}
        if (compiled := state.pop("_compiled_call_impl", None)) is not None and state.get("forward") is compiled:
            state |= state.pop("forward").replaced
        if "_call_hooks" in state:
            state["_call_hooks"] = tuple(self._call_hooks)
        # A weight that a hook computes before each call is left over from a graph, which cannot be copied.
        for hook in self._hooked("forward_pre"):
            if isinstance(hook, ComputesAttribute) and isinstance(state.get(hook.name), Tensor):
                state[hook.name] = state[hook.name].detach()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A shallow copy has attributes of its own, so it needs its own tables of them.
        tables = {kind: state[kind].copy() for kind in (*MEMBER_KINDS, NOT_PERSISTENT) if kind in state}
        vars(self).update(state, **tables)
        adopt_members(self)

    def _replicate_for_data_parallel(self) -> Self:
        """A shallow copy without parameters."""
        replica = copy.copy(self)
        replica._parameters.clear()
        return replica

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def _repr_keywords(self, *names: str, **defaults: Any) -> str:
        """Attributes as keyword arguments: all of `names`, and those of `defaults` that differ."""
        shown = [*names, *(name for name, default in defaults.items() if getattr(self, name) != default)]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)

    def _repr_children(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        if len(lines) <= 1 and not self._modules:
            return f"{self._get_name()}({''.join(lines)})"
        return "\n".join([f"{self._get_name()}(", *lines, *self._repr_children()]).replace("\n", "\n  ") + "\n)"


skip_getattr(Module)
_LENT: dict[str, Any] = {PARAMETERS: Parameter, MODULES: Module}
