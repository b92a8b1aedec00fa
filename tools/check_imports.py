"""Check that the package's imports point down its layers, form no cycle, and never name PyTorch.

Python, Cython and stubs count alike, wherever in a file the import stands, and so do imports by a call.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

PACKAGE = "dyngraph"

# From the top. A part imports from the layers below its own, and from its neighbours if that makes no cycle among them.
# Names are relative to the package.
LAYERS = (
    ("__main__", "compat"),
    ("__init__", "_operations", "_former_modules", "_spellings", "_utils", "overrides"),
    ("fx",),
    ("vision", "distributions", "optim", "func", "nn", "utils", "profiler", "viz", "testing", "multiprocessing"),
    ("distributed", "accelerator", "backends", "cpu", "hub", "jit", "mps", "onnx", "types", "version", "xpu"),
    ("ops", "library", "masked"),
    ("compiler", "linalg", "fft", "signal", "special", "quasirandom", "sparse", "amp", "cuda"),
    ("autograd", "serialization", "random", "_diagnostics", "storage", "_foreach"),
    ("_lazy",),
    ("_core.__init__", "_core.replay.__init__", "_core.vmap.__init__"),
    ("_core.replay", "_core.vmap"),
    ("_core.engine", "_core.forward", "_core.caller", "_core.interpose", "_core.interop"),
    ("_core.ops", "_core.cpu", "_core.cuda"),
    ("_core.buffers", "_core.members"),
    ("_core.tensor",),
    ("_core.signatures", "_core.naming"),
    ("_core.overrides", "_core.batches", "_core.streams", "_core.crowding"),
    ("_core.backend",),
    ("_core.layout", "_core.dtypes", "_core.upcalls"),
    ("_core.tables",),
    ("_pytree", "_hooks", "_collector", "_live", "_missing"),
)
DEPTHS = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
# Operations do not know the device, and a back end knows neither them nor the other back end.
STRANGERS = {"_core.ops", "_core.cpu", "_core.cuda"}
# Only these may import a name that they compute: the top layers, which can only go down, and `_lazy`, whose callers
# are read instead.
COMPUTE_NAMES = {*LAYERS[0], *LAYERS[1], "_lazy"}

# Cython is beyond both `ast` and `tokenize`, so statements are found by pattern, once strings and comments are gone.
TEXT = re.compile(r"""#[^\n]*|("{3}|'{3}|"|')(?:\\.|[^\\])*?\1""", re.DOTALL)
STATEMENT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from\b(?P<source>(?:[\w. \t]|\\\n)+?))?\bc?import\b"
    r"[ \t]*(?P<names>\([^)]*\)|(?:\\\n|[^\n;])+)",
    re.MULTILINE,
)
# A field at the end of a name stands for any module of that package.
CALL = re.compile(
    r"""(?<![^\W_])(?:import_module|__import__)\(\s*"""
    r"""(?:f?["'](?P<name>(?:\{__package__\})?[\w.]+?)(?:\.\{\w+\})?["'](?=\s*[,)]))?"""
)
DEFERRAL = re.compile(r"""import_on_first_use\(\s*__name__,\s*["']([\w ]+)["']""")
COMPUTED = "a computed name"


def module_name(path: Path) -> str:
    """A .pxd and its .pyx are one module. A package's own file keeps `__init__` in its name."""
    return ".".join((PACKAGE, *path.with_suffix("").parts))


def part_of(module: str) -> str | None:
    return next((part for part in DEPTHS if f"{module}.".startswith(f"{PACKAGE}.{part}.")), None)


def absolute(name: str, importer: str) -> str:
    rest = name.lstrip(".")
    if rest == name:
        return name
    return ".".join(filter(None, [*importer.split(".")[: len(rest) - len(name)], rest]))


def imported_modules(text: str, importer: str, modules: set[str]) -> Iterator[tuple[int, str]]:
    """The line and the absolute name of each module that a source imports."""

    def resolve(*candidates: str) -> str:
        known = (name for each in candidates for name in (each, f"{each}.__init__") if name in modules)
        return next(known, candidates[-1])

    code = TEXT.sub(lambda match: "\n" * match[0].count("\n"), text)
    for match in STATEMENT.finditer(code):
        line = code.count("\n", 0, match.start()) + 1
        source = absolute(re.sub(r"[\s\\]", "", match["source"] or ""), importer)
        for name in re.findall(r"([\w.*]+)(?:\s+as\s+\w+)?", match["names"]):
            yield line, resolve(f"{source}.{name}", source) if source else resolve(name)
    package = importer.rpartition(".")[0]
    for match in CALL.finditer(text):
        name = match["name"] and absolute(match["name"].format(__package__=package), importer)
        yield text.count("\n", 0, match.start()) + 1, resolve(name or COMPUTED)
    for match in DEFERRAL.finditer(text):
        for name in match[1].split():
            yield text.count("\n", 0, match.start()) + 1, resolve(f"{package}.{name}")


def initializers(imported: str, importer: str) -> Iterator[str]:
    """The `__init__` files that an import runs on its way, beyond those that have led to the importer."""
    package = imported
    while package := package.rpartition(".")[0]:
        if not importer.startswith(f"{package}."):
            yield f"{package}.__init__"


def cycles(graph: dict[str, set[str]]) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter({name: others - {name} for name, others in graph.items()}).prepare()
    except graphlib.CycleError as error:
        yield f"a cycle of imports: {' -> '.join(reversed(error.args[1]))}"


def objection(importer: str, imported: str) -> str | None:
    """Why one module of the package may not import another."""
    upper, lower = part_of(importer), part_of(imported)
    if upper is None or lower is None:
        return f"{imported if upper else importer} is in no layer"
    if DEPTHS[lower] < DEPTHS[upper]:
        return f"{upper} imports {lower}, which is above it"
    if not upper.startswith("_core") and lower.startswith("_core") and not lower.endswith(".__init__"):
        return f"{upper} imports {imported}, but may reach no deeper than _core itself"
    if upper != lower and {upper, lower} <= STRANGERS:
        return f"{upper} and {lower} must not know each other"
    return None


def violations(root: Path) -> list[str]:
    """What is wrong with the imports of the package in this directory."""
    paths = sorted(path for path in root.rglob("*") if path.suffix in (".py", ".pyi", ".pyx", ".pxd", ".pxi"))
    modules = {module_name(path.relative_to(root)) for path in paths}
    found = [] if paths else [f"{root}: no sources"]
    by_module: dict[str, set[str]] = defaultdict(set)
    by_part: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        importer = module_name(path.relative_to(root))
        for line, imported in imported_modules(path.read_text(encoding="utf-8"), importer, modules):
            package = imported.partition(".")[0]
            if package == "torch":
                found.append(f"{path}:{line}: the package must not import torch")
            elif imported == COMPUTED and part_of(importer) not in COMPUTE_NAMES:
                found.append(f"{path}:{line}: the layer of {COMPUTED} cannot be checked")
            elif package == PACKAGE and imported != importer:
                if reason := objection(importer, imported):
                    found.append(f"{path}:{line}: {reason}")
                else:
                    by_module[importer] |= {imported, *initializers(imported, importer)}
                    by_part[str(part_of(importer))].add(str(part_of(imported)))
    return [*dict.fromkeys(found), *([*cycles(by_module)] or cycles(by_part))]


if __name__ == "__main__":
    directory = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / PACKAGE
    sys.exit("\n".join(violations(directory)) or 0)
