"""Kernels that stand for compositions, on shapes that reach their blocks, strips and rarer branches."""

import numpy as np
import pytest
from ops.samples import assert_same, gradients

import dyngraph as dg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def normal(*shape, seed=0):
    return np.random.RandomState(seed).standard_normal(shape)


def assert_agree(torch, call, *arrays, device="cpu"):
    def outcome(library, device):
        tensors = [library.tensor(each, device=device, requires_grad=each.dtype.kind == "f") for each in arrays]
        results = call(library.nn.functional, *tensors)
        results = list(results) if isinstance(results, tuple) else [results]
        return results + gradients(library, results, tensors)

    assert_same(outcome(dg, device), outcome(torch, "cpu"))


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "logcumsumexp", "cummax"])
@pytest.mark.parametrize("shape", [(7, 40, 1), (2, 9, 300)])
def test_scans_along_rows_and_columns(torch, name, shape):
    assert_agree(torch, lambda F, x: getattr(x, name)(1), normal(*shape))


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "amax", "amin"])
def test_scatters_over_several_strips_and_into_a_large_table(torch, reduce, include_self):
    index, source = np.random.RandomState(0).randint(5, size=(9, 300)), normal(9, 300, seed=1)

    def call(F, x, index, source):
        slices = x.index_reduce(0, index[:, 0], source, reduce.replace("sum", "mean"), include_self=include_self)
        return x.scatter_reduce(0, index, source, reduce, include_self=include_self), slices

    for rows in (6, 200):
        assert_agree(torch, call, normal(rows, 300), index, source)


LINES = {
    "floats": normal(3000).astype("float32"),
    "clusters": 1 + normal(3000).round() * 1e-3 + normal(3000, seed=1).round(1) * 1e-13 + (normal(3000) > 3) * 1e200,
    "few values": np.where(normal(3000) > 2, np.nan, normal(3000, seed=1).round()),
    "all bits": np.random.RandomState(0).randint(-(2**63), 2**63, 3000, "int64"),
    "equal": np.zeros(3000, "int32"),
    "descending": -np.arange(3000.0),
}


@pytest.mark.parametrize("length", [65, 100, 3000])
@pytest.mark.parametrize("name", LINES)
def test_sorting_and_selection_keep_the_stable_order(name, length):
    line = LINES[name][:length]
    x, order = dg.tensor(line), line.argsort(stable=True).tolist()
    assert x.argsort().tolist() == order
    for k in (1, 4, 16, 17, 64):
        assert x.topk(k, largest=False).indices.tolist() == order[:k]
    for k in (1, length // 3, length):
        assert x.kthvalue(k).indices.item() == order[k - 1]
    for side in ("left", "right"):
        assert dg.searchsorted(x[order], x, side=side).tolist() == line[order].searchsorted(line, side).tolist()


@pytest.mark.parametrize("spread", [1, 10**9])
def test_unique_by_counting_and_by_sorting(spread):
    values = np.random.RandomState(0).randint(-50, 50, (40, 40)) * 3 * spread
    found = dg.tensor(values).unique(return_inverse=True, return_counts=True)
    for ours, right in zip(found, np.unique(values, return_inverse=True, return_counts=True), strict=True):
        np.testing.assert_array_equal(ours.numpy(), right)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode, sizes", [("bilinear", (5, 4)), ("bicubic", (5, 4)), ("nearest", (5, 4, 3))])
def test_a_grid_of_several_blocks(torch, mode, sizes, padding):
    grid = normal(2, *[1] * (len(sizes) - 1), 150, len(sizes), seed=1)
    assert_agree(torch, lambda F, x, grid: F.grid_sample(x, grid, mode, padding, False), normal(2, 3, *sizes), grid)


@pytest.mark.parametrize("size", [(4, 23), (31, 2)])
@pytest.mark.parametrize("mode, antialias", [("nearest", False), ("bilinear", True), ("bicubic", False)])
def test_resizing_rows_of_any_width(torch, mode, antialias, size, device):
    image = normal(1, 3, 9, 37)
    assert_agree(torch, lambda F, x: F.interpolate(x, size, mode=mode, antialias=antialias), image, device=device)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_padding_and_cutting_at_once(torch, mode, device):
    assert_agree(torch, lambda F, x: F.pad(x, (3, -1, 2, 2, -1, 1), mode), normal(1, 2, 4, 3, 5), device=device)


def test_patches_that_lie_in_the_padding(torch, device):
    window = {"kernel_size": (2, 3), "dilation": (1, 2), "padding": (3, 7), "stride": (2, 3)}

    def call(F, x):
        columns = F.unfold(x, **window)
        return columns, F.fold(columns, (4, 2), **window)

    assert_agree(torch, call, normal(2, 2, 4, 2), device=device)


def test_many_bags_are_one_product(torch):
    index = np.random.RandomState(0).randint(50, size=(300, 20))
    assert_agree(torch, lambda F, table, index: F.embedding_bag(index, table, padding_idx=3), normal(50, 16), index)
    with pytest.raises(IndexError, match="embedding_bag: index 50"):
        dg.nn.functional.embedding_bag(dg.tensor(index + 1), dg.ones(50, 16))


@pytest.mark.parametrize("turns", [1, 3])
def test_a_large_rotation(turns, device):
    image = normal(2, 70, 90)
    np.testing.assert_array_equal(
        dg.tensor(image, device=device).rot90(turns, (1, 2)).cpu(), np.rot90(image, turns, (1, 2))
    )


def test_one_hot_of_many_samples_and_few_classes():
    classes = dg.arange(3000).view(2, -1) % 5
    assert dg.nn.functional.one_hot(classes).equal(classes.unsqueeze(-1).eq(dg.arange(5)).long())
    with pytest.raises(RuntimeError, match="one_hot: index 4"):
        dg.nn.functional.one_hot(classes, 4)


@pytest.mark.parametrize("shape", [(1500, 3), (700, 3, 3), (5, 41, 2, 5), (90, 13), (30, 7, 2, 3), (9, 130, 12)])
def test_short_rows_are_read_and_written_across(shape):
    values = normal(*shape[:-1], shape[-1] + 2)
    gapped = dg.tensor(values)[..., 1:-1]
    np.testing.assert_array_equal((gapped - gapped[..., :1]).numpy(), values[..., 1:-1] - values[..., 1:2])
    np.testing.assert_array_equal(gapped.mT.float().numpy(), values[..., 1:-1].swapaxes(-1, -2).astype("float32"))
    target = dg.zeros(values.shape, dtype="float32")
    target[..., 1:-1] = gapped
    values[..., [0, -1]] = 0
    np.testing.assert_array_equal(target.numpy(), values.astype("float32"))


@pytest.mark.parametrize("width", [4, 5, 13, 32, 33])
def test_short_rows_are_gathered_and_scattered(torch, width):
    index = np.random.RandomState(0).randint(9, size=40)
    assert_agree(torch, lambda F, x, index: x[index], normal(9, width).astype("float32"), index)


@pytest.mark.parametrize("upper", [False, True])
def test_the_gradient_of_a_large_cholesky_factor_goes_by_bands(torch, upper, device):
    root, weights = normal(2, 130, 130), normal(2, 130, 130, seed=1)

    def outcome(library, device):
        A = library.tensor(root @ root.swapaxes(1, 2) / 130 + np.eye(130), device=device, requires_grad=True)
        loss = (library.linalg.cholesky(A, upper=upper) * library.tensor(weights, device=device)).sum()
        (slope,) = library.autograd.grad(loss, A, create_graph=True)
        return [slope, *library.autograd.grad(slope.square().sum(), A)]

    assert_same(outcome(dg, device), outcome(torch, "cpu"))


def test_the_bands_of_a_cholesky_gradient_take_a_batch_and_a_tangent():
    root, weights = dg.tensor(normal(130, 130)), dg.tensor(normal(2, 130, 130, seed=1))
    A, direction = root @ root.T / 130 + dg.eye(130), root + root.T
    slope = dg.func.grad(lambda A, w: (dg.linalg.cholesky(A) * w).sum())
    dg.testing.assert_close(dg.vmap(slope, (None, 0))(A, weights)[1], slope(A, weights[1]))
    tangent = dg.func.jvp(lambda A: slope(A, weights[0]), (A,), (direction,))[1]
    difference = (slope(A + 1e-6 * direction, weights[0]) - slope(A - 1e-6 * direction, weights[0])) / 2e-6
    dg.testing.assert_close(tangent, difference, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
def test_the_recorded_gradients_of_an_activation_differentiate_to_any_order(torch, name, device):
    def outcome(library, device):
        x = library.tensor(np.linspace(-2, 2, 9), device=device, requires_grad=True)
        found = [getattr(library, name)(x) * x]
        for _ in range(5):
            found += library.autograd.grad((found[-1] * x).sum(), x, create_graph=True)
        return [*found, *library.autograd.grad(found[-1].sum(), x)]

    assert_same(outcome(dg, device), outcome(torch, "cpu"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("left, right", [((2, 1, 37, 35), (3, 70, 35)), ((300, 2), (1, 2))])
def test_distances_over_several_panels_and_chains(torch, left, right, p, dtype):
    def call(F, a, b):
        cdist = dg.cdist if isinstance(a, dg.Tensor) else torch.cdist
        pairs = (a, b), (b.mT.contiguous().mT, a), (a, a)
        return tuple(cdist(*pair, p, "donot_use_mm_for_euclid_dist") for pair in pairs)

    assert_agree(torch, call, normal(*left).astype(dtype), normal(*right, seed=1).astype(dtype))


@pytest.mark.parametrize("dtype, exponent", [("float32", 100), ("float32", -140), ("float64", 900), ("float64", -1060)])
def test_distances_whose_squares_leave_the_range(dtype, exponent):
    a = dg.tensor(np.ldexp([[3.0, 4], [0, 0]], exponent).astype(dtype), requires_grad=True)
    found = dg.cdist(a, a.new_zeros(1, 2))
    assert found.tolist() == [[5 * 2.0**exponent], [0]]
    for g in (1, 2.0**-60):
        (slopes,) = dg.autograd.grad(found.sum() * g, a, retain_graph=True)
        np.testing.assert_allclose(slopes.numpy() / g, [[0.6, 0.8], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize("mode", ["use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"])
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_an_unused_distance_sends_back_no_nan(p, mode):
    a, b = dg.tensor([[1.0, 3]]).double().requires_grad_(), dg.tensor([[1.0, 1], [np.nan, 0], [np.inf, 0]]).double()
    found = dg.cdist(a, b, p, mode)
    assert found[0, 1].isnan() and dg.autograd.grad(found[0, 0], a)[0].tolist() == [[0, 1]]


def test_the_pairs_of_many_rows_go_in_blocks(torch):
    assert_agree(torch, lambda F, x: F.pdist(x), normal(800, 2))


def test_the_largest_differences_share_a_gradient():
    a = dg.tensor([[2.0, -2, 1]], requires_grad=True)
    assert dg.autograd.grad(dg.cdist(a, dg.zeros(1, 3), np.inf).sum(), a)[0].tolist() == [[0.5, -0.5, 0]]


def test_the_covariances_of_many_rows(torch, device):
    assert_agree(torch, lambda F, x: (x.cov(), x.corrcoef()), normal(130, 9), device=device)
    x = dg.tensor(np.where(np.arange(130)[:, None] == 5, np.nan, normal(130, 9)), requires_grad=True)
    assert dg.autograd.grad(x.cov()[0, 1], x)[0].isfinite().all()


@pytest.mark.parametrize("name", ["tril_indices", "triu_indices"])
def test_the_places_of_triangles(name, device):
    cases = [(rows, columns, offset) for rows in (0, 2, 5) for columns in (0, 3) for offset in range(-6, 5)]
    for rows, columns, offset in [*cases, (300, 200, -7)]:
        found = getattr(dg, name)(rows, columns, offset, device=device)
        np.testing.assert_array_equal(found.cpu(), getattr(np, name)(rows, offset, columns))


@pytest.mark.parametrize("length", [1, 7, 8, 9, 100])
def test_the_first_extreme_of_integers(length):
    lines = np.random.RandomState(0).randint(-4, 4, (200, length)) << 61
    assert dg.tensor(lines).argmax(1).tolist() == lines.argmax(1).tolist()
    assert dg.tensor(lines).argmin(1).tolist() == lines.argmin(1).tolist()
    assert dg.tensor(lines >> 60 | 1).prod(1).tolist() == (lines >> 60 | 1).prod(1).tolist()


def test_powers_in_several_slabs():
    assert dg.logspace(-3, 3, 200_001).equal((10 ** dg.linspace(-3, 3, 200_001, dtype=dg.float64)).float())


def test_frexp_of_every_kind_of_float(device):
    values = np.array([0, -0.0, 1e-45, -3e-39, 2.0**-126, 0.75, -1, 3e38, np.inf, np.nan], "float32")
    for ours, right in zip(dg.tensor(values, device=device).frexp(), np.frexp(values), strict=True):
        np.testing.assert_array_equal(ours.cpu(), right)


def test_group_norm_of_many_short_rows(torch, device):
    assert_agree(
        torch, lambda F, x, *affine: F.group_norm(x, 2, *affine), normal(8, 4, 3), *normal(2, 4), device=device
    )


def test_a_repeated_tensor_is_no_view():
    assert dg.ones(2, requires_grad=True).repeat(2, 3)._base is dg.ones(1).repeat(4)._base is None
