"""Builds the device's program and modules of kernels with the host's C++ compiler."""

import ctypes
import functools
import hashlib
import inspect
import os
import platform
import re
import shlex
import subprocess
import tempfile
import traceback
from pathlib import Path

NATIVE = Path(__file__).resolve().parents[1] / "native"
BUILD = NATIVE.parents[2] / "build" / "emulator"
# Kernels then run only a sample of their blocks, and count what those read and write.
COUNTING = os.environ.get("EMULATOR_COUNT") == "1"
COMPILER = shlex.split(os.environ.get("CXX", "c++"))

PROGRAM_FLAGS = [
    "-std=c++17",
    "-O2",
    "-rdynamic",
    "-U_FORTIFY_SOURCE",
    "-fcf-protection=none",
    f"-DCOUNTING={COUNTING:d}",
]
MODULE_FLAGS = [
    *("-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-s", "-nostdlib", "-fvisibility=hidden"),
    *("-fno-exceptions", "-fno-rtti", "-fno-asynchronous-unwind-tables", "-fno-stack-protector"),
    *("-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing"),
]
CHECKING_FLAGS = ["-O1", "-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]
# This sanitizer reports each access, with its size, to functions of native/traffic.h. An optimiser would split vectors.
COUNTING_FLAGS = ["-O0", "-fsanitize=kernel-address", "--param=asan-instrumentation-with-call-threshold=0"]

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
    return MODULE_FLAGS + (COUNTING_FLAGS if COUNTING else CHECKING_FLAGS) + ["-mfma"] * has_fma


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


C_TYPES = {int: ("int", ctypes.c_int), float: ("double", ctypes.c_double), None: ("unsigned long", ctypes.c_size_t)}
_callbacks = []


def _with_status(function):
    def call(*arguments):
        try:
            return function(*arguments) or 0
        except Exception:
            traceback.print_exc()
            return 7

    return call


def preload(soname, functions):
    """Put a C library into this process, where `ctypes.CDLL(soname)` finds it. Each function returns a status.

    A parameter is a 64-bit word, unless it is annotated as an `int` or a `float`, which is a double.
    """
    lines, callbacks = [f"void* callbacks[{len(functions)}];"], []
    for number, function in enumerate(functions):
        types = [C_TYPES[function.__annotations__.get(name)] for name in inspect.signature(function).parameters]
        declared = ", ".join(f"{name} a{i}" for i, (name, _) in enumerate(types))
        call = f"((int (*)({declared}))callbacks[{number}])({', '.join(f'a{i}' for i in range(len(types)))})"
        lines.append(f'extern "C" int {function.__name__}({declared}) {{ return {call}; }}')
        callbacks.append(ctypes.CFUNCTYPE(ctypes.c_int, *(each for _, each in types))(_with_status(function)))
    path = BUILD / f"{hashlib.sha256(repr((lines, platform.machine())).encode()).hexdigest()[:12]}-{soname}"
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            Path(folder, "a.cpp").write_text("\n".join(lines))
            run_compiler(["-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{soname}", "a.cpp", "-o", "a.so"], folder)
            Path(folder, "a.so").replace(path)
    table = (ctypes.c_void_p * len(functions)).in_dll(ctypes.CDLL(str(path)), "callbacks")
    table[:] = [ctypes.cast(callback, ctypes.c_void_p) for callback in callbacks]
    _callbacks.append(callbacks)
