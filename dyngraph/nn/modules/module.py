"""The base class of layers and models."""

import copyreg
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ..._core.ops.factories import DeviceLike, empty
from ..._core.tensor import Tensor
from ...autograd.grad_mode import no_grad
from ..parameter import Parameter
from .hooks import Hookable
from .members import BUFFERS, KINDS, MODULES, PARAMETERS, Members, members_property, unregister

EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` did not find, and what it had no place for."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _not_implemented(self: "Module", *args: Any, **kwargs: Any) -> Any:
    """What a call of the module computes. Subclasses define it."""
    raise NotImplementedError(f"{type(self).__name__} has no forward method")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module(Hookable):
    """A layer or a model: a `forward` method, and the parameters, buffers and modules assigned to its attributes."""

    training: bool
    forward: Callable[..., Any] = _not_implemented

    _parameter_names: dict[str, bool]
    _buffer_names: dict[str, bool]
    _module_names: dict[str, bool]
    _parameters: Members = members_property(PARAMETERS)
    _buffers: Members = members_property(BUFFERS)
    _modules: Members = members_property(MODULES)

    def __init__(self) -> None:
        vars(self).update({kind: {} for kind in KINDS}, training=True)

    # Members

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if isinstance(value, Parameter) or name in attributes.get(PARAMETERS, ()):
            self._parameters[name] = self._checked_member(name, value, Parameter)
        elif isinstance(value, Module) or name in attributes.get(MODULES, ()):
            self._modules[name] = self._checked_member(name, value, Module)
        elif name in attributes.get(BUFFERS, ()):
            attributes[name] = self._checked_member(name, value, Tensor)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        unregister(vars(self), name)

    def _checked_member(self, name: str, value: Any, kind: type) -> Any:
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"{type(self).__name__}: {name!r} must be a {kind.__name__} or None, got {type(value).__name__}"
            )
        return value

    def _register_member(self, op: str, members: Members, name: str, value: Any, kind: type) -> None:
        if not isinstance(name, str):
            raise TypeError(f"{op}: the name must be a string, got {name!r}")
        if not name or "." in name:
            raise KeyError(f"{op}: the name must not be empty or contain a dot, got {name!r}")
        if name not in members and hasattr(self, name):
            raise KeyError(f"{op}: {type(self).__name__} already has an attribute {name!r}")
        members[name] = self._checked_member(name, value, kind)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, or with None keep its place."""
        self._register_member("register_parameter", self._parameters, name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module but is not trained. If `persistent`, state dicts hold it."""
        self._register_member("register_buffer", self._buffers, name, tensor, Tensor)
        self._buffer_names[name] = persistent

    def add_module(self, name: str, module: "Module | None") -> None:
        """Add a child."""
        self._register_member("add_module", self._modules, name, module, Module)

    register_module = add_module

    def _members_of(self, kind: str) -> list[tuple[str, Any]]:
        """The members of one kind that are not None."""
        attributes = vars(self)
        return [(name, attributes[name]) for name in getattr(self, kind) if attributes[name] is not None]

    def _member_at(self, op: str, target: str, kind: str) -> Any:
        path, _, name = target.rpartition(".")
        found = dict(self.get_submodule(path)._members_of(kind))
        if name not in found:
            raise AttributeError(f"{op}: {type(self).__name__} has no {target!r}; the choices there are {list(found)}")
        return found[name]

    def get_submodule(self, target: str) -> Any:
        """The module at a dotted path."""
        return self._member_at("get_submodule", target, MODULES) if target else self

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
                if module._module_names:
                    pending += [(_joined(path, name), child) for name, child in reversed(module._members_of(MODULES))]

    def modules(self) -> Iterator["Module"]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """The modules directly below this one, each once, with their names."""
        return self._members_below(MODULES, "", False, True)

    def children(self) -> Iterator["Module"]:
        """The modules directly below this one, each once."""
        return (child for _, child in self.named_children())

    def _members_below(
        self, kind: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
            for name, member in module._members_of(kind):
                if not remove_duplicate or id(member) not in seen:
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
            attributes = module.__dict__
            for name in module._parameter_names:
                parameter = attributes[name]
                if parameter is not None and parameter.grad is not None:
                    parameter.grad = None if set_to_none else parameter.grad.detach().zero_()
            for name in module._module_names:
                if id(child := attributes[name]) not in seen:
                    seen.add(id(child))
                    modules.append(child)

    # Devices and dtypes

    def _apply(self, convert: Callable[[Tensor], Tensor]) -> Self:
        """Parameters stay the same objects, so optimizers hold. A subclass extends this for tensors of its own."""
        for child in self.children():
            child._apply(convert)
        with no_grad():
            for parameter in self.parameters(recurse=False):
                values, grad = convert(parameter), parameter.grad
                if values is not parameter:
                    parameter.data = values
                    parameter.grad = None if grad is None else convert(grad)
        for name, buffer in self._members_of(BUFFERS):
            self._buffers[name] = convert(buffer)
        return self

    def to(self, *targets: Any, **named: Any) -> Self:
        """Move or cast the module in place, by `Tensor.to`'s arguments. Only floating-point tensors are cast."""
        dtype = empty(0).to(*targets, **named).dtype
        if not dtype.is_floating_point:
            raise TypeError(f"to: a module can only be cast to a floating-point dtype, got {dtype.name}")

        def convert(tensor: Tensor) -> Tensor:
            if tensor.is_floating_point():
                return tensor.to(*targets, **named)
            return tensor.to(device=tensor.new_empty(0).to(*targets, **named).device)

        # Buffers are replaced, so each is converted once to keep ties. The list keeps their ids from being reused.
        buffers = list(self.buffers())
        converted = {id(buffer): convert(buffer) for buffer in buffers}
        return self._apply(lambda tensor: converted[id(tensor)] if id(tensor) in converted else convert(tensor))

    def cpu(self) -> Self:
        """Move the module to the CPU."""
        return self.to(device="cpu")

    def cuda(self, device: DeviceLike = None) -> Self:
        """Move the module to a CUDA device."""
        return self.to(device="cuda" if device is None else device)

    def half(self) -> Self:
        """Cast the floating-point tensors to float16."""
        return self.to(dtype="float16")

    def bfloat16(self) -> Self:
        """Cast the floating-point tensors to bfloat16."""
        return self.to(dtype="bfloat16")

    def float(self) -> Self:
        """Cast the floating-point tensors to float32."""
        return self.to(dtype="float32")

    def double(self) -> Self:
        """Cast the floating-point tensors to float64."""
        return self.to(dtype="float64")

    # State

    def get_extra_state(self) -> Any:
        """What else `state_dict` is to hold of this module. Subclasses define it together with `set_extra_state`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_extra_state method")

    def set_extra_state(self, state: Any) -> None:
        """Take back, in `load_state_dict`, what `get_extra_state` gave."""
        raise NotImplementedError(f"{type(self).__name__} has no set_extra_state method")

    def _own_state(self) -> list[tuple[str, Tensor]]:
        for name in ("_save_to_state_dict", "_load_from_state_dict"):
            if hasattr(type(self), name):
                warnings.warn(
                    f"{type(self).__name__}.{name} is never called; use get_extra_state and set_extra_state",
                    stacklevel=3,
                )
        return self._members_of(PARAMETERS) + [
            item for item in self._members_of(BUFFERS) if self._buffer_names[item[0]]
        ]

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by dotted name. They share the module's memory."""
        state = OrderedDict() if destination is None else destination
        for name, tensor in self._own_state():
            state[prefix + name] = tensor if keep_vars else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            state[prefix + EXTRA_STATE] = self.get_extra_state()
        for name, child in self._members_of(MODULES):
            child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy a state in; with `assign`, take over its tensors' memory, dtype and device.

        Every mismatch is reported in one error, before anything changes. Unless `strict`, keys may be missing or extra.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a mapping, got {type(state_dict).__name__}")
        own: dict[str, Tensor] = {}
        takers = {}
        for path, module in self.named_modules(remove_duplicate=False):
            own |= {_joined(path, name): tensor for name, tensor in module._own_state()}
            if type(module).set_extra_state is not Module.set_extra_state:
                takers[_joined(path, EXTRA_STATE)] = module
        wanted = own | takers
        keys = IncompatibleKeys([k for k in wanted if k not in state_dict], [k for k in state_dict if k not in wanted])
        pairs = {key: (tensor, state_dict[key]) for key, tensor in own.items() if key in state_dict}
        problems = [f"{key!r} {problem}" for key, pair in pairs.items() if (problem := _mismatch(*pair, assign))]
        if strict:
            labelled = zip(("Missing", "Unexpected"), keys, strict=True)
            problems += [f"{label} key(s): {', '.join(map(repr, names))}" for label, names in labelled if names]
        if problems:
            raise RuntimeError(
                "\n  ".join([f"load_state_dict: the state does not fit {type(self).__name__}:", *problems])
            )
        with no_grad():
            for tensor, value in pairs.values():
                if assign:
                    tensor.grad = None
                    tensor._share(value)
                else:
                    tensor.copy_(value)
        for key, module in takers.items():
            if key in state_dict:
                module.set_extra_state(state_dict[key])
        return keys

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # A plain object's pickle, which names nothing of the native base class.
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A shallow copy has attributes of its own, so it needs its own lists of them.
        vars(self).update(state, **{kind: dict(state[kind]) for kind in KINDS})

    # Printing

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def _repr_keywords(self, *names: str, **defaults: Any) -> str:
        """Attributes as keyword arguments: all of `names`, and those of `defaults` that differ."""
        shown = [*names, *(name for name, default in defaults.items() if getattr(self, name) != default)]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        if len(lines) <= 1 and not self._modules:
            return f"{type(self).__name__}({''.join(lines)})"
        lines += [f"({name}): {child!r}" for name, child in self._modules.items()]
        return "\n".join([f"{type(self).__name__}(", *lines]).replace("\n", "\n  ") + "\n)"


def _mismatch(tensor: Tensor, value: object, assign: bool) -> str | None:
    if not isinstance(value, Tensor):
        return f"must be a tensor, got {type(value).__name__}"
    if value.shape != tensor.shape:
        return f"has a size mismatch: shape {tuple(value.shape)} in the state, {tuple(tensor.shape)} in the module"
    if assign and tensor.requires_grad and not value.is_floating_point():
        return f"needs a gradient, so it cannot become {value.dtype.name}"
    return None
