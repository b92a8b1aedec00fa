"""Fourier transforms and windows, against NumPy, SciPy and PyTorch."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.fft
import scipy.signal

import dyngraph as dg
from dyngraph.autograd import gradcheck, gradgradcheck

KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
NORMS = (None, "ortho", "forward")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def sample(kind, *shape):
    real, imag = np.random.default_rng(0).normal(size=(2, *shape))
    return real if kind in ("rfft", "ihfft") else real + 1j * imag


def assert_same(found, wanted, tolerance=1e-12):
    found = found.detach().cpu().numpy()
    np.testing.assert_allclose(found, np.asarray(wanted), rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("norm", NORMS)
def test_transforms_are_scipys(kind, norm, device):
    values = sample(kind, 3, 4, 5).transpose(2, 0, 1)
    x = dg.tensor(values.transpose(1, 2, 0), device=device).permute(2, 0, 1)
    calls = [("", n, dim) for n in (None, 1, 2, 7) for dim in (0, -1)]
    calls += [("2", None, (-2, -1)), ("2", (2, 7), (2, 0)), ("n", None, None), ("n", (4, 3), None)]
    for suffix, s, dim in calls:
        wanted = getattr(scipy.fft, kind + suffix)(values, s, dim, norm)
        assert_same(getattr(dg.fft, kind + suffix)(x, s, dim, norm), wanted)


@pytest.mark.parametrize("kind", KINDS)
def test_single_precision_stays_single(kind, device):
    values = sample(kind, 9, 12)
    values = values.astype(np.complex64 if values.dtype.kind == "c" else np.float32)
    assert_same(getattr(dg.fft, kind)(dg.tensor(values, device=device)), getattr(scipy.fft, kind)(values), 1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("s", "norm"), [((2, 4), None), ((3, 3), "ortho")])
def test_gradients_follow_finite_differences(kind, s, norm, device):
    def function(x):
        result = getattr(dg.fft, f"{kind}n")(x if kind in ("rfft", "ihfft") else dg.view_as_complex(x), s, (1, 0), norm)
        return (dg.view_as_real(result) if result.is_complex() else result).square()

    x = dg.tensor(sample("rfft", 3, 2, 2), device=device, requires_grad=True)
    assert gradcheck(function, x) and gradgradcheck(function, x)


@pytest.mark.parametrize("kind", KINDS)
def test_empty_batches_and_meta_tensors_get_their_shapes(kind, device):
    function, wanted = getattr(dg.fft, kind), getattr(np.fft, kind)(np.ones(6, np.float32))
    for batch, place in (0, device), (3, "meta"):
        x = dg.ones(batch, 6, device=place, requires_grad=True)
        y = function(x)
        assert (y.shape, y.dtype.name, y.device) == ((batch, len(wanted)), wanted.dtype.name, x.device)
        assert dg.autograd.grad(y, x, y.detach())[0].shape == x.shape


def test_out_autocast_and_integers(device):
    x, out = dg.arange(4, device=device), dg.empty(0, dtype=dg.complex64, device=device)
    wanted = np.array([6, -2 + 2j, -2], np.complex64)
    assert dg.fft.rfft(x, out=out) is out
    assert_same(out, wanted, 0)
    with dg.autocast(x.device.type):
        assert_same(dg.fft.rfft(x.bfloat16()), wanted, 0)


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize(("single", "tolerance"), [(True, 2e-6), (False, 4e-15)])
def test_every_radix_and_every_layout_of_lanes_is_accurate(kind, single, tolerance):
    for n in (*range(1, 37), 49, 64, 128, 210, 400, 1000, 1024, 4096):
        for outer, inner in (1, 1), (19, 1), (3, 5), (2, 35):
            values = sample(kind, outer, n // 2 + 1 if kind == "irfft" else n, inner)
            x = dg.tensor(values.astype(values.dtype.char.replace("d", "f").replace("D", "F")) if single else values)
            wanted = getattr(scipy.fft, kind)(values, n, axis=1, norm="ortho")
            found = getattr(dg.fft, kind)(x, n, dim=1, norm="ortho").numpy()
            assert np.abs(found - wanted).max() <= tolerance * max(np.abs(wanted).max(), 1), (n, outer, inner)


@pytest.mark.parametrize("n", [2048, 2053])
def test_values_that_are_not_finite_stay_in_their_signal_and_warn_of_nothing(n, threads):
    threads(2)
    x = dg.ones(64, n)
    x[::2, :2] = dg.inf
    with np.errstate(all="raise"):
        assert dg.fft.rfft(x).isfinite().all(1).tolist() == [False, True] * 32


@pytest.mark.parametrize("shape", [(203, 500, 1), (1, 500, 203), (75, 700, 3), (203, 506, 1), (5, 286, 130)])
@pytest.mark.parametrize("kind", ["fft", "rfft", "irfft"])
def test_a_split_batch_has_the_same_bits_at_any_thread_count(kind, shape, threads):
    values = sample("rfft", *shape).astype(np.float32)
    results = []
    for count in 1, 3:
        threads(count)
        results.append(getattr(dg.fft, kind)(dg.tensor(values), dim=1, norm="ortho"))
    assert dg.equal(*results)
    assert_same(results[0], getattr(scipy.fft, kind)(values, axis=1, norm="ortho"), 1e-5)


@pytest.mark.slow
def test_a_split_batch_works_after_a_fork_and_at_exit():
    program = """if True:
        import atexit, os, threading, dyngraph as dg
        dg.set_num_threads(2)
        x = dg.randn(64, 2053)  # a prime, which goes to NumPy
        wanted = dg.fft.fft(x)
        if not os.fork():
            print(dg.equal(dg.fft.fft(x), wanted), threading.active_count(), flush=True)
            os._exit(0)
        os.wait()
        atexit.register(lambda: print(dg.equal(dg.fft.fft(x), wanted)))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60, check=True)
    assert done.stdout.split() == ["True", "2", "True"]


@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies_and_shifts_are_numpys(n, device):
    for name in "fftfreq", "rfftfreq":
        assert_same(getattr(dg.fft, name)(n, 0.3, dtype=dg.float64, device=device), getattr(np.fft, name)(n, 0.3))
    values = sample("fft", n, 3)
    for name in "fftshift", "ifftshift":
        for dim in None, 0, (-1,):
            assert_same(
                getattr(dg.fft, name)(dg.tensor(values, device=device), dim), getattr(np.fft, name)(values, dim)
            )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "options",
    [
        *({"pad_mode": mode} for mode in ("reflect", "constant", "replicate", "circular")),
        {"center": False, "hop_length": 3, "normalized": True},
        {"center": False, "align_to_window": True},
        {"onesided": False, "return_complex": False},
    ],
)
def test_stft_and_its_gradients_are_pytorchs(torch, options, device):
    def run(lib, device):
        x, window = (lib.tensor(sample("rfft", *s), device=device, requires_grad=True) for s in [(2, 21), (4,)])
        y = x.stft(8, win_length=4, window=window, **{"return_complex": True, **options})
        return y, *lib.autograd.grad(y.abs().sum(), (x, window))

    for found, wanted in zip(run(dg, device), run(torch, "cpu"), strict=True):
        assert_same(found, wanted.detach())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("bins", "options"),
    [(4, {}), (4, {"length": 30, "normalized": True}), (7, {"center": False}), (7, {"return_complex": True})],
)
def test_istft_and_its_gradients_are_pytorchs(torch, bins, options, device):
    def run(lib, device):
        values = sample("fft", 2, bins, 5), np.arange(1.0, 8)
        z, window = (lib.tensor(each, device=device, requires_grad=True) for each in values)
        y = z.istft(7, 2, window=window, **options)
        return y, *lib.autograd.grad(y.abs().sum(), (z, window))

    for found, wanted in zip(run(dg, device), run(torch, "cpu"), strict=True):
        assert_same(found, wanted.detach())


@pytest.mark.parametrize(("batch", "place"), [(2, None), (0, None), (2, "meta")])
def test_istft_undoes_stft(batch, place, device):
    x = dg.randn(batch, 43, dtype=dg.float64, device=place or device)
    window = dg.hann_window(16, dtype=x.dtype, device=x.device)
    found = dg.istft(dg.stft(x, 16, window=window, return_complex=True), 16, window=window, length=43)
    assert found.shape == x.shape
    assert place == "meta" or dg.allclose(found, x)


WINDOWS = {
    "general_cosine": {"a": [0.5, 0.3, 0.2]}, "general_hamming": {"alpha": 0.7}, "kaiser": {"beta": 5.0},
    "gaussian": {"std": 2.0}, "exponential": {"tau": 3.0},
}  # fmt: skip


@pytest.mark.parametrize("name", dg.signal.windows.__all__)
@pytest.mark.parametrize("sym", [True, False])
def test_windows_are_scipys(name, sym, device):
    options = {"sym": sym, **WINDOWS.get(name, {})}
    for M in 0, 1, 2, 7:
        found = getattr(dg.signal.windows, name)(M, dtype=dg.float64, device=device, **options)
        assert_same(found, getattr(scipy.signal.windows, name)(M, **options))


def test_an_exponential_window_peaks_at_its_center():
    assert dg.signal.windows.exponential(6, center=1, sym=False).argmax() == 1


def test_no_name_of_pytorchs_is_missing(torch):
    assert set(torch.fft.__all__) - set(dir(dg.fft)) <= {"Tensor"}
    assert sorted(torch.signal.windows.__all__) == dg.signal.windows.__all__


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("fft.fft(x, n=-1)", RuntimeError, "fft: the number of points"),
        ("fft.irfft(x[:1])", RuntimeError, "irfft: the number of points"),
        ("fft.fft(x, norm='unit')", RuntimeError, "norm must be"),
        ("fft.fft(x[0])", IndexError, "fft: "),
        ("fft.fft2(x)", IndexError, "fft2: "),
        ("fft.fft(x.half())", RuntimeError, "float16"),
        ("fft.fft([1.0])", TypeError, "expected a tensor"),
        ("fft.fft(x, out=x.clone())", RuntimeError, "complex64"),
        ("fft.ihfft(z)", RuntimeError, "expected a real tensor"),
        ("fft.fftn(z, dim=(0, -2))", RuntimeError, "unique"),
        ("fft.fftn(z, (2,), (0, 1))", RuntimeError, "same length"),
        ("fft.fftn(x, (2, 2))", RuntimeError, "more lengths"),
        ("fft.rfftn(x, dim=())", RuntimeError, "at least one dimension"),
        ("fft.fftfreq(3, dtype=dg.int64)", RuntimeError, "int64"),
        ("stft(x, 4)", RuntimeError, "needs return_complex"),
        ("stft(z, 4, onesided=True)", RuntimeError, "onesided"),
        ("stft(x, 16, return_complex=True)", RuntimeError, "too short"),
        ("stft(x, 9, center=False, return_complex=True)", RuntimeError, "signal's length"),
        ("stft(x, 4, window=x, return_complex=True)", RuntimeError, "window of shape"),
        ("stft(x, 4, 0, return_complex=True)", RuntimeError, "hop_length=0"),
        ("istft(z.real, 4)", RuntimeError, "complex spectra"),
        ("istft(z, 8)", RuntimeError, "expected 5 frequencies"),
        ("istft(z, 4, 4, window=dg.hann_window(4))", RuntimeError, "overlap is zero"),
        ("istft(z, 4, return_complex=True)", RuntimeError, "onesided"),
        ("signal.windows.hann(-1)", ValueError, "hann: expected M >= 0"),
        ("signal.windows.gaussian(3, std=0)", ValueError, "std"),
        ("signal.windows.exponential(3, center=1)", ValueError, "sym=False"),
    ],
)
def test_what_has_no_meaning_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        eval(f"dg.{call}", {"dg": dg, "x": dg.ones(8), "z": dg.ones(3, 5, dtype=dg.complex64)})
