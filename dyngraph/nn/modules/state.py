"""A module's state as a flat dictionary, and the way back."""

import warnings
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..._core import BUFFERS, MODULES, PARAMETERS, MemberTable, Tensor, address_of, is_inexact
from ...autograd.grad_mode import no_grad
from ..parameter import Parameter
from .hooks import Hookable

EXTRA_STATE = "_extra_state"
# Entries of a module's `local_metadata` that say how to load.
ASSIGN, CHECK_ONLY, ASSIGNED = "assign_to_params_buffers", "check_only", "assigned"


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` did not find, and what it had no place for."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


class Stateful(Hookable):
    """The part of `Module` that stores and loads."""

    _version = 1  # of the state's layout; `_load_from_state_dict` finds the saved one in `local_metadata`
    _parameters, _buffers, _modules = MemberTable(PARAMETERS), MemberTable(BUFFERS), MemberTable(MODULES)
    _non_persistent_buffers_set: set[str]

    def _members_of(self, kind: str) -> list[tuple[str, Any]]:
        """The members of one kind that are not None."""
        return [item for item in getattr(self, kind).items() if item[1] is not None]

    def _own_state(self) -> list[tuple[str, Tensor]]:
        persistent = [item for item in self._members_of(BUFFERS) if item[0] not in self._non_persistent_buffers_set]
        return self._members_of(PARAMETERS) + persistent

    def _overrides(self, method: str) -> bool:
        return method in vars(self) or getattr(type(self), method) is not getattr(Stateful, method)

    def get_extra_state(self) -> Any:
        """What else `state_dict` is to hold of this module. Subclasses define it together with `set_extra_state`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_extra_state method")

    def set_extra_state(self, state: Any) -> None:
        """Take back, in `load_state_dict`, what `get_extra_state` gave."""
        raise NotImplementedError(f"{type(self).__name__} has no set_extra_state method")

    # Storing

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Add this module's own entries, without its children's. A subclass may extend it."""
        for name, tensor in self._own_state():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if self._overrides("get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by dotted name. They share the module's memory."""
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = {}
        metadata = getattr(destination, "_metadata", {})[prefix[:-1]] = {"version": self._version}
        for hook in self._hooked("state_pre"):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._members_of(MODULES):
            child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in self._hooked("state"):
            if (result := hook(self, destination, prefix, metadata)) is not None:
                destination = result
        return destination

    # Loading

    def _may_be_missing(self, name: str, version: int | None) -> bool:
        """Whether states of that version were written without one of this module's tensors."""
        return False

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own entries, and add what is wrong to the three lists. A subclass may extend it."""
        for hook in tuple(self._call_hooks):
            if hook.kind.startswith("load_pre"):
                first = (self,) if hook.kind == "load_pre" else ()
                lists = missing_keys, unexpected_keys, error_msgs
                hook.function(*first, state_dict, prefix, local_metadata, strict, *lists)
        assign, writes = local_metadata.get(ASSIGN, False), not local_metadata.get(CHECK_ONLY)
        own: dict[str, Tensor | None] = dict(self._own_state())
        if self._overrides("set_extra_state"):
            own[EXTRA_STATE] = None
        for name, tensor in own.items():
            if (key := prefix + name) not in state_dict:
                if strict and not self._may_be_missing(name, local_metadata.get("version")):
                    missing_keys.append(key)
            elif tensor is None:
                if writes:
                    self.set_extra_state(state_dict[key])
            elif problem := _mismatch(key, tensor, state_dict[key], assign):
                error_msgs.append(problem)
            elif writes and assign:
                setattr(self, name, _successor(tensor, state_dict[key], local_metadata.get(ASSIGNED, {})))
            elif writes:
                if tensor.is_meta and not state_dict[key].is_meta:
                    message = f"load_state_dict: copying to {key!r} on the meta device is a no-op; pass assign=True"
                    warnings.warn(message, stacklevel=2)
                with no_grad():
                    tensor.copy_(state_dict[key])
        if strict:
            children = {name for name, _ in self._members_of(MODULES)}
            for key in state_dict:
                if not isinstance(key, str):
                    unexpected_keys.append(key)
                elif key.startswith(prefix) and (name := key[len(prefix) :]) not in own:
                    child, dot, _ = name.partition(".")
                    if not (dot and child in children):
                        unexpected_keys.append(key)

    def _loads_plainly(self) -> bool:
        """Whether none of the program's code takes part, so that a state can be tried out without loading it."""
        own = self._overrides("_load_from_state_dict") or any(hook.kind.startswith("load") for hook in self._call_hooks)
        return not own and all(child._loads_plainly() for _, child in self._members_of(MODULES))

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy a state in; with `assign`, replace the module's tensors by the state's, so make optimizers afterwards.

        Every mismatch is reported in one error. Nothing has changed by then, unless a load hook or a module's own
        `_load_from_state_dict` took part. Unless `strict`, keys may be missing or extra.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a mapping, got {type(state_dict).__name__}")
        for check_only in (True, False) if self._loads_plainly() else (False,):
            mode: dict[str, Any] = {ASSIGN: assign, CHECK_ONLY: check_only, ASSIGNED: {}}
            load = _Load(getattr(state_dict, "_metadata", None) or {}, mode)
            load.visit(self, OrderedDict(state_dict), "")
            if strict:
                labelled = zip(("Missing", "Unexpected"), load.keys, strict=True)
                load.errors += [f"{label} key(s): {', '.join(map(repr, names))}" for label, names in labelled if names]
            if load.errors:
                title = f"load_state_dict: the state does not fit {type(self).__name__}:"
                raise RuntimeError("\n  ".join([title, *load.errors]))
        return load.keys


class _Load:
    """One walk over a tree of modules, parents first, and what it found."""

    def __init__(self, metadata: Mapping[str, dict[str, Any]], mode: dict[str, Any]) -> None:
        self.metadata, self.mode = metadata, mode
        self.keys = IncompatibleKeys([], [])
        self.errors: list[str] = []

    def visit(self, module: Stateful, state: dict[str, Any], prefix: str) -> None:
        metadata = self.metadata.get(prefix[:-1], {}) | self.mode
        module._load_from_state_dict(state, prefix, metadata, True, *self.keys, self.errors)
        shares: dict[str, dict[str, Any]] = {}
        for key, value in state.items():
            if isinstance(key, str) and key.startswith(prefix) and "." in key[len(prefix) :]:
                shares.setdefault(key[len(prefix) :].partition(".")[0], {})[key] = value
        for name, child in module._members_of(MODULES):
            self.visit(child, shares.get(name, {}), f"{prefix}{name}.")
        for hook in module._hooked("load"):
            hook(module, self.keys)


def _mismatch(key: str, tensor: Tensor, value: object, assign: bool) -> str | None:
    if not isinstance(value, Tensor):
        return f"{key!r} must be a tensor, got {type(value).__name__}"
    if value.shape != tensor.shape:
        shapes = f"shape {tuple(value.shape)} in the state, {tuple(tensor.shape)} in the module"
        return f"{key!r} has a size mismatch: {shapes}"
    if assign and tensor.requires_grad and not is_inexact(value):
        return f"{key!r} needs a gradient, so it cannot become {value.dtype.name}"
    return None


def _successor(tensor: Tensor, value: Tensor, assigned: dict[object, tuple[Tensor, Tensor]]) -> Tensor:
    """What takes a tensor's place under `assign`. Tied names stay tied if the state gives them the same elements."""
    if not isinstance(tensor, Parameter):
        result = value.detach() if isinstance(value, Parameter) else value
    elif isinstance(value, Parameter):
        result = value.requires_grad_(tensor.requires_grad)
    else:
        result = Parameter(value, tensor.requires_grad)
        if hasattr(tensor, "fans"):
            result.fans = tensor.fans
    tie = id(tensor), address_of(value), value.device, value.dtype, value.stride()
    # The old tensor is kept so that its id is not reused.
    return assigned.setdefault(tie, (tensor, result))[1]
