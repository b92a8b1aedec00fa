"""Compiled modules."""

import functools
from typing import Any

from .._core import Caller
from .compiled import Compiled, check_hints
from .reach import Wrapper

PREFIX = "_orig_mod."  # of the keys in the checkpoint of a module that PyTorch has compiled


class CompiledModule(Caller, Wrapper):
    """Another face of a module: of a subclass of its class, and with the very same attributes. Only a call differs."""

    __slots__ = ()
    _orig_mod: Any
    _compiled_call_impl: Compiled

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """A module that makes another of its class, as a slice of a `Sequential` does, gets a plain one."""
        return cls.__bases__[1](*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled_call_impl(*args, **kwargs)

    def _wrapped(self) -> Any:
        return self._orig_mod

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return compile_module, (self._orig_mod, self._compiled_call_impl._fullgraph)

    def _loads_plainly(self) -> Any:
        return self._orig_mod._loads_plainly()

    def _load_from_state_dict(self, state_dict: dict[Any, Any], prefix: str, *others: Any) -> None:
        for key in [key for key in state_dict if isinstance(key, str) and key.startswith(prefix + PREFIX)]:
            state_dict[prefix + key.removeprefix(prefix + PREFIX)] = state_dict.pop(key)
        self._orig_mod._load_from_state_dict(state_dict, prefix, *others)


def compile_module(module: Any, fullgraph: bool) -> Any:
    module = module._orig_mod if isinstance(module, CompiledModule) else module
    kind: Any = type(module)
    namespace = {"__slots__": ("_orig_mod", "_compiled_call_impl"), "__module__": kind.__module__}
    face = Caller.__new__(type(kind)(kind.__name__, (CompiledModule, kind), namespace))
    object.__setattr__(face, "__dict__", vars(module))
    object.__setattr__(face, "_orig_mod", module)
    object.__setattr__(face, "_compiled_call_impl", Compiled(module, fullgraph))
    return face


def _forward_of_class(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    return type(module).forward(module, *args, **kwargs)


def compile_in_place(module: Any, fullgraph: bool, disable: bool, hints: dict[str, Any]) -> None:
    """`Module.compile`. The module's own hooks stay outside the compiled part."""
    check_hints(hints)
    if disable:
        return
    attributes = vars(module)
    if (earlier := attributes.get("_compiled_call_impl")) is not None and attributes.get("forward") is earlier:
        earlier._fullgraph = fullgraph
        return
    own = attributes.get("forward")
    compiled = Compiled(own or functools.partial(_forward_of_class, module), fullgraph, module.forward)
    vars(compiled)["replaced"] = {} if own is None else {"forward": own}
    attributes["forward"] = attributes["_compiled_call_impl"] = compiled
