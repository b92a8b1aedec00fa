"""Generators, their state, and random tensors. The names in `__all__` are also those of the top level."""

from .count_draws import binomial as binomial
from .count_draws import poisson as poisson
from .draws import (
    bernoulli,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
    uniform,
    uniform_like,
)
from .generators import (
    Generator,
    default_generator,
    get_cuda_rng_state,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_cuda_rng_state,
    set_rng_state,
)
from .generators import default_generator_of as default_generator_of
from .generators import fork_rng as fork_rng
from .generators import seed_cuda_devices as seed_cuda_devices

__all__ = [
    "Generator",
    "bernoulli",
    "default_generator",
    "get_cuda_rng_state",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "multinomial",
    "normal",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
    "seed",
    "set_cuda_rng_state",
    "set_rng_state",
    "uniform",
    "uniform_like",
]
