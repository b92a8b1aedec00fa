"""Builds the Cython core and three modules of vector loops for each instruction set."""

import importlib
import os
import platform
import subprocess
import sys
import sysconfig
import types
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("dyngraph/_core")
GENERATED = Path("build/generated")
JOBS = os.cpu_count() or 1

# Contraction would fuse a * b + c on some instruction sets only, and so change bits.
FLAGS = ["-std=c++17", "-g0", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing", "-fvisibility=hidden"]
LOOP_FLAGS = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-Wno-psabi", "-Wno-unused-variable"]
# For the pointwise table's loops. They are many and plain, and the rest of -O3 would only double their build time.
MAP_FLAGS = ["-O2", "-ftree-vectorize"]
AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mtune=skylake"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"]
X86 = platform.machine() in ("x86_64", "AMD64")
INSTRUCTION_SETS = {"portable": [], "avx512": AVX512, "avx2": AVX2} if X86 else {"portable": []}
DIRECTIVES = {"language_level": 3, "cdivision": True, "infer_types": True, "auto_pickle": False}
# Annotations are for the stubs.
DIRECTIVES["annotation_typing"] = False


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def generate() -> None:
    # The package cannot be imported before it is built, so its tables are loaded under another name.
    tables = sys.modules["dyngraph_tables"] = types.ModuleType("dyngraph_tables")
    tables.__path__ = [str(CORE / "tables")]
    generator = importlib.import_module("dyngraph_tables.generate")
    write_if_changed(GENERATED / "dtype_table.h", generator.dtype_header())
    write_if_changed(GENERATED / "table_loops.h", importlib.import_module("dyngraph_tables.loops").cpu_loops())
    importlib.import_module("dyngraph_tables.entries").write(CORE)


def gcc_flags() -> list[str]:
    """Tuning that Clang neither needs nor accepts."""
    compiler = os.environ.get("CXX") or sysconfig.get_config_var("CXX") or "c++"
    macros = subprocess.run(f"{compiler} -dM -E -x c++ -", shell=True, input="", capture_output=True, text=True).stdout
    if "__GNUC__" not in macros or "__clang__" in macros:
        return []
    # These two passes turn one clamp in a formula into several blends, and `rep stos` is slow to clear a small object.
    passes = ["-fno-tree-pre", "-fno-thread-jumps", *(["-mstringop-strategy=libcall"] if X86 else [])]
    # A tiny operation makes a dozen calls into Python's library.
    return [*passes, "-fno-plt"]


def extension(source: Path, flags: list[str], depends: list[Path]) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        language="c++",
        include_dirs=[str(CORE), str(GENERATED)],
        extra_compile_args=FLAGS + flags,
        depends=[str(path) for path in depends],
    )


def extensions() -> list[Extension]:
    tuning = gcc_flags()
    headers = [*CORE.glob("scalar/*.h"), *CORE.glob("cpu/simd/**/*.h"), *GENERATED.glob("*.h")]
    # With that pass, GCC lets some loops return without `vzeroupper`, which stalls their callers.
    loop_tuning = tuning and [*tuning, "-fno-ipa-ra"]
    loops = [
        extension(CORE / f"cpu/simd/{name}{part}.cpp", LOOP_FLAGS + level + loop_tuning + flags, headers)
        for part, level in (("_maps", MAP_FLAGS), ("", []), ("_matrix", []))
        for name, flags in INSTRUCTION_SETS.items()
    ]
    dtypes = [GENERATED / "dtype_table.h"]
    plain = [*dtypes, *CORE.glob("scalar/*.h"), *CORE.glob("cpu/plain/*.h")]
    modules = [
        extension(source, LOOP_FLAGS + tuning, plain)
        if '"cpu/plain/' in source.read_text()
        else extension(source, ["-O2", *tuning], dtypes)
        for source in sorted(CORE.rglob("*.pyx"))
    ]
    return loops + cythonize(modules, build_dir="build/cython", compiler_directives=DIRECTIVES, nthreads=JOBS)


class BuildWithStubs(build_ext):
    def run(self) -> None:
        super().run()
        # The stubs come from the declarations, so the package has to run. A build for another machine goes without.
        if subprocess.run([sys.executable, "tools/stubs.py", "." if self.inplace else self.build_lib]).returncode:
            self.warn("the built package does not run here, so it has no stubs for its operations")


if __name__ == "__main__":
    generate()
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildWithStubs}, options={"build_ext": {"parallel": JOBS}})
