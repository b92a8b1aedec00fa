"""Turns the tables into the C++ that both back ends share."""

from .dtypes import ELEMENTS, Category, Element, promoted, to_complex, to_real
from .formulas import ROWS
from .rows import Domain, Kind, Row
from .symbols import Expression, Symbol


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


def has_kernels(row: Row, category: Category) -> bool:
    if category == Category.COMPLEX or row.domain != Domain.REAL:
        return category == Category.COMPLEX and row.domain != Domain.REAL
    return row.kind != (Kind.INTEGER if category == Category.FLOAT else Kind.FLOAT)
