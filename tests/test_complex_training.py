"""Complex tensors beyond the operations: layers, optimizers, random draws, files and the tools around autograd."""

import copy
import io
import pickle

import numpy as np
import pytest

import dyngraph as dg
import dyngraph.nn.functional as F
from dyngraph import nn
from dyngraph.autograd import gradcheck, gradgradcheck
from dyngraph.autograd.gradcheck import GradcheckError
from dyngraph.utils.checkpoint import checkpoint
from dyngraph.utils.data import default_collate


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def values(*shape, seed=0):
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imag


def leaf(*shape, seed=0, device="cpu"):
    return dg.tensor(values(*shape, seed=seed), device=device, requires_grad=True)


def assert_close(found, expected, tolerance=1e-10):
    found, expected = (each.numpy(force=True) for each in (found, expected))
    np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


LAYERS = {
    "conv1d": (lambda F, x, w, b: F.conv1d(x, w, b, padding="same"), (2, 5), (3, 2, 3), (3,)),
    "conv2d": (lambda F, x, w, b: F.conv2d(x, weight=w, bias=b, stride=2, groups=2), (1, 4, 4, 3), (2, 2, 2, 2), (2,)),
    "conv_transpose1d": (lambda F, x, w, b: F.conv_transpose1d(x, w, b, 2, 1, 1), (2, 2, 3), (2, 3, 3), (3,)),
    "bilinear": (
        lambda F, x, y, w: F.bilinear(x, y, w) if F is nn.functional else w @ y @ x,
        (2,),
        (3,),
        (4, 2, 3),
    ),
    "pad": (lambda F, x: F.pad(F.pad(x, (1, 2), "reflect"), (1, 0), value=2.0), (2, 4)),
    "fold": (lambda F, x: F.fold(F.unfold(x, 2, padding=1), (3, 3), 2, padding=1), (1, 2, 3, 3)),
    "pixel_shuffle": (lambda F, x: F.pixel_shuffle(x, 2), (4, 2, 1)),
    "normalize": (lambda F, x: F.normalize(x), (2, 3)),
    "rms_norm": (lambda F, x, w: F.rms_norm(x, (3,), w), (2, 3), (3,)),
    "l1_loss": (lambda F, x, y: F.l1_loss(x, y), (3,), (3,)),
    "triplet": (lambda F, *triplet: F.triplet_margin_loss(*triplet, margin=5.0), (2, 3), (2, 3), (2, 3)),
    "softsign": (lambda F, x: F.softsign(x) + F.tanhshrink(x), (3,)),
    "silu": (lambda F, x: F.silu(x * 1, inplace=True) if F is dg.nn.functional else x * x.sigmoid(), (3,)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_pytorch_s_values_and_gradients(name, torch, device):
    layer, *shapes = LAYERS[name]
    ours = [leaf(*shape, seed=seed, device=device) for seed, shape in enumerate(shapes)]
    theirs = [torch.tensor(each.numpy(force=True), requires_grad=True) for each in ours]
    results = layer(F, *ours), layer(torch.nn.functional, *theirs)
    assert_close(*results)
    for result in results:
        (result + 1j).abs().sum().backward()
    for found, expected in zip(ours, theirs, strict=True):
        assert_close(found.grad, expected.grad)


def test_layers_without_a_complex_meaning_refuse():
    z = leaf(2, 2, 2, 2)
    for call in [
        lambda: F.mse_loss(z, z),
        lambda: F.max_pool2d(z, 1),
        lambda: F.layer_norm(z, (2,)),
        lambda: F.alpha_dropout(z, training=True),
        lambda: F.conv2d(z.real, z),
        lambda: F.rms_norm(z.real, (2,), z[0, 0, 0]),
        lambda: F.pad(z.real, (1, 1), value=1j),
    ]:
        with pytest.raises((RuntimeError, TypeError), match=r"complex|imaginary"):
            call()


def test_dropout_drops_both_parts_together(device):
    z = dg.full((200,), 1 + 2j, device=device)
    assert set(F.dropout(z).tolist()) == {0, 2 + 4j}


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: nn.Linear(3, 2, **options),
        lambda **options: nn.Conv1d(2, 2, 3, padding=1, padding_mode="circular", **options),
        lambda **options: nn.utils.weight_norm(nn.Linear(3, 2, **options)),
    ],
)
def test_a_layer_built_complex_learns_both_parts(make, device):
    layer = make(dtype=dg.complex128, device=device)
    layer(leaf(2, 3, device=device)).abs().sum().backward()
    for parameter in filter(dg.is_complex, layer.parameters()):
        assert parameter.imag.all() and parameter.grad.imag.any()
    assert any(each.dtype is dg.complex128 for each in layer.float().parameters())


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_recurrent_layer_gives_what_pytorch_s_does(name, torch):
    ours, theirs = (getattr(lib.nn, name)(2, 3, dtype=lib.complex128) for lib in (dg, torch))
    theirs.load_state_dict({key: torch.tensor(each.numpy()) for key, each in ours.state_dict().items()})
    assert_close(ours(leaf(4, 2))[0], theirs(torch.tensor(values(4, 2)))[0])


def test_spectral_norm_finds_a_complex_matrix_s_largest_singular_value():
    layer = nn.Linear(3, 2, dtype=dg.complex128)
    layer.weight.data = leaf(2, 3).detach()
    nn.utils.parametrizations.spectral_norm(layer, n_power_iterations=30)
    assert np.linalg.norm(layer.weight.numpy(force=True), 2) == pytest.approx(1)


OPTIMIZERS = {
    **{name: {} for name in ("Adamax", "AdamW", "NAdam", "RAdam", "Adadelta", "ASGD", "Rprop")},
    "SGD": {"momentum": 0.9, "weight_decay": 0.1},
    "Adam": {"amsgrad": True},
    "Adagrad": {"initial_accumulator_value": 0.5},
    "RMSprop": {"centered": True, "momentum": 0.5},
    "LBFGS": {"max_iter": 2},
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_steps_like_pytorch_s_and_trades_state_with_it(name, torch, device):
    def run(optimizer, z):
        def closure():
            optimizer.zero_grad()
            loss = (z.t() - 1j).abs().pow(3).sum()
            loss.backward()
            return loss

        for _ in range(2):
            optimizer.step(closure)

    z, twin = leaf(2, 3, device=device), torch.tensor(values(2, 3), requires_grad=True)
    ours, theirs = (getattr(lib.optim, name)([p], lr=0.1, **OPTIMIZERS[name]) for lib, p in ((dg, z), (torch, twin)))
    for _ in range(2):
        run(ours, z)
        run(theirs, twin)
        assert_close(z, twin, 1e-6)
        files = io.BytesIO(), io.BytesIO()
        dg.save(ours.state_dict(), files[0], format="pytorch")
        torch.save(theirs.state_dict(), files[1])
        theirs.load_state_dict(torch.load(io.BytesIO(files[0].getvalue()), map_location="cpu"))
        ours.load_state_dict(dg.load(io.BytesIO(files[1].getvalue())))


@pytest.mark.parametrize("name", ["Adafactor", "Muon", "SparseAdam"])
def test_an_optimizer_of_rows_or_matrices_refuses(name):
    z = leaf(2, 2)
    z.grad = dg.ones_like(z)
    with pytest.raises(RuntimeError, match=f"{name}: complex"):
        getattr(dg.optim, name)([z]).step()


@pytest.mark.parametrize("order", [1, 2, np.inf])
def test_clipping_measures_magnitudes(order, device):
    z, x = leaf(3, device=device), dg.ones(1, dtype=dg.float64, device=device, requires_grad=True)
    z.grad, x.grad = z.detach().clone(), x.detach().clone()
    norm = np.linalg.norm([*values(3), 1], order)
    assert nn.utils.clip_grad_norm_([z, x], 0.1, order).item() == pytest.approx(norm)
    assert_close(z.grad, z * 0.1 / norm, 1e-6)


def test_averaging_scaling_and_autocast_keep_both_parts():
    layer = nn.Linear(1, 1, bias=False, dtype=dg.complex64)
    average = dg.optim.swa_utils.AveragedModel(layer)
    for value in 1j, 2 + 3j:
        nn.init.constant_(layer.weight, value)
        average.update_parameters(layer)
    assert average.module.weight.item() == 1 + 2j
    scaler, optimizer = dg.amp.GradScaler("cpu"), dg.optim.SGD(layer.parameters(), lr=1)
    with dg.autocast("cpu"):
        result = F.conv1d(layer(dg.tensor([[1.001 + 0j]])), dg.ones(1, 1, 1, dtype=dg.complex64))
    scaler.scale(result.imag.sum()).backward()
    scaler.step(optimizer)
    assert layer.weight.item() == pytest.approx(2 + 1.999j, abs=1e-5)


@pytest.mark.parametrize("dtype", [dg.complex64, dg.complex128])
def test_draws_fill_both_parts_independently(dtype, device):
    z = dg.randn(4000, dtype=dtype, device=device)
    for drawn, mean, variance in [
        (z, 0, 1 / 2),
        (dg.rand_like(z), 1 / 2, 1 / 12),
        (z.clone().normal_(3, 2), 3, 2),
        (z.clone().uniform_(-1, 1), 0, 1 / 3),
        (dg.normal(dg.full_like(z, 1 + 1j), 1.0), 1, 1 / 2),
    ]:
        parts = dg.view_as_real(drawn).numpy(force=True).T
        assert drawn.dtype is dtype
        np.testing.assert_allclose(parts.mean(1), mean, atol=0.1)
        np.testing.assert_allclose(np.cov(parts) / variance, np.eye(2), atol=0.1)
    for call in z.exponential_, z.random_, lambda: dg.randint_like(z, 3), lambda: dg.randperm(3, dtype=dtype):
        with pytest.raises(RuntimeError, match="complex"):
            call()


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_files_hold_complex_tensors_and_safetensors_reads_them(dtype, tmp_path, device):
    from safetensors.numpy import load_file

    array = values(3, 2).astype(dtype)
    z = nn.Parameter(dg.tensor(array, device=device))
    saved = {"z": z, "row": z.detach()[1], "one": z.detach()[0, 0].clone(), "none": z.detach()[:0], "array": array}
    dg.save(saved, tmp_path / "f")
    for loaded in dg.load(tmp_path / "f"), pickle.loads(pickle.dumps(saved)), copy.deepcopy(saved):
        dg.testing.assert_close(loaded, saved, rtol=0, atol=0)
        assert loaded["z"].requires_grad
    assert load_file(tmp_path / "f")["z"].view(dtype).reshape(3, 2).tolist() == array.tolist()
    with dg.Snapshot(tmp_path / "s", "w") as snapshot:
        snapshot.write("z", z.t())
    with dg.Snapshot(tmp_path / "s") as snapshot:
        assert snapshot.read_shape("z") == (2, 3) and snapshot.read("z").tolist() == array.T.tolist()


@pytest.mark.parametrize("zipped", [True, False])
def test_pytorch_s_lazy_conjugates_and_negations_are_carried_out_on_loading(zipped, torch):
    z, file = torch.tensor(values(2, 3)), io.BytesIO()
    saved = [z, z.conj(), z.mH[1:], z.clone().conj().imag]
    torch.save(saved, file, _use_new_zipfile_serialization=zipped)
    for found, expected in zip(dg.load(io.BytesIO(file.getvalue())), saved, strict=True):
        assert_close(found, expected, 0)


def test_complex_samples_are_collated():
    array = values(2).astype("complex64")
    numbers, arrays = default_collate([(1j, array), (2, array)])
    assert (numbers.dtype, arrays.dtype) == (dg.complex128, dg.complex64)
    assert numbers.tolist() == [1j, 2] and arrays.tolist() == [array.tolist()] * 2


def test_gradcheck_sees_a_missing_conjugate():
    class Square(dg.autograd.Function):
        @staticmethod
        def forward(ctx, z, conjugates):
            ctx.save_for_backward(z)
            ctx.conjugates = conjugates
            return z * z

        @staticmethod
        def backward(ctx, grad):
            (z,) = ctx.saved_tensors
            return 2 * grad * (z.conj() if ctx.conjugates else z), None

    assert gradcheck(Square.apply, (leaf(2), True)) and gradgradcheck(Square.apply, (leaf(2), True))
    with pytest.raises(GradcheckError):
        gradcheck(Square.apply, (leaf(2), False))


def test_a_convolution_has_second_derivatives():
    assert gradgradcheck(F.conv1d, (leaf(1, 2), leaf(1, 1, 2, seed=1)))


def test_an_embedding_has_the_gradient_of_its_differences():
    assert gradcheck(F.embedding, (dg.tensor([1, 1, 0]), leaf(2, 2)))


def test_jvp_and_checkpoint_follow_a_complex_function():
    z, v = leaf(3), leaf(3, seed=1).detach()
    assert_close(dg.autograd.functional.jvp(lambda z: z.exp() + z.conj(), z, v)[1], z.exp() * v + v.conj())
    checkpoint(dg.exp, z, use_reentrant=False).real.sum().backward()
    assert_close(z.grad, z.exp().conj())


def test_anomaly_mode_finds_a_complex_nan():
    z = leaf(1)
    with dg.autograd.set_detect_anomaly(True), pytest.raises(RuntimeError, match=r"(?i)nan"):
        (z * complex(0, np.nan)).real.sum().backward()
