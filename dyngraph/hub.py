"""Weights from a URL, and models from a repository with a `hubconf.py`, kept in the folder that PyTorch uses."""

import builtins
import hashlib
import os
import re
import runpy
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlparse as urlparse
from urllib.request import Request, urlopen

from . import serialization

__all__ = ["download_url_to_file", "get_dir", "help", "list", "load", "load_state_dict_from_url", "set_dir"]

# The start of a file's SHA-256 in its name, as in "resnet18-f37072fd.pth".
HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
ARCHIVE_URL = "https://github.com/{owner}/{name}/archive/{ref}.zip"
_chosen: builtins.list[str] = []


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return os.path.expanduser(os.environ.get("TORCH_HOME", os.path.join(cache, "torch")))


def get_dir() -> str:
    """Where downloads are kept: the folder of `set_dir`, or `hub` in `$TORCH_HOME` or in `~/.cache/torch`."""
    return _chosen[0] if _chosen else os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Keep downloads in this folder."""
    _chosen[:] = [os.path.expanduser(d)]


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """The file appears only if it is whole, and its SHA-256 starts with `hash_prefix`."""
    target, digest = Path(dst).expanduser(), hashlib.sha256()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder, target.name)
        with (
            urlopen(Request(url, headers={"User-Agent": "dyngraph"}), timeout=60) as source,
            partial.open("wb") as file,
        ):
            size = int(source.headers.get("Content-Length") or 0)
            while block := source.read(1 << 20):
                file.write(block)
                digest.update(block)
                if progress and size and sys.stderr.isatty():
                    print(f"\r{file.tell() / size:.0%}", end="\n" * (file.tell() >= size), file=sys.stderr)
            if file.tell() < size:
                raise RuntimeError(f"download_url_to_file: {url} ended after {file.tell()} of {size} bytes")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f"download_url_to_file: {url} has the hash {digest.hexdigest()}, not {hash_prefix}")
        partial.replace(target)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """`load` a file, which is downloaded unless the folder has it. `check_hash` goes by the hash in its name."""
    path = Path(model_dir or Path(get_dir(), "checkpoints"), file_name or os.path.basename(urlparse(url).path))
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        print(f'Downloading: "{url}" to {path}', file=sys.stderr)
        named = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, path, named[1] if named else None, progress)
    return serialization.load(path, map_location=map_location, weights_only=weights_only)


def _repository(op: str, github: str, force_reload: bool, trust_repo: bool | str | None) -> Path:
    """The copy of "owner/name" or "owner/name:ref", downloaded if need be."""
    if not (match := re.fullmatch(r"([\w.-]+)/([\w.-]+)(?::([\w./+-]+))?", github)):
        raise ValueError(f"{op}: expected 'owner/name' or 'owner/name:ref', got {github!r}")
    owner, name, ref = match.groups()
    refs = [ref.replace("/", "_")] if ref else ["main", "master"]
    copies = [Path(get_dir(), f"{owner}_{name}_{each}") for each in refs]
    copy = next((each for each in copies if each.is_dir()), copies[0])
    if force_reload or not copy.is_dir():
        if trust_repo is not True:
            raise RuntimeError(f"{op}: this would download and run the code of {github}; pass trust_repo=True")
        copy.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=copy.parent) as folder:
            archive = Path(folder, "archive.zip")
            download_url_to_file(ARCHIVE_URL.format(owner=owner, name=name, ref=ref or "HEAD"), archive)
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(Path(folder, "files"))
            (top,) = Path(folder, "files").iterdir()
            shutil.rmtree(copy, ignore_errors=True)
            top.replace(copy)
    return copy


@contextmanager
def _entry_points(op: str, folder: Path) -> Iterator[dict[str, Callable[..., Any]]]:
    """The public callables of its `hubconf.py`. They can import the repository's modules inside the block."""
    sys.path.insert(0, str(folder))
    try:
        members = runpy.run_path(str(folder / "hubconf.py"), run_name="hubconf")
        if absent := [name for name in members.get("dependencies", ()) if not find_spec(name)]:
            raise RuntimeError(f"{op}: {folder} needs {', '.join(absent)}")
        yield {name: value for name, value in sorted(members.items()) if callable(value) and name[0] != "_"}
    finally:
        sys.path.remove(str(folder))


def _entry(op: str, entries: dict[str, Callable[..., Any]], model: str) -> Callable[..., Any]:
    if model not in entries:
        raise RuntimeError(f"{op}: hubconf.py has no {model!r}; it has {', '.join(entries)}")
    return entries[model]


def load(
    repo_or_dir: str | os.PathLike[str],
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: bool | str | None = "check",
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Call an entry point of a GitHub repository, or of a folder with `source="local"`. That runs its code."""
    if source.lower() not in ("github", "local"):
        raise ValueError(f"hub.load: source must be 'github' or 'local', got {source!r}")
    is_local = source.lower() == "local"
    folder = Path(repo_or_dir) if is_local else _repository("hub.load", str(repo_or_dir), force_reload, trust_repo)
    with _entry_points("hub.load", folder) as entries:
        return _entry("hub.load", entries, model)(*args, **kwargs)


def list(
    github: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: bool | str | None = "check",
    verbose: bool = True,
) -> builtins.list[str]:
    """The names of a repository's entry points."""
    with _entry_points("hub.list", _repository("hub.list", github, force_reload, trust_repo)) as entries:
        return [*entries]


def help(
    github: str,
    model: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: bool | str | None = "check",
) -> str | None:
    """The docstring of an entry point."""
    with _entry_points("hub.help", _repository("hub.help", github, force_reload, trust_repo)) as entries:
        return _entry("hub.help", entries, model).__doc__
