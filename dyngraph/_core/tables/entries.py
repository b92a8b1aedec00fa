"""Turns the kernel table into the Cython that would otherwise repeat it. The build calls this."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .kernels import KERNELS, Kernel

NUMBERS = {"bint", "int", "int64_t", "double"}
OBJECTS = {"str", "object"}
BY_VALUE = NUMBERS | {"Chained", "Distribution", "Reduction", "Span"}
DRAWS = {"Draw": "", "Attention": ".dropout"}  # the structs that hold a draw, and where
VIEW = "const View*"
SLICE = re.compile(r"\[([\w.]*):([\w.]+)\]")


class Parameter(NamedTuple):
    type: str
    name: str
    length: str | None  # of an array

    @property
    def is_struct(self) -> bool:
        return self.length is None and self.type not in {VIEW, *BY_VALUE, *OBJECTS}

    def declared(self) -> str:
        if self.type == VIEW:
            return f"{VIEW}{'*' if self.length else ''} {self.name}"
        return f"const {self.type}* {self.name}" if self.length or self.is_struct else f"{self.type} {self.name}"

    def field(self) -> str:
        """Its place in a `Call`, which owns a copy of everything."""
        return f"{'void*' if self.type in OBJECTS else self.type}{'*' if self.length else ''} {self.name}"

    def stored(self) -> str:
        if self.length:
            return f"<{self.type}*>call.copy_of({self.name}, {self.length} * sizeof({self.name}[0]))"
        return f"call.keep({self.name})" if self.type in OBJECTS else self.name + "[0]" * self.is_struct

    def loaded(self, own: str) -> str:
        return f"{f'<{self.type}>' if self.type in OBJECTS else '&' * self.is_struct}{own}.{self.name}"


def parameters(kernel: Kernel) -> list[Parameter]:
    found = re.findall(r"(?:(\w+) )?(\w+)(?:\[(.+?)\])?(?:, |$)", kernel.parameters)
    return [Parameter(type or VIEW, name, length or None) for type, name, length in found]


def signature(kernel: Kernel, name: str) -> str:
    return f"{kernel.returns} {name}({', '.join(each.declared() for each in parameters(kernel))}) except -1"


def backend_of(kernel: Kernel) -> str:
    return kernel.backend or next(f"{each.name}.backend" for each in parameters(kernel) if each[::2] == (VIEW, None))


def accesses(text: str) -> dict[str, str]:
    """Each view's path, with the condition under which it is accessed."""
    items = [item.partition(" if ") for item in text.split(", ") if item]
    return {path: condition or "True" for path, _, condition in items}


def operand_lines(kernel: Kernel) -> Iterator[str]:
    writes, reads = accesses(kernel.writes), accesses(kernel.reads)
    paths = [*writes, *(path for path in reads if path not in writes)]
    named = {re.split(r"\W", path)[0] for path in paths}
    if missing := [each.name for each in parameters(kernel) if each.type == VIEW and each.name not in named]:
        raise ValueError(f"kernel {kernel.name}: {missing} must be among its reads or writes")
    for path in paths:
        place, indent, role = path, "", re.sub(r"\[.*?\]", "", path).rpartition(".")[2]
        for index, (start, stop) in zip("ij", SLICE.findall(path), strict=False):
            yield f"{indent}for {index} in range({start or 0}, {stop}):"
            place, indent = SLICE.sub(f"[{index}]", place, 1), indent + "    "
        yield f'{indent}call.add("{role}", &own.{place}, {reads.get(path, False)}, {writes.get(path, False)})'


def block(head: str, lines: Iterator[str] | list[str]) -> str:
    return "".join([f"{head}:\n", *(f"    {line}\n" for line in lines), "\n"])


def backend() -> Iterator[str]:
    yield block(
        'cdef struct Backend "DgBackend"',
        [
            "PyObject* device",
            "PyObject* state  # the back end's own",
            "Backend* plain  # its own entries, once others have been interposed",
            "bint multiplies_halves  # `multiply` takes float16 and bfloat16 as they are",
            "char* (*allocate)(Backend* backend, int64_t size) except NULL",
            "void (*release)(Backend* backend, char* data, int64_t size) noexcept",
            *(signature(kernel, f"(*{kernel.name})") for kernel in KERNELS),
        ],
    )


def arguments() -> Iterator[str]:
    yield block("cdef enum Kernel", [f"{kernel.name.upper()}_KERNEL" for kernel in KERNELS])
    for kernel in KERNELS:
        yield block(f"cdef struct {kernel.name}_arguments", [each.field() for each in parameters(kernel)])
    yield block("cdef union Arguments", [f"{kernel.name}_arguments {kernel.name}" for kernel in KERNELS])


def wrappers() -> Iterator[str]:
    runs: list[str] = []
    swaps: list[str] = []
    for kernel in KERNELS:
        name, listed, own = kernel.name, parameters(kernel), f"call.arguments.{kernel.name}"
        yield block(
            f"cdef {signature(kernel, f'wrapped_{name}')}",
            [
                "if not is_interposed():",
                f"    return {backend_of(kernel)}.plain.{name}({', '.join(each.name for each in listed)})",
                f"cdef Call call = new_call({name.upper()}_KERNEL, {backend_of(kernel)})",
                f"own = &{own}",
                *(f"own.{each.name} = {each.stored()}" for each in listed),
                *operand_lines(kernel),
                *(f"call.draw = &own.{each.name}{DRAWS[each.type]}" for each in listed if each.type in DRAWS),
                "return call.forward()",
            ],
        )
        runs += [f"{'elif' if runs else 'if'} call.kernel == {name.upper()}_KERNEL:"]
        runs += [f"    return table.{name}({', '.join(each.loaded(own) for each in listed)})"]
        swaps += [f"if table.{name} != NULL:", f"    table.{name} = wrapped_{name}"]
    yield block("cdef int64_t run_entry(const Backend* table, Call call) except -1", runs)
    yield block("cdef void wrap_entries(Backend* table) noexcept", swaps)
    yield f"cdef tuple NAMES = {tuple(kernel.name for kernel in KERNELS)}\n"


def idle() -> Iterator[str]:
    for kernel in KERNELS:
        yield block(f"cdef {signature(kernel, f'idle_{kernel.name}')}", ["return 0"])
        yield f"meta.{kernel.name} = idle_{kernel.name}\n\n"


def callers() -> Iterator[str]:
    lines = []
    for kernel in KERNELS:
        listed = parameters(kernel)
        if all(each.type in {VIEW, *NUMBERS, *OBJECTS} and not each.length for each in listed):
            given = [
                f"view_or_null(given[{i}])" if each.type == VIEW else f"given[{i}]" for i, each in enumerate(listed)
            ]
            lines += [f'if name == "{kernel.name}" and table.{kernel.name} != NULL:']
            lines += [f"    return table.{kernel.name}({', '.join(given)})"]
    yield block("cdef object call_entry(const Backend* table, str name, tuple given)", lines)


def launchers() -> Iterator[str]:
    for kernel in (kernel for kernel in KERNELS if kernel.cuda_rows):
        views = "".join(f"at({each.name}), " for each in parameters(kernel) if each.type == VIEW)
        plain = "".join(f"{each.name}, " for each in parameters(kernel) if each.type != VIEW)
        launch = f'return launch_rows(x, "{kernel.cuda_rows}", "{kernel.name}", ({views}), ({plain}))'
        yield block(f"cdef {signature(kernel, kernel.name)}", [launch])
        yield f"table.{kernel.name} = {kernel.name}\n\n"


def write(core: Path) -> None:
    """Each file goes beside the source that includes it, where Cython and its linter look."""
    files = {
        "table_backend.pxi": backend,
        "interpose/table_arguments.pxi": arguments,
        "interpose/table_wrappers.pxi": wrappers,
        "interpose/table_idle.pxi": idle,
        "ops/define/table_callers.pxi": callers,
        "cuda/table_launchers.pxi": launchers,
    }
    for name, parts in files.items():
        path, text = core / name, "# Generated from tables/kernels.py.\n\n" + "".join(parts())
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
