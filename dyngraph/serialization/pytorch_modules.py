"""Whole modules as PyTorch pickles them: its names for our layers, and its attributes for ours.

The layers lie above this package, so they are known here by name, as they are to a pickle.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

from .._core import MEMBER_KINDS, NOT_PERSISTENT, UPWARD, home_of
from . import tv_tensors
from .pickling import find_helper

PACKAGE = __name__.partition(".")[0]
LAYERS = "torch.nn.modules"
# PyTorch's module for the classes and functions of one of ours. The first that has an object names it.
HOMES = {
    "torch.nn.functional": "nn.functional",
    "torch._C._nn": "nn.functional",
    "torch.nn.utils.rnn": "nn.utils.rnn",
}
DATA_SETS = ("ConcatDataset", "Subset", "TensorDataset")
# PyTorch's file for a layer, or for all those in a file of ours, where it differs.
FILES = {
    "attention": "activation",
    "parameter_containers": "container",
    "sync_batchnorm": "batchnorm",
    "ChannelShuffle": "channelshuffle",
    "PixelShuffle": "pixelshuffle",
    "PixelUnshuffle": "pixelshuffle",
    "Fold": "fold",
    "Unfold": "fold",
}
ONLY_OURS = ("BReLU", "HardSigmoid", "HardSwish", "STanh", "SoftReLU", "Swish", "ThresholdedReLU")

HOOKS = (
    "_backward_pre_hooks", "_backward_hooks", "_forward_hooks", "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called", "_forward_pre_hooks", "_forward_pre_hooks_with_kwargs", "_state_dict_hooks",
    "_state_dict_pre_hooks", "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks",
)  # fmt: skip


def _ours(module: str) -> Any:
    return UPWARD.find_module(f"{PACKAGE}.{module}")


def _weight_names(layer: Any) -> list[list[str]]:
    return [list(names.values()) for names in layer._names]


def _named_weights(state: dict[str, Any]) -> list[dict[str, str]]:
    return [{name.rpartition("_l")[0]: name for name in names} for names in state["_all_weights"]]


def _fill_as_names(given: Any) -> Any:
    """Layers keep their initializers. One of `nn.init` goes as text, so that PyTorch needs nothing of ours."""
    name = getattr(getattr(given, "fill", None), "__name__", "")
    return (given.label, name) if name and vars(_ours("nn.init")).get(name) is given.fill else given


def _fill_from_names(names: Any) -> Any:
    if type(names) is not tuple:
        return names
    return _ours("nn.modules.weights").GivenFill(names[0], find_helper(f"{PACKAGE}.nn.init", names[1]))


def _convert_fills(lineage: list[str], state: dict[str, Any], convert: Callable[[Any], Any]) -> None:
    if "Weighted" in lineage and "_fills" in state:
        state["_fills"] = {name: convert(fill) for name, fill in state["_fills"].items()}
    if "Transformer" in lineage and "_fill" in state:
        state["_fill"] = convert(state["_fill"])


Attributes = dict[str, Callable[[Any], Any]]
# For a class of ours and its subclasses, the attributes that only PyTorch keeps, given the layer.
THEIRS: dict[str, Attributes] = {
    "_ConvNd": {
        "transposed": lambda layer: layer.transposed,
        "output_padding": lambda layer: (0,) * len(layer.kernel_size),
        "_reversed_padding_repeated_twice": lambda layer: layer._borders(),
    },
    "RNNBase": {
        "_all_weights": _weight_names,
        "_flat_weights_names": lambda layer: [name for names in _weight_names(layer) for name in names],
        "_flat_weights": lambda layer: [weight for weights in layer.all_weights for weight in weights],
        "_flat_weight_refs": lambda layer: None,
    },
    "ParameterDict": {"_keys": dict.fromkeys},
    "ParameterList": {"_size": len},
    "ReLU6": {"min_val": lambda layer: 0.0, "max_val": lambda layer: 6.0},
    "TransformerEncoderLayer": {"activation_relu_or_gelu": lambda layer: 0},
    "TransformerEncoder": {"use_nested_tensor": lambda layer: False, "mask_check": lambda layer: True},
    "Upsample": {"name": lambda layer: type(layer).__name__},
    **{f"ZeroPad{rank}d": {"value": lambda layer: 0.0} for rank in (1, 2, 3)},
}
# And those that only we keep, given PyTorch's attributes.
OURS: dict[str, Attributes] = {
    "Weighted": {"_fills": lambda state: {n: None for n in state["_parameters"] if "weight" in n or "bias" in n}},
    "RNNBase": {"_names": _named_weights},
    "RNNCell": {"mode": lambda state: f"RNN_{state['nonlinearity'].upper()}"},
    "Transformer": {"_fill": lambda state: ("Transformer: weight_init", "xavier_uniform_")},
    "AvgPool1d": {"divisor_override": lambda state: None},
    "_DropoutNd": {"generator": lambda state: None},
    **{
        name: {"inplace": lambda state: False}
        for name in ("Hardshrink", "LogSigmoid", "Softplus", "Softshrink", "Softsign", "Tanhshrink")
    },
}


def _lineage(module: object) -> list[str]:
    return [kind.__name__ for kind in type(module).__mro__ if home_of(kind).startswith(f"{PACKAGE}.nn.modules.")]


def _rows(table: dict[str, Attributes], module: object) -> Iterator[tuple[str, Callable[[Any], Any]]]:
    for name in _lineage(module):
        yield from table.get(name, {}).items()


def is_module(value: object) -> bool:
    return hasattr(type(value), "_members_of") and "Module" in _lineage(value)


def pytorch_path(value: Any) -> str | None:
    """PyTorch's name for a class or function of ours, if its pickles mean the same there."""
    name, (folder, _, file) = value.__name__, home_of(value).rpartition(".")
    if isinstance(value, type) and folder == f"{PACKAGE}.nn.modules" and getattr(_ours("nn"), name, None) is value:
        if file == "lazy" or name in ONLY_OURS:
            return None
        return f"{LAYERS}.{FILES.get(name) or FILES.get(file, file)}.{name}"
    if home_of(value) == tv_tensors.HOME:
        return tv_tensors.PATHS.get(name)
    if name in DATA_SETS and vars(_ours("utils.data"))[name] is value:
        return f"torch.utils.data.dataset.{name}"
    for theirs, ours in HOMES.items():
        if vars(_ours(ours)).get(name) is value:
            return f"{theirs}.{name}"
    return f"torch.{name}" if counterpart("torch", name) is value else None


def counterpart(module: str, name: str) -> Any:
    """Our class or function for one of PyTorch's, or None."""
    if name == "_VariableFunctionsClass":
        return UPWARD.find_module(PACKAGE)  # PyTorch's native functions are pickled as its attributes.
    if module.rpartition(".")[0] == LAYERS:
        found = getattr(_ours("nn"), name.removeprefix("NonDynamicallyQuantizable"), None)
    elif module == "torch.utils.data.dataset" and name in DATA_SETS:
        found = vars(_ours("utils.data"))[name]
    elif module == "torch":
        found = getattr(UPWARD.find_module(PACKAGE), name, None)
        found = None if isinstance(found, type) else found
    else:
        found = vars(_ours(HOMES[module])).get(name) if module in HOMES else None
    return found if callable(found) else None


def to_pytorch(module: Any, state: Any) -> dict[str, Any] | None:
    """The module's pickled state in PyTorch's layout. None if PyTorch would compute something else from it."""
    if type(state) is not dict or not state.keys() >= {*MEMBER_KINDS} or state.get("_call_hooks"):
        return None
    lineage = _lineage(module)
    if "AvgPool1d" in lineage and state.get("divisor_override") is not None:
        return None
    members = {name for kind in MEMBER_KINDS for name in state[kind]}
    theirs = {name: value for name, value in state.items() if name not in members}
    theirs |= {kind: dict(state[kind]) for kind in MEMBER_KINDS}
    theirs |= {name: OrderedDict() for name in HOOKS} | {"_is_full_backward_hook": None}
    _convert_fills(lineage, theirs, _fill_as_names)
    return {name: value(module) for name, value in _rows(THEIRS, module) if name not in theirs} | theirs


def from_pytorch(module: Any, state: Any) -> Any:
    """A pickled state in our layout, whichever it came in."""
    if not isinstance(state, dict) or not state.keys() >= {*MEMBER_KINDS, "_forward_hooks"}:
        return state
    name, lineage = type(module).__name__, _lineage(module)
    if any(state.get(table) for table in HOOKS):
        raise NotImplementedError(f"a {name} with hooks")
    dropped = {*HOOKS, "_is_full_backward_hook"}
    dropped |= {key for key, _ in _rows(THEIRS, module) if key.startswith("_")}
    ours = {key: value(state) for key, value in _rows(OURS, module) if key not in state}
    ours |= {key: value for key, value in state.items() if key not in dropped}
    ours.setdefault(NOT_PERSISTENT, set())
    # For a subclass whose `__setstate__` only fills the instance dictionary.
    ours |= {name: member for kind in MEMBER_KINDS for name, member in state[kind].items()}
    if "_OfParameters" in lineage and state.get("_size", len(state.get("_keys", ()))) > len(state["_parameters"]):
        raise NotImplementedError(f"a {name} with items that are not parameters")
    _convert_fills(lineage, ours, _fill_from_names)
    return ours
