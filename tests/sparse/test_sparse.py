"""Sparse tensors against their dense equivalents, and against PyTorch where it decides a form."""

import copy
import io
import pickle

import pytest

import dyngraph as dg
from dyngraph.testing import assert_close

LAYOUTS = dg.sparse_coo, dg.sparse_csr, dg.sparse_csc
each_layout = pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)
# Unsorted, with a repeat and an empty row.
INDICES = [[2, 0, 2, 0, 3, 2], [1, 2, 1, 0, 4, 3]]


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def matrix(values, layout=dg.sparse_coo):
    return dg.sparse_coo_tensor(dg.tensor(INDICES, device=values.device), values, (4, 5)).to_sparse(layout=layout)


def densely(values):
    return values.new_zeros(4, 5).index_put(tuple(dg.tensor(INDICES, device=values.device)), values, accumulate=True)


def example(lib, layout="sparse_coo"):
    made = lib.sparse_coo_tensor(INDICES, [1.0, 2, 3, 4, 5, 6], (4, 5), check_invariants=True)
    return made if layout == "sparse_coo" else made.to_sparse(layout=getattr(lib, layout))


def form(x):
    name = str(x.layout).partition(".")[2]
    return name, tuple(x.shape), x.sparse_dim(), str(x.dtype).partition(".")[2], x.to_dense().tolist()


# Of a sparse `a` and a dense `d` of shape (4, 5). Each must mean the same if `a` is dense.
EXPRESSIONS = [
    "a @ d.t()", "d.t() @ a", "a.t() @ d", "d @ a.T", "a.mv(d[0])", "d[:, 0] @ a", "a @ dg.stack([d.t(), d.t() * 2])",
    "dg.stack([d, d * d]) @ a.mT", "a @ a.t()", "dg.spmm(a, d.t())", "dg.sparse.mm(a, d.t())", "a[2] @ d.t()",
    "dg.addmm(d[:, 0], a, d.t(), beta=2, alpha=3)", "dg.sparse.addmm(d[:, :4], a, d.t())", "dg.addmv(d[:, 0], a, d[1])",
    "dg.stack([a, a * 2]).bmm(dg.stack([d.t(), -d.t()]))", "F.linear(a, d, d[:, 0])", "F.linear(d[None], a)",
    "a + a.sin()", "a - a.index_select(0, dg.tensor([1, 2, 2, 0]).to(d.device))", "d + a", "a - d", "d.sub(a, alpha=2)",
    "d.clone().add_(a)", "a * 2", "d[0, 0] * a", "a * d", "d[:, :1] * a", "a * d[0]", "a * a.tanh()", "a / 4", "a ** 2",
    "F.relu(a)", "a.clone().mul_(d).tanh_()", "a.clone().add_(a * a)", "a.sum()", "a.sum(0)",
    "a.sum(1, keepdim=True)", "a.norm()", "a[2, 1]", "a[:, 1]", "a.unsqueeze(1).permute(2, 0, 1)", "dg.cat([a, a], 1)",
    "a.to_sparse_csc().to_sparse_coo().to_sparse_csr()",
]  # fmt: skip


@pytest.mark.parametrize(
    ("layout", "device"),
    [*((each, "cpu") for each in LAYOUTS), (dg.sparse_coo, "cuda")],
    indirect=["device"],
    ids=str,
)
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_values_and_two_derivatives_are_those_of_the_dense_tensor(expression, layout, device):
    inputs = [dg.randn(shape, dtype=dg.float64, device=device, requires_grad=True) for shape in (6, (4, 5))]
    found = []
    for a in matrix(inputs[0], layout), densely(inputs[0]):
        result = eval(expression, {"dg": dg, "F": dg.nn.functional, "a": a, "d": inputs[1]}).to_dense()
        first = dg.autograd.grad(result.pow(3).sum(), inputs, create_graph=True, materialize_grads=True)
        second = dg.autograd.grad(sum(each.square().sum() for each in first), inputs, materialize_grads=True)
        found.append([result, first, second])
    assert_close(*found)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "expression",
    [
        "a + a", "a * a.to_dense()", "a.t()", "a.sum(0)", "a.sum((0, 1))", "a.sum()", "lib.sparse.sum(a, 1)", "a.int()",
        "lib.sparse.sum(a, (0, 1))", "lib.sparse.mm(a, a.t())", "a.isnan()", "a[2]", "lib.zeros_like(a)", "c.t()",
        "c * c", "c.sum(1, keepdim=True)", "lib.sparse.mm(c, a.to_dense().t(), 'mean')", "a.new_zeros(2, 2)", "h",
        "lib.sparse.sum(h, 1)", "lib.sparse.sum(h, 0)", "h.sum(0)", "lib.cat([h, h], 1)", "h * h",
        "h[:, 1]", "lib.stack([h, h], 2)",
        "lib.zeros(2, 3, layout=lib.sparse_coo)", "lib.sparse_coo_tensor(size=(2, 3))", "lib.tensor(2.0).to_sparse()",
        "lib.sparse_coo_tensor([[1, 3]], [1, 2])", "lib.sparse_csr_tensor([0, 1, 2], [2, 0], [1.0, 2.0])",
        "lib.sparse_csc_tensor([0, 1, 2], [2, 0], [1.0, 2.0], (4, 2))", "a.to_dense().mul(2).sparse_mask(c)",
        "lib.sparse.sampled_addmm(c, lib.ones(4, 2), lib.ones(2, 5), beta=2, alpha=3)", "lib.zeros(0, 3).to_sparse()",
        "lib.zeros(2, 3).to_sparse() @ lib.ones(3, 0)", "a.long() @ lib.ones(5, 2).long()", "a.any()",
        "lib.sparse_compressed_tensor([0, 1], [1], [3.0], (1, 2), layout=lib.sparse_csr)",
    ],
)  # fmt: skip
def test_a_result_has_pytorchs_layout_and_dtype(torch, expression):
    def run(lib):
        a = example(lib)
        return form(eval(expression, {"lib": lib, "a": a, "c": a.to_sparse_csr(), "h": a.to_dense().to_sparse(1)}))

    assert run(dg) == run(torch)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_parts_are_pytorchs(torch):
    def parts(lib):
        a, r, c = (example(lib, layout.name) for layout in LAYOUTS)
        tensors = a._indices(), a._values(), a.coalesce().indices(), a.coalesce().values(), r.crow_indices()
        tensors += r.col_indices(), r.values(), c.ccol_indices(), c.row_indices(), c.values()
        facts = [(x._nnz(), x.dense_dim(), x.is_sparse, x.is_sparse_csr, x.numel(), len(x)) for x in (a, r, c)]
        texts = [repr(x).replace(lib.__name__, "").split() for x in (a, r)]
        return [each.tolist() for each in tensors], facts, texts, a.is_coalesced(), a.coalesce().is_coalesced()

    assert parts(dg) == parts(torch)


@pytest.mark.parametrize(("name", "dim"), [("softmax", 0), ("softmax", 1), ("log_softmax", -1)])
def test_softmax_leaves_out_what_is_not_stored(name, dim, device):
    values = (dg.randn(6, dtype=dg.float64, device=device) + 1000).requires_grad_()
    result = getattr(dg.sparse, name)(matrix(values), dim)
    expected = getattr(dg, name)(densely(values).masked_fill(densely(values) == 0, -dg.inf), dim)
    assert_close(result.values(), expected[tuple(result.indices())])
    assert dg.autograd.gradcheck(lambda v: getattr(dg.sparse, name)(matrix(v), dim).values(), (values - 1000,))


@each_layout
def test_a_sparse_leaf_has_a_gradient_of_its_pattern(layout):
    leaf, x, seen = matrix(dg.ones(6), layout).requires_grad_(), dg.randn(5, 2), []
    leaf.register_hook(seen.append)
    (leaf @ x).sum().backward()
    expected = x.sum(1) * (densely(dg.ones(6)) != 0)
    repeated = matrix(dg.ones(6, requires_grad=True), layout)
    for gradient in leaf.grad, *seen, *dg.autograd.grad((repeated @ x).sum(), repeated):
        assert gradient.layout is layout
        assert_close(gradient.to_dense(), expected)
    leaf.grad = None
    (leaf * 2).backward(dg.ones(4, 5))
    assert leaf.grad._values().tolist() == [2] * 5


def test_memory_follows_the_entries():
    size = 1 << 27
    huge = dg.sparse_coo_tensor([[size - 1, 5], [3, size - 2]], [1.0, 2.0], (size, size), requires_grad=True)
    total = dg.sparse.sum(dg.sparse.softmax(huge + huge.t(), 1) * huge, 0).sum()
    total.backward()
    assert total.item() == 3 and huge.grad._nnz() == 2
    assert_close(through_a_file(huge), huge)


@pytest.mark.parametrize("width", [1, 7, 64, 157])
@pytest.mark.parametrize("dtype", [dg.float32, dg.float64, dg.bfloat16])
def test_a_product_has_the_same_bits_on_any_number_of_threads(width, dtype):
    graph = (dg.randn(300, 400) * (dg.rand(300, 400) < dg.rand(300, 1))).to(dtype).to_sparse_csr().requires_grad_()
    x, before, found = dg.randn(400, width).to(dtype).requires_grad_(), dg.get_num_threads(), []
    try:
        for threads in 1, 3:
            dg.set_num_threads(threads)
            y = graph @ x
            found.append([y, *dg.autograd.grad(y, (graph, x), y)])
    finally:
        dg.set_num_threads(before)
    assert_close(*found, rtol=0, atol=0)
    tolerance = 1e-2 if dtype is dg.bfloat16 else 1e-4
    assert_close(y.double(), graph.to_dense().double() @ x.double(), rtol=tolerance, atol=tolerance)
    assert_close(found[0][1].double(), (y.double() @ x.double().t()).sparse_mask(graph), rtol=tolerance, atol=0.05)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        ("a.cos()", NotImplementedError, "cos: not supported"), ("a.numpy()", NotImplementedError, "to_dense"),
        ("a + 1", NotImplementedError, "add"), ("a.softmax(1)", NotImplementedError, "softmax"),
        ("a[1:]", NotImplementedError, "indexing"), ("a.add_(dg.ones(4, 5))", NotImplementedError, "add_"),
        ("a.stride()", NotImplementedError, "stride"), ("a.indices()", RuntimeError, "coalesce"),
        ("a.crow_indices()", RuntimeError, "sparse_csr"), ("dg.ones(2).coalesce()", RuntimeError, "dense"),
        ("a @ dg.ones(4, 2)", RuntimeError, "cannot multiply"), ("a @ dg.ones(5).double()", RuntimeError, "dtypes"),
        ("dg.ones(4, 5).copy_(a)", RuntimeError, "copy_"), ("dg.ones(2, layout=a.layout)", RuntimeError, "layout"),
        ("dg.rand(2, layout=a.layout)", RuntimeError, "layout"),
        ("a._indices().add_(9), a.t()", RuntimeError, "in place"),
        ("dg.sparse_coo_tensor([[0, 3]], [1, 2], (3,))", RuntimeError, r"\[0, 3\), got 0 to 3"),
        ("dg.sparse_coo_tensor([[-1]], [1])", RuntimeError, "must lie"),
        ("dg.sparse_coo_tensor([[0]], [1, 2])", RuntimeError, "values for 2"),
        ("dg.sparse_coo_tensor([[1, 0]], [1, 2], is_coalesced=True)", RuntimeError, "not sorted"),
        ("dg.sparse_csr_tensor([0, 2, 1], [0], [1])", RuntimeError, "ascend"),
        ("dg.sparse_csr_tensor([0, 2], [1, 0], [1, 2], check_invariants=True)", RuntimeError, "sorted"),
        ("dg.ones(2, 2, 2).to_sparse_csr()", NotImplementedError, "batch"),
    ],
)  # fmt: skip
def test_what_cannot_be_done_says_so(call, error, text):
    with pytest.raises(error, match=text):
        eval(call, {"dg": dg, "a": example(dg)})


def test_the_block_for_invariants_and_code_that_misses_the_dispatch():
    assert dg.sparse_csr_tensor([0, 2], [1, 0], [1, 2]).to_dense().tolist() == [[2, 1]]
    with dg.sparse.check_sparse_tensor_invariants(), pytest.raises(RuntimeError, match="sorted"):
        dg.sparse_csr_tensor([0, 2], [1, 0], [1, 2])
    a = example(dg)
    with dg.overrides.DisableTorchFunctionSubclass():
        for use in a.tolist, lambda: a + dg.ones(4, 5), lambda: a.add_(1):
            with pytest.raises(RuntimeError):
                use()


def test_a_function_saves_a_sparse_tensor_but_gives_it_no_gradient():
    class Product(dg.autograd.Function):
        @staticmethod
        def forward(ctx, a, x):
            ctx.save_for_backward(a)
            return a @ x

        @staticmethod
        def backward(ctx, g):
            return None, ctx.saved_tensors[0].t() @ g

    x = dg.randn(5, 2, dtype=dg.float64, requires_grad=True)
    assert dg.autograd.gradcheck(lambda x: Product.apply(example(dg).double(), x), (x,))
    with pytest.raises(NotImplementedError, match="sparse"):
        Product.apply(example(dg).double().requires_grad_(), x)


def through_a_file(value, writer=dg, reader=dg, **options):
    stream = io.BytesIO()
    writer.save(value, stream, **options)
    return reader.load(io.BytesIO(stream.getvalue()))


@each_layout
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_a_file])
def test_a_copy_is_equal_and_apart(duplicate, layout):
    x = dg.nn.Parameter(example(dg, layout.name))
    other, again, kind = duplicate([x, x, layout])
    assert form(other) == form(x) and other is again and kind is layout
    assert isinstance(other, dg.nn.Parameter) and other.requires_grad and other.is_leaf
    other.detach().mul_(2)
    assert other.sum() == 2 * x.sum()


@pytest.mark.filterwarnings("ignore::UserWarning")
@each_layout
def test_files_pass_to_and_from_pytorch(torch, layout):
    for writer, reader, options in (torch, dg, {}), (dg, torch, {"format": "pytorch"}):
        x = example(writer, layout.name)
        plain, parameter = through_a_file([x, writer.nn.Parameter(x)], writer, reader, **options)
        assert form(plain) == form(parameter.detach()) == form(x) and isinstance(parameter, reader.nn.Parameter)
    with pytest.raises(RuntimeError, match="must lie"):
        through_a_file(torch.sparse_coo_tensor([[7]], [1.0], (2,), check_invariants=False), torch)
    with pytest.raises(pickle.UnpicklingError, match="sparse"):
        through_a_file(example(torch), torch, _use_new_zipfile_serialization=False)


class Layer(dg.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight = dg.nn.Parameter(weight)
        self.register_buffer("graph", dg.eye(4).to_sparse())


@each_layout
@pytest.mark.parametrize("optimizer", ["SGD", "Nesterov", "Adam"])
def test_a_sparse_parameter_trains_as_a_masked_dense_one(layout, optimizer, device):
    start, x = example(dg, layout.name), dg.randn(5, 3, dtype=dg.float64, device=device)
    layers = [Layer(each).to(device, dg.float64) for each in (start, start.to_dense())]
    for layer, mask in zip(layers, (1, (start.to_dense() != 0).to(device)), strict=True):
        stepper = getattr(dg.optim, optimizer)(layer.parameters(), 0.01)
        for step in range(3):
            stepper.zero_grad(set_to_none=step == 1)
            (layer.graph @ ((layer.weight * mask) @ x)).square().sum().backward()
            stepper.step()
            stepper.load_state_dict(stepper.state_dict())
    other = Layer(dg.eye(4, 5).to_sparse(layout=layout)).double()
    other.load_state_dict(through_a_file(layers[0].state_dict()))
    assert_close(other.weight.to_dense(), layers[1].weight.cpu())
    stream = io.BytesIO()
    dg.save(other, stream)
    with dg.serialization.safe_globals([Layer]):
        assert_close(dg.load(io.BytesIO(stream.getvalue())).weight, other.weight)


def test_a_complex_product_and_its_gradients():
    inputs = [dg.complex(*dg.randn(2, *shape).double()).requires_grad_() for shape in ((6,), (5, 2))]
    assert_close(matrix(inputs[0]).imag.to_dense(), densely(inputs[0]).imag)
    results = [make(inputs[0]) @ inputs[1] for make in (matrix, densely)]
    assert_close(*([each, dg.autograd.grad(each.abs().sum(), inputs)] for each in results))


def test_a_subclass_meets_a_sparse_tensor():
    x = dg.eye(2).as_subclass(type("Sub", (dg.Tensor,), {}))
    assert (x.to_sparse() @ x).tolist() == x.tolist() and x.to_sparse().is_sparse


@pytest.mark.parametrize("layout", [dg.sparse_coo, dg.sparse_csr])
@pytest.mark.parametrize("dtype", [dg.float64, dg.complex128])
def test_the_iterative_solvers_take_a_sparse_matrix(layout, dtype):
    dense = dg.randn(9, 9, dtype=dtype).triu().tril(1)
    dense = dense + dense.mH
    A = dense.to_sparse(layout=layout)
    assert_close(dg.svd_lowrank(A, 9)[1], dg.linalg.svdvals(dense))
    assert_close(dg.pca_lowrank(A, 9)[1], dg.linalg.svdvals(dense - dense.mean(0)))
    assert_close(dg.lobpcg(A, 2, largest=False)[0], dg.linalg.eigvalsh(dense)[:2])
    (found,) = dg.autograd.grad(dg.svd_lowrank(A.requires_grad_(), 9)[1][0], A)
    (wanted,) = dg.autograd.grad(dg.linalg.svdvals(dense.requires_grad_())[0], dense)
    assert_close(found.to_dense(), wanted * dense.ne(0))
    with pytest.raises(NotImplementedError, match="no gradient for a sparse matrix"):
        dg.lobpcg(A)


def test_a_sparse_out_refuses_a_result_of_a_higher_kind():
    x = dg.eye(2).to_sparse()
    for factor, out in (1j, x.clone()), (0.5, x.long()):
        with pytest.raises(RuntimeError, match="cannot be stored"):
            dg.mul(x, factor, out=out)


def test_each_constructor_gives_its_layout():
    x, parts = dg.tensor([[0.0, 3], [0, 0]]), ([0, 0, 1], [0], [3.0], (2, 2))
    made = [x, x.to_sparse_coo(), x.to_sparse_csr(), dg.sparse_csc_tensor(*parts)]
    made.append(dg.sparse_compressed_tensor(*parts, layout=dg.sparse_csc))
    assert [each.layout for each in made] == [dg.strided, dg.sparse_coo, dg.sparse_csr, dg.sparse_csc, dg.sparse_csc]
    assert all(isinstance(each.layout, dg.layout) for each in made)
    assert x.to_sparse_csc().row_indices().equal(made[-1].row_indices())
    for each in made[1:]:
        assert dg.spmm(each, dg.eye(2)).equal(x)


def test_a_sampled_products_gradient_is_pytorchs_at_the_stored_entries(torch):
    def gradient(lib):
        x = lib.sparse_csr_tensor([0, 1, 2], [2, 0], [1.0, 2.0], (2, 3), check_invariants=True).requires_grad_()
        y = lib.sparse.sampled_addmm(x, lib.ones(2, 4), lib.ones(4, 3), beta=2).to_dense()
        return lib.autograd.grad(y, x, lib.arange(6.0).view(2, 3) + 1)[0].to_dense()

    wanted = gradient(torch) * torch.tensor([[0, 0, 1], [1, 0, 0]])
    assert gradient(dg).tolist() == wanted.tolist() == [[0, 0, 6], [8, 0, 0]]
