"""Hooks around a module's calls and state. While no module has a call hook, a call runs no code of this file."""

import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping
from typing import Any, TypeAlias

from ..._core import Caller, open_journals
from ..._diagnostics import watchers
from ..._hooks import RemovableHandle  # Older pickles name it here.
from .backward_hooks import BackwardHooks

Function: TypeAlias = Callable[..., Any]

CALL_KINDS = ("forward_pre", "forward", "backward_pre", "backward")

_in_use: set[weakref.ref["Hook"]] = set()
_by_id: weakref.WeakValueDictionary[int, "Hook"] = weakref.WeakValueDictionary()


class Hook:
    """A registered function. Calls of modules look for hooks only for as long as one of `CALL_KINDS` exists."""

    def __init__(self, function: Function, kind: str, with_kwargs: bool = False, always_call: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"a hook must be callable, got {function!r}")
        if isinstance(kind, bool):  # older pickles say only whether the hook comes before `forward`
            kind = "forward_pre" if kind else "forward"
        self.function, self.kind, self.with_kwargs, self.always_call = function, kind, with_kwargs, always_call
        _by_id[id(self)] = self
        if kind in CALL_KINDS:
            _in_use.add(weakref.ref(self, _retire))
            if "__call__" not in vars(Hookable):  # setting it visits every subclass
                Hookable.__call__ = _call_with_hooks  # type: ignore[method-assign, assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        # The function comes as state, since it may lead back to the module.
        return Hook, (print, self.kind), vars(self)


def _retire(reference: weakref.ref[Hook]) -> None:
    _in_use.discard(reference)
    if not _in_use and "__call__" in vars(Hookable):
        del Hookable.__call__


class ComputesAttribute:
    """A forward pre-hook that sets the module's tensor `name` afresh before each call."""

    def __init__(self, name: str) -> None:
        self.name = name


class HookView(MutableMapping[int, Function]):
    """A module's hooks of one kind, by their handles' ids. Programs list, replace and clear hooks through it."""

    def __init__(self, module: "Hookable", kind: str) -> None:
        self._module, self._kind = module, kind

    def _hook(self, key: int) -> Hook:
        hook = _by_id.get(key)
        if hook is None or hook.kind != self._kind or hook not in self._module._hook_table():
            raise KeyError(key)
        return hook

    def _keys(self) -> list[int]:
        return [id(hook) for hook in tuple(self._module._call_hooks) if hook.kind == self._kind]

    def __getitem__(self, key: int) -> Function:
        return self._hook(key).function

    def __setitem__(self, key: int, function: Function) -> None:
        if key in self:
            self._hook(key).function = function
        else:
            self._module._add_hook(Hook(function, self._kind))

    def __delitem__(self, key: int) -> None:
        del self._module._hook_table()[self._hook(key)]

    def __iter__(self) -> Iterator[int]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())

    def clear(self) -> None:
        for key in self:
            del self[key]

    def copy(self) -> dict[int, Function]:
        """The hooks as they are now."""
        return dict(self)


def _view(kind: str) -> Any:
    def replace(module: "Hookable", given: Mapping[int, Function]) -> None:
        view, wanted = HookView(module, kind), dict(given)
        for key in view.keys() - wanted.keys():
            del view[key]
        view.update(wanted)

    return property(lambda module: HookView(module, kind), replace)


def _flags(kind: str, option: str) -> Any:
    """The ids of the hooks of one kind that were registered with an option."""
    return property(
        lambda module: {id(hook): True for hook in module._call_hooks if hook.kind == kind and getattr(hook, option)}
    )


class Hookable(Caller):
    """The part of `Module` that keeps hooks."""

    forward: Function
    _call_hooks: Collection[Hook] = ()  # of all kinds; pickles store this name, and a tuple

    _forward_pre_hooks, _forward_hooks, _backward_pre_hooks, _backward_hooks = map(_view, CALL_KINDS)
    _state_dict_pre_hooks, _state_dict_hooks = _view("state_pre"), _view("state")
    _load_state_dict_pre_hooks, _load_state_dict_post_hooks = _view("load_pre"), _view("load")
    _forward_pre_hooks_with_kwargs = _flags("forward_pre", "with_kwargs")
    _forward_hooks_with_kwargs = _flags("forward", "with_kwargs")
    _forward_hooks_always_called = _flags("forward", "always_call")

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        """The hooks and `forward`, without a subclass's own `__call__`."""
        return _call_with_hooks(self, *args, **kwargs)

    _wrapped_call_impl = _call_impl

    def register_forward_pre_hook(
        self, hook: Function, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. A result other than None replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and a result is the pair of them.
        """
        return self._add_hook(Hook(hook, "forward_pre", with_kwargs), prepend)

    def register_forward_hook(
        self, hook: Function, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. A result other than None replaces the output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it runs after an error too.
        """
        return self._add_hook(Hook(hook, "forward", with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(self, hook: Function, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` with the tuple of the outputs' gradients. A result replaces that tuple."""
        return self._add_hook(Hook(hook, "backward_pre"), prepend)

    def register_full_backward_hook(self, hook: Function, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` once the positional arguments have their gradients.

        A result replaces `grad_input`. It has None for what is no tensor, and throughout if no argument needs one.
        """
        return self._add_hook(Hook(hook, "backward"), prepend)

    def register_backward_hook(self, hook: Function) -> RemovableHandle:
        """The older name of `register_full_backward_hook`."""
        return self.register_full_backward_hook(hook)

    def register_state_dict_pre_hook(self, hook: Function) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict` reads this module."""
        return self._add_hook(Hook(hook, "state_pre"))

    def register_state_dict_post_hook(self, hook: Function) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)` after `state_dict`. It may change the state."""
        return self._add_hook(Hook(hook, "state"))

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Function) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)`.

        It runs before this module loads, and may change the state, which is a copy of the caller's, and the lists.
        """
        return self._add_hook(Hook(hook, "load_pre"))

    def _register_load_state_dict_pre_hook(self, hook: Function, with_module: bool = False) -> RemovableHandle:
        return self._add_hook(Hook(hook, "load_pre" if with_module else "load_pre_without_module"))

    def register_load_state_dict_post_hook(self, hook: Function) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` once this module and its children are loaded. It may edit the keys."""
        return self._add_hook(Hook(hook, "load"))

    def _hook_table(self) -> OrderedDict[Hook, None]:
        """`_call_hooks` as an ordered set, which can be changed. Whoever runs hooks goes through a copy."""
        if not isinstance(self._call_hooks, OrderedDict):
            self._call_hooks = OrderedDict.fromkeys(self._call_hooks)
        return self._call_hooks

    def _add_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        table = self._hook_table()
        table[hook] = None
        table.move_to_end(hook, last=not prepend)
        return RemovableHandle(self, hook)

    def _hooked(self, kind: str) -> list[Function]:
        return [hook.function for hook in tuple(self._call_hooks) if hook.kind == kind]


# Its hooks run for every module, before the module's own.
EVERY_MODULE = Hookable()


def _before(hooks: tuple[Hook, ...], module: Hookable, args: Any, kwargs: Any) -> tuple[Any, Any]:
    for hook in hooks:
        function = watchers.callback(hook.function) if watchers.active else hook.function
        if hook.kind == "forward_pre" and not hook.with_kwargs:
            if (result := function(module, args)) is not None:
                args = result if isinstance(result, tuple) else (result,)
        elif hook.kind == "forward_pre" and (result := function(module, args, kwargs)) is not None:
            if not isinstance(result, tuple) or len(result) != 2:
                raise RuntimeError(f"a forward pre-hook with kwargs must return None or (args, kwargs), got {result!r}")
            args, kwargs = result
    return args, kwargs


def _after(hook: Hook, module: Hookable, args: Any, kwargs: Any, output: Any) -> Any:
    function = watchers.callback(hook.function) if watchers.active else hook.function
    result = function(module, args, kwargs, output) if hook.with_kwargs else function(module, args, output)
    return output if result is None else result


def _call_with_hooks(module: Hookable, /, *args: Any, **kwargs: Any) -> Any:
    for journal in open_journals:
        journal.note_attributes(module)
    if not (EVERY_MODULE._call_hooks or module._call_hooks):
        return Caller.__call__(module, *args, **kwargs)
    hooks = (*EVERY_MODULE._call_hooks, *module._call_hooks)
    waiting, output = iter([hook for hook in hooks if hook.kind == "forward"]), None
    early, late = ([hook.function for hook in hooks if hook.kind == kind] for kind in ("backward_pre", "backward"))
    backward = BackwardHooks(module, early, late) if early or late else None
    try:
        args, kwargs = _before(hooks, module, args, kwargs)
        if backward is not None:
            args = backward.inputs(args)
        output = Caller.__call__(module, *args, **kwargs)
        for hook in waiting:
            output = _after(hook, module, args, kwargs, output)
    except Exception:
        for hook in waiting:
            try:
                output = _after(hook, module, args, kwargs, output) if hook.always_call else output
            except Exception as error:
                warnings.warn(f"a forward hook raised {error!r} while another error was on its way", stacklevel=2)
        raise
    if backward is None:
        return output
    holder = [output]
    del output
    return backward.outputs(holder)
