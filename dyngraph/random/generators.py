"""Generators, the default one of each device, and their stored state."""

import contextlib
import os
import struct
from collections.abc import Iterable, Iterator
from typing import Any, Self, overload

import numpy as np

from .._core import Device, Philox, Tensor, cuda_device_ids, current_cuda_device, open_batches
from .._core import make_tensor as tensor
from .parameters import ParameterError, integer

# Marker, version, seed, counter. Users keep states in files, so any other layout needs a new version.
_STATE = struct.Struct("<6sHQQ")
_MARKER, _VERSION = b"DGRAND", 1

# The seed of a new generator; PyTorch's generators report the same.
_FIRST_SEED = 67280421310721


def _stream(key: int, counter: int = 0) -> Philox:
    stream = Philox()
    stream.key, stream.counter = key, counter
    return stream


def _key(seed: int) -> int:
    seed = integer("manual_seed", "the seed", seed)
    if not -(1 << 63) <= seed < 1 << 64:
        raise ParameterError(f"manual_seed: the seed {seed} overflows 64 bits")
    return seed % (1 << 64)


def _entropy() -> int:
    return int.from_bytes(os.urandom(8))


def _is_pytorchs(state: bytes) -> bool:
    """A seeded Mersenne Twister or, from CUDA, a seed and an offset that is a multiple of 4."""
    twister = len(state) == 5056 and state[12:16] == b"\1\0\0\0"
    return not state.startswith(_MARKER) and (twister or (len(state) == 16 and state[8] % 4 == 0))


def _decoded(op: str, state: bytes) -> Philox:
    if _is_pytorchs(state):
        import xxhash

        # Its draws cannot be ours, so go on from its seed, at a place that the whole state picks.
        return _stream(int.from_bytes(state[:8], "little"), xxhash.xxh3_64_intdigest(state) >> 2)
    if not state.startswith(_MARKER) or len(state) < len(_MARKER) + 2:
        raise RuntimeError(f"{op}: these {len(state)} bytes are not the state of a dyngraph generator")
    version = int.from_bytes(state[len(_MARKER) :][:2], "little")
    if version != _VERSION:
        raise RuntimeError(f"{op}: the state has version {version}, and this release reads version {_VERSION}")
    if len(state) != _STATE.size:
        raise RuntimeError(f"{op}: a state has {_STATE.size} bytes, got {len(state)}")
    return _stream(*_STATE.unpack(state)[2:])


def _restored(op: str, state: Tensor) -> Philox:
    if not isinstance(state, Tensor) or state.dtype.name != "uint8":
        found = f"a {state.dtype.name} tensor" if isinstance(state, Tensor) else type(state).__name__
        raise TypeError(f"{op}: a state is a uint8 tensor, got {found}")
    return _decoded(op, state.cpu().numpy().tobytes())


class Generator:
    """A stream of random draws: a 64-bit seed, and a count of the draws made since.

    It serves tensors on any device, with the same numbers; `device` is only a label. A new one has a fixed seed.
    """

    def __init__(self, device: Device | str | int = "cpu") -> None:
        self.device = Device(device)
        # Replaced whole and never edited, so that another thread cannot draw from a new seed and an old counter.
        self._stream = _stream(_FIRST_SEED)

    def manual_seed(self, seed: int) -> Self:
        """Start again from a seed, of which all 64 bits count. A negative seed stands for itself plus 2**64."""
        self._stream = _stream(_key(seed))
        return self

    def seed(self) -> int:
        """Start again from a seed that the operating system picks, and return that."""
        key = _entropy()
        self.manual_seed(key)
        return key

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._stream.key

    def get_state(self) -> Tensor:
        """A snapshot of the generator, as a small uint8 tensor on the CPU."""
        state = tensor(np.frombuffer(self.__getstate__(), np.uint8), device="cpu")
        if self.device.type == "cuda":
            vars(state)["generator_device"] = "cuda"  # In PyTorch's files, such a state has another layout.
        return state

    def set_state(self, new_state: Tensor) -> Self:
        """Go on from a snapshot that `get_state` took of any generator."""
        self._stream = _restored("set_state", new_state)
        return self

    def clone_state(self) -> "Generator":
        """An independent generator that goes on from where this one stands."""
        return Generator(self.device).set_state(self.get_state())

    def __getstate__(self) -> bytes:
        stream = self._stream
        return _STATE.pack(_MARKER, _VERSION, stream.key, stream.counter)

    def __setstate__(self, state: bytes) -> None:
        self._stream = _decoded("Generator", state)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a default generator is an ordinary one."""
        return Generator, (str(self.device),), self.__getstate__()

    def __repr__(self) -> str:
        return f"<Generator on {self.device}: seed {self._stream.key}, {self._stream.counter} draws made>"


class _DefaultGenerator(Generator):
    """The CPU's default generator, whose seed is also that of every other device."""

    def manual_seed(self, seed: int) -> Self:
        seed_cuda_devices(seed)
        return super().manual_seed(seed)


# A CUDA device gets its generator at its first draw, so that seeding never has to ask which devices exist.
_cuda_generators: dict[int, Generator] = {}
_cuda_seed = 0


def seed_cuda_devices(seed: int) -> None:
    """Seed the default generator of every CUDA device, and leave the CPU's alone."""
    global _cuda_seed
    _cuda_seed = _key(seed)
    for generator in list(_cuda_generators.values()):
        generator.manual_seed(seed)


default_generator: Generator = _DefaultGenerator().manual_seed(_entropy())


def default_generator_of(device: Device | str | int) -> Generator:
    """The generator that draws on this device use when they are given none."""
    if not isinstance(device, Device):
        device = Device(device)
    if device.type != "cuda":
        return default_generator
    index = current_cuda_device() if device.index is None else device.index
    if index not in _cuda_generators:
        if index not in cuda_device_ids():
            raise RuntimeError(f"generator: there is no device cuda:{index}; the CUDA devices are {cuda_device_ids()}")
        _cuda_generators.setdefault(index, Generator(index).manual_seed(_cuda_seed))
    return _cuda_generators[index]


def stream_for(op: str, target: Tensor, generator: Generator | None) -> Philox:
    """The stream of the given generator, or else of the default one on the target's device."""
    if generator is not None and not isinstance(generator, Generator):
        raise TypeError(f"{op}: generator must be a dyngraph.Generator, got {generator!r}")
    on_cpu = target.is_cpu
    if not on_cpu and target.is_meta:
        return Philox()  # Nothing is drawn, so no generator advances.
    if generator is None:
        generator = default_generator if on_cpu else default_generator_of(target.device)
    stream = generator._stream
    for batch in open_batches():
        batch.note_draw(op, stream)
    return stream


def manual_seed(seed: int) -> Generator:
    """Seed the default generator of every device, and return the CPU's. A float is cut to an integer."""
    return default_generator.manual_seed(int(seed) if isinstance(seed, float) else seed)


@overload
def seed(seed: int) -> Generator: ...
@overload
def seed() -> int: ...
def seed(seed: int | None = None) -> Generator | int:
    """With a seed, `manual_seed`. Without, have the operating system pick one for every device, and return it."""
    return default_generator.seed() if seed is None else manual_seed(seed)


def initial_seed() -> int:
    """The seed that the CPU's default generator started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """A snapshot of the CPU's default generator."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Have the CPU's default generator go on from a snapshot."""
    _restored("set_rng_state", new_state)
    # Through the method, which a loader's worker watches.
    default_generator.set_state(new_state)


def get_cuda_rng_state() -> list[Tensor]:
    """A snapshot of each CUDA device's default generator; an empty list without a GPU."""
    return [default_generator_of(index).get_state() for index in cuda_device_ids()]


def set_cuda_rng_state(new_states: Iterable[Tensor]) -> None:
    """Have each CUDA device's default generator go on from its snapshot. If one is refused, none is applied."""
    if isinstance(new_states, Tensor) or not isinstance(new_states, Iterable):
        raise TypeError(f"set_cuda_rng_state: expected a list of states, got {type(new_states).__name__}")
    streams, indices = [_restored("set_cuda_rng_state", state) for state in new_states], cuda_device_ids()
    if len(streams) != len(indices):
        raise ParameterError(f"set_cuda_rng_state: got {len(streams)} states for {len(indices)} CUDA devices")
    for index, stream in zip(indices, streams, strict=True):
        default_generator_of(index)._stream = stream


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[Device | str | int] | None = None, enabled: bool = True, *, device_type: str | None = None
) -> Iterator[None]:
    """On leaving the block, put the default generators back as they were: the CPU's and those of `devices`.

    Without `devices` that is every CUDA device, or none of them if `device_type` is "cpu".
    """
    if device_type not in (None, "cpu", "cuda"):
        raise RuntimeError(f"fork_rng: device_type must be 'cpu' or 'cuda', got {device_type!r}")
    if not enabled:
        yield
        return
    if devices is None:
        devices = [] if device_type == "cpu" else cuda_device_ids()
    states = {generator: generator.get_state() for generator in map(default_generator_of, ["cpu", *devices])}
    try:
        yield
    finally:
        for generator, state in states.items():
            generator.set_state(state)


class Replay:
    """Inside this block, the default generators of all devices repeat what they drew after the object was made.

    Afterwards they go on as if the block had not run. Unlike `fork_rng`, this never has to ask which devices exist.
    """

    def __init__(self) -> None:
        self._cuda_seed = _cuda_seed
        self._states = {generator: generator.__getstate__() for generator in self._generators()}

    @staticmethod
    def _generators() -> list[Generator]:
        return [default_generator, *_cuda_generators.values()]

    def __enter__(self) -> None:
        self._outside = {generator: generator._stream for generator in self._generators()}
        for generator in self._outside:
            state = self._states.get(generator)
            generator._stream = _stream(self._cuda_seed) if state is None else _decoded("replay", state)

    def __exit__(self, *details: object) -> None:
        for generator, stream in self._outside.items():
            generator._stream = stream
