"""What each of PyTorch's dotted names stands for. `run` and `check` both ask here, so they agree."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from .files import save
from .hints import HINTS, QUERIES
from .release import Release

PACKAGE = __name__.partition(".")[0]
ROOTS = ("torch", "torchvision")
# Programs compare versions to choose an API, so this is the release whose API dyngraph follows.
VERSION = Release(f"2.13.0+{PACKAGE}")

EXTRAS = {f"torch.{name}": value for name, value in (HINTS | QUERIES | {"__version__": VERSION}).items()}
EXTRAS["torch.save"] = EXTRAS["torch.serialization.save"] = save
EXTRAS["torchvision.__version__"] = f"0.28.0+{PACKAGE}"
# Other names of PyTorch's for what dyngraph has in one place.
ALIASES = {
    **{
        f"torch._C.{name}": f"torch.overrides.{name}"
        for name in ("DisableTorchFunction", "DisableTorchFunctionSubclass", "_disabled_torch_function_impl")
    },
    **{
        f"torch._C._has_torch_function{kind}": f"torch.overrides.has_torch_function{kind}"
        for kind in ("", "_unary", "_variadic")
    },
    "torch.nn.parameter._disabled_torch_function_impl": "torch.overrides._disabled_torch_function_impl",
    "torch._tensor.Tensor": "torch.Tensor",
    "torch._tensor.get_default_nowrap_functions": "torch.overrides.get_default_nowrap_functions",
    "torch._C._LinAlgError": "torch.linalg.LinAlgError",
    "torch.nn.modules.linear.NonDynamicallyQuantizableLinear": "torch.nn.Linear",
    "torch.utils.data._utils.collate.default_collate": "torch.utils.data.default_collate",
    "torch.utils.data._utils.collate.default_convert": "torch.utils.data.default_convert",
    "torch.utils.tensorboard.writer.SummaryWriter": "torch.utils.tensorboard.SummaryWriter",
}
NAMESPACES = {name.rsplit(".", depth)[0] for name in EXTRAS | ALIASES for depth in range(1, name.count("."))}
MODULES = {
    "torch": PACKAGE,
    "torch.multiprocessing": f"{PACKAGE}.compat.processes",
    "torch.utils._pytree": f"{PACKAGE}.utils._pytree",
    "torch.version": f"{PACKAGE}.compat.version",
}
# Without Pillow, torchvision still imports, and all its names are missing.
if find_spec("PIL"):
    MODULES["torchvision"] = f"{PACKAGE}.vision"
    MODULES["torchvision.transforms.transforms"] = f"{PACKAGE}.vision.transforms"
# These packages are split into files differently from PyTorch's, so any file of theirs offers all their names.
# Each lists the files that only PyTorch has, which programs also reach as attributes.
FLAT = {
    "torch.distributions": "",
    "torch.multiprocessing": "",
    "torch.nn.modules": "channelshuffle fold pixelshuffle",
    "torch.optim": "adadelta adagrad adamax adamw asgd nadam radam rmsprop rprop",
    "torch.utils.data": "",
    "torchvision.datasets": "vision",
}

MISSING = object()
NAMESPACE = object()  # A module: its members are looked up by name in turn.


def module_behind(name: str) -> ModuleType | None:
    """The real module that holds the members of one of PyTorch's."""
    if name in MODULES:
        return import_module(MODULES[name])
    parent, _, last = name.rpartition(".")
    package = module_behind(parent) if parent else None
    if package is None or not package.__name__.startswith(PACKAGE):
        return None
    if isinstance(member := vars(package).get(last), ModuleType):
        return member if member.__name__.startswith(PACKAGE) else None
    inner = f"{package.__name__}.{last}"
    if hasattr(package, "__path__") and not last.startswith("_") and find_spec(inner):
        return import_module(inner)
    return None


def lookup(name: str) -> object:
    """The object of that name, NAMESPACE or MISSING."""
    if name in EXTRAS:
        return EXTRAS[name]
    if name in ALIASES:
        return lookup(ALIASES[name])
    parent, _, last = name.rpartition(".")
    if last.startswith("__"):
        return MISSING
    package = parent.rpartition(".")[0]
    for owner in (parent, package) if package in FLAT else (parent,):
        module = module_behind(owner)
        value = getattr(module, last, MISSING) if module else MISSING
        if value is not MISSING and not isinstance(value, ModuleType):
            return value
    is_module = name in NAMESPACES or last in FLAT.get(parent, "").split() or module_behind(name)
    return NAMESPACE if is_module else MISSING


def public_members(name: str) -> list[str]:
    """What `import *` takes from a module."""
    module = module_behind(name)
    own = getattr(module, "__all__", None) or dir(module)
    added = [last for parent, _, last in (each.rpartition(".") for each in (*EXTRAS, *NAMESPACES)) if parent == name]
    return sorted(each for each in {*own, *added} if each[0] != "_" and lookup(f"{name}.{each}") is not MISSING)
