"""Loading modules and launching kernels."""

import ctypes
import itertools
import math
import struct
import tempfile

from .. import machine
from ..machine import Command, counts, require
from .runtime import device_of

CUDADriverError = machine.CUDARuntimeError

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024
MAX_PARAMETER_BYTES = 4096

_numbers = itertools.count(1)
_modules = {}  # device and address, by handle
_kernels = {}  # device, address and the sizes of the parameters, by handle


def context():
    require(machine.thread.has_context, "DeviceUninitialized", "this thread has not set its device")
    return machine.current()


def moduleLoadData(image):
    device = context()
    require(type(image) is bytes and image.startswith(b"\x7fELF"), "InvalidKernelImage", "this is no module")
    handle = next(_numbers)
    # The loader knows a library by its name, so no name may come twice.
    with tempfile.NamedTemporaryFile(suffix=f".{handle}.so") as file:
        file.write(image)
        file.flush()
        path = file.name.encode()
        _modules[handle] = device, *struct.unpack("Q", device.ask(Command.LOAD, 0, len(path), 0, path))
    return handle


def moduleGetFunction(module, funcname):
    device, address = _modules[module]
    name = funcname.encode()
    answer = device.ask(Command.FIND, address, len(name), 0, name)
    require(answer, "SymbolNotFound", f"the module has no kernel {funcname}")
    address, *sizes = memoryview(answer).cast("Q")
    require(sum(sizes) <= MAX_PARAMETER_BYTES, "InvalidValue", f"{funcname} takes {sum(sizes)} bytes of parameters")
    handle = next(_numbers)
    _kernels[handle] = device, address, sizes
    return handle


def parameter_sizes(function):
    return _kernels[function][2]


def launchKernel(
    f,
    grid_dim_x,
    grid_dim_y,
    grid_dim_z,
    block_dim_x,
    block_dim_y,
    block_dim_z,
    shared_mem_bytes,
    stream,
    kernel_params,
    extra,
):
    device, address, sizes = _kernels[f]
    require(context() is device is device_of(stream), "InvalidResourceHandle", "the kernel is another device's")
    grid, block = (grid_dim_x, grid_dim_y, grid_dim_z), (block_dim_x, block_dim_y, block_dim_z)
    legal = all(1 <= size <= most for size, most in zip(grid + block, MAX_GRID + MAX_BLOCK, strict=True))
    require(legal and math.prod(block) <= MAX_THREADS, "InvalidValue", f"illegal launch of {grid} blocks of {block}")
    require(not shared_mem_bytes and not extra, "InvalidValue", "dynamic shared memory and `extra` are not emulated")
    places = (ctypes.c_void_p * len(sizes)).from_address(kernel_params)
    payload = b"".join([struct.pack("6I", *grid, *block), *map(ctypes.string_at, places, sizes)])
    counts["launches"] += 1
    device.enqueue(device.send, Command.LAUNCH, address, 0, 0, payload, stream=stream)
