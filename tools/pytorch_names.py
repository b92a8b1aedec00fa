"""Write `dyngraph/compat/catalog.txt`, the list of PyTorch's and torchvision's names, from the installed packages.

`dyngraph/compat/catalog.py` describes the format.
"""

import ast
import contextlib
import importlib
import io
import pkgutil
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

CATALOG = Path(__file__).parents[1] / "dyngraph" / "compat" / "catalog.txt"
ROOTS = ("torch", "torchvision")
# Programs, test suites, and the insides of the compilers.
LEFT_OUT = re.compile(
    r"""\.(__main__|examples?|benchmarks|_vendor|tests?|bin|include|lib|share)\b
    | torch\.(testing\._internal|onnx\._internal\.\w+\.|_export\.\w+\.|_numpy\.|_native\.|_inductor\.\w+\.)
    | torch\.(_dynamo\.(variables|polyfills|repro)\.|_functorch\._\w+\.|ao\.(ns|pruning)\.\w+\.|_refs\.)
    | torch\._inductor\.(?!(config|utils|codecache|compile_fx|decomposition|lowering|pattern_matcher|exc)$)""",
    re.VERBOSE,
)
# Programs take from these modules even what those only import.
EVERYDAY = re.compile(
    r"""torch\.(nn(?!\.(attention\.|intrinsic|qat|quantiz))|optim|autograd|distributions|amp|cuda\.amp|serialization
    |utils\.(data(?!\.datapipes)|checkpoint|_pytree)|hub|utils\.(dlpack|model_zoo)|jit$|jit\.annotations|types|functional|_tensor|_utils|overrides)\b
    | torch\.distributed\.fsdp\.fully_sharded_data_parallel
    | torchvision\.(transforms|utils|datasets\.(folder|utils|vision))""",
    re.VERBOSE,
)
# Of these, programs take no private member.
REMOTE = re.compile(
    r"""torch\.(_(dynamo|inductor|export|functorch|decomp|refs|prims|meta_reg|higher_order|subclasses|lazy|logging)
    |ao\b|onnx\.|export\.|fx\.(passes|experimental)|distributed\.(elastic|pipelining|_tools|_shard\b|tensor\._ops))
    | torchvision\.(models|transforms\.v2\.functional\._)""",
    re.VERBOSE,
)
Place = tuple[str, str]  # a module and a name in it


def is_theirs(module: str) -> bool:
    return module.partition(".")[0] in ROOTS


def load(name: str) -> ModuleType | None:
    # torchvision's compiled operators may not fit the installed PyTorch, and registering for them then fails.
    unregistered = mock.patch("torch.library.register_fake") if name == "torchvision" else contextlib.nullcontext()
    with contextlib.suppress(Exception), unregistered, contextlib.redirect_stdout(io.StringIO()):
        return importlib.import_module(name)
    return None


def sources(name: str, folder: Path) -> Iterator[tuple[str, Path]]:
    yield name, folder / "__init__.py"
    for _, child, is_package in pkgutil.iter_modules([str(folder)]):
        if not LEFT_OUT.search(inner := f"{name}.{child}"):
            if is_package:
                yield from sources(inner, folder / child)
            elif (file := folder / f"{child}.py").exists():
                yield inner, file


def members(module: ModuleType) -> dict[str, Any]:
    """A module of settings keeps them in its class, and its functions in a module that it wraps."""
    owners = (module, type(module), vars(module).get("m")) if type(module) is not ModuleType else (module,)
    found = {}
    for name in {name for owner in owners for name in dir(owner)}:
        if name.isidentifier() and not (name.startswith("__") and name.endswith("__")):
            with contextlib.suppress(Exception):
                found[name] = getattr(module, name)
    return found


def members_in_source(file: Path, module: str, known: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """For a module that needs a package which is not installed: stand-ins for what it defines and passes on."""
    found: dict[str, Any] = {}
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.ClassDef):
            found[node.name] = type(node.name, (), {"__module__": module})
        elif isinstance(node, ast.FunctionDef):
            found[node.name] = lambda: None
            found[node.name].__module__ = module
        elif isinstance(node, ast.ImportFrom) and node.level == 1 and file.stem == "__init__":
            inner = known.get(f"{module}.{node.module}", {})
            found |= {each.asname or each.name: inner[each.name] for each in node.names if each.name in inner}
    return found


def all_members() -> dict[str, dict[str, Any]]:
    files = {name: file for root in ROOTS for name, file in sources(root, Path(str(vars(load(root))["__path__"][0])))}
    failed = [name for name in files if not load(name)]
    # Compiled modules, and other names for modules, have no files.
    names = {name for name in sys.modules if is_theirs(name) and not LEFT_OUT.search(name)}
    found = {name: members(sys.modules[name]) for name in names - {"torch.ops", "torch.classes", "torch._VF"}}
    for name in sorted(failed, reverse=True):
        found[name] = members_in_source(files[name], name, found)
    return {name: found[name] for name in sorted(found) if name in ROOTS or name.rpartition(".")[0] in found}


def home_of(value: object) -> str:
    with contextlib.suppress(Exception):
        return home if isinstance(home := value.__module__, str) else ""
    return ""


def is_offered(module: str, name: str) -> bool:
    return name in getattr(sys.modules.get(module), "__all__", ())


def rank(place: Place, value: object) -> tuple[object, ...]:
    """Least for the name that the documentation would use."""
    (module, name), home = place, home_of(value)
    on_purpose = f"{home}.".startswith(f"{module}.") or is_offered(*place)
    # What is compiled or private is documented in a package.
    is_package = hasattr(sys.modules.get(module), "__path__") or module in ("torch.nn.functional", "torch.library")
    on_purpose |= home.startswith(("torch._C", "torch._jit", "torch._library")) and is_package and module.count(".") < 3
    on_purpose |= not home and bool(EVERYDAY.match(module))
    is_renamed = name != (getattr(value, "__name__", name) if callable(value) else name)
    privacy = f"{module}.{name}".count("._")
    return not on_purpose, privacy, module.count("."), not is_offered(*place), module != home, is_renamed, place


def definition(module: str, name: str, value: object) -> str:
    if isinstance(value, type):
        home = home_of(value)
        home = home if is_theirs(home) and home != module and value.__name__ == name else ""
        return f"{name}{'!' if issubclass(value, BaseException) else '*'}{home}"
    if callable(value):
        return name
    # A flag elsewhere says how PyTorch was built, which is no fact about dyngraph.
    is_plain = type(value) in (int, float, str) or (type(value) in (bool, type(None)) and module.endswith("config"))
    is_short = is_plain and re.fullmatch(r"-?[\d.]{1,9}(e-\d+)?|'[\w.]{0,24}'|True|False|None", repr(value))
    return f"{name}={value!r}" if is_short and "version" not in f"{module}.{name}".lower() else f"{name}?"


def lines(found: dict[str, dict[str, Any]]) -> Iterator[str]:
    places = defaultdict(list)
    for module, values in found.items():
        for name, value in values.items():
            places[id(value)].append((module, name))
    usual = {key: min(group, key=lambda at: rank(at, found[at[0]][at[1]])) for key, group in places.items()}
    packages = {name.rpartition(".")[0] for name in found}

    def source(module: str, name: str, value: Any) -> Place | None:
        """Where a member comes from: no module if it is defined here, no name if it is a module."""
        if issubclass(type(value), ModuleType):
            inner = getattr(value, "__name__", "")
            if f"{module}.{name}" in found and is_offered(module, name):
                return f"{module}.{name}", ""
            if f"{module}.{name}" in found or (is_theirs(inner) and inner not in found):
                return ("", name) if inner in ("torch.ops", "torch._VF") and module == "torch" else None
            return (inner, "") if inner in found or inner in sys.stdlib_module_names else None
        if value is None or type(value) in (bool, int, float, str, tuple):
            return "", name
        home = home_of(value)
        original = getattr(value, "__name__", name) if callable(value) else ""
        if not is_theirs(home) and home != "builtins" and getattr(sys.modules.get(home), original, None) is value:
            return (home, original) if home.partition(".")[0] in sys.stdlib_module_names else None
        return ("", name) if usual[id(value)] == (module, name) else usual[id(value)]

    def is_listed(module: str, name: str, origin: Place) -> bool:
        if name == "TYPE_CHECKING":
            return False
        if name.startswith("_") and REMOTE.match(module) and not is_offered(module, name):
            return False
        if not origin[0] or EVERYDAY.match(module) or is_offered(module, name):
            return True
        passes_on = module in packages or module == home_of(found[module][name]) or module.startswith("torch._C")
        passes_on |= not name.startswith("_") and "._" in f"{origin[0]}.{origin[1]}" and "._" not in module
        return is_theirs(origin[0]) and (module in ROOTS or (passes_on and bool(origin[1])))

    for module, values in found.items():
        sections: dict[str, list[str]] = defaultdict(list)
        for name, value in sorted(values.items()):
            if (origin := source(module, name, value)) is None or not is_listed(module, name, origin):
                continue
            if origin[0] and origin[1] and is_theirs(origin[0]) and not is_listed(*origin, ("", "")):
                origin = "", name
            word = name if origin[1] == name else f"{name}:{origin[1]}"
            word = word if origin[0] else definition(module, name, value)
            sections[origin[0]].append("+" * is_offered(module, name) + word)
        own = " ".join([module, *sections.pop("", ())])
        yield "|".join([own, *(" ".join([other, *words]) for other, words in sorted(sections.items()))])


def operators() -> list[str]:
    """The built-in ones, with their overloads: `aten::add Tensor Scalar`."""
    torch = importlib.import_module("torch")
    overloads = defaultdict(set)
    for schema in torch._C._jit_get_all_schemas():
        if schema.name.startswith(("aten::", "prims::")):
            overloads[schema.name].add(schema.overload_name or "default")
    return [" ".join([name, *sorted(overloads[name])]) for name in sorted(overloads)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    CATALOG.write_text("".join(f"{line}\n" for line in lines(all_members())))
    (CATALOG.parents[1] / "library/built_in.txt").write_text("".join(f"{line}\n" for line in operators()))
