"""What `vmap` does beyond single operations: layers, changes in place, draws, threads, and its refusals."""

import copy
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph._core import cpu_memory_stats
from dyngraph.autograd.gradcheck import GradcheckError
from dyngraph.func import functional_call, grad, jacfwd, jacrev, jvp, linearize, stack_module_state, vmap
from dyngraph.utils.checkpoint import checkpoint

F = nn.functional


@pytest.fixture(autouse=True)
def seeded():
    dg.manual_seed(0)


def randn(*shape, device="cpu", grad=False):
    return dg.randn(shape, dtype=dg.float64, device=device, requires_grad=grad)


def assert_close(found, expected, tolerance=1e-9):
    dg.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


def loop(function, *stacks):
    return dg.stack([function(*each) for each in zip(*stacks, strict=True)])


def assert_like_a_loop(function, stacks, leaves):
    results = [
        run(*[each.clone() for each in stacks]) for run in (vmap(function), lambda *given: loop(function, *given))
    ]
    found, expected = ([y, *dg.autograd.grad(y.sin().sum(), leaves, materialize_grads=True)] for y in results)
    assert_close(found, expected)


def first(result):
    return result[0] if isinstance(result, tuple) else result


LAYERS = {
    "lstm": (lambda: nn.LSTM(3, 4, 2, bidirectional=True), (6, 2, 3)),
    "gru": (lambda: nn.GRU(3, 4), (6, 3)),
    "transformer": (lambda: nn.TransformerEncoderLayer(4, 2, 8, 0.0), (5, 2, 4)),
    "conv2d": (lambda: nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), (1, 4, 5, 5)),
    "depthwise": (lambda: nn.Conv2d(4, 4, 3, groups=4), (2, 4, 5, 5)),
    "transposed": (lambda: nn.ConvTranspose1d(2, 3, 3, stride=2), (2, 2, 4)),
    "batch_norm": (lambda: nn.BatchNorm2d(3, track_running_stats=False), (2, 3, 2, 2)),
    "instance_norm": (lambda: nn.InstanceNorm1d(3, affine=True), (2, 3, 4)),
    "group_norm": (lambda: nn.GroupNorm(2, 4), (2, 4, 3)),
    "rms_norm": (lambda: nn.RMSNorm(3), (2, 3)),
    "prelu": (lambda: nn.PReLU(3), (2, 3)),
    "weight_norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(3, 2)), (3,)),
    "embedding": (lambda: nn.Embedding(7, 3, padding_idx=0), (2, 4)),
    "embedding_bag": (lambda: nn.EmbeddingBag(7, 3), (2, 4)),
}


def layer_and_inputs(name, device):
    build, shape = LAYERS[name]
    x = dg.randint(7, (3, *shape), device=device) if "embedding" in name else randn(3, *shape, device=device)
    return build().double().to(device), x


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_s_shared_and_per_sample_gradients_equal_those_of_a_loop(name, device):
    layer, x = layer_and_inputs(name, device)
    assert_like_a_loop(lambda each: first(layer(each)), [x], list(layer.parameters()))
    weights = {key: each.detach() for key, each in layer.named_parameters()}
    gradient = grad(lambda given, each: first(functional_call(layer, given, each)).sin().sum())
    found = vmap(gradient, (None, 0))(weights, x)
    assert_close(found, {key: loop(lambda each, key=key: gradient(weights, each)[key], x) for key in weights})


@pytest.mark.parametrize("name", LAYERS)
def test_an_ensemble_of_layers_equals_its_members(name, device):
    members, x = [layer_and_inputs(name, device)[0] for _ in range(3)], layer_and_inputs(name, device)[1][0]
    weights, template = stack_module_state(members)[0], copy.deepcopy(members[0])
    found = vmap(lambda own: first(functional_call(template, own, x)))(weights)
    expected = dg.stack([first(member(x)) for member in members])
    (found.sin().sum() + expected.sin().sum()).backward()
    assert_close(found, expected)
    for key, stack in weights.items():
        assert_close(stack.grad, dg.stack([member.get_parameter(key).grad for member in members]))


@pytest.mark.parametrize("name", ["lstm", "gru", "transformer", "batch_norm"])
def test_a_fused_layer_s_backward_takes_a_batch_of_gradients(name, device):
    layer, x = layer_and_inputs(name, device)
    x = x[0].requires_grad_()
    y, leaves = first(layer(x)), [x, *layer.parameters()]
    seeds = randn(3, *y.shape, device=device)
    expected = [dg.autograd.grad(y, leaves, seed, retain_graph=True) for seed in seeds]
    found = dg.autograd.grad(y, leaves, seeds, is_grads_batched=True)
    assert_close(list(found), [dg.stack(parts) for parts in zip(*expected, strict=True)])


def test_nested_batches_sum_a_shared_weight_s_gradient_without_a_copy_for_each_example():
    layer, x = nn.Linear(256, 256), dg.randn(16, 16, 256)
    y, before, seen = vmap(vmap(layer))(x), cpu_memory_stats()["live"], []
    with dg._core.Interposer():
        layer.weight.register_hook(lambda _: seen.append(cpu_memory_stats()["live"]))
        y.square().sum().backward()
    assert seen[0] - before < 8 * layer.weight.nbytes
    assert_close(layer.weight.grad, 2 * layer(x).flatten(0, 1).T @ x.flatten(0, 1), 1e-3)


def test_a_bias_of_an_inner_batch_joins_the_product_of_an_outer_one(device):
    x, weight, bias = randn(4, 2, 3, device=device), randn(5, 3, device=device), randn(3, 5, device=device)
    found = vmap(vmap(F.linear, (None, None, 0)), (0, None, None))(x, weight, bias)
    assert_close(found, (x @ weight.T)[:, None] + bias[:, None])


def test_linear_algebra_transforms_and_sparse_products_are_mapped(device):
    edges = dg.tensor([[0, 1, 2, 2], [1, 2, 0, 2]], device=device)
    x, weights = randn(4, 3, 3, device=device, grad=True), randn(4, device=device, grad=True)

    def function(a):
        matrix = dg.sparse_coo_tensor(edges, weights, (3, 3))
        spectra = dg.fft.fft2(a).abs() + dg.fft.irfft(dg.fft.rfft(a, 22), 22)[:, :3]
        return matrix @ spectra + dg.linalg.matrix_exp(a) + dg.linalg.pinv(a) + dg.linalg.svdvals(a)

    assert_like_a_loop(function, [x], [x, weights])


def test_distributions_validate_each_example():
    scales = dg.tensor([1.0, 2.0])
    density = vmap(lambda scale: dg.distributions.Normal(0.0, scale).log_prob(dg.tensor(0.5)))
    assert_close(density(scales), dg.distributions.Normal(0.0, scales).log_prob(dg.tensor(0.5)), 1e-6)
    with pytest.raises(ValueError, match="scale"):
        density(dg.tensor([1.0, -2.0]))


@pytest.mark.parametrize("scale", [1, 1e5])
@pytest.mark.parametrize("name", ["Gamma", "Beta", "StudentT", "Poisson", "Dirichlet"])
def test_densities_made_of_gamma_functions_are_mapped(name, scale):
    def density(a, x):
        kind = getattr(dg.distributions, name)
        made = kind(a, a + 1) if name in ("Gamma", "Beta") else kind(a)
        return made.log_prob(x.softmax(0).round() if name == "Poisson" else x.softmax(0))

    a, x = randn(2, 3).exp() * dg.tensor([[1], [scale]]), randn(2, 3)
    assert_close(vmap(density)(a, x), loop(density, a, x))


@pytest.mark.parametrize("joined", [False, True])
def test_ctc_loss_takes_each_example_s_lengths(joined):
    targets = dg.tensor([1, 2, 1, 3]) if joined else dg.tensor([[1, 2, 1], [3, 3, 1]])
    gradient = grad(lambda x, frames, counts: F.ctc_loss(x.log_softmax(2), targets, frames, counts))
    given = randn(2, 6, 2, 4), dg.tensor([[6, 5], [4, 6]]), dg.tensor([[1, 3], [2, 2]])
    assert_close(vmap(gradient)(*given), loop(gradient, *given))
    with pytest.raises(RuntimeError, match="input_lengths"):
        vmap(gradient)(given[0], given[1] + 1, given[2])


def test_adaptive_softmax_takes_each_example_s_targets():
    layer = nn.AdaptiveLogSoftmaxWithLoss(8, 6, [2, 4], div_value=2.0).double()
    x, targets = randn(2, 3, 8), dg.tensor([[0, 1, 5], [2, 3, 1]])
    assert_close(vmap(layer)(x, targets).output, loop(lambda *given: layer(*given).output, x, targets))


def test_a_sparse_embedding_notes_the_rows_of_all_examples():
    layers = [nn.Embedding(5, 2, sparse=True).double()]
    layers.append(copy.deepcopy(layers[0]))
    for layer, run in zip(layers, (vmap(layers[0]), layers[1]), strict=True):
        optimizer = dg.optim.SparseAdam(layer.parameters())
        for index, weight in (([[0], [1], [2]], 1), ([[1], [2]], 0)):
            optimizer.zero_grad()
            (run(dg.tensor(index)) * weight).sum().backward()
            optimizer.step()
    assert_close(layers[0].weight, layers[1].weight)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: dg.linspace(a, 2 * a, 5, dtype=dg.float64),
        lambda a: dg.logspace(0, a, 3, base=2, dtype=dg.float64),
        lambda a: dg.linspace(a, 1j, 1),
        lambda a: dg.cond(a > 0, lambda x: [x.sin()], lambda x: [x.cos()], (a,))[0],
    ],
)
def test_ends_and_conditions_may_be_examples(function):
    a = dg.tensor([-1.5, 0.25], dtype=dg.float64)
    assert_close(vmap(function)(a), loop(function, a))


def test_matrix_exp_takes_an_empty_batch():
    assert vmap(dg.linalg.matrix_exp)(randn(0, 2, 2)).shape == (0, 2, 2)


def test_linearize_follows_a_vmap():
    def function(x, w):
        rows, constant = vmap(lambda row: (vmap(lambda a: (a * w.exp()).sin())(row), dg.ones(1)))(x)
        return rows, constant, jacrev(lambda z: z.tanh() * z.sum())(w)

    primals, tangents = (randn(3, 2), randn(2)), (randn(3, 2), randn(2))
    assert_close(linearize(function, *primals)[1](*tangents), jvp(function, primals, tangents)[1])


def test_a_differentiated_change_to_one_of_two_overlapping_arguments_is_refused():
    x, scaled = randn(3, 2, 4, grad=True), vmap(lambda a, b: a.mul_(3) + b)
    y = x.clone()
    assert_close(dg.autograd.grad(scaled(y[..., :2], y[..., 2:]).sum(), x)[0][0, 0].tolist(), [3.0, 3.0, 1.0, 1.0])
    with pytest.raises(RuntimeError, match="overlaps another"):
        scaled(y[..., :2], y[..., 1:3])


def test_an_error_in_one_example_is_raised_and_leaves_nothing_behind():
    with pytest.raises(IndexError, match="index 5"):
        vmap(lambda x, at: x[at])(randn(2, 3), dg.tensor([1, 5]))
    with pytest.raises(dg.linalg.LinAlgError):
        vmap(dg.linalg.cholesky)(dg.stack([dg.eye(2), -dg.eye(2)]))

    def careful(x):
        try:
            return x * x.item()
        except RuntimeError:
            return x * x

    assert vmap(careful)(dg.tensor([2.0, 3.0])).tolist() == [4, 9]


def test_autocast_the_meta_device_and_the_diagnostics_work_under_vmap():
    layer, x = nn.Linear(3, 2), dg.randn(4, 3)
    with dg.autocast("cpu"):
        assert_close(vmap(layer)(x), layer(x), 1e-2)
    assert vmap(lambda each: each.outer(each).softmax(0))(x.to("meta")).shape == (4, 3, 3)
    with dg.profiler.profile() as profile:
        vmap(layer)(x).sum().backward()
    assert "LinearBackward" in profile.key_averages().table()
    with dg.autograd.detect_anomaly():
        vmap(layer)(x).sum().backward()
        with pytest.raises(RuntimeError, match=r"(?i)nan"):
            vmap(dg.sqrt)(dg.tensor([1.0, -1.0], requires_grad=True)).sum().backward()


def test_an_example_prints_without_values():
    seen = []
    vmap(lambda x: seen.append(repr(x)) or x)(dg.zeros(5, 2))
    assert seen == ["tensor(<one for each example>, size=(2,))"]


# Changes in place


def test_a_tensor_made_inside_takes_each_example_s_values(device):
    x, weight = randn(4, 3, device=device, grad=True), randn(3, device=device, grad=True)

    def function(each):
        table = weight.repeat(2, 1)
        row = table[1]
        table[0, 1:] = each[:2]
        table[1] *= each.detach()
        return table + row

    assert_like_a_loop(function, [x], [x, weight])


@pytest.mark.parametrize("dim", [0, 1])
def test_a_change_to_an_argument_enters_its_history_and_its_tangent(dim):
    x, weight = randn(3, 3, grad=True), randn(3, grad=True)

    def changed(x):
        hidden = x.sin()
        vmap(lambda each: each.add_(weight).relu_(), dim)(hidden)
        return hidden

    def plain(x):
        return (x.sin() + weight.unsqueeze(dim)).relu()

    found, expected = ([y, *dg.autograd.grad(y.exp().sum(), [x, weight])] for y in (changed(x), plain(x)))
    assert_close(found, expected)
    assert_close(jacfwd(changed)(x.detach()), jacfwd(plain)(x.detach()))


def test_a_leaf_or_overlapping_examples_are_refused_before_they_change():
    leaf, row = randn(2, 3, grad=True), dg.ones(3)
    before = leaf.detach().clone()
    with pytest.raises(RuntimeError, match="in place"):
        vmap(dg.Tensor.zero_)(leaf)
    with pytest.raises(RuntimeError, match="overlap"):
        vmap(dg.Tensor.zero_)(row.expand(2, 3))
    assert dg.equal(leaf, before)
    assert row.all()


def test_a_source_on_the_target_s_memory_is_read_before_it_is_written():
    x = dg.arange(6000.0).reshape(3, 2000)
    expected = x[1:] + x[:-1]
    vmap(dg.Tensor.add_)(x[1:], x[:-1])
    assert dg.equal(x[1:], expected)


def test_a_result_that_is_a_view_stays_one():
    x, weight = randn(2, 3, grad=True), randn(2, grad=True)
    hidden = x.sin()
    vmap(lambda each: each[0])(hidden).mul_(weight.detach())
    whole, part = vmap(lambda each: (y := 2 * each, y[1]))(hidden)
    part.add_(weight)
    expected = 2 * dg.stack([x[:, 0].sin() * weight.detach(), x[:, 1].sin() + weight / 2, x[:, 2].sin()], 1)
    assert_close(*([y, *dg.autograd.grad(y.exp().sum(), [x, weight])] for y in (whole, expected)))


def test_a_change_inside_is_noticed_by_a_graph_outside():
    x, weight = randn(2, 3), randn(2, 3, grad=True)
    product = x * weight
    vmap(dg.Tensor.zero_)(x)
    with pytest.raises(RuntimeError, match="changed in place"):
        product.sum().backward()


def test_memory_that_numpy_holds_cannot_come_to_differ():
    def function(each):
        total = dg.zeros(3)
        array = total.numpy()
        total += each
        return dg.from_numpy(array)

    with pytest.raises(RuntimeError, match="all share"):
        vmap(function)(dg.ones(2, 3))


def test_a_result_that_does_not_depend_on_the_examples_can_be_changed_or_left_unstacked():
    x = randn(3, 2)
    stacked, alone, label = vmap(lambda each: (dg.ones(2), dg.ones(2), "text"), out_dims=(0, None, None))(x)
    stacked[0] = 5
    assert (stacked.tolist(), alone.tolist(), label) == ([[5, 5], [1, 1], [1, 1]], [1, 1], "text")
    with pytest.raises(ValueError, match="out_dims cannot be None"):
        vmap(dg.sin, out_dims=None)(x)


# Derivatives


def test_a_graph_through_vmap_is_freed_by_backward_unless_it_is_retained():
    x = randn(64, 1024, grad=True)
    gc.collect()
    before = cpu_memory_stats()["live"]
    total = vmap(lambda each: each.exp().exp().sum())(x).sum()
    first_time = dg.autograd.grad(total, x, retain_graph=True)[0].sum()
    assert dg.autograd.grad(total, x)[0].sum() == first_time
    assert cpu_memory_stats()["live"] - before < x.nbytes / 8
    with pytest.raises(RuntimeError, match="retain_graph"):
        total.backward()


def test_tangents_and_gradients_cross_a_vmap_together():
    x, v, weight = randn(4, 3), randn(4, 3), randn(3, 3, grad=True)

    def derivatives(mapped):
        tangent = jvp(grad(lambda z: mapped(z).square().sum()), (x,), (v,))[1]
        return tangent, dg.autograd.grad(tangent.sin().sum(), weight)

    def function(each):
        return (each @ weight).tanh() * each

    assert_close(derivatives(vmap(function)), derivatives(function))


def test_a_hook_on_an_example_sees_each_example_s_gradient():
    x = randn(3, 2, grad=True)

    def function(each):
        hidden = each.sin()
        hidden.register_hook(lambda gradient: gradient / gradient.norm())
        return hidden.square()

    assert_like_a_loop(function, [x], [x])


def test_checkpoints_work_under_vmap_and_under_batched_gradients():
    x, weight = randn(3, 4, grad=True), randn(4, grad=True)
    assert_like_a_loop(lambda each: checkpoint(lambda z: (z * weight).sin(), each), [x], [x, weight])
    y = checkpoint(lambda z: F.dropout(z, 0.5), weight)
    (rows,) = dg.autograd.grad(y, weight, dg.eye(4, dtype=dg.float64), is_grads_batched=True)
    assert_close(rows, (y / weight).diag().detach())


def test_vectorized_jacobians_run_backward_once():
    x, calls = randn(5), []

    def function(z):
        hidden = z.sin()
        hidden.register_hook(lambda gradient: calls.append(None))
        return hidden.cumsum(0)

    found = dg.autograd.functional.jacobian(function, x, vectorize=True)
    assert len(calls) == 1
    assert_close(found, dg.autograd.functional.jacobian(function, x))
    hessians = [dg.autograd.functional.hessian(dg.prod, x, vectorize=each) for each in (True, False)]
    assert_close(*hessians)


@pytest.mark.parametrize("chunk_size", [None, 1, 2, 100])
def test_jacrev_in_chunks_covers_every_output(chunk_size):
    x = randn(3)
    found = jacrev(lambda z: {"a": z.sin(), "b": (z.sum(), z[:0])}, chunk_size=chunk_size)(x)
    assert_close(found, {"a": x.cos().diag(), "b": (dg.ones_like(x), x.new_zeros(0, 3))})


class Sine(dg.autograd.Function):
    """Both passes leave the engine, so only the rule can batch them."""

    @staticmethod
    def forward(x):
        return dg.from_numpy(np.sin(x.detach().numpy()))

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0].cos()

    @staticmethod
    def vmap(info, in_dims, x):
        return Sine.apply(x), in_dims[0]


def test_a_function_s_own_rule_serves_nested_batches_and_derivatives_inside():
    x, other = randn(2, 3, 4, grad=True), randn(5)
    assert_close(vmap(vmap(Sine.apply))(x), x.sin())
    assert_close(vmap(lambda a: vmap(lambda b: Sine.apply(a) * b)(other))(x), x.sin()[:, None] * other[:, None, None])
    slopes = vmap(grad(lambda each: Sine.apply(2 * each).sum()))(x)
    assert_close(slopes, 2 * (2 * x).cos())
    assert_close(dg.autograd.grad(slopes.sum(), x)[0], -4 * (2 * x).sin())


class Doubled(dg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, gradient):
        return dg.from_numpy(2 * gradient.numpy())


def test_gradcheck_finds_a_backward_that_cannot_be_batched():
    x, options = randn(3, grad=True), {"check_forward_ad": True, "check_batched_forward_grad": True}
    assert dg.autograd.gradcheck(dg.sin, x, check_batched_grad=True, **options)
    assert dg.autograd.gradgradcheck(dg.sin, x, check_batched_grad=True)
    assert dg.autograd.gradcheck(Doubled.apply, x)
    with pytest.raises(GradcheckError, match="under vmap"):
        dg.autograd.gradcheck(Doubled.apply, x, check_batched_grad=True)


# Draws

DRAWS = {
    "rand_like": lambda x: dg.rand_like(x),
    "randint": lambda x: dg.randint(1000, (50,), device=x.device),
    "strided": lambda x: x.new_zeros(50, 2)[:, 0].normal_(),
    "bernoulli": lambda x: dg.bernoulli(x / 2),
    "normal": lambda x: dg.normal(x, x),
    "randperm": lambda x: dg.randperm(50, device=x.device),
    "multinomial": lambda x: dg.multinomial(x, 20),
    "with_replacement": lambda x: dg.multinomial(x, 20, True),
    "poisson": lambda x: dg.poisson(20 * x),
    "gamma": lambda x: dg.distributions.Gamma(x, x).rsample(),
    "binomial": lambda x: dg.distributions.Binomial(100, x / 2).sample(),
    "categorical": lambda x: dg.distributions.Categorical(x).sample((20,)),
    "generator": lambda x: dg.randn(50, generator=dg.Generator(x.device).manual_seed(3), device=x.device),
    "dropout2d": lambda x: F.dropout2d(x.view(1, 50, 1, 1), 0.5),
    "attention": lambda x: F.scaled_dot_product_attention(*[x.cumsum(0).view(1, 25, 2).sin()] * 3, dropout_p=0.5),
}


@pytest.mark.parametrize("name", DRAWS)
def test_every_draw_follows_randomness(name, device):
    x, draw = dg.ones(4, 50, device=device), DRAWS[name]
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(draw)(x)
    for chunk_size in None, 3:
        dg.manual_seed(1)
        same = vmap(draw, randomness="same", chunk_size=chunk_size)(x)
        dg.manual_seed(1)
        assert_close(same, draw(x[0]).expand(same.shape), 1e-5)
    assert len(vmap(draw, randomness="different")(x).unique(dim=0)) == 4


@pytest.mark.parametrize("outer", ["same", "different"])
@pytest.mark.parametrize("inner", ["same", "different"])
def test_nested_batches_each_have_their_own_randomness_forward_and_backward(outer, inner, device):
    x = dg.ones(3, 2, 100, device=device, requires_grad=True)
    y = vmap(vmap(lambda each: F.dropout(each, 0.5), randomness=inner), randomness=outer)(x)
    assert (dg.equal(y[0], y[1]), dg.equal(y[:, 0], y[:, 1])) == (outer == "same", inner == "same")
    assert dg.equal(dg.autograd.grad(y.sum(), x)[0], y)


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_derivatives_repeat_each_example_s_draws(randomness, device):
    def function(x):
        dg.manual_seed(5)
        attend = vmap(lambda q: F.scaled_dot_product_attention(q, q, q, dropout_p=0.3), randomness=randomness)
        return attend(x)

    x = randn(2, 1, 3, 2, device=device, grad=True)
    assert dg.autograd.gradcheck(function, x)
    assert dg.autograd.gradgradcheck(function, x)
    assert_close(jacrev(function)(x), dg.autograd.functional.jacobian(function, x))


# Threads and devices


def test_threads_map_and_differentiate_side_by_side():
    layer, stacks = nn.Linear(64, 64).double(), randn(4, 32, 8, 64)
    weights = {name: each.detach() for name, each in layer.named_parameters()}

    def work(x):
        own = vmap(grad(lambda w, each: F.linear(each, w["weight"], w["bias"]).tanh().sum()), (None, 0))(weights, x)
        shared = dg.autograd.grad(vmap(lambda each: layer(each).tanh().sum())(x).sum(), layer.weight)[0]
        return own["weight"], shared

    expected = [work(x) for x in stacks]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(work, list(stacks) * 5)), expected * 5, 0)


def test_an_example_is_refused_on_another_thread_and_after_its_call():
    kept = []
    with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="another thread"):
        vmap(lambda x: kept.extend([x, x + 1]) or pool.submit(dg.sin, x).result())(dg.ones(2, 3))
    for each in kept:
        for use in dg.sum, dg.Tensor.tolist, dg.Tensor.numpy, vmap(dg.cos), lambda x: vmap(x.add)(dg.ones(2, 3)):
            with pytest.raises(RuntimeError, match="vmap"):
                use(each)


def test_examples_move_between_devices(device):
    x = randn(3, 2, grad=True)
    assert_like_a_loop(lambda each: (each.to(device).sin() * each[0].to(device)).cpu(), [x], [x])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: vmap(dg.sin, 2)(x), ValueError, "in_dims has 2"),
        (lambda x: vmap(dg.add, (0,))(x, x), ValueError, "does not fit"),
        (lambda x: vmap(dg.add)(x, 1), ValueError, "cannot map over int"),
        (lambda x: vmap(dg.sin, (None,))(x), ValueError, "at least one tensor"),
        (lambda x: vmap(dg.sin, 0, (0, 0))(x), ValueError, "does not fit"),
        (lambda x: vmap(dg.sin, 0, 2)(x), IndexError, "2"),
        (lambda x: vmap(lambda each: 1.0)(x), ValueError, "returned float"),
        (lambda x: vmap(dg.sin, chunk_size=0), ValueError, "chunk_size"),
        (lambda x: vmap(dg.sin, randomness="any"), RuntimeError, "randomness"),
        (lambda x: vmap(dg.sin)(x.to_sparse()), NotImplementedError, "sparse"),
        (lambda x: jacrev(dg.sin)(x.cfloat()), RuntimeError, "real"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call(dg.ones(3, 2))
