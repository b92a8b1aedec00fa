import copy
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.random import default_generator_of, fork_rng, generators, seed_cuda_devices


def draw(generator=None):
    return tuple(dg.rand(8, generator=generator).tolist())


def seeded(seed):
    return dg.Generator().manual_seed(seed)


@pytest.mark.beyond_torch
def test_seeds_that_differ_only_in_high_bits_give_different_numbers():
    assert len({draw(dg.manual_seed(seed)) for seed in (7, 7 + 2**32, 7 + 2**63)}) == 3


@pytest.mark.parametrize("seed, key", [(-1, 2**64 - 1), (np.int64(5), 5), (5.9, 5), (2**64 - 1, 2**64 - 1)])
def test_a_seed_is_read_as_64_bits(seed, key):
    assert dg.manual_seed(seed) is dg.default_generator
    assert dg.initial_seed() == key


@pytest.mark.parametrize("seed, error", [(2**64, ValueError), (-(2**63) - 1, ValueError), (None, TypeError)])
def test_a_bad_seed_changes_nothing(seed, error):
    dg.manual_seed(4)
    with pytest.raises(error, match="manual_seed"):
        dg.manual_seed(seed)
    assert dg.initial_seed() == 4


def test_seed_without_an_argument_returns_a_fresh_seed():
    first, numbers = dg.seed(), draw()
    assert dg.seed() != first
    assert draw(seeded(first)) == numbers


@pytest.mark.slow
def test_an_unseeded_process_has_a_seed_of_its_own():
    command = [sys.executable, "-c", "import dyngraph; print(dyngraph.initial_seed())"]
    assert subprocess.check_output(command) != subprocess.check_output(command)


def test_a_generator_and_the_default_leave_each_other_alone():
    dg.manual_seed(1)
    own = seeded(1)
    assert [draw(own), draw(own)] == [draw(), draw()]
    assert draw(dg.Generator()) == draw(dg.Generator())


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, dg.Generator.clone_state, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_a_copy_goes_on_independently(duplicate):
    original = dg.manual_seed(9)
    draw()
    twin = duplicate(original)
    assert type(twin) is dg.Generator
    assert [draw(twin), draw(twin)] == [draw(), draw()]


def test_the_stored_forms_are_fixed():
    generator = seeded(0x0102030405060708)
    draw(generator)
    state = b"DGRAND\x01\x00\x08\x07\x06\x05\x04\x03\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00"
    assert generator.get_state().numpy().tobytes() == state
    stored = b"\x80\x03cdyngraph.random.generators\nGenerator\nX\x03\x00\x00\x00cpu\x85RC\x18" + state + b"b."
    assert draw(pickle.loads(stored)) == draw(generator)


@pytest.mark.parametrize(
    "spoil, error, reason",
    [
        (lambda state: state.tolist(), TypeError, "uint8 tensor, got list"),
        (lambda state: state.long(), TypeError, "int64"),
        (lambda state: state[:-1], RuntimeError, "24 bytes, got 23"),
        (lambda state: state[:0], RuntimeError, "not the state"),
        (lambda state: dg.zeros(5056, dtype=dg.uint8), RuntimeError, "not the state"),
        (lambda state: state + (dg.arange(24) == 6), RuntimeError, "version 2"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(spoil, error, reason):
    state = dg.get_rng_state()
    with pytest.raises(error, match=f"set_rng_state.*{reason}"):
        dg.set_rng_state(spoil(seeded(1).get_state()))
    assert dg.equal(dg.get_rng_state(), state)


def test_fork_rng_restores_the_state_even_after_an_error():
    dg.manual_seed(2)
    with pytest.raises(KeyError), fork_rng():
        draw(dg.manual_seed(77))
        raise KeyError
    assert draw() == draw(seeded(2))
    with fork_rng(enabled=False):
        dg.manual_seed(77)
    assert dg.initial_seed() == 77


def test_two_threads_never_receive_the_same_draws():
    dg.manual_seed(0)
    received, interval = [], sys.getswitchinterval()
    threads = [threading.Thread(target=lambda: received.extend([draw() for _ in range(3000)])) for _ in range(2)]
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    alone = seeded(0)
    assert sorted(received) == sorted({draw(alone) for _ in range(6000)})


@pytest.fixture
def two_gpus(monkeypatch):
    """The bookkeeping needs only the devices' indices."""
    monkeypatch.setattr(generators, "cuda_device_ids", lambda: [0, 1])
    monkeypatch.setattr(generators, "current_cuda_device", lambda: 1)
    monkeypatch.setattr(generators, "_cuda_generators", {})


def test_seeding_does_not_ask_for_cuda_devices(monkeypatch):
    monkeypatch.setattr(generators, "cuda_device_ids", None)
    assert draw(dg.manual_seed(6)) == draw(seeded(6))


def test_a_seed_reaches_devices_used_before_and_after_it(two_gpus):
    early = default_generator_of(0)
    dg.default_generator.manual_seed(8)
    dg.set_rng_state(seeded(1).get_state())
    assert draw(early) == draw(default_generator_of("cuda:1")) == draw(seeded(8))
    assert default_generator_of("cuda") is default_generator_of(1) is not early
    seed_cuda_devices(3)
    default_generator_of(1).manual_seed(4)
    assert [default_generator_of(device).initial_seed() for device in ("cpu", 0, 1)] == [1, 3, 4]
    with pytest.raises(RuntimeError, match="cuda:2"):
        default_generator_of(2)


def test_cuda_states_are_set_together_or_not_at_all(two_gpus):
    states = [seeded(seed).get_state() for seed in (10, 11)]
    dg.set_cuda_rng_state(states)
    for bad in (states[1:], [states[1], states[0][1:]], states[0]):
        with pytest.raises((RuntimeError, TypeError), match="set_cuda_rng_state"):
            dg.set_cuda_rng_state(bad)
    assert [state.tolist() for state in dg.get_cuda_rng_state()] == [state.tolist() for state in states]


@pytest.mark.parametrize(
    "options, seeds", [({}, [1, 1, 1]), ({"devices": [1]}, [1, 2, 1]), ({"device_type": "cpu"}, [1, 2, 2])]
)
def test_fork_rng_restores_the_devices_that_it_is_given(options, seeds, two_gpus):
    dg.manual_seed(1)
    with fork_rng(**options):
        dg.manual_seed(2)
    assert [default_generator_of(device).initial_seed() for device in ("cpu", 0, 1)] == seeds
