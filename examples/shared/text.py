"""Text to learn from."""

import math
from pathlib import Path

from charset_normalizer import from_path

from .command import BadInput


def read_text(path: Path) -> str:
    """Read UTF-8, or UTF-16 or UTF-32 with a byte-order mark. Every kind of line ending becomes a newline."""
    # A code page could only be guessed. Without a threshold, no text is refused for looking odd.
    match = from_path(path, cp_isolation=["utf_8", "utf_16", "utf_32"], threshold=math.inf).best()
    if match is None or "\0" in (text := str(match)):
        raise BadInput(
            f"{path} is not Unicode text: it is binary, in a code page such as Windows-1252, or UTF-16 with no "
            "byte-order mark; save it as UTF-8"
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def python_reference() -> str:
    """The chapters of Python's language reference that `help()` shows, without the paragraphs that they repeat."""
    from pydoc_data.topics import topics

    paragraphs = (paragraph for topic in topics.values() for paragraph in topic.split("\n\n"))
    return "\n\n".join(dict.fromkeys(paragraphs))
