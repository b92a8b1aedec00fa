"""Builds the device's program and modules of kernels with the host's C++ compiler."""

import functools
import hashlib
import os
import platform
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

NATIVE = Path(__file__).resolve().parents[1] / "native"
BUILD = NATIVE.parents[2] / "build" / "emulator"
COMPILER = shlex.split(os.environ.get("CXX", "c++"))

PROGRAM_FLAGS = ["-std=c++17", "-O2", "-rdynamic", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
MODULE_FLAGS = [
    *("-std=c++17", "-O1", "-shared", "-fPIC", "-pipe", "-w", "-s", "-nostdlib", "-fvisibility=hidden"),
    *("-fno-exceptions", "-fno-rtti", "-fno-asynchronous-unwind-tables", "-fno-stack-protector"),
    *("-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing"),
    *("-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"),
]

KERNEL = re.compile(r'((?:DG_KERNEL|extern\s+"C"\s+__global__\s+void)\s+(\w+)\s*\([^)]*\))\s*\{')
SHARED = re.compile(r"__shared__([^;\[]*?(\w+)\s*(?:\[[^;]*)?;)")
CONSTANT = re.compile(r"const\s+(?:DG_CONSTANT|__grid_constant__)\s+(\w+)")


class CompileError(Exception):
    pass


@functools.cache
def module_flags():
    """With the processor's own fused multiply-add where it has one: the C library's is many times slower."""
    info = Path("/proc/cpuinfo")
    has_fma = platform.machine() == "x86_64" and info.exists() and "fma" in info.read_text().split()
    return MODULE_FLAGS + ["-mfma"] * has_fma


@functools.cache
def fingerprint():
    """A number that changes with whatever decides what this file builds."""
    texts = [path.read_text() for path in (Path(__file__), *sorted(NATIVE.iterdir()))]
    return int(
        hashlib.sha256(repr((texts, COMPILER, module_flags(), platform.machine())).encode()).hexdigest()[:12], 16
    )


def run_compiler(arguments, folder):
    done = subprocess.run([*COMPILER, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise CompileError(done.stderr)


@functools.cache
def device_program(*flags):
    path = BUILD / "".join([f"device-{fingerprint():x}", *flags])
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            libraries = ["-Wl,--no-as-needed", "-lm", "-ldl"]  # modules take their C library from the program
            run_compiler([*PROGRAM_FLAGS, *flags, str(NATIVE / "device.cpp"), "-o", "device", *libraries], folder)
            Path(folder, "device").replace(path)
    return path


def translate(text):
    """Do what macros cannot: export kernels, poison shared memory, and spare each thread its copy of the constants."""
    text = CONSTANT.sub(r"const \1&", text)
    text = SHARED.sub(r"static\1 EMULATOR_POISON(\2)", text)
    return KERNEL.sub(lambda found: f"{' '.join(found[1].split())}; EMULATOR_EXPORT({found[2]}) {found[0]}", text)


def compile_module(source, headers):
    """A shared library, which stands in for a cubin."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {**headers, "module.cpp": source}.items():
            Path(folder, name).write_text(translate(text))
        run_compiler([*module_flags(), "-include", str(NATIVE / "language.h"), "module.cpp", "-o", "module.so"], folder)
        return Path(folder, "module.so").read_bytes()
