"""A module's backward hooks: one node on the tape before its `forward`, and one after."""

import warnings
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

from ..._core import Tensor, address_of, hooked_view, is_grad_enabled, record_function, zeros

Gradients: TypeAlias = tuple[Tensor | None, ...]

OP = "BackwardHookFunction"


def _watch(values: list[Any], watch: Callable[[Gradients], Gradients]) -> bool:
    """Put `watch` on the gradients, one for each value or None, of tensors that take the values' places in the list.

    They are on the same memory, so that no change in place is lost. The result says whether any value has a gradient.
    """
    places = [place for place, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]
    if not places or not is_grad_enabled():
        return False
    count = len(values)

    def aligned(gradients: list[Tensor | None], saved: object) -> Gradients:
        found = dict(zip(places, gradients, strict=True))
        result = watch(tuple(map(found.get, range(count))))
        return tuple(result[place] for place in places)

    aliases = [values[place].detach() for place in places]
    record_function(OP, tuple(values[place] for place in places), aliases, [], [], aligned, lambda given, _: given)
    bases = [_base(values[place]) for place in places]
    # Memory has one history. A lone alias takes it over, unless somebody else still has the tensor that owns it.
    uses = Counter(map(id, bases))
    shared = [base for base in bases if uses[id(base)] > 1]
    references = list(map(weakref.ref, bases))
    for place, alias in zip(places, aliases, strict=True):
        values[place] = alias
    del bases
    for place, alias, reference in zip(places, aliases, references, strict=True):
        if (base := reference()) is not None:
            values[place] = hooked_view(alias, base)
    del shared
    return True


def _base(tensor: Tensor) -> Tensor:
    """The tensor whose history covers this one's memory. A base may have been given other memory since."""
    base = tensor._base
    return tensor if base is None or _memory(base) != _memory(tensor) else base


def _memory(tensor: Tensor) -> int:
    return address_of(tensor) - tensor.storage_offset() * tensor.element_size()


class BackwardHooks:
    """The backward hooks of one call of a module."""

    def __init__(self, module: object, early: list[Callable[..., Any]], late: list[Callable[..., Any]]) -> None:
        self._module, self._early, self._late = module, early, late
        self._input_forms: list[Any] = []
        self._inputs_watched = False
        self._grad_output: Gradients | None = None

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        values = list(args)
        self._inputs_watched = watched = bool(self._late) and _watch(values, self._at_inputs)
        self._input_forms = [(x.shape, x.dtype, x.device) if watched and isinstance(x, Tensor) else None for x in args]
        return tuple(values)

    def outputs(self, holder: list[Any]) -> Any:
        """The output comes in a list, and is taken out, so that the caller does not keep it alive."""
        kind = type(holder[0])
        if issubclass(kind, Tensor):
            _watch(holder, self._at_outputs)
            return holder[0]
        if not issubclass(kind, tuple):
            warnings.warn(
                f"{type(self._module).__name__}: backward hooks need a tensor or a tuple as the output, "
                f"got {kind.__name__}; they will not run",
                stacklevel=3,
            )
            return holder[0]
        values = list(holder.pop())
        _watch(values, self._at_outputs)
        return getattr(kind, "_make", kind)(values)

    def _through(self, hooks: list[Callable[..., Any]], gradients: Gradients, *others: Gradients) -> Gradients:
        for hook in hooks:
            if (result := hook(self._module, gradients, *others)) is None:
                continue
            if not isinstance(result, tuple | list) or len(result) != len(gradients):
                raise RuntimeError(
                    f"{type(self._module).__name__}: a backward hook must return None or a tuple of {len(gradients)} "
                    f"gradients, got {len(result) if isinstance(result, tuple | list) else type(result).__name__}"
                )
            gradients = tuple(result)
        return gradients

    def _at_outputs(self, gradients: Gradients) -> Gradients:
        self._grad_output = gradients = self._through(self._early, gradients)
        nothing = (None,) * len(self._input_forms)
        if not self._inputs_watched and any(each is not None for each in self._at_inputs(nothing)):
            raise RuntimeError(f"{type(self._module).__name__}: a backward hook gave a gradient that no input needs")
        return gradients

    def _at_inputs(self, gradients: Gradients) -> Gradients:
        # A second derivative comes this way without passing the outputs.
        grad_output, self._grad_output = self._grad_output, None
        if grad_output is None:
            return gradients
        complete = tuple(
            zeros(form[0], dtype=form[1], device=form[2]) if grad is None and form else grad
            for grad, form in zip(gradients, self._input_forms, strict=True)
        )
        return self._through(self._late, complete, grad_output)
