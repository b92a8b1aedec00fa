"""Tensors of up to 32 dimensions. The last has the highest bit of a mask, and the strides that no small tensor uses."""

import copy
import io
import pickle

import numpy as np
import pytest

import dyngraph as dg


def shape_of(ndim):
    return (2, 3, *[1] * (ndim - 6), 2, 1, 3, 2)


def reverse(x):
    return x.permute(*reversed(range(x.ndim)))


def written_through_a_view(x):
    y = x * 2
    older = y[..., 1]
    reverse(y)[1].mul_(3)
    return y + older.unsqueeze(-1)


CALLS = [
    "x * reverse(reverse(x).contiguous())",
    "x + x[:1, ..., :1]",
    "reverse(x).exp()",
    "written_through_a_view(x)",
    "x.sum()",
    "x.sum(-1)",
    "x.mean((0, -1), keepdim=True)",
    "reverse(x).sum((0, -2))",
    "x.transpose(-1, -2).amax(-1)",
    "x.prod(-1)",
    "x.var(tuple(range(x.ndim)))",
    "x.logsumexp((1, -1))",
    "E.linalg.vector_norm(x, dim=(0, -1))",
    "x.max(-1).values",
    "x.median(-2).values",
    "x.softmax(1)",
    "x.cumsum(0)",
    "x.cumprod(-1)",
    "x.sort(1).values",
    "x.squeeze()",
    "x[..., :1].squeeze(-1).unsqueeze(0)",
    "x[1:, ::2, ..., 1:, :]",
    "x[[1, 0], ..., [0, 1]]",
    "x[x > 0]",
    "x.index_select(-2, E.tensor([2, 0], device=x.device))",
    "x.gather(1, x.argsort(1))",
    "x.flip(0, -1)",
    "x.roll((1, 1), (1, -1))",
    "x.movedim(-1, 1).reshape(6, -1)",
    "x.diagonal(0, 0, -1)",
    "x.tril()",
    "x[0].repeat(2, *[1] * (x.ndim - 3), 3)",
    "x[0].tile(2, 2)",
    "x[0].repeat_interleave(2, -1)",
    "E.kron(x, x[:1])",
    "E.cat([x, x], -1)",
    "E.stack(x.unbind(0), -1)",
    "E.nn.functional.pad(x, (1, 2))",
    "E.nn.functional.layer_norm(x, (3, 2))",
    "E.nn.functional.linear(x, x.reshape(-1, 2))",
    "x @ x.mT",
    "E.tensordot(x.reshape(-1, 2), x, ([1], [0]))",
    "E.einsum('a...b,ca->c...b', x, x.reshape(-1, 2))",
]


@pytest.mark.parametrize("ndim", [8, 13, 32])
@pytest.mark.parametrize("call", CALLS)
def test_values_and_gradients_are_pytorchs(call, ndim, device):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    values = np.random.default_rng(0).normal(size=shape_of(ndim))

    def run(library, device):
        x = library.tensor(values, device=device, requires_grad=True)
        y = eval(call, globals() | {"E": library, "x": x})
        (first,) = library.autograd.grad(y.flatten().sin().sum(), x, create_graph=True)
        (second,) = library.autograd.grad(first.flatten().square().sum(), x)
        return [each.detach().cpu().numpy() for each in (y, first, second)]

    for found, wanted in zip(run(dg, device), run(torch, "cpu"), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-9, strict=True)


def test_gates_act_on_each_qubit_of_a_state(device):
    qubits = 14
    state = dg.zeros([2] * qubits, device=device)
    state[(0,) * qubits] = 1
    hadamard = dg.tensor([[1.0, 1.0], [1.0, -1.0]], device=device)
    for qubit in range(qubits):
        state = dg.tensordot(hadamard, state, ([1], [qubit])).movedim(0, qubit)
    assert state.shape == (2,) * qubits and bool((state == 1).all())


def test_the_highest_rank_survives_every_exchange():
    x = reverse(dg.randn(shape_of(32)))
    dg.save(x, stream := io.BytesIO())
    stream.seek(0)
    copies = dg.load(stream), pickle.loads(pickle.dumps(x)), copy.deepcopy(x), dg.tensor(x.tolist())
    for each in (*copies, dg.from_numpy(x.numpy()), dg.from_dlpack(x)):
        assert dg.equal(each, x)


@pytest.mark.parametrize("call", ["x[None]", "x.unsqueeze(0)", "dg.stack([x])", "x.unflatten(0, (1, 2))"])
def test_one_dimension_more_is_refused(call):
    with pytest.raises(RuntimeError, match="at most 32 dimensions, got 33"):
        eval(call, {"dg": dg, "x": dg.ones(shape_of(32))})


def test_a_reused_object_keeps_nothing_of_its_last_shape():
    dg.ones(shape_of(32))
    empty = dg.Tensor.__new__(dg.Tensor)
    assert (empty.shape, empty.stride(), empty.numel()) == ((0,), (0,), 0)
