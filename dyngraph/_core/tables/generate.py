"""Turns the tables into C++. The build and the CUDA back end call this."""

from collections.abc import Iterable, Iterator

from .dtypes import ELEMENTS, Category, Element, promoted, to_complex, to_real
from .fingerprint import fingerprint
from .formulas import ROWS
from .rows import Domain, Kind, Row
from .symbols import Expression, Symbol
from .updates import UPDATES, Update

# Kernels so cheap that spreading a broadcast second operand over a block would show. Each gets a second loop.
BY_VALUE = [ROWS[name].kernel for name in ("add", "sub", "mul", "div", "complex_mul")]


def dtype_header() -> str:
    """The codes, each dtype's traits and promotions, and a macro that runs `X(code, type)` for each."""

    def code(element: Element) -> str:
        return f"DG_{element.name.upper()}"

    def traits(each: Element) -> str:
        related = f"DG_{each.computes_in.upper()}, {code(to_real(each))}, {code(to_complex(each))}"
        promotions = ", ".join(code(promoted(each, other)) for other in ELEMENTS)
        return f"    {{DG_{each.category.name}_CATEGORY, {each.itemsize}, {related}, {{{promotions}}}}},"

    lines = [
        "#pragma once",
        f"enum {{ {', '.join(map(code, ELEMENTS))}, DG_DTYPES }};",
        f"enum {{ {', '.join(f'DG_{each.name}_CATEGORY' for each in Category)} }};",
        "struct DgTraits { signed char category, itemsize, computes_in, real, complex, promoted[DG_DTYPES]; };",
        "constexpr DgTraits DG_TRAITS[] = {",
        *map(traits, ELEMENTS),
        "};",
        f"#define DG_EACH_DTYPE(X) {' '.join(f'X({code(each)}, {each.cpp})' for each in ELEMENTS)}",
    ]
    return "\n".join(lines) + "\n"


def to_cpp(expression: str | Expression) -> str:
    if isinstance(expression, str):
        return expression
    if isinstance(expression, complex):
        return f"T({expression.real!r}, {expression.imag!r})"
    if not isinstance(expression, Symbol):
        return f"T({expression!r})"
    if not expression.arguments:
        return expression.name
    arguments = ", ".join(map(to_cpp, expression.arguments))
    if expression.name == "where":
        return f"choose<T>({arguments})"
    return f"op::{expression.name}_<T>({arguments})"


def scalar_functions() -> str:
    """Each row's value as a function. All are declared first, so that they can call each other."""

    def header(row: Row) -> str:
        arguments = ", ".join(f"T {name}" for name in (*row.operands, *row.params))
        return f"template <class T> DG_INLINE {'bool' if row.kind == Kind.PREDICATE else 'T'} {row.name}_({arguments})"

    declarations = [f"{header(row)};" for row in ROWS.values()]
    definitions = [f"{header(row)} {{ return {to_cpp(row.value)}; }}" for row in ROWS.values()]
    return "\n".join(["namespace { namespace op {", *declarations, *definitions, "} }"])


def loop(header: str, arrays: Iterable[str], scalars: Iterable[str], body: str, out: str, constant: str = "") -> str:
    """A loop over `n` elements, in which each array's name stands for its element `i`, or `constant` for its first."""
    setup = [f"const T {name} = T(scalars[{i}]);" for i, name in enumerate(scalars)]
    setup += [f"T* {name}_array = (T*)arrays[{i}];" for i, name in enumerate(arrays)]
    setup += [f"const T {constant} = *{constant}_array;"] if constant else []
    loads = [f"const T {name} = {name}_array[i];" for name in arrays if name != constant]
    streams = [f"{name}_array" for name in arrays if name != constant] + ([out] if out else [])
    element = ["{", *loads, body, "}"]
    stretches = ["int64_t start = 0;", f"DG_EACH_IN_STRETCHES(i, start, n, {', '.join(streams)})", *element]
    hints = ["DG_INDEPENDENT", '_Pragma("GCC unroll 4")'] if constant else ["DG_INDEPENDENT"]
    lines = [*setup, *stretches, *hints, "for (int64_t i = start; i < n; i++)", *element]
    return f"template <class T> void {header} {{\n    " + "\n    ".join(lines) + "\n}"


def map_loops(row: Row) -> Iterator[str]:
    kernels = [(row.operands, row.value), *((("g", *each.reads), each.expression) for each in row.gradients)]
    result = "unsigned char" if row.kind == Kind.PREDICATE else "T"
    for kernel, (inputs, expression) in enumerate(kernels, row.kernel):
        header = f"map_{kernel}(char* out, const char* const* arrays, const double* scalars, int64_t n)"
        yield loop(header, inputs, row.params, f"(({result}*)out)[i] = {to_cpp(expression)};", f"({result}*)out")
        if kernel in BY_VALUE:
            yield loop(f"by_value_{header}", inputs, (), f"((T*)out)[i] = {to_cpp(expression)};", "(T*)out", inputs[1])


def update_loop(update: Update) -> str:
    header = f"update_{update.kernel}(char* const* arrays, const double* scalars, int64_t n)"
    written = [name for name in update.arrays if name != "g"]
    stores = [f"{name}_array[i] = {to_cpp(value)};" for name, value in zip(written, update.results, strict=True)]
    return loop(header, update.arrays, update.coefficients, " ".join(stores), "")


def table(kind: str, name: str, entries: Iterable[str]) -> str:
    return f"template <class T> const {kind} {name}[] = {{{', '.join(entries)}}};"


def has_kernels(row: Row, category: Category) -> bool:
    if category == Category.COMPLEX or row.domain != Domain.REAL:
        return category == Category.COMPLEX and row.domain != Domain.REAL
    return row.kind != (Kind.INTEGER if category == Category.FLOAT else Kind.FLOAT)


def map_table(name: str, category: Category, by_value: bool = False) -> str:
    entries = []
    for row in ROWS.values():
        for kernel in range(row.kernel, row.kernel + 1 + len(row.gradients)):
            exists = has_kernels(row, category) and (kernel == row.kernel or category != Category.INTEGER)
            exists &= kernel in BY_VALUE or not by_value
            entries.append(f"{'by_value_' * by_value}map_{kernel}<T>" if exists else "nullptr")
    return table("MapLoop", name, entries)


def cpu_loops() -> str:
    parts = [
        scalar_functions(),
        "namespace {",
        *(text for row in ROWS.values() for text in map_loops(row)),
        *map(update_loop, UPDATES.values()),
        f"constexpr long FINGERPRINT = {fingerprint()};",
        map_table("FLOAT_MAPS", Category.FLOAT),
        map_table("INTEGER_MAPS", Category.INTEGER),
        map_table("COMPLEX_MAPS", Category.COMPLEX),
        map_table("MAPS_BY_VALUE", Category.FLOAT, by_value=True),
        map_table("COMPLEX_MAPS_BY_VALUE", Category.COMPLEX, by_value=True),
        table("UpdateLoop", "UPDATES", (f"update_{update.kernel}<T>" for update in UPDATES.values())),
        "}",
    ]
    return "\n".join(parts) + "\n"
