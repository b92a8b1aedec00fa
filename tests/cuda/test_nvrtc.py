"""NVIDIA's compiler takes every kernel. It needs CuPy and NVRTC, but no GPU."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dyngraph._core.cuda import sources

CACHE = Path(__file__).resolve().parents[2] / "build" / "nvrtc"


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_every_module_compiles(real_cupy, monkeypatch, architecture):
    from dyngraph._core.cuda import compiler

    monkeypatch.setenv("DYNGRAPH_CACHE_DIR", str(CACHE))
    modules = list(sources.every_module())
    with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:
        cubins = pool.map(lambda module: compiler.cubin(*module, architecture), modules)
        for module, cubin in zip(modules, cubins, strict=True):
            declared = set(re.findall(r"DG_KERNEL (\w+)", sources.source(*module)))
            compiled = {name.decode() for name in re.findall(rb"\.text\.(\w+)", cubin)}
            assert cubin.startswith(b"\x7fELF") and declared & compiled, module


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


def test_a_compile_error_comes_with_the_log(real_cupy):
    from dyngraph._core.cuda import compiler, driver

    with pytest.raises(RuntimeError, match=r"(?s)NVRTC cannot compile broken\.cu.*undeclared_name"):
        driver.compile_source('#include "a.h"', "broken.cu", {"a.h": "int x = undeclared_name;"}, compiler.OPTIONS)
