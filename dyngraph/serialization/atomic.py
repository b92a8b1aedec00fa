"""Replacing a file so that it is, at every moment, either the old one or the whole new one."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

OPEN_FILES = "/proc/self/fd"


def is_replaceable(path: str) -> bool:
    """False for what must be written in place: a device, a pipe, or an open file that has lost its name."""
    if not os.path.exists(path):
        return not path.endswith(os.sep)
    return os.path.isfile(os.path.realpath(path))


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A new file beside the target, which takes the target's place if the block ends without an error."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    draft = os.path.join(folder, f".dyngraph-{os.urandom(8).hex()}.tmp")
    old = writable_status(target)
    mode = 0o666 if old is None else 0o600
    nameless = _open_nameless(folder, mode)
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode) if nameless is None else nameless
        with open(descriptor, "wb") as stream:
            yield stream
            stream.flush()
            if old is not None:
                _inherit_access(descriptor, old)
            os.fsync(descriptor)
            if nameless is not None:
                # Only when given a directory descriptor does Python follow the link; an absolute path ignores it.
                os.link(f"{OPEN_FILES}/{descriptor}", draft, src_dir_fd=descriptor)
        os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    _sync_folder(folder)


def writable_status(target: str) -> os.stat_result | None:
    """The status of a file that may be overwritten, or None if there is none."""
    try:
        status = os.stat(target)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    # Renaming needs no right to the file itself, but a write-protected checkpoint is meant to stay.
    if not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    return status


def _open_nameless(folder: str, mode: int) -> int | None:
    """A file without a name vanishes even if the process is killed. Not every system has them."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(OPEN_FILES):
        with suppress(OSError):
            return os.open(folder, os.O_WRONLY | os.O_TMPFILE, mode)
    return None


def _inherit_access(descriptor: int, old: os.stat_result) -> None:
    """As far as this user and this file system allow."""
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def _sync_folder(folder: str) -> None:
    """Make the new name outlast a power cut. The file is in place by now, and some file systems cannot do this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
