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


def test_a_compile_error_comes_with_the_log(real_cupy):
    from dyngraph._core.cuda import compiler, driver

    with pytest.raises(RuntimeError, match=r"(?s)NVRTC cannot compile broken\.cu.*undeclared_name"):
        driver.compile_source('#include "a.h"', "broken.cu", {"a.h": "int x = undeclared_name;"}, compiler.OPTIONS)
