"""NVIDIA's compiler takes every kernel. It needs CuPy and NVRTC, but no GPU."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dyngraph._core.cuda import sources

CACHE = Path(__file__).resolve().parents[2] / "build" / "nvrtc"
ARCHITECTURES = ["sm_80", "sm_90"]
# The tables' modules are one loop round hundreds of formulas. These stand for that loop, with one to four inputs.
SAMPLES = {("map.pow", "float32"), ("map.tanh", "float64"), ("map.add", "int64"), ("update.adam", "float32")}
# These take nearly all 255 registers, and would be the first to spill.
SAMPLES |= {(module, dtype) for module in ("map.igammac", "map.zeta") for dtype in ("float32", "float64")}
# A block has 65,536 registers, and `threads_for_row` gives it up to 512 threads. Attention and the tables keep to 256.
BLOCK_REGISTERS = 65536
NO_SPILLS = ("--ptxas-options=-warn-spills", "--ptxas-options=-Werror")


def is_optimised(module):
    return "." not in module[0] or module in SAMPLES


@pytest.fixture
def compiler(real_cupy, monkeypatch):
    from dyngraph._core.cuda import compiler

    monkeypatch.setenv("DYNGRAPH_CACHE_DIR", str(CACHE))
    return compiler


def compile_all(compiler, modules, architecture):
    with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:
        return list(pool.map(lambda module: compiler.cubin(*module, architecture), modules))


def kernels_in(cubin):
    assert cubin.startswith(b"\x7fELF")
    return {name.decode() for name in re.findall(rb"\.text\.(\w+)", cubin)}


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_family_compiles_without_spills_and_fits_a_block(compiler, monkeypatch, request, architecture):
    """With `--every-kernel`, every row of the tables too."""
    monkeypatch.setattr(compiler, "OPTIONS", (*compiler.OPTIONS, *NO_SPILLS))
    modules = [each for each in sources.every_module() if is_optimised(each) or request.config.option.every_kernel]
    assert set(modules) > SAMPLES
    for module, cubin in zip(modules, compile_all(compiler, modules, architecture), strict=True):
        assert set(re.findall(r"DG_KERNEL (\w+)", sources.source(*module))) & kernels_in(cubin), module
        # The attribute with a kernel's count of registers: its code and size, the kernel's symbol, and the count.
        counts = re.findall(rb"(?s)\x04\x2f\x08\x00.{4}(.{4})", cubin)
        threads = 256 if module[0] == "attention" or "." in module[0] else 512
        assert 0 < max(int.from_bytes(count, "little") for count in counts) * threads <= BLOCK_REGISTERS, module


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_row_of_the_tables_compiles(compiler, monkeypatch, architecture):
    """As one module for each dtype, and unoptimised: most of the time would go to the headers and the shared loop."""
    joined = {}
    for module, dtype in sources.every_module():
        if "." in module:
            name = module.replace(".", "_")
            text = sources.source(module, dtype).replace("DG_KERNEL update(", f"DG_KERNEL {name}(")
            joined[dtype] = joined.get(dtype, "") + text
    monkeypatch.setattr(compiler, "source", lambda module, dtype: joined[dtype])
    if compiler.driver.compiler_version() >= (13, 0):
        monkeypatch.setattr(compiler, "OPTIONS", (*compiler.OPTIONS, "--Ofast-compile=max"))
    cubins = compile_all(compiler, [("tables", dtype) for dtype in joined], architecture)
    for text, cubin in zip(joined.values(), cubins, strict=True):
        assert set(re.findall(r"DG_KERNEL (\w+)", text)) <= kernels_in(cubin)


@pytest.mark.parametrize("module", ["random", "map.rsqrt", "map.addcmul", "update.adam"])
def test_arithmetic_is_rounded_as_on_the_cpu(real_cupy, monkeypatch, module):
    """In PTX, an operation without a rounding mode may be fused with the next."""
    from cupy.cuda import nvrtc

    from dyngraph._core.cuda import compiler, driver

    monkeypatch.setattr(nvrtc, "getCUBIN", nvrtc.getPTX)
    options = (*compiler.OPTIONS, "--gpu-architecture=compute_80")
    ptx = driver.compile_source(sources.source(module, "float32"), "a.cu", sources.headers(), options).decode()
    assert "mul.rn.f32" in ptx or "div.rn.f32" in ptx
    assert not re.findall(r"\b(?:add|sub|mul|mad)\.f\d+|\.approx|\.ftz|\.full", ptx)


@pytest.mark.slow
def test_a_spill_is_noticed(compiler, monkeypatch):
    monkeypatch.setattr(compiler, "OPTIONS", (*compiler.OPTIONS, *NO_SPILLS, "--maxrregcount=24"))
    with pytest.raises(RuntimeError, match="spilled"):
        compiler.cubin("pool", "float32", "sm_80")


@pytest.mark.parametrize("module", ["copy", "map.add"])
@pytest.mark.slow
def test_a_pack_is_one_instruction(real_cupy, monkeypatch, module):
    from cupy.cuda import nvrtc

    from dyngraph._core.cuda import compiler, driver

    monkeypatch.setattr(nvrtc, "getCUBIN", nvrtc.getPTX)
    options = (*compiler.OPTIONS, "--gpu-architecture=compute_80")
    ptx = driver.compile_source(sources.source(module, "float32"), "a.cu", sources.headers(), options).decode()
    for access in ("ld", "st"):
        assert re.search(rf"{access}(.global)?.v4.[bfu]32", ptx) and re.search(rf"{access}(.global)?.v4.[bu]16", ptx)


def test_a_compile_error_comes_with_the_log(real_cupy):
    from dyngraph._core.cuda import compiler, driver

    with pytest.raises(RuntimeError, match=r"(?s)NVRTC cannot compile broken\.cu.*undeclared_name"):
        driver.compile_source('#include "a.h"', "broken.cu", {"a.h": "int x = undeclared_name;"}, compiler.OPTIONS)
