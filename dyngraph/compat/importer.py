"""Makes `import torch`, and each import below it that PyTorch has, give modules whose members are dyngraph's."""

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import CodeType, ModuleType
from typing import Any

from . import catalog
from .classes import adopt_core
from .facade import Facade

# A folder with a `torch.py` and a `torchvision.py` that call `take_over`.
STUBS = os.path.join(os.path.dirname(__file__), "path")


class Importer:
    """The finder and loader of all facades, and the finder of the distributions that they seem to come from."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in catalog.MODULES:
            return None
        spec = ModuleSpec(name, self)  # type: ignore[arg-type]
        if name in catalog.PACKAGES:
            spec.submodule_search_locations = [os.path.join(STUBS, name)]
        return spec

    def create_module(self, spec: ModuleSpec) -> Facade:
        return Facade(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass

    def get_code(self, name: str) -> CodeType | None:
        """For `python -m`."""
        return compile(f"from {name} import main; main()", name, "exec") if name == "torch.distributed.run" else None

    def find_distributions(self, context: Any = None) -> list[Any]:
        """They seem to lie in the folder of stubs. A link has them on disk, and they are not to be found twice."""
        from .distributions import StandIn, is_linked

        wanted = getattr(context, "name", None)
        names = [name for name in catalog.ROOTS if wanted is None or wanted.lower() == name]
        is_searched = (path := getattr(context, "path", sys.path)) is sys.path or STUBS in path
        return [StandIn(name) for name in names if is_searched and not is_linked(name)]


class Folder:
    """The finder for a facade's `__path__`, which is not on disk. It tells `pkgutil` the submodules."""

    def __init__(self, path: str) -> None:
        parent, self.package = os.path.split(path)
        if parent != STUBS or self.package not in catalog.PACKAGES:
            raise ImportError(f"{path} is not a facade's folder")

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        return IMPORTER.find_spec(name)

    def iter_modules(self, prefix: str = "") -> list[tuple[str, bool]]:
        names = sorted(catalog.submodules(self.package))
        return [(prefix + name, f"{self.package}.{name}" in catalog.PACKAGES) for name in names]


IMPORTER = Importer()


def _export_ranks() -> None:
    """Under `mpiexec` or `srun`, set the variables that `torchrun` would."""
    # Importing `distributed` would slow every other program's start.
    if any(name.startswith(("OMPI_", "PMI_", "SLURM_")) for name in os.environ):
        from ..distributed.launcher import placement

        if place := placement():
            place.export()


def install() -> None:
    """From now on `torch` is dyngraph, in this process and in those that multiprocessing starts from it.

    It refuses once PyTorch has been imported.
    """
    for name in catalog.ROOTS:
        if not isinstance(sys.modules.get(name), Facade | None):
            raise RuntimeError(f"install: {name} has been imported already; call this before anything imports it")
    if IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, IMPORTER)
        sys.path_hooks.insert(0, Folder)
        adopt_core()
        _export_ranks()
    if STUBS not in sys.path:
        sys.path.insert(0, STUBS)


def take_over(name: str) -> None:
    """Install, and put a facade in the place of the module that is being imported."""
    del sys.modules[name]
    install()
    if name not in sys.modules:
        sys.modules[name] = module_from_spec(IMPORTER.find_spec(name))  # type: ignore[arg-type]
