"""Reads the pickle in a file of `torch.save`. Unless it is trusted, it can call only the makers listed here."""

import io
import pickle
import re
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from .._core import Device, DType, Size, Tensor, TensorLayout, empty, set_attributes, strided_view, wrap_as_class
from . import tv_tensors
from .elements import DTYPES, WIDENED
from .limits import MAX_BYTES, parse_sizes
from .pickling import Unpickling, find_helper
from .pytorch_modules import counterpart, from_pytorch, is_module
from .restricted_unpickler import Elsewhere, GuardedUnpickler, not_damage
from .storages import parse_window
from .structure import TYPES, rebuild_sparse, tensor_classes

# Elements go by their codes in the safetensors format.
STORAGES = {
    **{f"torch.{dtype.element.title}Storage": code for code, dtype in DTYPES.items()},
    "torch.storage.UntypedStorage": "U8",
}
# The attribute of a stand-in's table of hooks that gives the storage and the window of the tensor that was saved.
ORIGINAL = "dyngraph_original"


class Element:
    """Stands for a storage class, or for a dtype that tensors lack."""

    def __init__(self, code: str) -> None:
        self.code = code

    def __setstate__(self, state: object) -> None:
        raise TypeError("a type or a storage has no state")


class Storage(Element):
    """Elements of the type `code` in the file. `memory(code)` is a flat tensor of them, or of their bytes retyped.

    Its second argument names what PyTorch had put off doing to a tensor: "conj", "neg", both or neither.
    """

    def __init__(self, code: str, memory: Callable[..., Tensor]) -> None:
        super().__init__(code)
        self.memory = memory
        self.used = False


def _tensor(
    storage: Storage,
    offset: int,
    shape: Any,
    strides: Any,
    requires_grad: bool = False,
    hooks: object = None,
    flags: Any = None,
    element: Element | None = None,
) -> Tensor:
    pending = frozenset(name for name, is_set in dict.items(flags or {}) if is_set)
    if not pending <= {"conj", "neg"}:
        raise ValueError(f"a tensor has the unknown flags {flags}")
    storage.used = True
    memory = storage.memory((element or storage).code, pending)
    if type(hooks) is OrderedDict and ORIGINAL in vars(hooks):
        storage, offset, shape, strides = vars(hooks)[ORIGINAL]
        if type(storage) is not Storage:
            raise TypeError(f"a tensor lies in a {type(storage).__name__}")
        return _tensor(storage, offset, shape, strides, requires_grad)
    # An empty view may start beyond the end of its storage.
    window = parse_window(len(memory), 0 if 0 in parse_sizes(shape) else offset, shape, strides)
    return wrap_as_class(Tensor, strided_view(memory, *window), requires_grad)


def _typed_tensor(
    storage: Storage,
    offset: int,
    shape: Any,
    strides: Any,
    requires_grad: bool,
    hooks: object,
    element: Element,
    flags: Any = None,
) -> Tensor:
    """The dtypes that have no storage class come as bytes, with the dtype before the flags."""
    return _tensor(storage, offset, shape, strides, requires_grad, hooks, flags, element)


def _meta_tensor(dtype: DType, shape: Any, strides: Any, requires_grad: bool) -> Tensor:
    window = parse_window(MAX_BYTES, 0, shape, strides)
    memory = empty(window.extent()[1], dtype=dtype, device="meta")
    return wrap_as_class(Tensor, strided_view(memory, *window), requires_grad)


def _with_attributes(tensor: Tensor, attributes: Any) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected a tensor, got {type(tensor).__name__}")
    if attributes is not None:
        set_attributes(tensor, attributes)
    return tensor


def _of_class(make: Any, kind: Any, arguments: tuple[Any, ...], state: Any) -> Tensor:
    if not hasattr(make, "path"):
        raise TypeError(f"a tensor is made by {make.__name__}")
    tensor = _with_attributes(make(*arguments), None)
    if isinstance(kind, type) and not issubclass(kind, Tensor):
        kind = tv_tensors.find(getattr(kind, "path", ""))
    if isinstance(kind, type):
        tensor = wrap_as_class(kind, tensor, tensor.requires_grad)
    if hasattr(tensor, "__setstate__"):
        tensor.__setstate__(state)
        return tensor
    return _with_attributes(tensor, state)


def _parameter(data: Tensor, requires_grad: bool, hooks: object, attributes: object = None) -> Tensor:
    return _with_attributes(tensor_classes()["Parameter"](data, requires_grad), attributes)


def _layout(name: str) -> TensorLayout:
    if (layout := TensorLayout.__members__.get(name.removeprefix("torch."))) is None:
        raise NotImplementedError(f"a tensor of the layout {name}")
    return layout


def _sparse(layout: TensorLayout, parts: tuple[Any, ...]) -> Tensor:
    return rebuild_sparse(layout.name, parts)


def _device(kind: str, index: int | None = None) -> Device | str:
    """A device of a kind that we lack, such as "mps", is no reason to refuse a checkpoint. It loads as its name."""
    name = kind if index is None else f"{kind}:{index}"
    return Device(name) if kind in ("cpu", "cuda", "meta") else name


def _numpy_dtype(code: str, align: object, copy: object) -> np.dtype[Any]:
    if not re.fullmatch(r"[biufcSUV]\d+", code):
        raise NeedsTrust(f"a NumPy dtype {code!r}")
    return np.dtype(code, copy=True)


def _numpy_scalar(dtype: np.dtype[Any], data: bytes) -> Any:
    return np.ndarray((), dtype, data)[()]


def _default_dict(factory: Any = None) -> defaultdict[Any, Any]:
    if not hasattr(factory, "path"):
        return defaultdict(factory)
    if factory.__name__ not in TYPES:
        raise NeedsTrust(f"a defaultdict of {factory.path}")
    return defaultdict(TYPES[factory.__name__])


def _only_named() -> None:
    raise NeedsTrust("a call of a class of tensors")


class NeedsTrust(Exception):
    """The file is whole, but holds what no maker can make safely."""


ANY = object
SPARSE = "torch._utils._rebuild_sparse_tensor"
LAYOUT = (Storage, int, tuple, tuple, bool, ANY)
# Each maker, and the types of the arguments that it may be given.
MAKERS: dict[str, tuple[Callable[..., object], tuple[Any, ...]]] = {
    "torch._utils._rebuild_tensor": (_tensor, LAYOUT[:4]),
    "torch._utils._rebuild_tensor_v2": (_tensor, (*LAYOUT, dict | None)),
    "torch._utils._rebuild_tensor_v3": (_typed_tensor, (*LAYOUT, Element, dict | None)),
    "torch._utils._rebuild_meta_tensor_no_storage": (_meta_tensor, (DType, tuple, tuple, bool)),
    "torch._utils._rebuild_parameter": (_parameter, (Tensor, bool, ANY)),
    "torch._utils._rebuild_parameter_with_state": (_parameter, (Tensor, bool, ANY, dict | None)),
    "torch._tensor._rebuild_from_type_v2": (_of_class, (type, ANY, tuple, ANY)),
    SPARSE: (_sparse, (TensorLayout, tuple)),
    "torch.serialization._get_layout": (_layout, (str,)),
    "torch.Tensor": (lambda: empty(0), ()),
    **{tv_tensors.PATHS[name]: (_only_named, ()) for name in tv_tensors.TENSORS},
    tv_tensors.PATHS[tv_tensors.BOX_FORMAT]: (tv_tensors.box_format, (str,)),
    "torch.Size": (Size, (tuple | list,)),
    "torch.device": (_device, (str, int)),
    "torch.torch_version.TorchVersion": (str, (str,)),
    "argparse.Namespace": (Namespace, ()),
    "collections.Counter": (Counter, (dict,)),
    # Python 2 gave the items as a list of lists.
    "collections.OrderedDict": (lambda pairs=(): OrderedDict(map(list.copy, pairs)), (list,)),
    "builtins.complex": (complex, (float, float)),
    "builtins.frozenset": (frozenset, (list,)),
    "builtins.set": (set, (list,)),
    "builtins.bytes": (bytes, ()),
    "builtins.bytearray": (bytearray, (bytes,)),
    "_codecs.encode": (lambda text, encoding: text.encode({"latin1": "latin1"}[encoding]), (str, str)),
    "builtins.range": (range, (int, int, int)),
    "builtins.slice": (slice, (ANY, ANY, ANY)),
    "collections.defaultdict": (_default_dict, (type,)),
    "collections.deque": (lambda items=(), maxlen=None: deque(items, maxlen), (tuple | list, int | None)),
    **{
        f"{module}.{name}": (kind, (str,) * 256)
        for module in ("pathlib", "pathlib._local")
        for name, kind in {
            "PosixPath": Path,
            "PurePosixPath": PurePosixPath,
            "PureWindowsPath": PureWindowsPath,
        }.items()
    },
    "numpy.dtype": (_numpy_dtype, (str, int, int)),
    **{f"numpy.{core}.multiarray.scalar": (_numpy_scalar, (np.dtype, bytes)) for core in ("core", "_core")},
    **{
        f"numpy.{core}.multiarray._reconstruct": (lambda *_: np.empty(0, np.int8), (type, tuple, bytes | str))
        for core in ("core", "_core")
    },
}
# Classes that a file may hold as values, such as a defaultdict's factory, but not call.
UNCALLED = {
    path: kind for kind in (*TYPES.values(), np.ndarray) if (path := f"{kind.__module__}.{kind.__name__}") not in MAKERS
}
# Protocol 2 has Python 2's names.
RENAMED = {"builtins.long": "builtins.int", "builtins.unicode": "builtins.str", "builtins.xrange": "builtins.range"}
CONSTANTS: dict[str, DType | Element] = {
    **{path: Element(code) for path, code in STORAGES.items()},
    **{f"torch.{row[1]}": Element(code) for code, row in WIDENED.items()},
    **{f"torch.{dtype.name}": dtype for dtype in DTYPES.values()},
}


class Unpickler(GuardedUnpickler):
    encoding: str
    has_values = True  # whether a storage is filled as soon as it is named

    def __init__(self, file: Any, size: int, name: str, options: Unpickling, storage: Callable[..., Storage]) -> None:
        """`storage(code, key, device, size, ...)` gives the storage that a persistent id names."""
        known = {key: value for key, value in options.arguments.items() if key in ("encoding", "errors", "fix_imports")}
        super().__init__(file, size, name, options.trusted, **known)
        self.storage = storage
        self.classes: dict[str, type] = {}
        self.storages: list[Storage] = []
        if options.trusted:
            with not_damage():
                # An unpickler finds classes only once it has read a protocol.
                self.finder = options.module.Unpickler(io.BytesIO(pickle.dumps(None, 2)), **options.arguments)
                self.finder.load()

    def load(self) -> Any:
        try:
            value = super().load()
        except NeedsTrust as error:
            raise self.untrusted(str(error)) from None
        if type(value) is Storage:  # as each of a plain pickle's tensors has
            value.used = True
            value = value.memory(value.code).storage()
        if not all(storage.used for storage in self.storages):
            raise self._lacking("a storage without a tensor")
        return value

    def _lacking(self, what: str) -> Elsewhere:
        advice = "which dyngraph cannot read; save a state_dict of dense tensors of its dtypes"
        return Elsewhere(pickle.UnpicklingError(f"load: {self.name} holds {what}, {advice}"))

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        path = RENAMED.get(path, path)
        is_pytorchs = module.partition(".")[0] == "torch"
        if path in CONSTANTS:
            return CONSTANTS[path]
        if path in self.allowed and not (is_pytorchs and path in MAKERS):
            return self.allowed[path]
        if self.trusted and not is_pytorchs:
            with not_damage():
                if found := tv_tensors.find(path):
                    return found
                if "." in name:
                    return attrgetter(name.partition(".")[2])(self.finder.find_class(module, name.partition(".")[0]))
                return self.finder.find_class(module, name)
        if path in MAKERS:
            if path not in self.classes:
                # A pickle can set attributes on whatever it is given, so it gets a class that nobody else has.
                members = {"__new__": lambda cls, *args: self._make(path, args), "path": path}
                self.classes[path] = type(name, (), members)
            return self.classes[path]
        if is_pytorchs:
            if (found := counterpart(module, name)) is None:
                raise self._lacking(path)
            if self.trusted or any(found is each for each in self.allowed.values()):
                return found
        return UNCALLED.get(path) or (self.allowed and find_helper(module, name)) or super().find_class(module, name)

    def may_change(self, target: object) -> bool:
        return super().may_change(target) and not isinstance(target, Tensor)

    def _calling(self, function: object, arguments: object) -> None:
        super()._calling(function, arguments)
        for path, kind in UNCALLED.items() if isinstance(function, type) and not hasattr(function, "path") else ():
            if function is kind and path not in self.allowed:
                raise self.untrusted(f"a call of {path}")

    def _build(self) -> None:
        target, state = self.stack[-2:]
        if any(target is each for each in self.classes.values()):
            self.stack.pop()
            return
        if is_module(target):
            try:
                self.stack[-1] = from_pytorch(target, state)
            except NotImplementedError as error:
                raise self._lacking(str(error)) from None
        elif isinstance(target, np.dtype) and not self.trusted and "numpy.dtype" not in self.allowed:
            # NumPy believes whatever a state says, down to where a dtype has pointers.
            if state not in [each.__reduce__()[2] for each in (target, target.newbyteorder())]:
                raise NeedsTrust("a NumPy dtype with fields")
        elif isinstance(target, np.ndarray) and not self.trusted:
            self.pay_for_copy(state[-1])
        GuardedUnpickler.dispatch[pickle.BUILD[0]](self)

    dispatch = {**GuardedUnpickler.dispatch, pickle.BUILD[0]: _build}  # noqa: RUF012

    def _make(self, path: str, arguments: tuple[Any, ...]) -> object:
        make, types = MAKERS[path]
        if len(arguments) > len(types) or not all(map(isinstance, arguments, types)):
            raise TypeError(f"{path} is given {', '.join(type(each).__name__ for each in arguments[:9])}")
        if path == SPARSE and not self.has_values:
            raise self._lacking("a sparse tensor in the format before PyTorch 1.6")
        for argument in arguments:
            self.pay_for_copy(argument)
        try:
            return make(*arguments)
        except NotImplementedError as error:
            raise self._lacking(str(error)) from None
        except RuntimeError as error:
            # The core refuses a shape, a device or a gradient. Its subclasses say more than that the file is damaged.
            raise ValueError(error) if type(error) is RuntimeError else error from None

    def persistent_load(self, pid: Any) -> Storage:
        if type(pid) is tuple and self.encoding == "bytes":
            pid = tuple(each.decode() if type(each) is bytes else each for each in pid)
        if type(pid) is not tuple or tuple(map(type, pid[:5])) != (str, Element, str, str, int) or pid[0] != "storage":
            raise ValueError("a persistent id is not that of a storage")
        self.storages.append(self.storage(pid[1].code, *pid[2:]))
        return self.storages[-1]
