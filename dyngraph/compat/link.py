"""Installs small `torch` and `torchvision` distributions that stand for dyngraph, so that pip leaves PyTorch out."""

import base64
import csv
import hashlib
import io
import os
import shlex
import sys
import sysconfig
from importlib.machinery import PathFinder
from importlib.metadata import Distribution
from pathlib import Path

from .catalog import ROOTS
from .distributions import metadata
from .importer import STUBS
from .release import VERSIONS
from .running import UsageError

WHEEL = "Wheel-Version: 1.0\nGenerator: dyngraph\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
# The shell starts it, since a first line cannot hold every path.
TORCHRUN = f"""#!/bin/sh
'''exec' {shlex.quote(sys.executable)} "$0" "$@"
' '''
from torch.distributed.run import main

main()
"""


def _record(files: dict[Path, str], site: Path) -> str:
    text = io.StringIO()
    for path, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data := content.encode()).digest()).decode().rstrip("=")
        facts = ("", "") if path.name == "RECORD" else (f"sha256={digest}", len(data))
        csv.writer(text, lineterminator="\n").writerow([os.path.relpath(path, site), *facts])
    return text.getvalue()


def _files(site: Path, script: Path) -> dict[Path, str]:
    """torch's record lists torchvision's files too, so that uninstalling it undoes everything."""
    files: dict[Path, str] = {}
    for name in ("torchvision", "torch"):
        folder = site / f"{name}-{VERSIONS[name]}.dist-info"
        files |= {script: TORCHRUN} if name == "torch" else {}
        files |= {
            site / f"{name}.py": Path(STUBS, f"{name}.py").read_text(),
            folder / "METADATA": metadata(name),
            folder / "WHEEL": WHEEL,
            folder / "INSTALLER": "dyngraph\n",
            folder / "REQUESTED": "",
            folder / "top_level.txt": f"{name}\n",
            folder / "RECORD": "",
        }
        files[folder / "RECORD"] = _record(files, site)
    return files


def _earlier_files(folders: list[str]) -> set[Path]:
    """Those of an earlier link. Anything else by these names is refused."""
    files = set()
    for name in ROOTS:
        for found in Distribution.discover(name=name, path=folders):
            if not str(found.version).endswith("+dyngraph"):
                raise UsageError(
                    f"link: {name} {found.version} is installed in {found.locate_file('')}; "
                    "uninstall it, use a new virtual environment, or use `python -m dyngraph run`"
                )
            files |= {Path(str(each.locate())).resolve() for each in found.files or ()}
    for name in ROOTS:
        spec = PathFinder.find_spec(name, folders)
        if spec and spec.origin and Path(spec.origin).resolve() not in files:
            raise UsageError(f"link: `import {name}` finds {spec.origin}; remove it, or use `python -m dyngraph run`")
    return files


def link() -> None:
    """Either all the files are written, or none."""
    if sys.prefix == sys.base_prefix:
        raise UsageError("link: this is not a virtual environment; make one with `python -m venv`, and link in that")
    site, scripts = (Path(sysconfig.get_path(name)).resolve() for name in ("purelib", "scripts"))
    # The current folder is on the path only because of `python -m`.
    searched = [folder for folder in sys.path[not sys.flags.safe_path :] if folder != STUBS]
    earlier = {path for path in _earlier_files(searched) if path.is_relative_to(site) or path.parent == scripts}
    files = _files(site, scripts / "torchrun")
    if taken := [path for path in files if os.path.lexists(path) and path not in earlier]:
        raise UsageError(f"link: {taken[0]} is in the way")
    before = {path: path.read_text() for path in earlier if path.exists()}
    try:
        _replace(earlier, files)
    except BaseException as error:
        _replace({path for path in files if path.is_file()}, before)
        if isinstance(error, OSError):
            raise UsageError(f"link: {error}; nothing has changed") from None
        raise
    print(f"torch and torchvision now stand for dyngraph in {sys.prefix}. `pip uninstall torch` undoes this.")


def _replace(old: set[Path], new: dict[Path, str]) -> None:
    for path in old:
        path.unlink(missing_ok=True)
    for folder in {path.parent for path in old if path.parent.suffix == ".dist-info"}:
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
    for path, text in new.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)
