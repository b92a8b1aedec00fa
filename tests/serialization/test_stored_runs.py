"""What an earlier release stored in mid-training opens whole, and leads to the numbers that it led to then."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import dyngraph as dg

FIXTURES = Path(__file__).parent / "fixtures"
PROGRAM = runpy.run_path(str(FIXTURES / "write_training.py"))


@pytest.mark.parametrize("name", ["training.ckpt", "training-run.pt"])
def test_a_checkpoint_of_states_resumes(name):
    stored, parts = dg.load(FIXTURES / name), PROGRAM["start"]()
    for part, state in zip(parts, stored["states"], strict=True):
        part.load_state_dict(state)
    dg.set_rng_state(stored["rng"])
    np.testing.assert_allclose(PROGRAM["train"](*parts), stored["expected"], rtol=1e-5)


@pytest.mark.parametrize("name", ["training-objects.ckpt", "training.pkl"])
def test_pickled_objects_resume(name):
    path = FIXTURES / name
    stored = pickle.loads(path.read_bytes()) if path.suffix == ".pkl" else dg.load(path, weights_only=False)
    dg.set_rng_state(stored["generator"].get_state())
    np.testing.assert_allclose(PROGRAM["train"](*stored["parts"]), stored["expected"], rtol=1e-5)
    x = dg.arange(6.0).view(2, 3)
    assert repr(stored["tensors"]) == repr([x.T, x.bfloat16(), x.bool(), dg.nn.Parameter(x[0]), x[:0], x[1, 1].long()])


def test_a_snapshot_opens():
    with dg.Snapshot(FIXTURES / "training-snapshot.safetensors") as snapshot:
        read = {name: tensor.tolist() for name, tensor in snapshot.read().items()}
    assert read == {name: tensor.tolist() for name, tensor in dg.load(FIXTURES / "training.ckpt")["states"][0].items()}
