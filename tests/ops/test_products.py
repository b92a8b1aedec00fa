"""What the operation table cannot say about einsum, cdist and the other composed products."""

import math

import numpy as np
import pytest
from ops.samples import assert_same, gradients, host

import dyngraph as dg
from dyngraph._core.ops.matmul.einsum import _plan


def random_equation(random):
    sizes = dict(zip("abcAB", random.choice([0, 1, 2, 3, 4], 5, p=[0.03, 0.17, 0.3, 0.3, 0.2]), strict=True))
    terms, shapes = [], []
    for _ in range(random.randint(1, 5)):
        labels = list(random.choice(list(sizes), random.randint(4)))
        own = {label: size if random.rand() > 0.1 else 1 for label, size in sizes.items()}
        shape = [own[label] for label in labels]
        if random.rand() < 0.3:
            place = random.randint(len(labels) + 1)
            labels.insert(place, "...")
            shape[place:place] = [2, random.choice([1, 3])][random.randint(3) :]
        terms.append("".join(labels))
        shapes.append(shape)
    used = sorted({label for label in [*sizes, "..."] if label in "".join(terms)})
    output = "".join(random.permutation(used)[: random.randint(len(used) + 1)])
    return ", ".join(terms) + (f" -> {output}" if random.rand() < 0.7 else ""), shapes


@pytest.mark.slow
def test_random_equations_give_what_pytorch_gives():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    random = np.random.RandomState(0)
    for _ in range(400):
        equation, shapes = random_equation(random)
        arrays, outcomes = [random.standard_normal(shape) for shape in shapes], []
        for library in (dg, torch):
            leaves = [library.tensor(np.array(array), requires_grad=True) for array in arrays]
            result = library.einsum(equation, *leaves)
            outcomes.append([result, *gradients(library, [result], leaves)])
        assert_same(*outcomes, f"{equation} {shapes}")


def test_einsum_takes_a_list_of_operands_and_lists_of_labels():
    a, b = dg.arange(6).reshape(2, 3), dg.arange(12).reshape(3, 4)
    assert dg.equal(dg.einsum("ij,jk", [a, b]), a @ b)
    assert dg.equal(dg.einsum(a, [..., 1], b, [1, 2]), a @ b)
    assert dg.equal(dg.einsum(a, [0, 1], b, [1, 30], [30, 0]), (a @ b).T)


def test_einsum_takes_the_small_products_first():
    _, products, _ = _plan("ij,kl,jk,l->i", ((50, 50), (50, 50), (50, 50), (50,)))
    assert [product.shape for product in products] == [[50]] * 3


def test_cdist_of_a_set_with_itself_has_a_zero_diagonal_and_the_gradient_of_the_rest(device):
    values = np.random.RandomState(0).standard_normal((30, 5)).astype("float32") + 100
    differences = values[:, None].astype("float64") - values
    distances = np.linalg.norm(differences, axis=-1)
    slope = 2 * (differences / (distances + np.eye(30))[..., None]).sum(1)
    for mode in ("use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"):
        x = dg.tensor(values, device=device, requires_grad=True)
        found = dg.cdist(x, x, compute_mode=mode)
        np.testing.assert_allclose(host(found), distances, rtol=1e-6)
        np.testing.assert_allclose(host(dg.autograd.grad(found.sum(), x)[0]), slope, atol=1e-4)


@pytest.mark.parametrize("p", [0.5, 1, 1.5, 2, 3, math.inf])
def test_a_zero_distance_has_a_zero_gradient_and_a_finite_second(p):
    a, b = dg.ones(1, 3, requires_grad=True), dg.tensor([[1.0, 1, 1]])
    (first,) = dg.autograd.grad(dg.cdist(a, b, p), a, create_graph=True)
    assert not first.any() and dg.autograd.grad(first.sum(), a)[0].isfinite().all()


def test_cdist_in_blocks_is_cdist_at_once(monkeypatch):
    a, b = dg.arange(21.0).reshape(7, 3).sin(), dg.arange(12.0).reshape(4, 3).cos()
    whole = dg.cdist(a, b, 1)
    monkeypatch.setattr("dyngraph._core.ops.reduce.distances.MOST_DIFFERENCES", 30)
    assert dg.equal(dg.cdist(a, b, 1), whole)


@pytest.mark.parametrize("dtype", [dg.float32, dg.float16], ids=str)
@pytest.mark.parametrize("batches", [(1, 3), (3, 1), (1, 1)], ids=str)
def test_one_matrix_serves_a_whole_batch(device, batches, dtype):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, (batch, rows, 4)) for batch, rows in zip(batches, (2, 5), strict=True))
    x, y = (dg.tensor(each, dtype=dtype, device=device).expand(3, -1, -1) for each in (a, b))
    start = dg.ones(3, 2, 5, dtype=dtype, device=device, requires_grad=True)
    np.testing.assert_array_equal(host(x @ y.mT), np.broadcast_to(a @ b.mT, (3, 2, 5)))
    # The second product's gradient is added to the first one's by the kernel.
    (grad,) = dg.autograd.grad((x.mT @ start).sum() + (x.mT @ start).sum() + (start @ y).sum(), start)
    np.testing.assert_array_equal(host(grad), np.broadcast_to(2 * a.sum(2)[..., None] + b.sum(2)[:, None], (3, 2, 5)))


def test_a_beta_of_zero_ignores_nan():
    assert dg.addmm(dg.full((2, 2), math.nan), dg.eye(2), dg.eye(2), beta=0).tolist() == [[1, 0], [0, 1]]


def test_nansum_and_nanmean_skip_nan_in_both_directions():
    x = dg.tensor([[3e38, math.nan, 3e38], [math.nan] * 3], requires_grad=True)
    assert x.nansum(0).tolist() == x[0].nan_to_num().tolist()
    np.testing.assert_allclose(host(x.nanmean(1)), [3e38, math.nan])
    x.nanmean(1).nansum().backward()
    assert x.grad.tolist() == [[0.5, 0, 0.5], [0, 0, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: dg.einsum("ij,jk", x), "is for 2 operands, got 1"),
        (lambda x: dg.einsum("ijk", x), "'ijk' does not fit operand 0"),
        (lambda x: dg.einsum("i", x), "'i' does not fit operand 0"),
        (lambda x: dg.einsum("i.j", x), "must be letters"),
        (lambda x: dg.einsum("ij->ii", x), "'i' must be once"),
        (lambda x: dg.einsum("ij->k", x), "'k' must be once"),
        (lambda x: dg.einsum("ii", x[:1]), "sizes for 'i' differ"),
        (lambda x: dg.einsum("ij,jk", x, x), r"sizes for 'j' differ in shapes \[\(2, 3\), \(2, 3\)\]"),
        (lambda x: dg.tensordot(x, x, 1), "tensordot: dimensions"),
        (lambda x: dg.inner(x, x[:, :1]), "inner: dimensions"),
        (lambda x: dg.cross(x[[0, 0, 0]], x[[0, 0, 1]]), "cross: without dim="),
        (lambda x: dg.addmm(x[None], x, dg.eye(3)), "addmm: an input of shape"),
        (lambda x: dg.cdist(x, x.T), "cdist: expected rows of one length"),
        (lambda x: dg.cdist(x, x, -1), "cdist: p must not be negative"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(dg.ones(2, 3))
