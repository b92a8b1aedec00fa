import threading

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn

# Each takes the library and a half-precision (4, 4) matrix of values between 0 and 1. With its result's dtype under
# autocast on the CPU and on CUDA, where "low" is autocast's dtype and "own" the matrix's.
CASES = {
    "matmul": (lambda t, F, x: x @ x.float(), "low", "low"),
    "linear": (lambda t, F, x: F.linear(x.float(), x, x[0]), "low", "low"),
    "conv": (lambda t, F, x: F.conv1d(x[None].float(), x[..., None]), "low", "low"),
    "prelu": (lambda t, F, x: F.prelu(x, x[0].float()), "low", "low"),
    "float64": (lambda t, F, x: x.double() @ x.double(), "float64", "float64"),
    "relu": (lambda t, F, x: x.relu(), "own", "own"),
    "softmax": (lambda t, F, x: x.softmax(-1), "own", "float32"),
    "exp": (lambda t, F, x: x.exp(), "own", "float32"),
    "in place": (lambda t, F, x: x.clone().exp_(), "own", "own"),
    "layer_norm": (lambda t, F, x: F.layer_norm(x, (4,), x[0].float(), x[1].float()), "own", "float32"),
    "group_norm": (lambda t, F, x: F.group_norm(x, 2), "own", "float32"),
    "batch_norm": (lambda t, F, x: F.batch_norm(x, None, None, x[0].float(), training=True), "own", "own"),
    "interpolate": (lambda t, F, x: F.interpolate(x[None], 7), "own", "float32"),
    "normalize": (lambda t, F, x: F.normalize(x), "own", "float32"),
    "reflect": (lambda t, F, x: F.pad(x, (1, 1), "reflect"), "float32", "own"),
    "cross_entropy": (lambda t, F, x: F.cross_entropy(x, x.argmin(1)), "float32", "float32"),
    "nll_loss": (lambda t, F, x: F.nll_loss(x, x.argmin(1)), "float32", "float32"),
    "mse_loss": (lambda t, F, x: F.mse_loss(x, x.T), "float32", "float32"),
    "huber_loss": (lambda t, F, x: F.huber_loss(x, x.T), "float32", "float32"),
    "logits": (lambda t, F, x: F.binary_cross_entropy_with_logits(x, x), "float32", "float32"),
    "grid_sample": (
        lambda t, F, x: F.grid_sample(x[None, None], x.view(1, 2, 4, 2).float(), align_corners=False),
        "float32",
        "float32",
    ),
}
VALUES = np.random.default_rng(0).uniform(0, 1, (4, 4))


def result(lib, case, device):
    x = lib.tensor(VALUES, device=device).to(lib.float16)
    with lib.autocast(device.partition(":")[0], lib.bfloat16):
        return CASES[case][0](lib, lib.nn.functional, x)


@pytest.mark.parametrize("case", CASES)
def test_each_operation_runs_in_the_dtype_of_its_list(case, device):
    wanted = CASES[case][1 if device == "cpu" else 2]
    assert result(dg, case, device).dtype.name == {"low": "bfloat16", "own": "float16"}.get(wanted, wanted)


@pytest.mark.parametrize("case", CASES)
def test_results_are_those_of_pytorch(case):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    got, want = (result(lib, case, "cpu") for lib in (dg, torch))
    assert f"torch.{got.dtype.name}" == str(want.dtype)
    np.testing.assert_allclose(got.double().numpy(), want.double().numpy(), atol=2e-2)


def test_blocks_nest_and_restore_even_after_an_error():
    x, block = dg.ones(2, 2), dg.autocast("cpu", dg.float16)
    with pytest.raises(KeyError), block, block:
        with dg.autocast("cpu", enabled=False):
            assert ((x @ x).dtype, dg.is_autocast_enabled("cpu")) == (dg.float32, False)
            with dg.autocast("cpu"):
                assert (x @ x).dtype == dg.float16
        assert (x @ x).dtype == dg.get_autocast_dtype("cpu") == dg.float16
        raise KeyError
    assert ((x @ x).dtype, dg.get_autocast_dtype("cpu")) == (dg.float32, dg.bfloat16)


def test_it_decorates_and_holds_for_one_thread():
    x, seen = dg.ones(2, 2), []

    @dg.autocast("cpu")
    def both():
        other = threading.Thread(target=lambda: seen.append((x @ x).dtype))
        other.start()
        other.join()
        seen.append((x @ x).dtype)

    both()
    assert seen == [dg.float32, dg.bfloat16]


def test_it_can_be_set_without_a_block():
    with dg.autocast("cpu", enabled=False):
        dg.set_autocast_dtype("cpu", dg.float16)
        dg.set_autocast_enabled("cpu", True)
        assert (dg.ones(1, 1) @ dg.ones(1, 1)).dtype == dg.float16
    assert not dg.is_autocast_enabled("cpu")


def test_what_cannot_be_honoured_warns_or_is_refused(monkeypatch):
    monkeypatch.setattr(dg.cuda, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="no CUDA device"), dg.cuda.amp.autocast():
        assert not dg.is_autocast_enabled()
    with pytest.warns(UserWarning, match="float64 is not one of"), dg.autocast("cpu", dg.float64):
        assert not dg.is_autocast_enabled("cpu")
    with pytest.raises(RuntimeError, match="got 'gpu'"):
        dg.autocast("gpu")


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Conv1d(3, 3, 1), nn.BatchNorm1d(3), nn.PReLU(), nn.Linear(4, 4), nn.LayerNorm(4)),
        lambda: nn.utils.spectral_norm(nn.Linear(4, 4)).eval(),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, 0.0),
        lambda: nn.LSTM(4, 4, 2),
        lambda: nn.GRU(4, 4),
    ],
)
def test_float32_models_get_float32_gradients_near_the_exact_ones(make, device):
    dg.manual_seed(0)
    model, x, grads = make().to(device), dg.randn(2, 3, 4, device=device), []
    for enabled in (False, True):
        with dg.autocast(device.partition(":")[0], dg.float16, enabled):
            y = model(x)
        loss = ((y[0] if isinstance(y, tuple) else y) * x).sum()
        grads.append(dg.cat([grad.flatten() for grad in dg.autograd.grad(loss, list(model.parameters()))]))
    assert grads[1].dtype == dg.float32
    assert 0 < (grads[0] - grads[1]).norm() < 0.02 * grads[0].norm()


@pytest.mark.parametrize(("cast_inputs", "dtype"), [(None, dg.bfloat16), (dg.float32, dg.float32)])
def test_a_function_runs_backward_as_it_ran_forward(cast_inputs, dtype):
    seen = []

    class Square(dg.autograd.Function):
        @staticmethod
        @dg.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs)
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x @ x

        @staticmethod
        @dg.amp.custom_bwd(device_type="cpu")
        def backward(ctx, g):
            (x,) = ctx.saved_tensors
            seen.append(g @ x.T + x.T @ g)
            return seen[0]

    x = dg.eye(2, dtype=dg.float16, requires_grad=True)
    with dg.autocast("cpu"):
        y = Square.apply(x)
    y.sum().backward()
    assert (y.dtype, seen[0].dtype, x.grad.tolist()) == (dtype, dtype, [[2, 2], [2, 2]])
