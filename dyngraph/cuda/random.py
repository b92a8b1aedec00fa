"""The default generators of CUDA devices, under PyTorch's names."""

from .._core import DeviceLike, Tensor, device_index
from ..random.generators import (
    Generator,
    default_generator_of,
    get_cuda_rng_state,
    seed_cuda_devices,
    set_cuda_rng_state,
)
from .devices import is_available

get_rng_state_all = get_cuda_rng_state
set_rng_state_all = set_cuda_rng_state


def manual_seed(seed: int) -> None:
    """Seed the current device's generator. Without a device it does nothing, as in PyTorch."""
    if is_available():
        default_generator_of("cuda").manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    """Seed every CUDA device's generator, without initialising CUDA."""
    seed_cuda_devices(seed)


def seed() -> None:
    """`manual_seed` with a seed that the operating system picks."""
    manual_seed(Generator().seed())


def seed_all() -> None:
    """`manual_seed_all` with a seed that the operating system picks."""
    manual_seed_all(Generator().seed())


def initial_seed() -> int:
    """The seed that the current device's generator started from."""
    return default_generator_of(device_index("initial_seed")).initial_seed()


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """A snapshot of a device's generator."""
    return default_generator_of(device_index("get_rng_state", device)).get_state()


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Have a device's generator go on from a snapshot."""
    default_generator_of(device_index("set_rng_state", device)).set_state(new_state)
