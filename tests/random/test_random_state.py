"""Seeds, generator state, checkpoints and exact resumption."""

import hashlib
import subprocess
import sys

import numpy as np
import pytest

import dyngraph as dg
import dyngraph.nn.functional as F
from dyngraph import nn, optim

needs_cuda = pytest.mark.skipif(not dg.cuda.is_available(), reason="no CUDA device")


def draws(device):
    x = sum(dg.uniform([2, 10], dtype="float32", min=0.0, max=1.0, device=device) for _ in range(3))
    tensors = [
        F.dropout(x, 0.5),
        dg.randn([121], dtype="float32", device=device),
        dg.randn([5], dtype="float64", device=device),
        dg.randint(10, (10,), dtype="int32", device=device),
        dg.randperm(50, device=device),
        nn.initializer.TruncatedNormal()(dg.empty(33, device=device)),
    ]
    return [t.tolist() for t in tensors]


def state_functions(device):
    if device == "cuda":
        return dg.get_cuda_rng_state, dg.set_cuda_rng_state
    return dg.get_rng_state, dg.set_rng_state


def test_seed_returns_the_generator_and_uses_all_64_bits(device):
    generator = dg.seed(12312321111)
    first = draws(device)
    assert first != draws(device)
    generator.manual_seed(12312321111)
    assert first == draws(device)
    dg.seed(12312321111 % 2**32)
    assert first != draws(device)


def test_a_state_is_a_snapshot_that_can_be_used_again(device):
    get_state, set_state = state_functions(device)
    dg.seed(1)
    draws(device)
    state = get_state()
    expected = draws(device)
    for _ in range(2):
        set_state(state)
        assert draws(device) == expected


def test_state_survives_a_file(device, tmp_path):
    get_state, set_state = state_functions(device)
    dg.save({"random_state": get_state()}, tmp_path / "random.ckpt")
    expected = draws(device)
    dg.seed(99)
    set_state(dg.load(tmp_path / "random.ckpt")["random_state"])
    assert draws(device) == expected


def test_cuda_state_has_one_entry_per_device():
    state = dg.get_cuda_rng_state()
    assert isinstance(state, list) and len(state) == dg.cuda.device_count() == len(dg.cuda.device_ids())
    dg.set_cuda_rng_state(state)


@needs_cuda
def test_cpu_and_cuda_draw_the_same_bits():
    dg.seed(5)
    expected = draws("cpu")
    dg.seed(5)
    assert draws("cuda") == expected


@needs_cuda
def test_device_queries_and_memory_accounting():
    free, total = dg.cuda.mem_get_info(0)
    assert 0 < free <= total and dg.cuda.get_device_name(0) in dg.cuda.device_query(0)
    before = dg.cuda.memory_allocated(0)
    t = dg.full((2, 3, 4), 2.1, device="cuda")
    assert dg.cuda.memory_allocated(0) >= before + 96
    assert ((t * 3.0).cpu().numpy() == np.float32(2.1) * np.float32(3)).all()


def test_snapshot_reads_shapes_and_single_tensors(device, tmp_path):
    arrays = {"w": np.arange(4, dtype="float32") / 3, "counts": np.eye(2, dtype="int32"), "d": np.array([0.1, 1e300])}
    with dg.Snapshot(tmp_path / "model.safetensors", "w") as snapshot:
        for name, array in arrays.items():
            snapshot.write(name, dg.tensor(array, device=device))
    with dg.Snapshot(tmp_path / "model.safetensors") as snapshot:
        assert snapshot.read_shape() == {name: array.shape for name, array in arrays.items()}
        assert snapshot.read_shape("counts") == (2, 2)
        assert set(snapshot.read()) == set(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(snapshot.read(name).cpu().numpy(), array, strict=True)

    from safetensors.numpy import load_file

    np.testing.assert_array_equal(load_file(tmp_path / "model.safetensors")["w"], arrays["w"], strict=True)


def train(device, until, resume_from=None, save_to=None):
    """Train a net with every source of randomness and state, and return a digest of its weights."""
    dg.seed(404 if resume_from else 3)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.GELU(), nn.Dropout(0.2), nn.Flatten(), nn.Linear(16 * 196, 10)
    ).to(device)
    optimizer = optim.AdamW(model.parameters(), lr=1e-2)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, 6)
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    get_state, set_state = state_functions(device)
    start = 0
    if resume_from:
        saved = dg.load(resume_from)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        set_state(saved["random_state"])
        start = saved["step"]
    for _ in range(start, until):
        x, y = dg.randn(48, 3, 16, 16, device=device), dg.randint(10, (48,), device=device)
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        schedule.step()
    if save_to:
        dg.save({"step": until, "random_state": get_state()} | {k: v.state_dict() for k, v in parts.items()}, save_to)
    return hashlib.sha256(b"".join(t.cpu().numpy().tobytes() for t in model.state_dict().values())).hexdigest()


def test_resumed_training_ends_on_the_same_bits(device, tmp_path):
    halfway = train(device, 3, save_to=tmp_path / "half.ckpt")
    assert train(device, 6, resume_from=tmp_path / "half.ckpt") == train(device, 6) != halfway


@pytest.mark.slow
def test_thread_count_changes_no_bit():
    def digest(threads):
        return subprocess.run(
            [sys.executable, __file__, str(threads)], capture_output=True, text=True, check=True
        ).stdout

    assert digest(1) == digest(2) == digest(5) == train("cpu", 4) + "\n"


if __name__ == "__main__":
    dg.set_num_threads(int(sys.argv[1]))
    print(train("cpu", 4))


def test_cuda_has_pytorchs_names_for_its_generators(cuda):
    dg.cuda.seed_all()
    dg.cuda.seed()
    one, every = dg.cuda.get_rng_state(), dg.cuda.get_rng_state_all()
    expected = dg.rand(3, device="cuda").tolist()
    for restore, state in ((dg.cuda.set_rng_state, one), (dg.cuda.set_rng_state_all, every)):
        restore(state)
        assert dg.rand(3, device="cuda").tolist() == expected
    dg.cuda.manual_seed(5)
    assert dg.cuda.initial_seed() == 5 and dg.cuda.is_initialized()
    assert dg.cuda.get_device_capability() == dg.cuda.get_device_properties()[1:3]
