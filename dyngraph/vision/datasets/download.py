"""Fetching and unpacking files, each of which appears whole or not at all."""

import os
import tarfile
from collections.abc import Iterable
from shutil import copyfile, copyfileobj
from urllib.parse import urlsplit

from ...serialization.atomic import replacing

BLOCK = 1 << 20


def fetch(urls: Iterable[str], path: str, md5: str) -> None:
    """Get a file from the first address that has it with that checksum, unless it is here already."""
    try:
        import pooch
    except ModuleNotFoundError as error:
        message = "download=True needs pooch: pip install 'dyngraph[download]'"
        raise ModuleNotFoundError(message, name=error.name) from error

    def download(url: str, temporary: str, registry: object) -> None:
        os.remove(temporary)  # Only its owner could read the file that pooch has made.
        if url.startswith("file:"):
            from urllib.request import url2pathname

            copyfile(url2pathname(urlsplit(url).path), temporary)
        else:
            pooch.downloaders.choose_downloader(url)(url, temporary, registry)

    folder, name = os.path.split(os.path.abspath(path))
    failures = []
    for url in urls:
        try:
            pooch.retrieve(url, f"md5:{md5}", name, folder, downloader=download)
            return
        except (OSError, ValueError) as error:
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
