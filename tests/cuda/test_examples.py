import runpy
from pathlib import Path

import numpy as np
import pytest

import dyngraph as dg

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def job_of_one():
    dg.distributed.init_process_group()
    yield
    dg.distributed.destroy_process_group()


def test_the_cnn_takes_the_same_steps_as_on_the_cpu(cuda, job_of_one):
    pytest.importorskip("sklearn", reason="scikit-learn has the digits")
    example = runpy.run_path(str(EXAMPLES / "train_cnn.py"))
    data, _ = example["load_digits"]()
    runs = []
    for device in ("cpu", "cuda"):
        training = example["Training"](data, epochs=1, seed=0, device=device)
        runs.append(training.losses)
        # Weights and order are drawn on the CPU. For the same dropout, the GPU's generator must skip those draws.
        before = dg.get_rng_state()
        dg.randperm(len(data.labels))
        dg.set_cuda_rng_state([dg.get_rng_state()] * dg.cuda.device_count())
        dg.set_rng_state(before)
        for _ in range(6):
            training.step()
    assert runs[0][-1] < 0.8 * runs[0][0]
    np.testing.assert_allclose(runs[1], runs[0], rtol=1e-3)


def test_the_custom_kernel_example_runs(cuda, python):
    assert python(
        "import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__')", EXAMPLES / "custom_kernel.py"
    )
