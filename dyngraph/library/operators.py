"""Operators that a program defines: their kernels, their gradient, and the choice among those in a call."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import Signature
from types import SimpleNamespace
from typing import Any

from .._core import (
    Tensor,
    count_change,
    handle_torch_function,
    has_torch_function,
    is_recording,
    is_tracked,
    open_batches,
)
from .._pytree import instances_in, tree_flatten, tree_leaves, tree_map_only, tree_unflatten
from ..amp import autocast, is_autocast_enabled
from ..autograd import Function
from ..autograd.vmap_rules import apply_rule, apply_rule_unrecorded, is_differentiated_inside

Kernel = Callable[..., Any]
ANY_DEVICE = ("compositeexplicitautograd", "compositeexplicitautogradnonfunctional", "compositeimplicitautograd")


class _Entered(threading.local):
    """The kernels of autograd and autocast call their operator again, to reach the next one."""

    def __init__(self) -> None:
        self.keys: set[tuple[Operator, str]] = set()


_entered = _Entered()


class Operator:
    """One overload of an operator. Its kernels go by PyTorch's dispatch keys, in lower case."""

    def __init__(self, qualname: str, signature: Signature, mutated: Iterable[str]) -> None:
        self._mutated = tuple(mutated)
        if unknown := [name for name in self._mutated if name not in signature.parameters]:
            raise ValueError(f"{qualname}: mutates_args names {unknown}, which are not among its arguments")
        self._qualname, self.__signature__ = qualname, signature
        self.namespace, _, self.__name__ = qualname.partition("::")
        self._kernels: dict[str, Kernel] = {}

    def name(self) -> str:
        """Such as "mylib::scale"."""
        return self._qualname

    def __repr__(self) -> str:
        return f"<operator {self._qualname}>"

    def __deepcopy__(self, memo: object) -> "Operator":
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            bound = self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            raise RuntimeError(f"{self._qualname}{self.__signature__}: {error}") from None
        bound.apply_defaults()
        tensors = [each for each in tree_leaves([*bound.arguments.values()]) if isinstance(each, Tensor)]
        if has_torch_function(tensors):
            return handle_torch_function(self, tensors, *args, **kwargs)
        devices = {each.device.type for each in tensors} or {str(bound.arguments.get("device") or "cpu").split(":")[0]}
        device = max(devices)  # meta before CUDA before the CPU, whose scalars go anywhere
        wrappers = [f"autocast{device}"] if device != "meta" and is_autocast_enabled(device) else []
        if records := is_recording() and any(map(is_tracked, tensors)):
            wrappers += [f"autograd{device}", "autograd"]
        if "vmap" in self._kernels and open_batches():
            apply, rule = partial(self, **bound.kwargs), partial(self._kernels["vmap"], **bound.kwargs)
            ruled = SimpleNamespace(__name__=self._qualname, apply=apply, vmap=rule)
            if not is_differentiated_inside():
                return apply_rule(ruled, *bound.args)
            if not records:  # Each example needs its own derivatives, so the rule only gives the values.
                return apply_rule_unrecorded(ruled, *bound.args)
        for key in wrappers:
            if key in self._kernels and (self, key[:8]) not in _entered.keys:
                with self._inside(key[:8]):
                    return self._kernels[key](*bound.args, **bound.kwargs)
        for key in (device, *ANY_DEVICE):
            if key in self._kernels:
                # A kernel may write through NumPy or a pointer, which nothing else would count.
                for tensor in instances_in(Tensor, [bound.arguments[name] for name in self._mutated]):
                    count_change(self._qualname, tensor)
                return self._kernels[key](*bound.args, **bound.kwargs)
        raise NotImplementedError(f"{self._qualname}: no kernel is registered for the device {device!r}")

    @contextmanager
    def _inside(self, stage: str) -> Iterator[None]:
        _entered.keys.add((self, stage))
        try:
            yield
        finally:
            _entered.keys.discard((self, stage))

    def _set_autocast(self, device_type: str, dtype: Any) -> None:
        def cast(tensor: Tensor) -> Tensor:
            eligible = tensor.is_floating_point() and tensor.itemsize < 8 and tensor.device.type == device_type
            return tensor.to(dtype) if eligible else tensor

        def kernel(*args: Any, **kwargs: Any) -> Any:
            with autocast(device_type, enabled=False):
                return self(*tree_map_only(Tensor, cast, args), **tree_map_only(Tensor, cast, kwargs))

        self._kernels[f"autocast{device_type}"] = kernel

    def _set_gradient(self, backward: Kernel, setup_context: Kernel | None) -> None:
        """A `Function` sees only tensors that are its own arguments and results, so lists are flattened for it."""
        operator = self

        class Call(Function):
            @staticmethod
            def forward(ctx: Any, call: _Call, *leaves: Any) -> tuple[Any, ...]:
                ctx._call, args = call, tree_unflatten(list(leaves), call.inputs)
                output = operator(*args, **call.keywords)
                if setup_context is not None:
                    named = {"keyword_only_inputs": call.keywords} if call.keywords else {}
                    with call.nested_needs(ctx):
                        setup_context(ctx=ctx, inputs=args, **named, output=output)
                results, call.outputs = tree_flatten(output, _is_leaf)
                return tuple(results)

            @staticmethod
            def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
                given = tree_unflatten(list(gradients), ctx._call.outputs)
                with ctx._call.nested_needs(ctx):
                    answer = backward(ctx, *given) if isinstance(given, tuple) else backward(ctx, given)
                return None, *ctx._call.flat_gradients(operator, answer if isinstance(answer, tuple) else (answer,))

        def kernel(*args: Any, **kwargs: Any) -> Any:
            leaves, inputs = tree_flatten(args, lambda value: value is not args and _is_leaf(value))
            call = _Call(inputs, [None if _is_leaf(each) else len(each) for each in args], kwargs)
            return tree_unflatten(list(Call.apply(call, *leaves)), call.outputs)

        Call.__name__ = self._qualname
        self._kernels["autograd"] = kernel


def _is_leaf(value: object) -> bool:
    return not (isinstance(value, list | tuple) and any(isinstance(each, Tensor | list) for each in value))


class _Call:
    """How the arguments and the results of one call nest."""

    outputs: Any

    def __init__(self, inputs: Any, lengths: list[int | None], keywords: dict[str, Any]) -> None:
        self.inputs, self.lengths, self.keywords = inputs, lengths, keywords

    @contextmanager
    def nested_needs(self, ctx: Any) -> Iterator[None]:
        flat = ctx.needs_input_grad
        ctx.needs_input_grad = tree_unflatten(list(flat[1:]), self.inputs)
        try:
            yield
        finally:
            ctx.needs_input_grad = flat

    def flat_gradients(self, operator: Operator, answers: tuple[Any, ...]) -> list[Any]:
        if len(answers) != len(self.lengths):
            raise RuntimeError(
                f"{operator.name()}: backward must give {len(self.lengths)} gradients, one for each positional "
                f"argument, got {len(answers)}"
            )
        flat: list[Any] = []
        for answer, length in zip(answers, self.lengths, strict=True):
            flat += [answer] if length is None else [None] * length if answer is None else answer
        return flat


class Overloads:
    """The operators of one name, each an attribute. A call goes to the first that takes its arguments."""

    def __init__(self, qualname: str) -> None:
        self._qualified_op_name, self.__name__ = qualname, qualname.partition("::")[2]
        self._overloads: dict[str, Operator] = {}

    def overloads(self) -> list[str]:
        """The names of the overloads."""
        return list(self._overloads)

    def __getattr__(self, name: str) -> Operator:
        if name not in vars(self).get("_overloads", ()):
            raise AttributeError(f"the operator has no overload {name!r}")
        return self._overloads[name]

    def __deepcopy__(self, memo: object) -> "Overloads":
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        fitting = [each for each in self._overloads.values() if _takes(each.__signature__, args, kwargs)]
        return (fitting or [*self._overloads.values()])[0](*args, **kwargs)

    def __repr__(self) -> str:
        return f"<operator {self._qualified_op_name}>"


def _takes(signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError:
        return False
    kinds = [(signature.parameters[name].annotation, value) for name, value in given.items()]
    return all(isinstance(value, Tensor) == (kind == "Tensor") for kind, value in kinds if kind in ("Tensor", "Scalar"))


# By qualified name, without the overload.
DEFINED: dict[str, Overloads] = {}


def _split(qualname: str) -> tuple[str, str]:
    if qualname.count("::") != 1:
        raise ValueError(f"library: expected a name such as 'mylib::scale', got {qualname!r}")
    name, _, overload = qualname.partition(".")
    return name, overload or "default"


def add_operator(qualname: str, signature: Signature, mutated: Iterable[str], replace: bool = False) -> Operator:
    name, overload = _split(qualname)
    operator = Operator(qualname, signature, mutated)
    overloads = DEFINED.setdefault(name, Overloads(name))._overloads
    if overload in overloads and not replace:
        raise RuntimeError(f"define: the operator {qualname} is defined already")
    overloads[overload] = operator
    return operator


def remove_operator(qualname: str) -> None:
    name, overload = _split(qualname)
    del DEFINED[name]._overloads[overload]
    if not DEFINED[name]._overloads:
        del DEFINED[name]


def find_operator(op: Any) -> Operator:
    """From a qualified name, an operator, or what `custom_op` gave."""
    if isinstance(op := getattr(op, "_opoverload", op), Operator):
        return op
    name, overload = _split(op if isinstance(op, str) else op._qualified_op_name)
    if name not in DEFINED or overload not in DEFINED[name]._overloads:
        raise RuntimeError(f"library: operator {op} does not exist; only those that a program defines take kernels")
    return DEFINED[name]._overloads[overload]
