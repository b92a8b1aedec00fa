"""Starts a program as Python would, with `torch` standing for dyngraph."""

import builtins
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

from .importer import STUBS, install


class UsageError(Exception):
    """A command that cannot be carried out. Nothing has been done."""


def _new_main(first_path: str) -> dict[str, object]:
    """Unlike with `runpy`, the program stays `__main__` for its threads and exit handlers."""
    if not sys.flags.safe_path:
        sys.path[0] = first_path
    install()
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    return vars(module)


def _run_file(path: str) -> None:
    loader = SourceFileLoader("__main__", os.path.abspath(path))
    names = _new_main(os.path.dirname(os.path.realpath(path)))
    names.update(__file__=loader.path, __loader__=loader)
    exec(loader.source_to_code(loader.get_data(loader.path), loader.path), names)


def find_program(name: str) -> str:
    """The file itself, or that of a console script: this environment's, or else one on the PATH."""
    if os.path.exists(name) and not os.path.isdir(name):
        return name
    import shutil
    import sysconfig

    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    if (path := shutil.which(name, path=folders)) is None:
        raise UsageError(f"run: {name!r} is neither a file nor a command")
    with open(path, "rb") as file:
        first, second = file.readline(1024), file.readline(1024)
    # Where the interpreter's path is too long for the first line, installers start it through the shell.
    if not (first.startswith(b"#!") and (b"python" in first or second.startswith(b"'''exec'"))):
        raise UsageError(f"run: {path} is not a Python program")
    return path


def run(words: list[str]) -> None:
    """`SCRIPT`, `COMMAND`, `-m MODULE` or `-c CODE`, and then the program's arguments."""
    match words:
        case ["-m", name, *arguments]:
            sys.argv[:] = [name, *arguments]
            install()
            runpy.run_module(name, run_name="__main__", alter_sys=True)
        case ["-c", code, *arguments]:
            sys.argv[:] = ["-c", *arguments]
            exec(compile(code, "<string>", "exec"), _new_main(""))
        case [name, *arguments] if not name.startswith("-"):
            if (path := find_program(name)) != name:
                # Many commands only start the real program, which must not get PyTorch instead.
                os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STUBS, os.environ.get("PYTHONPATH")]))
            sys.argv[:] = [path, *arguments]
            _run_file(path)
        case _:
            raise UsageError(f"run: expected a script, a command, -m MODULE or -c CODE, got {' '.join(words)!r}")
