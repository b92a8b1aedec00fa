"""What lines of Python mention, as their instructions tell. Only the names of instructions are relied on."""

import dis
import enum
import functools
import os
import re
import sys
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, TypeAlias

# {(id(code), id(globals)): (code, globals, lines)}
Lines: TypeAlias = dict[tuple[int, int], tuple[CodeType, dict[str, Any], set[int]]]
# The way to an item in nested displays: its position in each, and that one's length.
Path: TypeAlias = tuple[tuple[int, int], ...]

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_ENGINE = tuple(PACKAGE + part for part in (f"_core{os.sep}", f"compiler{os.sep}", "_lazy.py", "_live.py"))
_SEALED_MODULES = {"abc", "cupy", "enum", "importlib", "typing"}
_WRAPS, _UPDATE_WRAPPER = functools.wraps.__code__, functools.update_wrapper.__code__
_METHOD_LOADS = "LOAD_ATTR", "LOAD_METHOD"
_PURE_LOADS = ("LOAD_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_GLOBAL", "LOAD_DEREF", "PUSH_NULL", "NOP", "EXTENDED")


class Author(enum.Enum):
    ENGINE = enum.auto()  # like C: it reads nothing but its arguments and the modes
    LIBRARY = enum.auto()  # the rest of dyngraph
    USER = enum.auto()


def author_of(code: CodeType, namespace: dict[str, Any]) -> Author:
    if code.co_filename.startswith(PACKAGE):
        return Author.ENGINE if code.co_filename.startswith(_ENGINE) else Author.LIBRARY
    is_sealed = package_of(namespace) in _SEALED_MODULES or code is _WRAPS or code is _UPDATE_WRAPPER
    return Author.ENGINE if is_sealed else Author.USER


def is_the_programs(code: CodeType, namespace: dict[str, Any]) -> bool:
    """Whether it is the user's, and not NumPy's or the standard library's either."""
    package = package_of(namespace)
    is_common = package in sys.stdlib_module_names or package == "numpy" or package.startswith("namedtuple_")
    return not is_common and author_of(code, namespace) is Author.USER


def package_of(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]


@dataclass
class Mentions:
    attributes: set[str] = field(default_factory=set)
    globals: set[str] = field(default_factory=set)
    cells: set[str] = field(default_factory=set)
    stored: set[str] = field(default_factory=set)  # those of the three above that are assigned or deleted
    strings: set[str] = field(default_factory=set)
    imports: set[tuple[int, str]] = field(default_factory=set)  # levels and names
    instructions: set[str] = field(default_factory=set)

    def update(self, other: "Mentions") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine |= theirs

    @property
    def branches(self) -> bool:
        return any("JUMP_IF" in name or "_IF_" in name for name in self.instructions)

    @property
    def formatted(self) -> set[str]:
        """The attributes that `str.format` could read."""
        return {name for text in self.strings if "{" in text for name in re.findall(r"\.(\w+)", text)}


def _mentions_in(code: CodeType) -> Iterator[tuple[int | None, str, Any]]:
    """A line, a field of `Mentions`, and an item of that."""
    constants: list[Any] = []
    for instruction in dis.get_instructions(code):
        line = instruction.positions.lineno if instruction.positions else None
        name, value = instruction.opname, instruction.argval
        yield line, "instructions", name
        if name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            constants.append(value)
            texts = value if type(value) is tuple else (value,)
            yield from ((line, "strings", each) for each in texts if type(each) is str)
        elif name == "IMPORT_NAME":
            yield line, "imports", (constants[-2], value)
        elif "DEREF" in name or instruction.opcode in dis.hasname:
            is_attribute = "ATTR" in name or "METHOD" in name or name == "IMPORT_FROM"
            yield line, "cells" if "DEREF" in name else "attributes" if is_attribute else "globals", value
            if name.startswith(("STORE", "DELETE")):
                yield line, "stored", value


@functools.lru_cache(4096)
def _mention_columns(code: CodeType) -> tuple[tuple[Any, ...], ...]:
    """Three flat tuples, since sets for each line would take as much memory as a small model."""
    return tuple(zip(*dict.fromkeys(_mentions_in(code)), strict=True))


def mentions_on(code: CodeType, lines: Container[int]) -> Iterator[tuple[int | None, str, Any]]:
    """What `_mentions_in` gives for these lines, and for instructions that have none."""
    return (each for each in zip(*_mention_columns(code), strict=True) if each[0] is None or each[0] in lines)


def mentions_of(code: CodeType, lines: Container[int]) -> Mentions:
    total = Mentions()
    for _, kind, item in mentions_on(code, lines):
        vars(total)[kind].add(item)
    return total


def merged(*traces: Lines) -> Lines:
    total: Lines = {}
    for trace in traces:
        for key, (code, namespace, lines) in trace.items():
            total.setdefault(key, (code, namespace, set()))[2].update(lines)
    return total


def is_handled(code: CodeType, offset: int) -> bool:
    """Whether an error at this instruction would run more of the function: it is in a `try` or `with` block."""
    return any(entry.start <= offset < entry.end for entry in dis.Bytecode(code).exception_entries)  # type: ignore[attr-defined]


@functools.lru_cache(4096)
def path_to_return(code: CodeType, offset: int) -> Path | None:
    """Where the result of `x.item()` at this offset is in what the function returns, if that is its only use."""
    every = list(dis.get_instructions(code))
    instructions = [each for each in every if each.opname != "PRECALL"]
    # Python 3.11 may be at the PRECALL before the call, and any version at a cache behind it.
    place = max(index for index, each in enumerate(instructions) if each.offset <= offset)
    place += instructions[place].opname != "CALL"
    method, call = instructions[place - 1 : place + 1]
    if (
        call.opname != "CALL"
        or call.arg
        or method.argval != "item"
        or method.opname not in ("LOAD_ATTR", "LOAD_METHOD")
    ):
        return None
    path: Path = ()
    above = 0  # how many values lie on it, on the stack
    for each in every:
        name, count = each.opname, each.arg or 0
        if each.offset <= call.offset:
            continue
        if name == "RETURN_VALUE":
            return None if above else path
        if name == "SWAP":  # as at the end of a `with` block
            above = {0: count - 1, count - 1: 0}.get(above, above)
            continue
        if each.opcode in dis.hasjrel or name == "COPY" or name.startswith(("STORE", "RETURN", "YIELD")):
            return None
        effect = dis.stack_effect(each.opcode, each.arg)
        if (above + effect > 0 or name == "POP_TOP") if above else name.startswith(_PURE_LOADS):
            above += effect
            continue
        position = -effect - above  # among the values that the instruction takes
        if name in ("BUILD_TUPLE", "BUILD_LIST", "BUILD_CONST_KEY_MAP") and 0 <= position < count:
            path, above = ((position, count), *path), 0
        elif name == "BUILD_MAP" and position % 2 and position > 0:
            path, above = ((position // 2, count), *path), 0
        else:
            return None
    return None
