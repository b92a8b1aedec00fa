"""Hooks around `forward`. While no module has any, calling a module runs no code of this file."""

import weakref
from collections.abc import Callable
from typing import Any, Self

from ..._core.caller import Caller

_in_use: set[weakref.ref["Hook"]] = set()


class Hook:
    """A registered function. Calls of modules look for hooks only for as long as one of these exists."""

    def __init__(self, function: Callable[..., Any], before: bool, with_kwargs: bool) -> None:
        if not callable(function):
            raise TypeError(f"a hook must be callable, got {function!r}")
        self.function, self.before, self.with_kwargs = function, before, with_kwargs
        _in_use.add(weakref.ref(self, _retire))
        Hookable.__call__ = _call_with_hooks  # type: ignore[method-assign, assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        # The function comes as state, since it may lead back to the module.
        return Hook, (print, self.before, self.with_kwargs), vars(self)


def _retire(reference: weakref.ref[Hook]) -> None:
    _in_use.discard(reference)
    if not _in_use and "__call__" in vars(Hookable):
        del Hookable.__call__


class RemovableHandle:
    """Takes a hook off its module, by `remove()` or at the end of a `with` block."""

    def __init__(self, module: "Hookable", hook: Hook) -> None:
        self._module, self._hook = weakref.ref(module), weakref.ref(hook)

    def remove(self) -> None:
        """Take the hook off. A second call does nothing."""
        if (module := self._module()) is not None:
            module._call_hooks = tuple(hook for hook in module._call_hooks if hook is not self._hook())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        module, hook = self._module(), self._hook()
        if module is None or hook is None:
            module, hook = Hookable(), Hook(print, True, False)
        return RemovableHandle, (module, hook)


class Hookable(Caller):
    """The part of `Module` that keeps hooks."""

    forward: Callable[..., Any]
    _call_hooks: tuple[Hook, ...] = ()

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. A result other than None replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and a result is the pair of them.
        """
        return self._add_hook(Hook(hook, True, with_kwargs), prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. A result other than None replaces the output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`.
        """
        return self._add_hook(Hook(hook, False, with_kwargs), prepend)

    def _add_hook(self, hook: Hook, prepend: bool) -> RemovableHandle:
        self._call_hooks = (hook, *self._call_hooks) if prepend else (*self._call_hooks, hook)
        return RemovableHandle(self, hook)


def _call_with_hooks(module: Hookable, /, *args: Any, **kwargs: Any) -> Any:
    hooks = module._call_hooks
    for hook in hooks:
        if hook.before and hook.with_kwargs:
            args, kwargs = hook.function(module, args, kwargs) or (args, kwargs)
        elif hook.before and (result := hook.function(module, args)) is not None:
            args = result if isinstance(result, tuple) else (result,)
    output = module.forward(*args, **kwargs)
    for hook in hooks:
        if not hook.before:
            given = (args, kwargs) if hook.with_kwargs else (args,)
            if (result := hook.function(module, *given, output)) is not None:
                output = result
    return output
