"""Turns the tables into the CPU's loops. The build calls this."""

import re
from collections.abc import Iterable, Sequence

from .dtypes import Category
from .fingerprint import fingerprint
from .formulas import ROWS
from .generate import has_kernels, scalar_functions, to_cpp
from .rows import Kind, Row
from .symbols import Expression, Symbol
from .updates import UPDATES, Update

# Kernels so cheap that spreading a broadcast second operand over a block would show. Each gets a second loop.
BY_VALUE = ("add", "sub", "mul", "div", "complex_mul")
MAP_PARAMETERS = "(char* out, const char* const* arrays, const double* scalars, int64_t n)"
MOST_STAGES = 12  # as in routines.h


def statements(arrays: Sequence[str], scalars: Iterable[str], body: str, out: str, extent: str = "all") -> list[str]:
    """A loop in which each array's name stands for its element `i`.

    Its `extent` is "all" of the `n` elements, whole "packs" of them, or a "single" one. With the name of an array
    instead, that has one element, which serves for all.
    """
    used = set(re.findall(r"\w+", body))
    lines = [f"const T {name} = cast<T>(scalars[{i}]);" for i, name in enumerate(scalars) if name in used]
    lines += [f"T* {name}_array = (T*)arrays[{i}];" for i, name in enumerate(arrays) if name in used]
    streams = [name for name in arrays if name in used and name != extent]
    element = ["{", *(f"const T {name} = {name}_array[i];" for name in streams), body, "}"]
    if extent == "single":
        return [*lines, "const int64_t i = 0;", *element]
    if extent == "packs":
        return [*lines, "DG_INDEPENDENT", "for (int64_t i = 0; i < (n & -PACK); i++)", *element]
    lines += [] if extent == "all" else [f"const T {extent} = *{extent}_array;"]
    fetched = ", ".join([f"{name}_array" for name in streams] + ([out] if out else []))
    lines += ["int64_t start = 0;", "if constexpr (IS_SINGLE<T>)"]
    lines += [f"DG_EACH_IN_STRETCHES(i, start, n, {fetched})", *element, "DG_INDEPENDENT"]
    lines += [] if extent == "all" else ['_Pragma("GCC unroll 4")']
    return [*lines, "for (int64_t i = start; i < n; i++)", *element]


def renamed(expression: Expression, names: dict[str, str]) -> Expression:
    """The variables that `names` has are renamed in the order in which they appear."""
    if not isinstance(expression, Symbol):
        return expression
    if expression.arguments or expression.name not in names:
        return Symbol(expression.name, *(renamed(each, names) for each in expression.arguments))
    names[expression.name] = names[expression.name] or f"v{sum(map(bool, names.values()))}"
    return Symbol(names[expression.name])


class Loops:
    """Each method defines a function template and returns its name. Kernels with the same text share one."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}

    def define(self, lines: Iterable[str], parameters: str = MAP_PARAMETERS) -> str:
        return self.names.setdefault("\n    ".join([f"{parameters} {{", *lines]) + "\n}", f"loop_{len(self.names)}")

    def plain(self, inputs: Sequence[str], row: Row, value: str | Expression, extent: str = "all") -> str:
        out = "(unsigned char*)out" if row.kind == Kind.PREDICATE else "(T*)out"
        return self.define(statements(inputs, row.params, f"({out})[i] = {to_cpp(value)};", out, extent))

    def routine(self, row: Row) -> str:
        assert row.routine is not None
        packs = self.plain(row.operands, row, row.routine.quick or row.value, "packs")
        extent, unit = ("packs", "PACK") if row.routine.branchless else ("single", "1")
        rest = f"{self.plain(row.operands, row, row.value, extent)}<T>" if row.routine.quick else "nullptr"
        arguments = f"{len(row.operands)}, out, arrays, n"
        own = self.define([f"run_routine<T>({packs}<T>, {rest}, {unit}, {arguments});"])
        if not row.routine.wide:
            return own
        widened = f"run_widened({own}<Widened<T>>, sizeof(T) / 4, {arguments});"
        return self.define([f"if constexpr (IS_SINGLE<T>) {widened}", f"else {own}<T>(out, arrays, scalars, n);"])

    def formula(self, inputs: Sequence[str], row: Row, value: str | Expression) -> str:
        """The routines that a traced formula calls are stages of their own, and so are their arguments."""
        slots: dict[str, str] = {name: name for name in inputs}  # by the text of a stage
        stages: list[str] = []

        def stage(loop: str, arguments: Iterable[str]) -> Symbol:
            text = f"{{{loop}<T>, {{{', '.join(str(list(slots.values()).index(each)) for each in arguments)}}}}}"
            if text not in slots:
                slots[text] = f"stage_{len(stages)}"
                stages.append(text)
            return Symbol(slots[text])

        def stored(expression: Expression) -> Symbol:
            if isinstance(expression, Symbol) and expression.name in slots.values():
                return expression
            names = dict.fromkeys(slots.values(), "")
            uniform = renamed(expression, names)
            order = sorted((name for name in names if names[name]), key=names.__getitem__)
            return stage(self.plain([names[name] for name in order], row, uniform), order)

        def without_routines(expression: Expression) -> Expression:
            if not isinstance(expression, Symbol) or not expression.arguments:
                return expression
            arguments = list(map(without_routines, expression.arguments))
            if ROWS[expression.name].routine is None:
                return Symbol(expression.name, *arguments)
            return stage(self.routine(ROWS[expression.name]), [stored(each).name for each in arguments])

        rest = value if isinstance(value, str) else without_routines(value)
        if isinstance(rest, str) or not stages:
            names = {name: f"v{i}" for i, name in enumerate(inputs)}
            if isinstance(rest, str):
                return self.plain(inputs, row, rest)
            return self.plain(list(names.values()), row, renamed(rest, names))
        stored(rest)
        assert len(stages) <= MOST_STAGES, row.name
        return self.define([
            f"static constexpr Stage STAGES[] = {{{', '.join(stages)}}};",
            f"run_stages(STAGES, {len(stages)}, {len(inputs)}, sizeof(T), out, arrays, scalars, n);",
        ])  # fmt: skip

    def kernels(self, row: Row) -> list[str]:
        value = self.routine(row) if row.routine else self.formula(row.operands, row, row.value)
        return [value, *(self.formula(("g", *each.reads), row, each.expression) for each in row.gradients)]

    def update(self, update: Update) -> str:
        written = [name for name in update.arrays if name != "g"]
        stores = [f"{name}_array[i] = {to_cpp(value)};" for name, value in zip(written, update.results, strict=True)]
        lines = statements(update.arrays, update.coefficients, " ".join(stores), "")
        return self.define(lines, "(char* const* arrays, const double* scalars, int64_t n)")


def table(kind: str, name: str, loops: Iterable[str | None]) -> str:
    entries = ", ".join(f"{loop}<T>" if loop else "nullptr" for loop in loops)
    return f"template <class T> const {kind} {name}[] = {{{entries}}};"


def cpu_loops() -> str:
    loops = Loops()
    kernels = {name: loops.kernels(row) for name, row in ROWS.items()}

    def map_table(name: str, chosen: dict[str, list[str]]) -> str:
        padded = ([*chosen.get(row, ()), *[None] * len(own)][: len(own)] for row, own in kernels.items())
        return table("MapLoop", name, (loop for row in padded for loop in row))

    def of(category: Category) -> dict[str, list[str]]:
        return {name: kernels[name] for name, row in ROWS.items() if has_kernels(row, category)}

    integers = {name: own[:1] for name, own in of(Category.INTEGER).items()}
    by_value = {name: [loops.plain("ab", ROWS[name], ROWS[name].value, "b")] for name in BY_VALUE}
    tables = [
        map_table("FLOAT_MAPS", of(Category.FLOAT)),
        map_table("COMPLEX_MAPS", of(Category.COMPLEX)),
        map_table("INTEGER_MAPS", integers),
        map_table("SMALL_INTEGER_MAPS", {name: own for name, own in integers.items() if ROWS[name].small}),
        # Any byte but zero is true, which only these rows allow for.
        map_table("BOOL_MAPS", {name: own for name, own in integers.items() if name.startswith("logical_")}),
        map_table("MAPS_BY_VALUE", {name: by_value[name] for name in of(Category.FLOAT).keys() & by_value}),
        map_table("COMPLEX_MAPS_BY_VALUE", {name: by_value[name] for name in of(Category.COMPLEX).keys() & by_value}),
        table("UpdateLoop", "UPDATES", [loops.update(update) for update in UPDATES.values()]),
    ]
    definitions = [f"template <class T> void {name}{text}" for text, name in loops.names.items()]
    version = f"constexpr long FINGERPRINT = {fingerprint()};"
    return "\n".join([scalar_functions(), "namespace {", *definitions, version, *tables, "}", ""])
