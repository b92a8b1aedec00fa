"""Finds what a dotted name in a Python source refers to, by reading modules instead of importing them."""

import ast
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from glob import escape, glob
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

from .catalog import ROOTS, entries
from .names import PACKAGE

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# What a name may be bound to: a definition, an absolute dotted name, or the parts of another name in the same scope.
Binding = Definition | str | list[str]
Scope = dict[str, list[Binding]]
UNREADABLE = OSError, SyntaxError, ValueError, RecursionError
IMPORTS_TORCH = re.compile(rb"(?:import|from) torch")
PLAIN_ALL = re.compile(rb"__all__ = \[([^]*]*)\]\s*$", re.MULTILINE)
SMALL_PACKAGE = 20  # files


def dotted(node: ast.AST) -> list[str] | None:
    """The parts of `a.b.c`."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and [*owner, node.attr]
    return [node.id] if isinstance(node, ast.Name) else None


def statements(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Those of one scope, also inside its blocks."""
    for node in body:
        yield node
        if not isinstance(node, Definition):
            for block in ("body", "handlers", "cases", "orelse", "finalbody"):
                yield from statements(getattr(node, block, ()))


class Source:
    """A module's file. `package` is what its relative imports start from."""

    def __init__(self, path: Path, package: str) -> None:
        self.path, self.package, self.root = path, package, package.partition(".")[0]

    @cached_property
    def text(self) -> bytes:
        return self.path.read_bytes()

    @cached_property
    def offered(self) -> set[str] | None:
        """The names in `__all__`, if that is one plain list."""
        start = self.text.find(b"__all__")
        listed = PLAIN_ALL.match(self.text, start) if self.text.count(b"__all__") == 1 else None
        return set(re.findall(r"\w+", listed[1].decode(errors="replace"))) if listed else None

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text, self.path)

    @cached_property
    def scope(self) -> Scope:
        return self.bindings(self.tree.body)

    def imports(self, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[ast.alias, str]]:
        """The absolute name of each thing that a statement imports."""
        if isinstance(node, ast.Import):
            yield from ((alias, alias.name) for alias in node.names)
        elif node.level <= len(self.package.split(".")) * bool(self.package):
            module = resolve_name("." * node.level + (node.module or ""), self.package)
            yield from ((alias, f"{module}.{alias.name}".removesuffix(".*")) for alias in node.names)

    def bindings(self, body: list[ast.stmt]) -> Scope:
        """The modules of `import *` are listed under "*". A name with no bindings holds something unknown."""
        scope: Scope = defaultdict(list)
        for node in statements(body):
            if isinstance(node, Definition):
                scope[node.name].append(node)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for alias, name in self.imports(node):
                    first = alias.name.partition(".")[0]
                    scope[alias.asname or first].append(name if alias.asname or first == alias.name else first)
            elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                scope[target.id] += filter(None, [dotted(node.value)])
        return dict(scope)


class Target(NamedTuple):
    """A module, or a function or class in it."""

    source: Source
    node: Definition | None = None


class Modules:
    """The modules that a program can import, given the folders that come before `sys.path`."""

    def __init__(self, folders: list[str]) -> None:
        self.folders = folders
        self.find, self.is_worth_reading = cache(self._find), cache(self._is_worth_reading)
        self._specs: dict[str, ModuleSpec | None] = {}
        self._sources: dict[Path, Source] = {}
        self._members: dict[tuple[str, str], list[Binding]] = {}

    def source(self, path: Path, package: str) -> Source:
        return self._sources.setdefault(path.resolve(), Source(path, package))

    def _spec(self, name: str) -> ModuleSpec | None:
        if name not in self._specs:
            parent, _, last = name.rpartition(".")
            if parent:
                folders = (outer := self._spec(parent)) and outer.submodule_search_locations
                self._specs[name] = PathFinder.find_spec(last, list(folders)) if folders else None
            elif name in sys.stdlib_module_names or name in (*ROOTS, PACKAGE, "__main__"):
                self._specs[name] = None
            else:
                self._specs[name] = PathFinder.find_spec(name, self.folders) or find_spec(name)
        return self._specs[name]

    def _find(self, name: str) -> Source | None:
        spec = self._spec(name)
        if not (spec and spec.origin and spec.origin.endswith(".py")):
            return None
        return self.source(Path(spec.origin), name if spec.submodule_search_locations else name.rpartition(".")[0])

    def _is_worth_reading(self, package: str) -> bool:
        """A large package is only if it is built on PyTorch: if one file in twenty imports that."""
        folders = (spec := self._spec(package)) and spec.submodule_search_locations
        files = [file for folder in folders or () for file in glob(f"{escape(folder)}/**/*.py", recursive=True)]
        sample = [Path(file) for file in files[:: len(files) // 300 + 1] if os.path.isfile(file)]
        users = sum(bool(IMPORTS_TORCH.search(file.read_bytes())) for file in sample)
        return len(files) <= SMALL_PACKAGE or 20 * users >= len(sample)

    def _member(self, module: str, name: str) -> list[Binding]:
        if (module, name) not in self._members:
            self._members[module, name] = []  # Modules may import each other.
            with suppress(*UNREADABLE):
                if (source := self.find(module)) and not (found := source.scope.get(name, [])):
                    found = [] if self._spec(f"{module}.{name}") else self._starred(source.scope, name)
                self._members[module, name] = found if source else []
        return self._members[module, name]

    def _may_offer(self, module: str, name: str) -> bool:
        """Whether `import *` could take the name from there, judged without parsing: there may be thousands to ask."""
        if (root := module.partition(".")[0]) in ROOTS:
            return name in entries(module)
        with suppress(OSError):
            if self.is_worth_reading(root) and (source := self.find(module)):
                return (source.offered is None or name in source.offered) and bool(self._member(module, name))
        return False

    def _starred(self, scope: Scope, name: str) -> list[Binding]:
        for module in map(str, reversed(scope.get("*", []))):
            if self._may_offer(module, name):
                return [f"{module}.{name}"]
        return []

    def resolve(self, source: Source, scope: Scope, parts: list[str], depth: int = 0) -> Iterator[Target | str]:
        """The modules and definitions on the way to a dotted name. One of PyTorch's names comes as text."""
        first, *rest = parts
        if first not in scope:
            scope = source.scope
        yield from self._follow(
            source, scope, scope[first] if first in scope else self._starred(scope, first), rest, depth
        )

    def _follow(
        self, source: Source, scope: Scope, bindings: list[Binding], rest: list[str], depth: int
    ) -> Iterator[Target | str]:
        for binding in bindings if depth < 12 else ():
            if isinstance(binding, str):
                yield from self.resolve_absolute([*binding.split("."), *rest], depth + 1)
            elif not isinstance(binding, list):
                yield Target(source, binding)
            elif scope.get(binding[0]) is not bindings:
                yield from self.resolve(source, scope, [*binding, *rest], depth + 2)

    def resolve_absolute(self, parts: list[str], depth: int = 0) -> Iterator[Target | str]:
        module, *rest = parts
        if module in ROOTS:
            yield ".".join(parts)
            return
        if not self.is_worth_reading(module):
            return
        while self._spec(module):
            if source := self.find(module):
                yield Target(source)
            if not rest:
                return
            name, *rest = rest
            bindings = [each for each in self._member(module, name) if each != f"{module}.{name}"]
            # `from .f import f` hides a submodule behind a function, but the next import through it is of the module.
            is_module = self._spec(f"{module}.{name}") and (rest or not bindings)
            if source and not is_module:
                yield from self._follow(source, source.scope if bindings else {}, bindings, rest, depth)
                return
            module = f"{module}.{name}"
