"""Text to learn from."""

import codecs
from pathlib import Path

from .command import BadInput

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
MARKED = {"utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)}


def read_text(path: Path) -> str:
    """Read UTF-8, or UTF-16 or UTF-32 with a byte-order mark. Every kind of line ending becomes a newline."""
    content = path.read_bytes()
    encoding = next((name for name, marks in MARKED.items() if content.startswith(marks)), "utf-8-sig")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not Unicode text; save it as UTF-8 ({error})") from None
    if "\0" in text:
        raise BadInput(f"{path} has null characters: it is binary, or UTF-16 with no byte-order mark; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def python_reference() -> str:
    """The chapters of Python's language reference that `help()` shows, without the paragraphs that they repeat."""
    from pydoc_data.topics import topics

    paragraphs = (paragraph for topic in topics.values() for paragraph in topic.split("\n\n"))
    return "\n\n".join(dict.fromkeys(paragraphs))
