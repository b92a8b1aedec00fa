"""set_default_device."""

import io

import pytest

import dyngraph as dg


@pytest.fixture
def on_the_gpu():
    if not dg.cuda.is_available():
        pytest.skip("no CUDA device")
    dg.set_default_device("cuda")
    yield
    dg.set_default_device(None)


def test_new_tensors_and_layers_go_to_the_default_device(on_the_gpu):
    made = [dg.zeros(2), dg.tensor([1]), dg.arange(3), dg.randn(2), dg.randperm(3), dg.nn.Linear(2, 2).weight]
    assert {tensor.device for tensor in made} == {dg.get_default_device()} == {dg.device("cuda:0")}


def test_what_has_a_device_keeps_it(on_the_gpu):
    host = dg.ones(3, device="cpu")
    stream = io.BytesIO()
    dg.save(host[::2], stream)
    stream.seek(0)
    kept = [dg.tensor(host), dg.zeros_like(host), host[[0, 1]], host.sort().values, dg.get_rng_state(), dg.load(stream)]
    assert not any(tensor.is_cuda for tensor in kept)
