"""Finds the names of PyTorch's that a program uses and dyngraph lacks, without running the program.

All of the program's own code counts. Of a library, what counts is the code that runs on import, the functions and
classes that counted code names, and those methods of these classes whose names it has as attributes. Such a place is
*certain* if the way to it passes no condition in a library.
"""

import ast
import gc
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from .._missing import Placeholder
from .names import ABSENT, Namespace, lookup, member
from .sources import UNREADABLE, Definition, Modules, Scope, Source, Target, dotted, statements

# Methods that dyngraph calls, so that no source need name them.
CALLED_BACK = ("forward", "backward", "setup_context", "reset_parameters", "extra_repr")
# Functions for which an argument is only a mention.
INSPECTING = ("isinstance", "issubclass", "hasattr", "getattr", "cast", "TypeVar", "finfo", "iinfo", "register", "str")


def source_files(root: Path) -> Iterator[Path]:
    """A file itself, or the Python files below a folder, leaving out hidden folders and virtual environments."""
    if not root.is_dir():
        yield root
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and not Path(folder, name, "pyvenv.cfg").exists()
        )
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


def package_folders(file: Path) -> list[Path]:
    """The packages that a file is in, from the innermost, and then the folder that holds those."""
    folders = [file.absolute().parent]
    while (folders[-1] / "__init__.py").exists() and folders[-1].parent != folders[-1]:
        folders.append(folders[-1].parent)
    return folders


@cache
def meaning(name: str) -> object:
    root, *parts = name.split(".")
    value = lookup(root)
    for part in parts:
        value = member(value.name, part) if type(value) is Namespace else getattr(value, part, ABSENT)
    return value


def may_leave(statement: ast.stmt) -> bool:
    """Whether the statements after this one depend on a condition."""
    inner = statements([statement]) if isinstance(statement, ast.If | ast.Try) else ()
    return any(isinstance(node, ast.Return | ast.Continue | ast.Break) for node in inner)


class Place(NamedTuple):
    source: Source
    scope: Scope
    is_certain: bool


class Search:
    """`found` has, for each missing name, whether it is certain at each of its places."""

    def __init__(self, modules: Modules, own: list[Source]) -> None:
        self.modules, self.own = modules, set(own)
        self.found: dict[str, dict[tuple[Source, int], bool]] = defaultdict(lambda: defaultdict(bool))
        self._reached: dict[Target, bool] = {}
        self._attributes = dict.fromkeys(CALLED_BACK, True)
        self._methods: dict[str, list[tuple[Target, bool]]] = defaultdict(list)
        self._waiting: list[tuple[Target, bool]] = []
        for source in own:
            self._reach(Target(source), True)
        while self._waiting:
            self._enter(*self._waiting.pop())

    def _reach(self, target: Target, is_certain: bool) -> None:
        if self._reached.get(target, -1) < is_certain:
            self._reached[target] = is_certain
            self._waiting.append((target, is_certain))

    def _enter(self, target: Target, is_certain: bool) -> None:
        source, node = target
        try:
            place = Place(source, source.scope, is_certain)
        except UNREADABLE:
            return
        if node is None:
            self._block(source.tree.body, place)
        elif isinstance(node, ast.ClassDef):
            for base in node.bases:
                self._visit(base, place, is_used=True)
            for method in node.body:
                if isinstance(method, Definition):
                    self._methods[method.name].append((Target(source, method), is_certain))
                    if (is_named := self._attributes.get(method.name, method.name[:2] == "__" or None)) is not None:
                        self._reach(Target(source, method), is_certain and is_named)
        else:
            self._function(node, place)

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef, place: Place) -> None:
        outer = {} if place.scope is place.source.scope else place.scope
        arguments: Scope = {each.arg: [] for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        self._block(node.body, place._replace(scope=outer | arguments | place.source.bindings(node.body)))

    def _block(self, body: list[ast.stmt], place: Place) -> None:
        for statement in body:
            self._visit(statement, place)
            if place.is_certain and may_leave(statement):
                place = self._conditional(place)

    def _conditional(self, place: Place) -> Place:
        return Place(place.source, place.scope, False) if place.is_certain and place.source not in self.own else place

    def _visit(self, node: ast.AST, place: Place, is_used: bool = False) -> None:
        """`is_used` is whether something is done with the node's value, beyond mentioning it."""
        if type(node) is ast.Constant:
            return
        visit, maybe = self._visit, self._conditional(place)
        if isinstance(node, ast.Attribute):
            self._attribute(node, place)
        match node:
            case ast.Name() | ast.Attribute() if (parts := dotted(node)) is not None:
                parts = parts if isinstance(node.ctx, ast.Load) else parts[:-1]  # Assigning makes the name.
                if parts:
                    self._note(self.modules.resolve(place.source, place.scope, parts), node.lineno, place, is_used)
            case ast.Import() | ast.ImportFrom():
                for alias, name in place.source.imports(node):
                    self._note(self.modules.resolve_absolute(name.split(".")), alias.lineno, place, False)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._definition(node, place)
            case ast.Call(function, arguments, keywords):
                visit(function, place, True)
                is_inspected = (dotted(function) or [""])[-1] in INSPECTING
                for argument in (*arguments, *(each.value for each in keywords)):
                    visit(argument, place, not is_inspected)
            case ast.If(test, _, otherwise) if (dotted(test) or [""])[-1] == "TYPE_CHECKING":
                self._block(otherwise, place)
            case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                visit(test, place, True)
                self._block(body + otherwise, maybe)
            case ast.IfExp(first, body, otherwise):
                visit(first, place, True)
                visit(ast.BoolOp(ast.Or(), [body, otherwise]), maybe, is_used)
            case ast.BoolOp(_, [first, *others]):
                visit(first, place, is_used)
                for other in others:
                    visit(other, maybe, is_used)
            case ast.With(items, body):
                for item in items:
                    visit(item.context_expr, place, True)
                self._block(body, place)
            case ast.AnnAssign(_, _, value):
                visit(value or ast.Pass(), place)
            case _:
                is_guarded = isinstance(node, ast.Match | ast.Lambda) or bool(getattr(node, "handlers", None))
                is_operand = isinstance(node, ast.For | ast.comprehension | ast.UnaryOp)
                is_operand |= isinstance(node, ast.BinOp) and not isinstance(node.op, ast.BitOr)
                for child in ast.iter_child_nodes(node):
                    visit(child, maybe if is_guarded else place, is_operand)

    def _definition(self, node: Definition, place: Place) -> None:
        """What runs as a function or class is defined. The body of a library's waits until something names it."""
        for decorator in node.decorator_list:
            self._visit(decorator, place, True)
        if isinstance(node, ast.ClassDef):
            for part in (*node.bases, *node.body):
                self._visit(part, place)
            return
        for default in filter(None, (*node.args.defaults, *node.args.kw_defaults)):
            self._visit(default, place)
        if place.source in self.own:
            self._function(node, place)
        elif place.scope is not place.source.scope:
            self._function(node, self._conditional(place))

    def _attribute(self, node: ast.Attribute, place: Place) -> None:
        if self._attributes.get(node.attr, -1) < place.is_certain:
            self._attributes[node.attr] = place.is_certain
            for method, is_certain in self._methods[node.attr]:
                self._reach(method, is_certain and place.is_certain)

    def _note(self, targets: Iterator[Target | str], line: int, place: Place, is_used: bool) -> None:
        for target in targets:
            if isinstance(target, Target):
                # What a library might ask of other libraries would lead through all that are installed.
                is_near = place.is_certain or target.source.root == place.source.root
                if is_near and (is_used or target.node is None):
                    self._reach(target, place.is_certain)
            # Under a condition, a library's name that PyTorch lacks too is for another version.
            elif (
                place.is_certain if meaning(target) is ABSENT else is_used and isinstance(meaning(target), Placeholder)
            ):
                self.found[target][place.source, line] |= place.is_certain


@contextmanager
def _without_collection() -> Iterator[None]:
    """The cycle collector would go through the syntax trees again and again."""
    resume = gc.enable if gc.isenabled() else gc.disable
    gc.disable()
    try:
        yield
    finally:
        resume()


def _print(found: dict[str, list[tuple[Source, int]]]) -> None:
    for name, ((source, line), *others) in sorted(found.items()):
        print(f"{source.path}:{line}: {name}" + (f" (and {len(others)} more)" if others else ""))


def _summarized(found: dict[str, list[tuple[Source, int]]]) -> dict[str, list[tuple[Source, int]]]:
    """Many names of one package, such as `torch.distributed`, as one line."""
    summary = {}
    for package, group in groupby(sorted(found), key=lambda name: ".".join(name.split(".")[:2])):
        names = list(group)
        if len(names) > 3:
            summary[f"{names[0]}, and {len(names) - 1} other names in {package}"] = found[names[0]][:1]
        else:
            summary |= {name: found[name] for name in names}
    return summary


def check(roots: list[str]) -> int:
    """Print the missing names. The exit status is 1 if any is certain, and 2 if a file could not be read."""
    files = {file: package_folders(file) for root in roots for file in source_files(Path(root))}
    modules = Modules(list(dict.fromkeys(str(each[place]) for place in (-1, 0) for each in files.values())))
    own = []
    for file, folders in files.items():
        source = modules.source(file, ".".join(folder.name for folder in reversed(folders[:-1])))
        try:
            own += [source] if source.tree else []
        except UNREADABLE as error:
            print(f"{file}: not checked: {error}")
    certain, possible = {}, {}
    with _without_collection():
        found = Search(modules, own).found
    for name, places in found.items():
        ordered = sorted(places, key=lambda at: (at[0] not in own, at[0].path, at[1]))
        if any(places.values()):
            certain[name] = [place for place in ordered if places[place]]
        else:
            possible[name] = ordered
    if possible:
        print("Libraries use these only under conditions, which may never hold:")
        _print(_summarized(possible))
    if possible and certain:
        print("The program, or a library on its behalf, uses these:")
    _print(certain)
    print(f"Files checked: {len(own)}. Names that dyngraph lacks: {len(certain)}.")
    return 2 if len(own) < len(files) or not files else int(bool(certain))
