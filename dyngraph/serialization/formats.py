"""Telling from a file's first bytes what it is, for files that are not in the safetensors format."""

import codecs
import re

from .limits import MAX_HEADER
from .streams import Source

SAMPLE = 1 << 14  # bytes; a page may open with a long comment
# For the start of a file, what it is and what to do about it.
LOOKALIKES = {
    rb"version https://(git-lfs|hawser)\.github\.com/": (
        "a Git LFS pointer, not the file that it points to; run `git lfs pull`, or download the file itself"
    ),
    rb"/annex/objects/": "a git-annex pointer, not the file that it points to; run `git annex get`",
    rb"(?is)\s*(?=<).*<(!doctype html|html|head|body|title)\b": (
        "an HTML page, not weights; the download probably got a web page, a login form or an error in their place"
    ),
    rb"\x1f\x8b\x08": "compressed with gzip; unpack it, or pass gzip.open(path)",
    rb"\x93NUMPY": "a NumPy array; read it with numpy.load",
    rb"\x89HDF\r\n": "an HDF5 file, which dyngraph does not read",
    rb"GGUF": "a GGUF file, which dyngraph does not read",
    rb"\./\./@PaxHeader": "a tar archive; if it is an early PyTorch checkpoint, save it again with PyTorch",
    rb"\x80[\x02-\x05]": "a plain pickle, not a safetensors file; if you trust it, read it with pickle.load",
}
# torch.save's older format starts with a pickled magic number, in a frame from protocol 4 on.
LEGACY = re.compile(rb"\x80[\x02\x03]\x8a\x0a\x6c\xfc\x9c\x46|\x80[\x04\x05]\x95\x0d\0\0\0\0")


def declares_header(opening: bytes) -> bool:
    """Whether the first 8 bytes can be the length of a header. Text and the formats below never can."""
    return int.from_bytes(opening, "little") <= MAX_HEADER


def is_zip(opening: bytes) -> bool:
    """A header's length can start with the same four bytes, but then four zeros follow."""
    return opening.startswith(b"PK\x03\x04") and any(opening[4:])


def is_pytorch(opening: bytes) -> bool:
    return is_zip(opening) or LEGACY.match(opening) is not None


def is_json(opening: bytes) -> bool:
    return not declares_header(opening) and re.fullmatch(rb"(\xef\xbb\xbf)?\s*\{\s*(\".*)?", opening, re.S) is not None


def _unmarked(start: bytes) -> bytes:
    """Text with a byte-order mark, as editors and shells on Windows write it, in plain UTF-8."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return start.decode("utf-16", "replace").encode()
    return start.removeprefix(codecs.BOM_UTF8)


def refusal(source: Source, opening: bytes) -> RuntimeError:
    """The error for a file whose opening declares no header."""
    if is_pytorch(opening):
        return source.error("is a zip archive or a PyTorch checkpoint, which only load() reads")
    start = _unmarked(opening + source.read_up_to(SAMPLE))
    for pattern, what in LOOKALIKES.items():
        if re.match(pattern, start):
            return source.error(f"is {what}")
    # The sample may end within a letter.
    text = start.decode(errors="replace").removesuffix("\ufffd")
    if not re.search(r"[\0-\x08\x0e-\x1f\ufffd]", text):
        return source.error(f"is text, not a safetensors file; it starts with {text[:80]!r}")
    return source.error(
        f"is damaged, or is not a safetensors file: it declares a header of {int.from_bytes(opening, 'little'):,} "
        f"bytes, and the limit is {MAX_HEADER:,}"
    )
