"""Lets pickles open that name a function or class by the module that it had at 8471a21."""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

from . import _core

# Those that had something which a user could put in a pickle. They are looked for after all real modules.
FORMER = frozenset(
    f"{_core.__name__}.ops.{name}"
    for name in """aliases arithmetic assembling checks contractions conversions convolution copying creation diagonals
    distances einsum factories interop joining moments numerics picking printing products ranks rearranging reductions
    samples scans scattering selecting sets shaping sharing slicing softmax sorting statistics striding
    table_activations table_functions tensor_types views windows drawing history""".split()  # noqa: SIM905
)
# Those whose contents moved together.
MOVED = {
    "dyngraph.autograd.profiler_util": "dyngraph.autograd.profiler",
    "dyngraph.configuration": "dyngraph._diagnostics.configuration",
    "dyngraph.cuda.event": "dyngraph.cuda.streams",
    "dyngraph.exchange": "dyngraph._core",
    "dyngraph.matrices": "dyngraph.linalg.methods",
    "dyngraph.nn.functional.padding": "dyngraph.nn.functional",
    "dyngraph.nn.functional.patches": "dyngraph.nn.functional",
}
# Methods of `Tensor` whose functions had names of their own.
METHODS = {"to_numpy": "numpy", "_polygamma": "polygamma", "_split": "split", "_type": "type"}
METHODS |= {"_initialize": "__init__", "_make_instance": "__new__"}


def find_moved(module: str, name: str) -> object:
    if name in METHODS or (name.startswith("_") and callable(vars(_core.Tensor).get(name))):
        return getattr(_core.Tensor, METHODS.get(name, name))
    if module in MOVED and not name.startswith("__"):
        return getattr(import_module(MOVED[module]), name)
    spaces = ("nn.functional",) if module.endswith("activations") else ("dyngraph", "nn.functional", "Tensor")
    for members in (*(_core.NAMESPACES[each] for each in spaces), vars(_core)):
        if not name.startswith("__") and not isinstance(found := members.get(name, sys), ModuleType):
            return found
    raise AttributeError(f"module {module!r} had no {name!r} that is still in use")


class Finder:
    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, cls) if name in FORMER or name in MOVED else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(find_moved, module.__name__)


sys.meta_path.append(Finder)
