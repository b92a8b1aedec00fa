"""Fetching and unpacking files, each of which appears whole or not at all."""

import hashlib
import os
import sys
import tarfile
from collections.abc import Iterable
from http.client import HTTPException
from shutil import copyfileobj
from urllib.request import Request, urlopen

from ...serialization.atomic import replacing

TIMEOUT = 60  # seconds of silence
BLOCK = 1 << 20


def _fetch(url: str, path: str, md5: str) -> None:
    # MD5 is what these data sets publish.
    digest = hashlib.md5(usedforsecurity=False)
    with urlopen(Request(url, headers={"User-Agent": "dyngraph"}), timeout=TIMEOUT) as reply, replacing(path) as file:
        while block := reply.read(BLOCK):
            digest.update(block)
            file.write(block)
        if digest.hexdigest() != md5:
            raise OSError(f"its MD5 checksum is {digest.hexdigest()}, not {md5}")


def _is_intact(path: str, md5: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == md5


def fetch(urls: Iterable[str], path: str, md5: str) -> None:
    """Get a file from the first address that has it with that checksum, unless it is here already."""
    if _is_intact(path, md5):
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    failures = []
    for url in urls:
        print(f"Downloading {url}", file=sys.stderr)
        try:
            return _fetch(url, path, md5)
        except (OSError, HTTPException) as error:
            failures.append(f"{url}: {error}")
    raise RuntimeError("\n  ".join([f"could not download {path}", *failures]))


def unpack(archive: str, root: str, names: list[str]) -> None:
    """Take just these files from a tar archive, so it has no say in where anything is written."""
    with tarfile.open(archive, "r|*") as members:
        for member in members:
            if member.name in names and member.isfile() and (source := members.extractfile(member)):
                path = os.path.join(root, member.name)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with replacing(path) as file:
                    copyfileobj(source, file, BLOCK)
