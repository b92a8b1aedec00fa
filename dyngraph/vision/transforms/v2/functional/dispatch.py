"""Which function serves which kind of input."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ....._core import Tensor
from ....tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, TVTensor, Video, wrap
from ...functional.image import Picture

Function = TypeVar("Function", bound=Callable[..., Any])
IMAGES = (Tensor, Picture, Image, Video)
LOCATED = (BoundingBoxes, KeyPoints)
EVERYTHING = (*IMAGES, Mask, *LOCATED)

_KERNELS: dict[Callable[..., Any], dict[type, Callable[..., Any]]] = {}


def is_pure_tensor(inpt: Any) -> bool:
    """Whether it is a tensor, and none of the `tv_tensors`."""
    return isinstance(inpt, Tensor) and not isinstance(inpt, TVTensor)


def kernel_of(function: Callable[..., Any], inpt: Any) -> Callable[..., Any] | None:
    kernels = _KERNELS[function]
    for cls in type(inpt).__mro__:
        if cls in kernels or cls is TVTensor:
            return kernels.get(cls)
    return None


def takes(*kinds: type) -> Callable[[Function], Function]:
    """Makes a function refuse other kinds of input, until they get a kernel of their own."""

    def decorate(kernel: Function) -> Function:
        @functools.wraps(kernel)
        def function(inpt: Any, *args: Any, **kwargs: Any) -> Any:
            if (found := kernel_of(function, inpt)) is None:
                names = ", ".join("picture" if kind is Picture else kind.__name__ for kind in _KERNELS[function])
                raise TypeError(f"{function.__name__}: expected one of {names}, got {type(inpt).__name__}")
            return found(inpt, *args, **kwargs)

        _KERNELS[function] = dict.fromkeys(kinds, kernel)
        return cast(Function, function)

    return decorate


def register_kernel(functional: Callable[..., Any] | str, tv_tensor_cls: type) -> Callable[[Function], Function]:
    """A decorator, which has its function serve a subclass of `TVTensor` of your own in place of `functional`."""
    found = [kernels for function, kernels in _KERNELS.items() if functional in (function, function.__name__)]
    if not found:
        raise ValueError(f"register_kernel: expected a function of transforms.v2.functional, got {functional!r}")
    if not issubclass(tv_tensor_cls, TVTensor) or tv_tensor_cls in (*EVERYTHING, TVTensor, *found[0]):
        raise ValueError(f"register_kernel: expected a TVTensor of your own without a kernel, got {tv_tensor_cls}")

    def register(kernel: Function) -> Function:
        found[0][tv_tensor_cls] = kernel
        return kernel

    return register


def on_pixels(function: Callable[..., Any], inpt: Any, *args: Any, **kwargs: Any) -> Any:
    """A function of pictures and plain tensors, with its results in the input's class."""
    if not isinstance(inpt, TVTensor):
        return function(inpt, *args, **kwargs)
    result = function(inpt.as_subclass(Tensor), *args, **kwargs)
    return wrap(result, like=inpt) if isinstance(result, Tensor) else tuple(wrap(each, like=inpt) for each in result)


def _taking_plain(function: Callable[..., Any], kind: type[TVTensor], module: str) -> Callable[..., Any]:
    first = kind.__name__.lower()

    def kernel(*args: Any, **kwargs: Any) -> Any:
        inpt, *rest = args or (kwargs.pop(first),)
        if kind is not Mask:
            return function(inpt.as_subclass(Tensor), *rest, **kwargs)
        result = function(Mask(inpt), *rest, **kwargs)
        return result.as_subclass(Tensor) if isinstance(result, Tensor) else result

    kernel.__name__ = kernel.__qualname__ = f"{function.__name__}_{first}"
    kernel.__module__, kernel.__doc__ = module, f"`{function.__name__}` of a plain tensor as a `{kind.__name__}`."
    return kernel


def kernels_by_name(module: str) -> dict[str, Callable[..., Any]]:
    """`resize_image`, `resize_video`, `resize_mask` and their kin."""
    kernels = (_taking_plain(f, kind, module) for f in _KERNELS for kind in (Image, Video, Mask) if kind in _KERNELS[f])
    return {kernel.__name__: kernel for kernel in kernels}
