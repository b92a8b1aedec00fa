"""Labelled trees: the functions of Python source, or the sentences of a treebank."""

import ast
import re
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from .command import BadInput
from .text import read_text

VERBS = 8  # the commonest first words of functions' names are the classes
MAX_NODES = 150  # of a function
MAX_DEPTH = 200  # of a treebank's tree, which keeps a recursive model within Python's limit
SKIPPED = {"site-packages", "test", "tests", "idle_test"}


class Tree(NamedTuple):
    word: str
    children: tuple["Tree", ...] = ()

    def words(self) -> list[str]:
        return [self.word, *(word for child in self.children for word in child.words())]


class Sample(NamedTuple):
    tree: Tree
    label: str
    group: int  # the samples of a group are held out together


def first_word(name: str) -> str:
    """`get` for `get_name`, `getName` and `__get__`."""
    return re.split("_|(?<=[a-z])(?=[A-Z])", name.strip("_"))[0].lower()


def syntax_tree(node: ast.AST, secret: str) -> Tree:
    """Each node is its identifier or else its kind. `secret` is left out, or `super().close()` would name `close`."""
    name = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", None)
    word = name if name and name != secret else type(node).__name__
    return Tree(word, tuple(syntax_tree(child, secret) for child in ast.iter_child_nodes(node)))


def read_functions(folder: Path) -> list[Sample]:
    """The short functions in a folder of Python source, labelled with the first word of their names."""
    paths = sorted(path for path in folder.rglob("*.py") if SKIPPED.isdisjoint(path.relative_to(folder).parts))
    found = []
    for group, path in enumerate(tqdm(paths, "parsing", unit="file")):
        try:
            with warnings.catch_warnings(action="ignore"):
                module = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            tqdm.write(f"skipping {path}: {error}")
            continue
        members = [node for top in module.body for node in (top.body if isinstance(top, ast.ClassDef) else [top])]
        for node in members:
            if isinstance(node, ast.FunctionDef) and sum(1 for _ in ast.walk(node)) <= MAX_NODES:
                found.append(Sample(syntax_tree(node, node.name), first_word(node.name), group))
    verbs = dict(Counter(sample.label for sample in found).most_common(VERBS))
    return [sample for sample in found if sample.label in verbs]


def read_treebank(path: Path) -> list[Sample]:
    """Bracketed trees such as `(4 (2 very) (3 good))`. A root's label is the class; inner labels would give it away."""
    samples: list[Sample] = []
    unclosed: list[tuple[str, list[Tree]]] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        for token in re.findall(r"\([ \t]*[^\s()]*|\)|[^\s()]+", line):
            if token.startswith("("):
                unclosed.append((token[1:].strip(), []))
                if not unclosed[0][0]:
                    raise BadInput(f"{path}, line {number}: a tree has no label at its root")
                if len(unclosed) > MAX_DEPTH:
                    raise BadInput(f"{path}, line {number}: a tree is unclosed, or more than {MAX_DEPTH} deep")
            elif not unclosed:
                raise BadInput(f"{path}, line {number}: {token!r} is outside any tree")
            elif token != ")":
                unclosed[-1][1].append(Tree(token.lower()))
            else:
                label, children = unclosed.pop()
                tree = children[0] if len(children) == 1 else Tree("()", tuple(children))
                if unclosed:
                    unclosed[-1][1].append(tree)
                else:
                    samples.append(Sample(tree, label, len(samples)))
    if unclosed:
        raise BadInput(f"{path} ends inside a tree")
    return samples
