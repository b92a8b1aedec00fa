"""Hooks on every module of the process. Programs import these from `nn.modules.module`."""

from ..._core import BUFFERS, MODULES, PARAMETERS
from ..._hooks import RemovableHandle
from .hooks import EVERY_MODULE, Function, Hook


def register_module_forward_pre_hook(hook: Function) -> RemovableHandle:
    """`Module.register_forward_pre_hook` for every module. Global hooks run before a module's own."""
    return EVERY_MODULE.register_forward_pre_hook(hook)


def register_module_forward_hook(
    hook: Function, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook` for every module."""
    return EVERY_MODULE.register_forward_hook(hook, with_kwargs=with_kwargs, always_call=always_call)


def register_module_full_backward_pre_hook(hook: Function) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook` for every module."""
    return EVERY_MODULE.register_full_backward_pre_hook(hook)


def register_module_full_backward_hook(hook: Function) -> RemovableHandle:
    """`Module.register_full_backward_hook` for every module."""
    return EVERY_MODULE.register_full_backward_hook(hook)


register_module_backward_hook = register_module_full_backward_hook


def register_module_parameter_registration_hook(hook: Function) -> RemovableHandle:
    """Call `hook(module, name, parameter)` whenever a module is given a parameter. A result takes its place."""
    return EVERY_MODULE._add_hook(Hook(hook, PARAMETERS))


def register_module_buffer_registration_hook(hook: Function) -> RemovableHandle:
    """Call `hook(module, name, buffer)` whenever a module is given a buffer. A result takes its place."""
    return EVERY_MODULE._add_hook(Hook(hook, BUFFERS))


def register_module_module_registration_hook(hook: Function) -> RemovableHandle:
    """Call `hook(module, name, child)` whenever a module is given a child. A result takes its place."""
    return EVERY_MODULE._add_hook(Hook(hook, MODULES))
