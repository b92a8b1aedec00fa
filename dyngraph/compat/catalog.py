"""The names that PyTorch and torchvision have. `tools/pytorch_names.py` writes the list.

A line of `catalog.txt` is a module, then what it defines, then for each other module what it takes from there:

    torch.a f C*torch.a.c E! v? n=3 +g|torch.b h k:other m:

| Word | Meaning |
|---|---|
| `f`, `v?`, `n=3` | A function, a value, and a constant |
| `C*`, `E!` | A class and an exception. A module follows if that is its `__module__`. |
| `h`, `k:other`, `m:` | The same object as `torch.b.h`, as `torch.b.other`, and the module `torch.b` itself |
| `+g` | It is in `__all__`. |

An object with several names is defined under the one that PyTorch's documentation would use.
"""

import os
import re
from functools import cache
from typing import NamedTuple

ROOTS = ("torch", "torchvision")
FUNCTION, CLASS, EXCEPTION, VALUE, CONSTANT, ALIAS = "", "*", "!", "?", "=", ":"
_WORD = re.compile(r" (\+?)(\w+)([*!?=:]?)(\S*)")


class Entry(NamedTuple):
    """`detail` is a class's home, a constant's text, or the module of an alias, whose name there is `original`."""

    kind: str
    detail: str
    original: str
    is_offered: bool


with open(os.path.join(os.path.dirname(__file__), "catalog.txt"), encoding="utf-8") as _file:
    MODULES = {line.partition(" ")[0].partition("|")[0].rstrip(): line for line in _file}
PACKAGES = {name.rpartition(".")[0] for name in MODULES}


@cache
def entries(module: str) -> dict[str, Entry]:
    """A module's members, apart from its submodules."""
    own, *taken = MODULES.get(module, "").split("|")
    found = {name: Entry(kind, detail, name, bool(plus)) for plus, name, kind, detail in _WORD.findall(own)}
    for section in taken:
        source = section.partition(" ")[0]
        for plus, name, colon, original in _WORD.findall(section):
            found[name] = Entry(ALIAS, source, original if colon else name, bool(plus))
    return found


def submodules(module: str) -> list[str]:
    return [last for parent, _, last in (name.rpartition(".") for name in MODULES) if parent == module]


def home_of_class(module: str, name: str) -> str | None:
    """The `__module__` of a member, if that is a class of the same name."""
    entry = entries(module).get(name)
    if entry is None or entry.original != name or entry.kind not in (CLASS, EXCEPTION, ALIAS):
        return None
    return home_of_class(entry.detail, name) if entry.kind == ALIAS else entry.detail or module
