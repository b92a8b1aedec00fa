"""Finds the names of PyTorch's that a program mentions and dyngraph lacks, without running the program."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from .._missing import Placeholder
from .catalog import ROOTS
from .names import ABSENT, Namespace, lookup, member


def source_files(root: Path) -> Iterator[Path]:
    """A file itself, or the Python files below a folder, leaving out hidden folders and virtual environments."""
    if not root.is_dir():
        yield root
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and not Path(folder, name, "pyvenv.cfg").exists()
        )
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


def mentions(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """Each dotted name that is imported, or read through an import, and its line."""
    aliases: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                root = alias.name.partition(".")[0]
                aliases[alias.asname or root] = alias.name if alias.asname else root
                yield alias.name, alias.lineno
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            for alias in node.names:
                name = aliases[alias.asname or alias.name] = f"{node.module}.{alias.name}".removesuffix(".*")
                yield name, alias.lineno

    inner = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node not in inner:
            parts: list[str] = []
            owner: ast.expr = node
            while isinstance(owner, ast.Attribute):
                if isinstance(owner.ctx, ast.Load):  # Assigning makes the name.
                    parts.insert(0, owner.attr)
                owner = owner.value
            if isinstance(owner, ast.Name) and owner.id in aliases:
                yield ".".join([aliases[owner.id], *parts]), node.lineno


def is_missing(name: str) -> bool:
    root, *parts = name.split(".")
    if root not in ROOTS:
        return False
    value = lookup(root)
    for part in parts:
        value = member(value.name, part) if type(value) is Namespace else getattr(value, part, ABSENT)
    return value is ABSENT or isinstance(value, Placeholder)


def check(roots: list[Path]) -> int:
    """Print the missing names. The exit status is 1 if there are any, and 2 if a file could not be read."""
    places: dict[str, list[str]] = {}
    files = [file for root in roots for file in source_files(root)]
    unread = 0
    for file in files:
        try:
            tree = ast.parse(file.read_bytes(), file)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            print(f"{file}: not checked: {error}")
            unread += 1
            continue
        for name, line in sorted(set(mentions(tree))):
            if is_missing(name):
                places.setdefault(name, []).append(f"{file}:{line}")
    for name, (first, *others) in sorted(places.items()):
        print(f"{first}: {name}" + (f" (and {len(others)} more)" if others else ""))
    print(f"Files checked: {len(files) - unread}. Names that dyngraph lacks: {len(places)}.")
    return 2 if unread or not files else int(bool(places))
