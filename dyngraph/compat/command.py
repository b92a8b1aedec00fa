"""The command line. It is parsed by hand, since all that follows a program's name belongs to the program."""

import builtins
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

from .importer import install

USAGE = """\
usage: python -m dyngraph run SCRIPT [ARGS...]      run a program with `torch` standing for dyngraph
       python -m dyngraph run -m MODULE [ARGS...]
       python -m dyngraph check PATH...             list the names in its sources that dyngraph lacks
       python -m dyngraph info                      print what a bug report needs"""


def export_ranks() -> None:
    """Under `mpiexec` or `srun`, set the variables that `torchrun` would."""
    # Importing `distributed` would slow every other program's start.
    if any(name.startswith(("OMPI_", "PMI_", "SLURM_")) for name in os.environ):
        from ..distributed.launcher import placement

        if place := placement():
            place.export()


def run_script(path: str, arguments: list[str]) -> None:
    """As `python path` would. Unlike with `runpy`, the script stays `__main__` for its threads and exit handlers."""
    sys.argv[:] = [path, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    export_ranks()
    install()
    loader = SourceFileLoader("__main__", os.path.abspath(path))
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__file__=loader.path, __loader__=loader, __builtins__=builtins)
    exec(loader.source_to_code(loader.get_data(loader.path), loader.path), vars(module))


def run_module(name: str, arguments: list[str]) -> None:
    """As `python -m name` would."""
    sys.argv[:] = [name, *arguments]
    export_ranks()
    install()
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def main(words: list[str]) -> int:
    """Carry out a command, and return its exit status."""
    match words:
        case ["-h" | "--help"] | ["run" | "check" | "info", "-h" | "--help"]:
            print(USAGE)
        case ["run", "-m", name, *arguments]:
            run_module(name, arguments)
        case ["run", path, *arguments] if not path.startswith("-"):
            if not os.path.exists(path) or os.path.isdir(path):
                print(f"run: {path!r} is not a file", file=sys.stderr)
                return 2
            run_script(path, arguments)
        case ["check", *paths] if paths:
            from pathlib import Path

            from .check import check

            return check([Path(path) for path in paths])
        case ["info"]:
            from .info import info

            info()
        case _:
            print(USAGE, file=sys.stderr)
            return 2
    return 0
