"""What the operation table does not reach: edges of the complex functions, views of parts, and large operands."""

import itertools
import warnings

import numpy as np
import pytest

import dyngraph as dg

DTYPES = pytest.mark.parametrize("dtype", ["complex64", "complex128"])
FUNCTIONS = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh abs angle"
INVERSES = "arcsin arccos arctan arcsinh arccosh arctanh"


def normal(*shape, dtype="complex128", seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return np.array(real + 1j * imaginary, dtype)


def host(tensor):
    return tensor.detach().cpu().numpy()


@DTYPES
@pytest.mark.parametrize("name", f"{FUNCTIONS} {INVERSES}".split())
def test_functions_are_right_on_both_sides_of_cuts_and_far_from_one(name, dtype, device):
    limits = np.finfo(dtype)
    sizes = [0, limits.tiny * 4, 1e-10, 0.3, 1, 1.001, 2, 30, 89, 709.9]
    if name.startswith(("arc", "log", "sqrt", "a")):
        sizes += [1e20, limits.max * 0.7]
    parts = [sign * float(size) for size in sizes for sign in (1.0, -1.0)]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    # NumPy's own lose digits near zero.
    z = z[abs(z) > 0.1] if name == "log1p" else z
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(z.astype("clongdouble"))
        found = host(getattr(dg, name)(dg.tensor(z, device=device)))
        expected = expected.astype(found.dtype)
        size = np.maximum(abs(expected.real), abs(expected.imag))
        # The angle of a power of two is itself rounded.
        bound = limits.eps * (1000 if name == "exp2" else 8) * np.where(np.isfinite(size), size, 0) + limits.tiny
        for ours, theirs in (found.real, expected.real), (found.imag, expected.imag):
            right = (ours == theirs) | (abs(ours - theirs) <= bound) | np.isnan(size)
            right |= np.isinf(size) & np.isclose(ours, theirs, rtol=1e-5, atol=0)
            assert right.all(), list(zip(z[~right], found[~right], expected[~right], strict=True))[:3]


def test_log1p_and_expm1_keep_the_digits_of_a_tiny_number():
    z = dg.tensor([3e-20 - 4e-20j], dtype=dg.complex128)
    assert z.log1p().item() == z.expm1().item() == 3e-20 - 4e-20j


@DTYPES
def test_quotients_and_directions_survive_the_ends_of_the_range(dtype, device):
    limits = np.finfo(dtype)
    for size in float(limits.max) / 4.1, float(limits.tiny):
        z = dg.tensor([complex(3 * size, 4 * size)], dtype=dtype, device=device)
        assert (z / z.conj()).item() == pytest.approx((-7 + 24j) / 25)
        assert z.sgn().item() == pytest.approx(0.6 + 0.8j)
    assert (z / 0).isinf().all()


def test_whole_powers_are_exact_and_zero_has_powers():
    z = dg.tensor([1j, 0, -2], dtype=dg.complex128)
    assert (z**4).tolist() == [1, 0, 16]
    assert (z**0).tolist() == [1, 1, 1]
    assert (z ** (1.5 + 1j))[1] == 0


@pytest.mark.parametrize("name", ["abs", "angle", "sgn"])
def test_the_gradient_at_zero_is_zero_at_any_order(name):
    z = dg.zeros(2, dtype=dg.complex128, requires_grad=True)
    (first,) = dg.autograd.grad(getattr(z, name)().real.sum(), z, create_graph=True)
    (second,) = dg.autograd.grad(first.real.sum(), z)
    assert first.tolist() == second.tolist() == [0, 0]


@DTYPES
def test_long_strided_and_mixed_operands_agree_with_numpy(dtype, device):
    a, b = normal(70, 130, dtype=dtype), normal(130, 70, dtype=dtype, seed=1)
    x, y = dg.tensor(a, device=device), dg.tensor(b, device=device)
    for f in (
        lambda a, b: a * b.T + (2 - 1j),
        lambda a, b: a * a[:, :1] / b.T.real,
        lambda a, b: a.reshape(-1)[:1000] * 1j,
        lambda a, b: a.reshape(14, 650)[[1] * 20] / a.reshape(-1)[:20, None],
        lambda a, b: abs(a[::2]) - b[:, ::2].T.conj(),
        lambda a, b: a.sum(0) + b.mean(1) + a.sum() + b.T.cumsum(0)[-1],
    ):
        np.testing.assert_allclose(host(f(x, y)), f(a, b), rtol=1000 * np.finfo(dtype).eps)


@DTYPES
@pytest.mark.parametrize("sizes", [(1, 1, 1), (3, 0, 2), (2, 2, 300), (130, 300, 70), (1, 2500, 9), (7, 40, 900)])
def test_matrix_products_agree_with_numpy_in_every_layout(sizes, dtype, device):
    m, k, n = sizes
    a, b, bias = normal(m, k, dtype=dtype), normal(k, n, dtype=dtype, seed=1), normal(n, dtype=dtype)
    bound = 20 * np.finfo(dtype).eps * max(k, 1)
    for order in itertools.product("CF", "CF"):
        x, y = (dg.from_numpy(np.array(each, order=way)).to(device) for each, way in zip((a, b), order, strict=True))
        np.testing.assert_allclose(host(x @ y), a @ b, atol=bound)
        np.testing.assert_allclose(host(y.T @ x[0]), b.T @ a[0], atol=bound)
        biased = dg.nn.functional.linear(x, y.T, dg.tensor(bias, device=device))
        np.testing.assert_allclose(host(biased), a @ b + bias, atol=bound)


def test_a_zero_gradient_stops_at_an_infinite_factor(device):
    a = dg.ones(2, 2, dtype=dg.complex64, device=device, requires_grad=True)
    b = dg.tensor([[1j, float("inf")], [2, 3]], device=device)
    (a @ b)[:, 0].real.sum().backward()
    assert a.grad.tolist() == [[-1j, 2], [-1j, 2]]


def write_part(T, z, x):
    y = z.t() * 1
    earlier = y.real
    y.imag[1:].mul_(x[0, 0])
    y.real = y.real + y.imag
    return y * earlier


def write_complex_view(T, z, x):
    pairs = T.stack([x, x * 2], -1)
    earlier = pairs[1]
    T.view_as_complex(pairs)[:, 1:].mul_(z[0, 0])
    return T.view_as_complex(pairs) * T.view_as_complex(earlier)


def write_constant(T, z, x):
    y = z.new_zeros(3, 2).t()
    T.view_as_real(y)[..., 1] = x
    return y * z


@pytest.mark.parametrize(
    "f",
    [
        write_part,
        write_complex_view,
        write_constant,
        lambda T, z, x: T.complex(x, x[0].exp()) * T.polar(x.exp(), T.imag(z)) * T.real(z),
        lambda T, z, x: z.add(x, alpha=1j).addcmul(z, z, value=2j) ** (1 + 1j) + 2j**x,
        lambda T, z, x: x.cdouble().index_add(0, T.tensor([1, 1], device=x.device), z, alpha=2),
    ],
)
def test_first_and_second_derivatives_through_parts_are_pytorchs(f, device):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

    def run(T, device):
        leaves = [T.tensor(each, device=device, requires_grad=True) for each in (normal(2, 3), normal(2, 3).imag)]
        result = f(T, *leaves)
        first = T.autograd.grad((result * result * (1 + 2j)).real.sum(), leaves, create_graph=True)
        second = T.autograd.grad(sum(each.abs().square().sum() for each in first), leaves)
        return [host(each.resolve_conj()) for each in (result, *first, *second)]

    for ours, theirs in zip(run(dg, device), run(torch, "cpu"), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def test_promotion_is_pytorchs():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    names = ["bool", "uint8", "int64", "bfloat16", "float32", "float64", "complex64", "complex128"]

    def operands(T):
        return [T.ones(shape, dtype=getattr(T, name)) for name in names for shape in ((), (1,))] + [1j, 1.0]

    pairs = zip(*(itertools.product(operands(T)[:-2], operands(T)) for T in (dg, torch)), strict=True)
    for ours, theirs in pairs:
        assert f"torch.{dg.result_type(*ours).name}" == str(torch.result_type(*theirs)), theirs
    assert (dg.ones(1).half() * np.complex128(1j)).dtype is dg.float16.to_complex() is dg.cfloat
    assert dg.cdouble.to_real() is dg.float64 and dg.finfo(dg.cfloat) == dg.finfo(dg.float32)


def test_factories_make_complex_numbers(device):
    assert dg.linspace(0, 2j, 3, device=device).tolist() == [0, 1j, 2j]
    assert dg.logspace(0, 1j, 2, np.e, device=device).tolist() == pytest.approx([1, np.exp(1j)])
    assert dg.ones(2, device=device).cfloat().fill_(dg.tensor(1j)).tolist() == [1j, 1j]
    assert complex(dg.tensor(np.arange(5.0)[1:].view(complex), device=device)[1]) == 3 + 4j
    assert repr(dg.tensor([1 + 2j], dtype=dg.cdouble)) == "tensor([1.+2.j], dtype=dyngraph.complex128)"


@pytest.mark.parametrize(
    "call",
    [
        "dg.arange(1j)",
        "dg.linspace(0, 1j, 2, dtype=dg.float32)",
        "x.add(x, alpha=1j)",
        "x.masked_fill(x > 0, 1j)",
        "x.clamp(1j)",
        "x.imag",
        "z.abs_()",
        "z.sign()",
        "z // z",
        "int(z[0])",
        "x[z]",
        "z.topk(1)",
        "z.softmax(0)",
        "dg.nn.functional.leaky_relu(x, 1j)",
        "x.clone().requires_grad_().backward(z)",
    ],
)
def test_what_has_no_complex_meaning_says_so(call):
    with pytest.raises((RuntimeError, TypeError, IndexError), match=r"complex|imaginary"):
        eval(call, {"dg": dg, "x": dg.ones(2), "z": dg.tensor([1j, 2])})


def test_only_the_casts_that_a_program_asks_for_warn():
    x = dg.ones(2, requires_grad=True)
    for cast in lambda z: z.sum(dtype=dg.float32), lambda z: dg.tensor(z, dg.float32), dg.Tensor.long:
        with pytest.warns(UserWarning, match="imaginary"):
            cast(x * 1j)
    with warnings.catch_warnings(action="error"):
        (x * 1j).imag.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_a_cast_of_a_module_keeps_its_imaginary_parts():
    layer = dg.nn.Linear(2, 2).to(dg.complex64)
    assert layer.double().weight.dtype is dg.complex64
    assert layer.to(dg.complex128)(dg.ones(2, dtype=dg.complex128)).dtype is dg.complex128
