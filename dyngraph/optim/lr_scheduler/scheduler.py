"""The base of all schedulers, and how they resume."""

from collections.abc import Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

from ..._core import Tensor
from ..._live import live
from ..._pytree import tree_map_only
from ..optimizer import Optimizer
from ..options import Options


def snapshot(value: Any) -> Any:
    """The value, in containers and tensors of its own."""
    return tree_map_only(Tensor, lambda leaf: leaf.detach().clone(), value)


def assign(group: Options, name: str, value: Any) -> None:
    """Set an option. One that is a tensor stays the same tensor."""
    if isinstance(group.get(name), Tensor):
        group[name].fill_(float(value))
    else:
        group[name] = value


def function_state(function: Any) -> dict[str, Any] | None:
    """What a checkpoint keeps of a callable: an object's attributes, but no code."""
    if isinstance(function, (FunctionType, MethodType)) or not hasattr(function, "__dict__"):
        return None
    return {name: snapshot(value) for name, value in vars(function).items() if not callable(value)}


def load_function_state(function: Any, state: dict[str, Any] | None) -> None:
    if state:
        vars(function).update(snapshot(state))


class LRScheduler:
    """The class to derive a scheduler from: define `get_lr`, from `last_epoch`, `base_lrs` or the groups' rates.

    Making a scheduler takes its first step, to epoch 0. A `last_epoch` other than -1 continues a run whose optimizer
    state is loaded already; `load_state_dict` does the same without it.
    """

    _stays_live = True
    # Subclasses written for PyTorch read these.
    _step_count = 0
    _is_initial = False
    _get_lr_called_within_step = True

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for index, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"{type(self).__name__}: last_epoch={last_epoch} resumes a run, but group {index} has no "
                    "'initial_lr'; load the optimizer's state first"
                )
        self.base_lrs: list[float] = self._values("initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def get_lr(self) -> list[float]:
        """Compute each group's rate for `last_epoch`. To read the rates in force, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def get_last_lr(self) -> list[float]:
        """The rates that the last step set, one for each group."""
        return self._last_lr

    @live
    def step(self, epoch: int | None = None) -> None:
        """Go to the next epoch or, by the schedule's closed form where it has one, to the given epoch."""
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: int | None = None) -> None:
        if epoch is None:
            self.last_epoch += 1
            self._set_rates(self.get_lr())
        else:
            self.last_epoch = epoch
            self._set_rates(getattr(self, "_get_closed_form_lr", self.get_lr)())

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def _begin(self) -> None:
        """Take the first step again, from the rates that the groups have now."""
        self.last_epoch = -1
        self._initial_step()

    def _take_over(self) -> None:
        """Start at epoch 0, in the middle of a sequence of schedulers."""
        self._update_lr(0)

    # The optimizer's groups

    def _attach(self, optimizer: Optimizer) -> None:
        op = type(self).__name__
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{op}: expected an Optimizer, got {type(optimizer).__name__}")
        if any(callable(group["lr"]) for group in optimizer.param_groups):
            raise TypeError(f"{op}: the optimizer's lr is a function of the step, which a scheduler cannot change")
        self.optimizer = optimizer
        self._last_lr: list[float] = self._values("lr")

    def _values(self, name: str) -> list[Any]:
        return [snapshot(group[name]) for group in self.optimizer.param_groups]

    def _per_group(self, name: str, given: Any) -> list[Any]:
        """An argument that is one value for all groups or a sequence with one for each, as a list."""
        count = len(self.optimizer.param_groups)
        if not isinstance(given, Sequence):
            return [snapshot(given) for _ in range(count)]
        if len(given) != count:
            raise ValueError(f"{type(self).__name__}: the optimizer has {count} groups, but {name} has {len(given)}")
        return [snapshot(value) for value in given]

    def _set_rates(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, self._per_group("the schedule", list(rates)), strict=True):
            assign(group, "lr", rate)
        self._last_lr = self._values("lr")

    def _require(self, holds: bool, name: str, value: object, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {name} must be {wanted}, got {value!r}")

    # Checkpoints

    def _written_options(self) -> tuple[str, ...]:
        """The entries of a group that making or stepping this scheduler changes."""
        return ("lr", "initial_lr")

    def state_dict(self) -> dict[str, Any]:
        """The attributes, less the optimizer and any functions, and the options that the scheduler sets, as they stand.

        Those options are here because a scheduler that is made after its optimizer was loaded overwrites them.
        """
        state = {
            key: snapshot(value) for key, value in vars(self).items() if key != "optimizer" and not callable(value)
        }
        names = self._written_options()
        options = [{name: group[name] for name in names if name in group} for group in self.optimizer.param_groups]
        return state | {"group_options": snapshot(options), "group_options_at": snapshot(state.get("_last_lr"))}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a saved state, and give the optimizer the rates that it had then."""
        state = snapshot(dict(state_dict))
        options, rates = state.pop("group_options", None), state.get("_last_lr")
        # PyTorch's layout has only the rates. It also hands on entries of ours as it got them, however old by now.
        if state.pop("group_options_at", rates) != rates or not options:
            options = [{"lr": rate} for rate in rates or ()]
        if options:
            for group, saved in zip(self.optimizer.param_groups, self._per_group("the state", options), strict=True):
                for name, value in saved.items():
                    assign(group, name, value)
        vars(self).update(state)
