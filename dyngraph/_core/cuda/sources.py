"""The source of each module of kernels: a family from `kernels/`, or a row of a table, for one dtype."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..tables.dtypes import ELEMENTS, Category, Element
from ..tables.formulas import ROWS
from ..tables.generate import dtype_header, has_kernels, scalar_functions, to_cpp
from ..tables.rows import Row
from ..tables.symbols import Expression
from ..tables.updates import UPDATES, Update

KERNELS = Path(__file__).with_name("kernels")
TYPES = {each.name: each for each in ELEMENTS if each.computes_in == each.name}
# The families that are not for floats only.
FAMILIES = {
    Category.INTEGER: ("copy", "index", "order", "product", "random", "reduce", "sparse"),
    Category.COMPLEX: ("copy", "product"),
}
HALVES = {each.name: each for each in ELEMENTS if each.category == Category.FLOAT and each.name not in TYPES}
# The families that take dense 16-bit elements as they are, and so have modules for those.
TAKE_HALVES = ("attention", "cell", "convolution", "norm", "pool", "random", "softmax")


@functools.cache
def headers() -> dict[str, str]:
    found = {
        path.name: path.read_text()
        for folder in (KERNELS, KERNELS.parents[1] / "scalar")
        for path in folder.glob("*.h")
    }
    includes = '#include "complex_functions.h"\n#include "special.h"'
    found["table.h"] = f"#pragma once\n{includes}\n{scalar_functions()}\n"
    found["dtype_table.h"] = dtype_header()
    return dict(sorted(found.items()))


def _declarations(names: Iterable[str], array: str) -> str:
    return " ".join(f"const T {name} = T({array}[{i}]);" for i, name in enumerate(names))


def _map_kernel(loop: str, number: int, row: Row, inputs: tuple[str, ...], expression: str | Expression) -> str:
    formula = (
        f"{_declarations(row.params, 'job.params')} {_declarations(inputs, 'inputs')} return {to_cpp(expression)};"
    )
    return (
        f"DG_KERNEL map_{number}(const DG_CONSTANT MapJob job) {{\n"
        f"    {loop}<{len(inputs)}>(job, [&](const T* inputs) -> T {{ {formula} }});\n}}"
    )


def _map_source(row: Row, dtype: str) -> str:
    # A long formula in float64 may need every register, and leave none for the rest of a pack of four.
    is_long = "special::" in to_cpp(row.value) or (row.routine and row.routine.wide)
    loop = "map_singly" if is_long and dtype == "float32" else "map_elements"
    kernels = [_map_kernel(loop, row.kernel, row, row.operands, row.value)]
    if TYPES[dtype].category != Category.INTEGER:
        kernels += [
            _map_kernel(loop, number, row, ("g", *gradient.reads), gradient.expression)
            for number, gradient in enumerate(row.gradients, row.kernel + 1)
        ]
    return "\n".join(['#include "map.h"', *kernels])


def _update_source(update: Update) -> str:
    written = [i for i, name in enumerate(update.arrays) if name != "g"]
    stores = " ".join(f"arrays[{i}][i] = {to_cpp(value)};" for i, value in zip(written, update.results, strict=True))
    loads = " ".join(f"const T {name} = arrays[{i}][i];" for i, name in enumerate(update.arrays))
    return (
        '#include "update.h"\nDG_KERNEL update(const DG_CONSTANT UpdateJob job) {\n'
        f"    {_declarations(update.coefficients, 'job.coefficients')}\n"
        f"    update_elements<{len(update.arrays)}>(job, [&](Pack* arrays, int i) {{ {loads} {stores} }});\n}}"
    )


def source(module: str, dtype: str) -> str:
    """`module` is a file's stem, `map.<row>` or `update.<rule>`."""
    table, _, name = module.rpartition(".")
    if table:
        body = _map_source(ROWS[name], dtype) if table == "map" else _update_source(UPDATES[name])
    else:
        body = (KERNELS / f"{name}.cu").read_text()
    element = HALVES.get(dtype) or TYPES[dtype]
    macros = {
        "TYPE": TYPES[element.computes_in].cpp,
        "ELEMENT": element.cpp,
        "INTEGER": int(element.category == Category.INTEGER),
    }
    return "".join(f"#define DG_{name} {value}\n" for name, value in macros.items()) + f'#include "prelude.h"\n{body}\n'


def module_dtype(module: str, element: Element) -> str:
    """Which module of a family serves a view of these elements."""
    return element.name if element.name in HALVES and module in TAKE_HALVES else element.computes_in


def every_module() -> Iterator[tuple[str, str]]:
    """Each (module, dtype) that the back end can ask for."""
    yield from ((module, dtype) for dtype in HALVES for module in TAKE_HALVES)
    for dtype, element in TYPES.items():
        floating = element.category == Category.FLOAT
        for path in sorted(KERNELS.glob("*.cu")):
            if floating or path.stem in FAMILIES[element.category]:
                yield path.stem, dtype
        for row in ROWS.values():
            if has_kernels(row, element.category):
                yield f"map.{row.name}", dtype
        if floating:
            yield from ((f"update.{name}", dtype) for name in UPDATES)
