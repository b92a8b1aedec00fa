"""Hooks before and after an optimizer's `step`, `state_dict` and `load_state_dict`."""

import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar, TypeAlias

from .._core import named
from .._hooks import RemovableHandle, add_hook  # Older pickles name the class here.
from .._live import live

Function: TypeAlias = Callable[..., Any]
Hooks: TypeAlias = defaultdict[str, OrderedDict[int, Function]]

_EVERY_OPTIMIZER: Hooks = defaultdict(OrderedDict)


def _register(hooks: Hooks, kind: str, hook: Function, prepend: bool = False) -> RemovableHandle:
    if not callable(hook):
        raise TypeError(f"a hook must be callable, got {hook!r}")
    handle = add_hook(hooks[kind], hook)
    hooks[kind].move_to_end(handle.id, last=not prepend)
    return handle


def register_optimizer_step_pre_hook(hook: Function) -> RemovableHandle:
    """`register_step_pre_hook` for every optimizer. It runs before an optimizer's own hooks."""
    return _register(_EVERY_OPTIMIZER, "before step", hook)


def register_optimizer_step_post_hook(hook: Function) -> RemovableHandle:
    """`register_step_post_hook` for every optimizer. It runs after an optimizer's own hooks."""
    return _register(_EVERY_OPTIMIZER, "after step", hook)


def _listed(kind: str, *tables: Hooks | None) -> list[Function]:
    return [hook for table in tables if table and kind in table for hook in tuple(table[kind].values())]


def _step(method: Function, self: "Hookable", /, *args: Any, **kwargs: Any) -> Any:
    args = (self, *args)
    for hook in _listed("before step", _EVERY_OPTIMIZER, self._optimizer_hooks):
        if (changed := hook(self, args, kwargs)) is not None:
            if not isinstance(changed, tuple) or len(changed) != 2:
                raise RuntimeError(f"step: a hook must return None or (args, kwargs), got {changed!r}")
            args, kwargs = changed
    result = method(*args, **kwargs)
    for hook in _listed("after step", self._optimizer_hooks, _EVERY_OPTIMIZER):
        hook(self, args, kwargs)
    return result


def _edited(kind: str, self: "Hookable", state_dict: Any) -> Any:
    for hook in _listed(kind, self._optimizer_hooks):
        if (changed := hook(self, state_dict := dict(state_dict))) is not None:
            state_dict = changed
    return state_dict


def _state_dict(method: Function, self: "Hookable", /, *args: Any, **kwargs: Any) -> Any:
    for hook in _listed("before saving", self._optimizer_hooks):
        hook(self)
    return _edited("after saving", self, method(self, *args, **kwargs))


def _load_state_dict(method: Function, self: "Hookable", /, *args: Any, **kwargs: Any) -> Any:
    if args:
        args = (_edited("before loading", self, args[0]), *args[1:])
    elif "state_dict" in kwargs:
        kwargs["state_dict"] = _edited("before loading", self, kwargs["state_dict"])
    result = method(self, *args, **kwargs)
    for hook in _listed("after loading", self._optimizer_hooks):
        hook(self)
    return result


def _hooked(name: str, method: Function, with_hooks: Function) -> Function:
    inner: Function = live(named(method)) if name == "step" and isinstance(method, FunctionType) else method

    @functools.wraps(method)
    def wrapper(self: "Hookable", *args: Any, **kwargs: Any) -> Any:
        if not (self._optimizer_hooks or _EVERY_OPTIMIZER):
            return inner(self, *args, **kwargs)
        # A call through `super()` is part of one whose hooks have run.
        if type(self)._outermost[name] is wrapper:
            return with_hooks(inner, self, *args, **kwargs)
        return inner(self, *args, **kwargs)

    return wrapper


class Hookable:
    """Runs hooks around those three methods, whichever subclass defines them. Copies and pickles have no hooks."""

    _optimizer_hooks: Hooks | None = None
    _outermost: ClassVar[dict[str, Function]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._outermost = dict(cls._outermost)
        for name, with_hooks in ("step", _step), ("state_dict", _state_dict), ("load_state_dict", _load_state_dict):
            if (method := getattr(cls, name)) is not cls._outermost.get(name):
                cls._outermost[name] = _hooked(name, method, with_hooks)
                setattr(cls, name, cls._outermost[name])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_optimizer_hooks"}

    def _add_hook(self, kind: str, hook: Function, prepend: bool = False) -> RemovableHandle:
        if self._optimizer_hooks is None:
            self._optimizer_hooks = defaultdict(OrderedDict)
        return _register(self._optimizer_hooks, kind, hook, prepend)

    def register_step_pre_hook(self, hook: Function) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return new (args, kwargs)."""
        return self._add_hook("before step", hook)

    def register_step_post_hook(self, hook: Function) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step. `args` starts with the optimizer."""
        return self._add_hook("after step", hook)

    def register_state_dict_pre_hook(self, hook: Function, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return self._add_hook("before saving", hook, prepend)

    def register_state_dict_post_hook(self, hook: Function, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on the result of `state_dict`. It may change or replace that."""
        return self._add_hook("after saving", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Function, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on a shallow copy of what is to be loaded, to change or replace it."""
        return self._add_hook("before loading", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Function, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` after `load_state_dict`."""
        return self._add_hook("after loading", hook, prepend)
