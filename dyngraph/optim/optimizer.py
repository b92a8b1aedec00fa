"""The base of all optimizers: parameter groups, state, and its plain form for checkpoints."""

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from .._core import RECORDING, UPWARD, OutOfMemoryError, Tensor, TensorLayout, full_like, is_inexact, widened
from .._core import make_tensor as tensor
from .._diagnostics import watchers
from .._pytree import tree_map, tree_map_only
from ..nn.modules.parameter_containers import resorted_dicts
from .hooks import Hookable
from .hooks import register_optimizer_step_post_hook as register_optimizer_step_post_hook
from .hooks import register_optimizer_step_pre_hook as register_optimizer_step_pre_hook
from .matching import KEY_ORDER, Match, Resorted, by_name, by_position, from_given_order, resorted_among
from .options import ADJUSTERS, Options

Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]
State: TypeAlias = dict[str, Any]
Closure: TypeAlias = Callable[[], Any]


class StepCount(int):
    """A count of steps. Immutable, so parameters share one; with `item`, as programs expect a tensor here."""

    __slots__ = ()

    def item(self) -> int:
        return int(self)


def evaluate(closure: Closure) -> Any:
    """Call a closure with recording on."""
    with RECORDING:
        return (watchers.callback(closure) if watchers.active else closure)()


def exported(state: Any) -> Any:
    """State as plain data. Its tensors are the optimizer's own, not copies."""

    def plain(value: Any) -> Any:
        if not isinstance(value, StepCount):
            return value
        # A float while that is exact, since PyTorch adds a float to it in place.
        dtype = "float32" if value < 2**24 else "float64" if value < 2**53 else "int64"
        return tensor(int(value), dtype=dtype, device="cpu")

    return tree_map(plain, state)


def stored_values(tensor: Tensor) -> Tensor:
    """What an update changes: of a sparse tensor, the entries that it has."""
    return tensor if type(tensor) is Tensor or tensor.layout is TensorLayout.strided else tensor._values()


def stored_rows(rows: list[Any]) -> list[Any]:
    """`stored_values` of each tensor in each row. Until a sparse tensor exists, nothing intercepts operations."""
    return [tuple(map(stored_values, row)) for row in rows] if UPWARD.interceptions else rows


def new_state(param: Tensor, value: float = 0) -> Tensor:
    """A state tensor. Half precision would lose small squares and small moves, so it gets float32."""
    fill = complex(value, value) if param.is_complex() else value
    return full_like(stored_values(param), fill, dtype="float32" if param.element_size() == 2 else None)


def widened_state(value: Any) -> Any:
    return tree_map_only(Tensor, widened, value)


def imported(state: State, param: Tensor | None = None) -> State:
    """A copy of saved state, on the device and in the dtype of its parameter. The step stays as it is."""

    def fitted(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return copy.deepcopy(value)
        if param is None:
            return value.detach().clone()
        # Wide state beside a half-precision parameter is there for its digits.
        follows = is_inexact(value) and is_inexact(param) and param.element_size() > 2
        dtype = value.dtype
        if follows:
            dtype = param.dtype.to_complex() if value.is_complex() else param.dtype.to_real()
        return value.detach().to(device=param.device, dtype=dtype, copy=True)

    return {key: copy.deepcopy(value) if key == "step" else tree_map(fitted, value) for key, value in state.items()}


@contextmanager
def loading(optimizer: "Optimizer", state_dict: object) -> Iterator[str]:
    """The block reads saved state, which can be anything. It gets the operation's name, which its errors then have."""
    op = f"{type(optimizer).__name__}.load_state_dict"
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"{op}: expected a dict, got {type(state_dict).__name__}")
    try:
        yield op
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        if type(optimizer).__name__ in str(error) or isinstance(error, OutOfMemoryError):
            raise
        kind = next((each for each in (KeyError, RuntimeError, TypeError) if isinstance(error, each)), ValueError)
        raise kind(f"{op}: the saved state does not fit ({type(error).__name__}: {error})") from error


def _is_data(name: str, value: Any) -> bool:
    """Whether an entry of a group belongs in a checkpoint. The others are code, which stays with the program."""
    return name not in ("params", KEY_ORDER) and name not in ADJUSTERS and not callable(value)


def _in_order(op: str, params: Any) -> list[Any]:
    if isinstance(params, (set, frozenset)):
        raise TypeError(f"{op}: parameters need an order that is the same on every run, and a set has none")
    if isinstance(params, (Tensor, Mapping)) or not isinstance(params, Iterable):
        raise TypeError(f"{op}: expected an iterable of tensors or of dicts, got one {type(params).__name__}")
    return list(params)


class Optimizer(Hookable):
    """The class to derive an optimizer from: pass the parameters and default options up, and define `step`.

    `params` holds tensors, (name, tensor) pairs, or groups: dicts with "params" and options of their own.
    `param_groups` holds the groups with all their options, and `state[p]` is a dict for what a rule remembers.
    """

    _resorted: Sequence[Resorted] = ()
    _stays_live = True

    def __init__(self, params: Params, defaults: Options) -> None:
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups: list[Options] = []
        entries = _in_order(type(self).__name__, params)
        if not entries:
            raise ValueError(f"{type(self).__name__}: got an empty parameter list")
        for group in entries if isinstance(entries[0], dict) else [{"params": entries}]:
            self.add_param_group(group)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Runs after unpickling and after `load_state_dict`. Subclasses extend it to upgrade old state."""
        vars(self).update(state)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for index, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {index}")
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])

    def step(self, closure: Closure | None = None) -> Any:
        """Update the parameters. A closure computes the loss and its gradients first, and its result is returned."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient or, with `set_to_none=False`, fill it with zeros."""
        for group in self.param_groups:
            if set_to_none:
                for param in group["params"]:
                    param.grad = None
                continue
            for param in group["params"]:
                grad = param.grad
                if grad is not None:
                    param.grad = (grad.detach() if grad.requires_grad else grad).zero_()

    def add_param_group(self, param_group: Options) -> None:
        """Add a dict with "params" and options. The defaults supply the options that it lacks."""
        op = type(self).__name__
        if not isinstance(param_group, dict):
            raise TypeError(f"{op}: a parameter group must be a dict, got {type(param_group).__name__}")
        if "params" not in param_group:
            raise KeyError(f"{op}: a parameter group needs the key 'params', got only {list(param_group)}")
        members = self._members(param_group["params"])
        self._check_group({**self.defaults, **param_group, **members})
        param_group.update(members)
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)
        if resorted_dicts():
            self._resorted = resorted_among(self.param_groups, self._resorted)

    def _members(self, given: Any) -> Options:
        """The entries "params" and, if they have names, "param_names" of a new group."""
        op = type(self).__name__
        taken = set(self._all_params())
        names: dict[Tensor, str | None] = {}
        for entry in [given] if isinstance(given, Tensor) else _in_order(op, given):
            name, param = entry if isinstance(entry, tuple) and len(entry) == 2 else (None, entry)
            if not isinstance(param, Tensor) or not isinstance(name, str | None):
                raise TypeError(f"{op}: expected a tensor or a (name, tensor) pair, got {type(entry).__name__}")
            if not param.is_leaf:
                raise ValueError(f"{op}: can't optimize a non-leaf tensor, the result of {param.grad_fn}")
            if param in taken:
                raise ValueError(f"{op}: a parameter of shape {tuple(param.shape)} is in more than one parameter group")
            if param in names:
                warnings.warn(f"{op}: a group has duplicate parameters; each is updated once a step", stacklevel=4)
            names.setdefault(param, name)
        named = {name is not None for name in names.values()}
        if len(named) > 1:
            raise ValueError(f"{op}: either all parameters of a group have names or none has")
        return {"params": list(names), "param_names": list(names.values())} if any(named) else {"params": list(names)}

    def _check_group(self, group: Options) -> None:
        """Refuse a complete group, new or loaded, that this optimizer cannot run."""

    def _check_saved_group(self, group: Options, saved: Options) -> None:
        """Refuse saved options that cannot be this group's."""

    def _check_state(self, group: Options, param: Tensor, state: State) -> None:
        """Refuse saved state that cannot be this parameter's."""

    @staticmethod
    def _group_tensors_by_device_and_dtype(tensorlistlist: list[list[Any]], with_indices: bool = False) -> Any:
        """For subclasses that step by `_foreach_*`: the lists' rows, and their indices, by the first list's kinds."""
        groups: dict[Any, list[int]] = {}
        for index, first in enumerate(tensorlistlist[0]):
            groups.setdefault((first.device, first.dtype), []).append(index)
        return {
            kind: ([[each[i] for i in rows] if each else [] for each in tensorlistlist], rows if with_indices else [])
            for kind, rows in groups.items()
        }

    def _accelerator_graph_capture_health_check(self) -> None:
        """Subclasses call this before a step. No step is ever captured in a CUDA graph."""

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check

    def _all_params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def state_dict(self) -> dict[str, Any]:
        """The options and the state as plain data, with each parameter replaced by its position.

        Like a module's, it refers to the live tensors: save or deep-copy it before the next step.
        """
        positions = {param: position for position, param in enumerate(self._all_params())}
        groups = [
            {name: exported(value) for name, value in group.items() if _is_data(name, value)}
            | {"params": [positions[param] for param in group["params"]]}
            | ({KEY_ORDER: "sorted"} if self._resorted else {})
            for group in self.param_groups
        ]
        kept = (key for key in self.state if key in positions or not isinstance(key, Tensor))
        return {"state": {positions.get(key, key): exported(self.state[key]) for key in kept}, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of saved options and state. Functions, regularizers and constraints stay as they are.

        State goes to the parameter of its name if both sides have names, and otherwise by position.
        """
        with loading(self, state_dict) as op:
            groups, state = self._fitted(op, state_dict)
        # Nothing has changed until here. The groups keep their identity, as wrappers share them.
        for group, merged in zip(self.param_groups, groups, strict=True):
            group.update(merged)
        self.__setstate__({"state": state, "param_groups": self.param_groups})

    def _is_ours(self, state_dict: Mapping[str, Any]) -> bool | None:
        """Whether this library saved the state, rather than PyTorch. None if nothing tells."""
        return None

    def _matches(self, op: str, state_dict: Mapping[str, Any]) -> list[Match]:
        """For each group, the saved one, and the saved position of each parameter."""
        if "state" not in state_dict or "param_groups" not in state_dict:
            raise KeyError(f"{op}: expected the keys 'state' and 'param_groups', got {list(state_dict)}")
        groups, saved_groups = self.param_groups, state_dict["param_groups"]
        if matches := by_name(op, groups, saved_groups):
            return matches
        matches = by_position(op, groups, saved_groups)
        if not self._resorted:
            return matches
        return from_given_order(op, groups, matches, state_dict["state"], self._resorted, self._is_ours(state_dict))

    def _fitted(self, op: str, state_dict: Mapping[str, Any]) -> tuple[list[Options], defaultdict[Any, Any]]:
        """The groups and the state that a saved state gives this optimizer, checked."""
        matches, unclaimed = self._matches(op, state_dict), dict(state_dict["state"])
        groups = []
        state: defaultdict[Any, Any] = defaultdict(dict)
        for group, (saved, positions) in zip(self.param_groups, matches, strict=True):
            self._check_saved_group(group, saved)
            # The names are the program's, since `register` and `apply` go by them.
            loaded = {name for name in saved if _is_data(name, group.get(name)) and name != "param_names"}
            groups.append(group | {name: copy.deepcopy(value) for name, value in saved.items() if name in loaded})
            self._check_group(groups[-1])
            for param, position in zip(group["params"], positions, strict=True):
                if position in unclaimed:
                    state[param] = imported(unclaimed.pop(position), param)
                    self._check_state(groups[-1], param, state[param])
        state.update(copy.deepcopy(unclaimed))
        return groups, state
