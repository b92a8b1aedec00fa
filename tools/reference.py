"""Writes docs/reference/ from the docstrings. With `--check` it only tells whether those pages are current."""

import argparse
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from public_api import exports, is_ours, member_signature, members, namespaces, public_classes, signature

FOLDER = Path(__file__).parents[1] / "docs/reference"
NOTICE = "<!-- `make docs` writes this page from the docstrings. -->"
CODE = re.compile(r"(`[^`]*`|^(?: {4}|>>> ).*$)", re.MULTILINE)


def markdown(text: str) -> str:
    """Docstrings are plain text with `code`, and their formulas would turn into emphasis or tags."""
    parts = CODE.split(text)
    parts[::2] = [re.sub(r"\*(?! )|(?<! )\*|<(?=[\w/])|(?<!\w)_(?=\w)", r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts)


def description(value: Any) -> str:
    """The object's own docstring: a constant would give that of its type."""
    documented = inspect.isroutine(value) or inspect.isdatadescriptor(value) or isinstance(value, type | ModuleType)
    text = value.__doc__ if documented or hasattr(value, "__code__") else ""
    if not text and isinstance(value, type) and is_ours(type(value)):
        text = type(value).__doc__
    return markdown(inspect.cleandoc(text or ""))


def summary(value: Any) -> str:
    return " ".join(description(value).partition("\n\n")[0].split())


def member_lines(cls: type, shown: dict[str, str]) -> Iterator[str]:
    """`shown` has the class under which each line first stood on this page, so that twins refer to it."""
    shared: dict[str, list[str]] = {}
    bases = [base for base in cls.__mro__[1:] if base in public_classes()]
    for name, value in members(cls).items():
        text, parameters = description(value), member_signature(cls, name)
        inherited = name != "forward" and any(hasattr(base, name) for base in bases)
        line = f"- `{name}{'' if parameters is None else parameters}`" + (f": {text}" if text else "")
        if text and shown.setdefault(line, cls.__name__) != cls.__name__:
            shared.setdefault(shown[line], []).append(f"`{name}`")
        elif text or not inherited:
            yield "\n".join(f"  {each}".rstrip() for each in line.splitlines())[2:]
    for first, names in shared.items():
        yield f"- As in `{first}`: {', '.join(names)}."


def entry(name: str, value: Any, aliases: list[str], shown: dict[str, str]) -> Iterator[str]:
    """The paragraphs about one function or class."""
    parameters = signature(value)
    call = f"`{'class ' * isinstance(value, type)}{name}{'' if parameters is None else parameters}`"
    bases = [base for base in getattr(value, "__mro__", ())[1:] if base in public_classes()]
    yield f"### {name}"
    yield call + (f", derived from `{bases[0].__name__}`" if bases else "")
    yield description(value)
    if aliases:
        yield f"Also named {', '.join(f'`{alias}`' for alias in aliases)}."
    if isinstance(value, type):
        yield "\n".join(member_lines(value, shown))


def page(module: ModuleType) -> str:
    classes: dict[Any, list[str]] = {}
    functions: dict[Any, list[str]] = {}
    constants = []
    for name, value in sorted(exports(module).items(), key=lambda item: (item[0].lower(), item[0])):
        if isinstance(value, type):
            classes.setdefault(value, []).append(name)
        elif signature(value) is not None:
            functions.setdefault(value, []).append(name)
        else:
            constants.append(f"`{name}`")
    shown: dict[str, str] = {}
    paragraphs = [NOTICE, f"# {module.__name__}", description(module)]
    for title, group in (("Functions", functions), ("Classes", classes)):
        paragraphs += [f"## {title}"] * bool(group)
        for value, names in group.items():
            name = value.__name__ if value.__name__ in names else names[0]
            paragraphs += entry(name, value, [alias for alias in names if alias != name], shown)
    paragraphs += ["## Constants", ", ".join(constants)] * bool(constants)
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def documented_modules() -> Iterator[ModuleType]:
    """A namespace gets a page unless all its names are in its parent too."""
    for module in sorted(namespaces(), key=lambda module: module.__name__):
        parent = sys.modules.get(module.__name__.rpartition(".")[0])
        if any(getattr(parent, name, None) is not value for name, value in exports(module).items()):
            yield module


def pages() -> dict[str, str]:
    modules = list(documented_modules())
    rows = [f"| [{module.__name__}]({module.__name__}.md) | {summary(module)} |" for module in modules]
    index = [NOTICE, "", "# API reference", "", "| Module | Contents |", "|---|---|", *rows, ""]
    return {"README.md": "\n".join(index)} | {f"{module.__name__}.md": page(module) for module in modules}


def undocumented() -> Iterator[str]:
    for module in documented_modules():
        for name, value in exports(module).items():
            if is_ours(value) and (isinstance(value, type) or signature(value) is not None) and not description(value):
                yield f"{module.__name__}.{name}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; also fail for a missing docstring")
    check = parser.parse_args().check
    wanted = pages()
    found = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.md")}
    stale = sorted(name for name in wanted | found if wanted.get(name) != found.get(name))
    if check:
        faults = [f"{name} has no docstring" for name in undocumented()]
        faults += [f"docs/reference/{name} is out of date; run `make docs`" for name in stale]
        sys.exit("\n".join(faults) or 0)
    FOLDER.mkdir(exist_ok=True)
    for name in stale:
        if name in wanted:
            (FOLDER / name).write_text(wanted[name], encoding="utf-8")
        else:
            (FOLDER / name).unlink()


if __name__ == "__main__":
    main()
