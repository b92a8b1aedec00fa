"""Each kernel against the CPU's, at sizes around the edges of its warps, blocks, tiles and chunks."""

import textwrap

import pytest
from cuda_comparison import TOLERANCES, check, normal, whole

import dyngraph as dg
from dyngraph.nn import functional as F

pytestmark = pytest.mark.usefixtures("cuda")

LENGTHS = [1, 2, 31, 33, 129, 257, 513, 2049]


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("length", [0, 1, 3, 4, 5, 127, 1023, 1025, 1029])
def test_pointwise_kernels_give_the_same_bits(length, dtype):
    a, b = normal(length + 1, dtype=dtype), normal(2, length, dtype=dtype)
    check(lambda a, b: (a[:-1] * b[0] + 0.3).abs().rsqrt(), a, b, exact=True)
    # In float64 the transcendental functions are each platform's own.
    check(lambda a, b: (a[:-1] * b[0] + 0.3).tanh(), a, b, exact=dtype is not dg.float64)
    check(lambda a, b: (a[1:] / b[1]).sigmoid(), a, b, exact=dtype is not dg.float64)


def test_integers_wrap_around_alike():
    x = dg.tensor([-(2**63), 2**63 - 1, 2**32, -3, 3**39])
    check(lambda x: (x + x, x * x, -x, x.abs(), x**3, x // -1, x.sum(), x.prod(), x.cumsum(0), x @ x), x)


def test_subnormal_numbers_are_kept():
    check(lambda x: x * 0.5 + x, dg.tensor([1e-40, -3e-39, 1.2e-38, 1e-45]), exact=True)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_packs_follow_broadcasts_slices_and_casts(dtype):
    x, row, column = normal(3, 5, 12, dtype=dtype), normal(12, dtype=dtype), normal(5, 1, dtype=dtype)

    def mixed(x, row, column):
        parts = x[..., 4:], x[..., 1:9], x[:, 1:, :6], x.transpose(0, 1)
        results = x * row, x + column, x + row.float(), x * row[0].double(), x > row, dg.where(row > 0, x, column)
        return tuple(each.detach() for each in (*results, *(part * 3 for part in parts), *map(dg.clone, parts)))

    check(mixed, x, row, column, exact=True)


def test_a_sum_does_not_depend_on_alignment():
    x = normal(5001).cuda()
    for function in (
        dg.sum,
        lambda x: x.view(50, 100).sum(0),
        lambda x: x.softmax(0),
        lambda x: F.layer_norm(x, (5000,)),
    ):
        assert function(x[1:]).equal(function(x[1:].clone()))


def test_pointwise_kernels_take_any_strides():
    check(lambda a, b: a.permute(*range(8)[::-1])[..., ::2] * b, normal(3, 2, 2, 3, 2, 2, 2, 3), normal(3, 1, 1, 2))


@pytest.mark.parametrize("source", ["bool", "uint8", "int8", "int16", "int32", "int64", *TOLERANCES], ids=str)
def test_every_cast_gives_the_same_bits(source):
    values = dg.tensor([0, 1, -1, 0.5, -2.7, 255, 257, 65504, 1e5, 2**24 + 1, 2**40 + 1, 1e-7], dtype=dg.float64)
    targets = [dg.bool, dg.uint8, dg.int8, dg.int16, dg.int32, dg.int64, *TOLERANCES]
    check(lambda x: tuple(x.to(target) for target in targets), values.to(source), exact=True)


@pytest.mark.parametrize("shape", [(15, 16), (16, 16), (33, 31), (3, 65, 17), (2, 17, 3, 40)])
@pytest.mark.parametrize("dtype", [dg.float32, dg.float64, dg.int64, dg.float16], ids=str)
def test_transposed_copies(shape, dtype):
    x = (normal(*shape) * 100).to(dtype)
    check(lambda x: x.transpose(-1, min(1, x.ndim - 2)).contiguous(), x, exact=True)
    check(lambda x: x.transpose(0, -1).expand(2, *x.transpose(0, -1).shape).clone().detach(), x, exact=True)


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        *[((length,), 0) for length in (1, 5, 1025, 16384, 16385, 50000)],
        *[((3, 16385), 1), ((513, 3), 0), ((1100, 33), 0), ((300, 5), 1), ((5, 300), 0)],
        *[((7, 5, 131), (0, 2)), ((7, 131, 5), 1), ((2, 3, 4, 5), (1, 3)), ((0, 3), 1), ((4, 1), 1)],
        *[((9000, 8), 0), ((2, 40000), 1), ((70, 1030), 0), ((6, 3, 8), (0, 2)), ((9, 2, 3, 4), (0, 2))],
    ],
)
def test_reductions(shape, dims):
    x = normal(*shape)
    check(lambda x: (x.sum(dims), x.mean(dims), x.norm(dim=dims), x.norm(1, dims), x.amax(dims), x.amin(dims)), x)
    check(lambda x: (x.sum(dims), x.amax(dims), (x > 0).all(dims), (x > 8).any(dims)), whole(10, *shape))
    check(lambda x: x.transpose(0, -1).contiguous().transpose(0, -1).sum(dims), x.double())


def test_a_product_over_several_chunks():
    check(lambda x: x.detach().prod(1), 1 + normal(2, 17000, dtype=dg.float64) / 1000)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", [dg.float32, dg.int64], ids=str)
def test_sorting_and_extremes_break_ties_alike(length, dtype):
    x = whole(length // 3 + 2, 3, length).to(dtype)
    if dtype is dg.float32:
        x[1, length // 2 :: 7] = float("nan")
    check(
        lambda x: (*x.sort(stable=True), *x.sort(descending=True, stable=True), x.argmax(1), x.argmin(1)), x, exact=True
    )
    check(lambda x: tuple(dg.searchsorted(x.sort().values, x, right=right) for right in (False, True)), x)


@pytest.mark.parametrize("length", [*LENGTHS, 512, 512 * 512 + 3])
def test_running_sums(length):
    rows = 3 if length < 10000 else 1
    check(lambda x: x.cumsum(1), whole(2**40, rows, length))
    check(lambda x: x.cumsum(1), normal(rows, length))


@pytest.mark.parametrize("length", [*LENGTHS, 8192, 8203])
@pytest.mark.parametrize("dtype", [dg.float32, dg.float64, dg.bfloat16], ids=str)
def test_softmax_and_cross_entropy(length, dtype):
    x, targets = normal(5, length, dtype=dtype) * 5, whole(length, 5)
    x[0, 1::2] = -float("inf")
    targets[0], targets[3] = 0, -100
    check(lambda x: x.softmax(1), x)
    check(lambda x: x.log_softmax(1), x)
    check(lambda x, targets: F.cross_entropy(x, targets, reduction="none"), x, targets)


@pytest.mark.parametrize("shape", [(1, 1), (3, 33), (63, 5), (65, 129), (130, 7), (2, 2049), (3, 8192), (2, 8195)])
def test_layer_norm(shape):
    length = shape[1]
    check(lambda x, w, b: F.layer_norm(x, (length,), w, b), normal(*shape), normal(length), normal(length) + 1)


@pytest.mark.parametrize("shape", [(3, 1), (33, 3), (5, 4, 7), (3, 2, 31, 33), (200, 2, 7, 7), (3, 2, 64, 64)])
def test_batch_norm(shape):
    def normalize(x, weight, bias):
        mean, variance = dg.zeros_like(weight), dg.ones_like(weight)
        return F.batch_norm(x, mean, variance, weight, bias, training=True), mean, variance

    check(normalize, normal(*shape), normal(shape[1]), normal(shape[1]) + 1)


@pytest.mark.parametrize("count", [0, 1, 33, 257, 1030])
def test_scattered_sums_give_the_same_bits(count):
    check(lambda table, index: F.embedding(index, table), normal(7, 5), whole(7, count), exact=True)
    check(lambda table, index: table.index_select(1, index), normal(2, 7, 3), whole(7, count), exact=True)
    for dim in range(3):
        shape = [2, 2, 2]
        shape[dim] = count
        check(lambda table, index, dim=dim: table.gather(dim, index), normal(2, 2, 2), whole(2, *shape), exact=True)


@pytest.mark.parametrize("dtype", [dg.bool, dg.int16, dg.int32, dg.int64], ids=str)
def test_gathers_of_each_width(dtype):
    check(lambda table, index: table[index - 4], whole(3, 9, 3).to(dtype), whole(9, 40))


PRODUCTS = {
    "plain": (lambda a, b: a @ b, (5, 7), (7, 3)),
    "transposed": (lambda a, b: a.t() @ b.t(), (7, 5), (3, 7)),
    "padded rows": (lambda a, b: a[:, 1:8] @ b[1:, :3], (5, 9), (8, 4)),
    "no unit stride": (lambda a, b: a[::2, ::2] @ b[:, ::3], (5, 7), (4, 7)),
    "expanded": (lambda a, b: a.expand(5, 7) @ b.expand(7, 3), (1, 7), (7, 1)),
    "outer": (lambda a, b: a[:, ::2] @ b[::2], (5, 2), (2, 3)),
    "vectors": (lambda a, b: a[::2] @ b[1::2], (13,), (14,)),
    "matrix and vector": (lambda a, b: a @ b[::2], (5, 7), (13,)),
    "one row and column": (lambda a, b: a.t()[:1] @ b[:, :1], (7, 5), (7, 3)),
    "batched": (lambda a, b: a @ b.transpose(1, 2), (4, 5, 7), (4, 3, 7)),
    "broadcast batches": (lambda a, b: a @ b, (2, 1, 5, 7), (3, 7, 2)),
    "one matrix for a batch": (lambda a, b: a.expand(4, 5, 7).bmm(b), (1, 5, 7), (4, 7, 3)),
    "heads": (lambda a, b: a.transpose(1, 2) @ b.permute(0, 2, 3, 1), (2, 5, 3, 4), (2, 5, 3, 4)),
    "no depth": (lambda a, b: a @ b, (5, 0), (0, 3)),
    "no rows": (lambda a, b: a @ b, (0, 5), (5, 3)),
    "bias": (lambda a, b: F.linear(a, b, b[:, 0]), (2, 5, 7), (3, 7)),
    "shared weight": (lambda a, b: F.linear(F.linear(a, b), b), (5, 7), (7, 7)),
}


@pytest.mark.parametrize("dtype", [*TOLERANCES, dg.int64], ids=str)
@pytest.mark.parametrize("case", PRODUCTS.values(), ids=PRODUCTS)
def test_products(case, dtype):
    function, *shapes = case
    check(function, *((normal(*shape) * 3).to(dtype) for shape in shapes))


def test_a_batch_may_be_longer_than_a_grid_is_deep():
    check(lambda a, b: a @ b, normal(70_000, 2, 3), normal(70_000, 3, 2))


@pytest.mark.parametrize("dtype", [dg.float16, dg.bfloat16], ids=str)
def test_halves_accumulate_in_float32(dtype):
    x = dg.ones(8192, dtype=dtype, device="cuda")
    table = dg.zeros(1, 1, dtype=dtype, device="cuda", requires_grad=True)
    F.embedding(x.long() - 1, table).sum().backward()
    totals = [x.sum(), x.cumsum(0)[-1], x @ x, (x[None] @ x[:, None]), F.conv1d(x[None], x[None, None]), table.grad]
    assert [total.item() for total in totals] == [8192] * 6
    assert x.mean().item() == F.avg_pool1d(x[None], 8192).item() == 8192 * x.softmax(0)[0].item() == 1


def test_tf32_is_off_until_asked_for():
    if dg.cuda.get_device_properties().major < 8:
        pytest.skip("the device has no TF32")
    x, eye = dg.full((256, 256), 1 + 2**-12, device="cuda"), dg.eye(256, device="cuda")

    def products():
        results = [x @ eye, F.conv1d(x, eye[..., None]), x.double() @ eye.double()]
        return [result[0, 0].item() for result in results]

    assert products() == [1 + 2**-12] * 3
    dg.cuda.set_allow_tf32(True)
    try:
        assert products() == [1, 1, 1 + 2**-12]
    finally:
        dg.cuda.set_allow_tf32(False)


def test_a_script_asks_for_tf32_in_products_and_in_convolutions_apart(python):
    if dg.cuda.get_device_properties().major < 8:
        pytest.skip("the device has no TF32")
    script = """
        import torch

        x, eye = torch.full((256, 256), 1 + 2**-12, device="cuda"), torch.eye(256, device="cuda")

        def show():
            results = torch.nn.functional.linear(x, eye, eye[1]), torch.conv1d(x, eye[..., None])
            print("".join(str(int(result[0, 0].item() == 1)) for result in results))

        show()
        torch.set_float32_matmul_precision("high")
        show()
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = False, True
        show()
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            show()
        print(torch.backends.cudnn.allow_tf32, torch.backends.cudnn.conv.fp32_precision)
        torch.backends.cudnn.conv.fp32_precision = "ieee"
        print(torch.backends.cudnn.allow_tf32)
    """
    launcher = "import runpy; runpy.run_module('dyngraph', run_name='__main__')"
    printed = python(launcher, "run", "-c", textwrap.dedent(script))
    assert printed.split() == ["00", "10", "01", "00", "True", "tf32", "False"]


@pytest.mark.parametrize(
    ("shape", "filters", "options"),
    [
        ((2, 3, 17), (4, 3, 5), {"stride": 3, "padding": 4}),
        ((3, 4, 9, 7), (6, 2, 3, 2), {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 3), "groups": 2}),
        ((1, 5, 6, 6), (5, 1, 3, 3), {"groups": 5, "padding": "same"}),
        ((2, 3, 5, 5), (1, 3, 1, 1), {"stride": 2}),
        ((2, 2, 4, 5, 6), (3, 2, 2, 3, 2), {"stride": (1, 2, 3), "padding": 1}),
        ((0, 2, 4, 4), (3, 2, 3, 3), {}),
        ((3, 2, 23, 21), (6, 1, 3, 3), {"groups": 2, "stride": (2, 1), "padding": 1}),
        ((5, 2, 250), (2, 1, 4), {"groups": 2, "dilation": 2}),
        ((2, 10, 5, 6), (8, 5, 2, 2), {"groups": 2}),
    ],
)
@pytest.mark.parametrize("dtype", [dg.float32, dg.float64, dg.float16], ids=str)
def test_convolutions(shape, filters, options, dtype):
    convolve = getattr(F, f"conv{len(shape) - 2}d")
    check(
        lambda *inputs: convolve(*inputs, **options), *(normal(*s, dtype=dtype) for s in (shape, filters, filters[:1]))
    )


@pytest.mark.slow
def test_a_convolution_goes_in_bounded_chunks():
    x, weight = normal(3, 2, 150, 150, dtype=dg.float64), normal(2, 2, 13, 13, dtype=dg.float64)
    unfolded = 3 * 2 * 13 * 13 * 138 * 138 * 8
    dg.cuda.reset_peak_memory_stats()
    check(lambda x, weight, bias: F.conv2d(x, weight, bias), x, weight, normal(2, dtype=dg.float64))
    assert dg.cuda.max_memory_allocated() - dg.cuda.memory_allocated() < 140e6 < unfolded


POOLINGS = {
    "max": lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
    "dilated max": lambda x: F.max_pool2d(x, (2, 3), 1, dilation=2, return_indices=True),
    "max in 3d": lambda x: F.max_pool3d(x, 2),
    "average": lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
    "average without padding": lambda x: F.avg_pool2d(x, (4, 3), (1, 4), 1, count_include_pad=False),
    "average with a divisor": lambda x: F.avg_pool3d(x, 2, 1, divisor_override=3),
    "adaptive average": lambda x: F.adaptive_avg_pool2d(x, (4, 17)),
    "adaptive max": lambda x: F.adaptive_max_pool2d(x, (5, 3), return_indices=True),
}


@pytest.mark.parametrize("pool", POOLINGS.values(), ids=POOLINGS)
@pytest.mark.parametrize("dtype", [dg.float32, dg.bfloat16], ids=str)
def test_pooling(pool, dtype):
    check(pool, whole(9, 2, 3, 11, 13).to(dtype))


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("length", [1, 2, 3, 5, 1023, 1026])
def test_draws_give_the_same_bits(length, dtype):
    def draw(x):
        fills = [dg.rand_like, dg.randn_like, dg.Tensor.exponential_, dg.nn.init.trunc_normal_]
        integers = [dg.randint(-3, high, x.shape, device=x.device) for high in (4, 2**62 + 2**61)]
        return (
            F.dropout(x, 0.3),
            *(fill(dg.empty_like(x)) for fill in fills),
            *integers,
            dg.randperm(length, device=x.device),
        )

    check(draw, normal(length, dtype=dtype), exact=True)


@pytest.mark.parametrize("count", [47, 48, 49, 200])
@pytest.mark.parametrize(("name", "options"), [("Adam", {}), ("SGD", {"momentum": 0.9})])
def test_a_step_over_many_parameters_gives_the_same_bits(count, name, options):
    def step(*parameters):
        optimizer = getattr(dg.optim, name)(parameters, lr=0.1, **options)
        for _ in range(2):
            for parameter in parameters:
                parameter.grad = parameter.detach() + 1
            optimizer.step()
        return tuple(parameter.detach() for parameter in parameters)

    sizes = [0, 4095, 4096, 4097, 9000, *range(1, count)]
    dtypes = [dg.float64 if count > 100 and i % 3 == 0 else dg.float32 for i in range(count + 1)]
    check(step, *(normal(size, dtype=dtype) for size, dtype in zip(sizes, dtypes, strict=False)), exact=True)


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("function", [dg.linalg.inv, dg.linalg.cholesky, lambda A: dg.linalg.solve(A, A)])
def test_a_failed_factorization_raises_at_once(function, batch):
    A = dg.eye(4, device="cuda").repeat(*batch, 1, 1)
    A.view(-1)[-1] = 0
    with pytest.raises(dg.linalg.LinAlgError, match=r"singular|not positive"):
        function(A)


def test_a_step_takes_few_launches(machine):
    parameters = [dg.ones(3, device="cuda", requires_grad=True) for _ in range(96)]
    for parameter in parameters:
        parameter.grad = dg.ones_like(parameter)
    optimizer = dg.optim.Adam(parameters)
    optimizer.step()
    before = machine.counts["launches"]
    optimizer.step()
    assert machine.counts["launches"] - before == 2


@pytest.mark.slow
def test_more_than_two_to_the_31_elements():
    count = 2**31 + 4096
    if dg.cuda.mem_get_info()[0] < 2 * count:
        pytest.skip("needs 4 GiB of free device memory")
    x = dg.ones(count, dtype=dg.uint8, device="cuda")
    x[-2:] += 2
    assert x.sum().item() == count + 4
    assert x[dg.tensor([0, count - 3, count - 1], device="cuda")].tolist() == [1, 1, 3]
    assert (x[4095 :: 2**30] + 1).tolist() == [2, 2, 4]
