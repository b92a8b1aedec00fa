"""Weight norm, spectral norm, and parameters as one vector."""

import copy
import pickle

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn

LINEAR, CONV = ("Linear", (4, 3), (2, 4)), ("Conv1d", (2, 3, 2), (2, 2, 4))
TRANSPOSED = ("ConvTranspose1d", (2, 3, 2), (2, 2, 4))


def host(tensor):
    return tensor.detach().cpu().numpy().copy()


def history(engine, norm, options, kind, args, shape):
    """Two steps of two calls each, as a discriminator takes them; then evaluation, and the norm's removal."""
    rng, seen = np.random.RandomState(0), []
    layer = getattr(engine.nn.utils, norm)(getattr(engine.nn, kind)(*args).double(), **options)
    state = {key: engine.tensor(np.array(rng.standard_normal(tuple(v.shape)))) for key, v in layer.state_dict().items()}
    layer.load_state_dict(state)
    x, optimizer = engine.tensor(rng.standard_normal(shape)), engine.optim.SGD(layer.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        (layer(x).sin().sum() + layer(-x).square().mean()).backward()
        optimizer.step()
    seen += [("evaluated", host(layer.eval()(x))), *((key, host(v)) for key, v in layer.state_dict().items())]
    getattr(engine.nn.utils, f"remove_{norm}")(layer, options.get("name", "weight"))
    return [*seen, ("plain", host(layer(x))), *((key, host(v)) for key, v in layer.named_parameters())]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("norm", "options", "layer"),
    [
        *((norm, {}, layer) for norm in ("weight_norm", "spectral_norm") for layer in (LINEAR, CONV, TRANSPOSED)),
        *(("weight_norm", {"dim": dim}, CONV) for dim in (None, -1, 1, 2)),
        ("weight_norm", {"name": "bias"}, LINEAR),
        ("spectral_norm", {"n_power_iterations": 3, "dim": 2}, CONV),
    ],
)
def test_training_and_removal_agree_with_pytorch(norm, options, layer):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    ours, theirs = (history(engine, norm, options, *layer) for engine in (dg, torch))
    assert [key for key, _ in ours] == [key for key, _ in theirs]
    for (key, found), (_, expected) in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=key, strict=True)


def test_weight_norm_starts_from_the_same_function_and_leaves_a_frozen_weight_frozen():
    layer, x = nn.Linear(4, 3).requires_grad_(False), dg.randn(2, 4)
    before = layer(x)
    after = nn.utils.weight_norm(layer)(x)
    assert after.allclose(before, atol=1e-6) and not after.requires_grad
    assert not nn.utils.remove_weight_norm(layer).weight.requires_grad


def test_spectral_norm_brings_the_largest_singular_value_to_one(device):
    layer = nn.Linear(2, 2, weight_init=lambda weight: weight.copy_(dg.tensor([[5.0, 1.0], [0.0, 1.0]])))
    nn.utils.spectral_norm(layer, n_power_iterations=6).to(device)(dg.ones(2, device=device))
    assert np.linalg.norm(host(layer.weight), 2) == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("norm", ["weight_norm", "spectral_norm"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_has_a_norm_of_its_own(norm, duplicate):
    layer, x = getattr(nn.utils, norm)(nn.Linear(4, 3)), dg.randn(2, 4)
    twin = duplicate(layer)
    assert twin(x).equal(layer(x))
    getattr(nn.utils, f"remove_{norm}")(twin)
    assert "weight" in twin.state_dict() and "weight" not in layer.state_dict()
    assert not twin._call_hooks


def test_a_missing_or_repeated_norm_is_refused():
    layer = nn.utils.weight_norm(nn.Linear(2, 2))
    with pytest.raises(RuntimeError, match="already"):
        nn.utils.spectral_norm(layer)
    with pytest.raises(ValueError, match="remove_spectral_norm"):
        nn.utils.remove_spectral_norm(layer)
    with pytest.raises(AttributeError, match="kernel"):
        nn.utils.weight_norm(layer, "kernel")
    with pytest.raises(ValueError, match="n_power_iterations"):
        nn.utils.spectral_norm(nn.Linear(2, 2), n_power_iterations=0)


@pytest.mark.parametrize("style", [nn.utils, nn.utils.parametrizations])
@pytest.mark.parametrize("norm", ["weight_norm", "spectral_norm"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_made_in_mid_training_trains_like_the_original(style, norm, duplicate):
    layer, x = getattr(style, norm)(nn.GRU(4, 3), "weight_hh_l0"), dg.randn(2, 4)
    layer(x)[0].sum().backward()
    layer.zero_grad()
    twin = duplicate(nn.Sequential(layer))
    for each in layer, twin:
        each(x)[0].sum().backward()
    assert all(a is not b and a.grad.equal(b.grad) for a, b in zip(layer.parameters(), twin.parameters(), strict=True))


def test_parameters_follow_the_vector_that_they_were_put_on():
    layer, vector = nn.Linear(1, 1), dg.zeros(2)
    nn.utils.vector_to_parameters(vector, layer.parameters())
    vector += 2
    assert layer(dg.ones(1)).item() == 4


def test_a_functional_call_lends_new_attributes_and_reports_what_was_assigned():
    class Counter(nn.Module):
        step = 1

        def forward(self):
            self.count = self.count + self.step

    counter, given = Counter(), {"count": dg.tensor(10), "step": dg.tensor(5)}
    counter.register_buffer("count", dg.tensor(0))
    nn.utils.stateless.functional_call(counter, given)
    assert (given["count"].item(), counter.count.item(), counter.step) == (15, 0, 1)


def test_parameters_go_to_a_vector_and_back(device):
    layer, values = nn.Linear(2, 2, device=device), dg.arange(6.0, dtype=dg.float64)
    nn.utils.vector_to_parameters(values, layer.parameters())
    values.zero_()
    assert layer.weight.tolist() == [[0, 1], [2, 3]] and layer.weight.dtype is dg.float32
    vector = nn.utils.parameters_to_vector(layer.parameters())
    assert vector.tolist() == [0, 1, 2, 3, 4, 5]
    vector.square().sum().backward()
    assert layer.bias.grad.tolist() == [8, 10]
    with pytest.raises(RuntimeError, match=r"6 elements, got \(7,\)"):
        nn.utils.vector_to_parameters(dg.ones(7), layer.parameters())
