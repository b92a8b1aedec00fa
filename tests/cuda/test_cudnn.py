"""cuDNN gives what our kernels give, and is really called."""

import contextlib
import importlib.util
import math
import warnings

import pytest
from cuda_comparison import TOLERANCES, check, normal

import dyngraph as dg
from dyngraph.nn import functional as F

ACTIVATIONS = ["relu", "relu6", "sigmoid", "tanh"]


@pytest.fixture
def runs(cuda):
    """Turns cuDNN on. `with runs(kind=count):` asserts how often it computes."""
    if importlib.util.find_spec("cudnn") is None:
        pytest.skip("cuDNN is not installed")
    from dyngraph._core.cuda import cudnn

    @contextlib.contextmanager
    def expect(**counts):
        before = cudnn.runs.copy()
        with warnings.catch_warnings(action="error"):
            yield
        assert cudnn.runs - before == counts

    dg.cuda.set_cudnn(True)
    yield expect
    dg.cuda.set_cudnn(False)


def test_it_is_off_at_the_start_and_clear_about_what_is_missing(cuda, python):
    script = """
        import sys
        import dyngraph as dg

        dg.ones(3, device="cuda").relu()
        print(dg.cuda.is_cudnn_enabled(), "cudnn" in sys.modules)
        sys.modules["cudnn"] = None
        try:
            dg.cuda.set_cudnn(True)
        except RuntimeError as error:
            print(dg.cuda.is_cudnn_enabled(), "torch" in sys.modules, error)
    """
    first, second = python(script).splitlines()
    assert first == "False False" and second.startswith("False False set_cudnn: cuDNN is not installed")
    assert "'cudnn13'" in second
    with pytest.raises(TypeError, match="True or False"):
        dg.cuda.set_cudnn(1)


@pytest.mark.parametrize("dtype", [dg.float64, dg.float32, dg.float16], ids=str)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_and_its_gradient(runs, name, dtype):
    function = getattr(F, name)
    x = dg.cat([normal(60) * 4, dg.tensor([0, 6, -math.inf, math.inf])]).to(dtype)
    with runs(activation=6):
        check(function, x)
        check(lambda x: function(x.view(8, 8).t()[1:]), x)
        check(lambda x: function(x[1:]).sum(), x)
    with runs(activation=2):
        check(lambda x: F.relu(x * 1, inplace=True), x)
    assert function(dg.full((1,), math.nan, dtype=dtype, device="cuda")).isnan().item()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_passes_the_gradient_checks(runs, name):
    from dyngraph._core.cuda import cudnn

    x, before = (normal(7, dtype=dg.float64) * 4).cuda().requires_grad_(), cudnn.runs["activation"]
    assert dg.autograd.gradcheck(getattr(F, name), x) and dg.autograd.gradgradcheck(getattr(F, name), x)
    assert cudnn.runs["activation"] > before + 14


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_gradient_of_zero_stays_zero(runs, name):
    x = dg.tensor([math.nan, 1.0], device="cuda", requires_grad=True)
    with runs(activation=2):
        getattr(F, name)(x)[1].backward()
    assert x.grad[0].item() == 0 < x.grad[1].item()


def test_what_cudnn_lacks_goes_to_our_kernels(runs):
    x = normal(2, 5, 8)
    with runs():
        check(F.hardtanh, x)
        check(lambda x: x.long().relu() + x.long().tanh(), x)
        check(lambda x: x[:0].relu(), x)
        check(lambda x: F.scaled_dot_product_attention(x, x, x), x)
        check(lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.5), x.half())
        check(lambda x: F.scaled_dot_product_attention(x, x, x, x[0, :, :5] > 0), x.half())
        check(lambda x: F.scaled_dot_product_attention(x, x, x), x[..., :5].half())


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize(
    ("shape", "filters", "options", "phases"),
    [
        ((2, 8, 17), (8, 8, 5), {"padding": 2}, 1),
        ((2, 8, 9, 8), (8, 8, 3, 3), {"stride": 2, "padding": 1}, 4),
        ((2, 8, 9, 7), (16, 4, 3, 2), {"padding": "same", "dilation": (1, 3), "groups": 2}, 1),
        ((2, 8, 6, 6), (8, 1, 3, 3), {"groups": 8}, 1),
        ((1, 8, 4, 5, 6), (8, 8, 2, 3, 2), {}, 1),
    ],
)
def test_convolution(runs, shape, filters, options, phases, dtype):
    convolve = getattr(F, f"conv{len(shape) - 2}d")
    operands = (normal(*each, dtype=dtype) for each in (shape, filters, filters[:1]))
    with runs(convolution=1 + phases, weight_gradient=1):
        check(lambda *operands: convolve(*operands, **options), *operands)


def test_padding_that_cudnn_cannot_express(runs):
    with runs(convolution=1, weight_gradient=1):
        check(lambda x, weight: F.conv1d(x, weight, padding=4), normal(2, 8, 9), normal(8, 8, 2))


def test_a_convolution_keeps_out_what_has_no_gradient(runs):
    x = normal(2, 8, 7, 6)
    x[:, :, 5:] = math.nan
    with runs(convolution=2, weight_gradient=1):
        check(lambda x, weight: F.conv2d(x, weight)[:, :, :3], x, normal(8, 8, 3, 3))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dtype", [dg.float16, dg.bfloat16], ids=str)
def test_attention(runs, dtype, causal):
    def attend(packed):
        return F.scaled_dot_product_attention(*packed.permute(2, 0, 3, 1, 4), is_causal=causal)

    with runs(attention=1, attention_gradient=1):
        check(attend, normal(2, 64, 3, 2, 32, dtype=dtype))


def test_it_keeps_to_the_current_stream(runs):
    with runs(activation=1, convolution=1), dg.cuda.Stream():
        x = dg.ones(1, 8, 4, device="cuda")
        assert F.conv1d(x.relu(), x).item() == 32


def test_the_first_check_leaves_the_generator_alone(runs):
    state = dg.cuda.get_rng_state()
    with runs(activation=1):
        dg.ones(11, device="cuda").tanh()
    assert dg.cuda.get_rng_state().equal(state)


def test_tf32_is_used_only_when_allowed(runs, machine):
    x, eye = dg.full((8, 8), 1 + 2**-12, device="cuda"), dg.eye(8, device="cuda")[..., None]
    with runs(convolution=2):
        assert F.conv1d(x, eye)[0, 0].item() == 1 + 2**-12
        dg.cuda.set_allow_tf32(True)
        try:
            assert F.conv1d(x, eye)[0, 0].item() == 1
        finally:
            dg.cuda.set_allow_tf32(False)


def test_a_graph_that_the_library_refuses_goes_to_our_kernels(runs, machine, monkeypatch):
    def refuse(graph):
        raise RuntimeError(f"finalize failed with message: , and code: CUDNN_STATUS_{status}")

    monkeypatch.setattr("cudnn.pygraph.build_operation_graph", refuse)
    status = "NOT_SUPPORTED_DATA_TYPE"
    with runs():
        check(F.conv1d, normal(2, 8, 9), normal(8, 8, 2))
    status = "BAD_PARAM"
    with runs(), pytest.warns(RuntimeWarning, match="cannot make a plan.*BAD_PARAM"):
        check(F.conv1d, normal(2, 8, 10), normal(8, 8, 2))


@pytest.mark.parametrize("name", ["convolve", "correlate", "attend", "attend_gradient"])
def test_a_plan_that_differs_is_reported_and_not_used(runs, machine, monkeypatch, name):
    from cudnn import arithmetic

    right = getattr(arithmetic, name)

    def spoilt(*arguments, **options):
        results = list(right(*arguments, **options))
        results[0] = results[0] * 1.1
        return results

    def layers(x, weight):
        return F.scaled_dot_product_attention(*[F.conv1d(x, weight)] * 3)

    monkeypatch.setattr(arithmetic, name, spoilt)
    operands = normal(2, 3, 9, dtype=dg.float16), normal(4, 3, 2, dtype=dg.float16) / 3
    with pytest.warns(RuntimeWarning, match="differs from dyngraph's kernel"):
        check(layers, *operands)
    with warnings.catch_warnings(action="error"):
        check(layers, *operands)
