"""What libraries reach for beyond PyTorch's everyday API, under the names that `run` gives it."""

import io
import pickle
import subprocess
import sys

import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.compat.names import lookup
from dyngraph.utils import _pytree
from dyngraph.utils.flop_counter import FlopCounterMode


def test_other_kinds_of_device_can_be_named_and_not_used():
    assert dg.device("mps") != dg.device("cpu") and dg.device("xpu:1").index == 1
    for use in (lambda: dg.ones(1, device="mps"), lambda: dg.ones(1).to("xla:0")):
        with pytest.raises(RuntimeError, match="has no device"):
            use()
    assert dg.get_device_module("cuda:1") is dg.cuda and dg.get_device_module(dg.device("cpu")) is dg.cpu


def test_the_arguments_of_to_are_parsed():
    parse = lookup("torch._C._nn._parse_to")
    assert parse(dg.float16) == (None, dg.float16, False, None)
    assert parse("cpu", None, True) == (dg.device("cpu"), None, True, None)
    assert parse(dg.ones(1, device="meta"))[:2] == (dg.device("meta"), dg.float32)


def test_a_plain_pickle_of_pytorchs_tensors_is_read():
    torch = pytest.importorskip("torch")

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return lookup(f"{module}.{name}") if module.startswith("torch") else super().find_class(module, name)

    noted = torch.ones(1, dtype=torch.bfloat16)
    noted.note = "kept"
    saved = [torch.arange(6).view(2, 3).T[1:], torch.nn.Parameter(torch.ones(2)), torch.tensor([1j]).conj(), noted]
    loaded = Unpickler(io.BytesIO(pickle.dumps([*saved, torch.ones(0, 2), torch.tensor(True)]))).load()
    assert [each.tolist() for each in loaded] == [*(each.tolist() for each in saved), [], True]
    assert type(loaded[1]) is nn.Parameter and loaded[3].note == "kept" and loaded[3].dtype is dg.bfloat16


def test_tensors_are_swapped():
    first, second = nn.Parameter(dg.ones(2)), nn.Parameter(dg.arange(3), requires_grad=False)
    first.grad, first.note = dg.zeros(2), "first"
    dg.utils.swap_tensors(first, second)
    assert first.tolist() == [0, 1, 2] and not first.requires_grad and first.grad is None and not vars(first)
    assert second.requires_grad and second.grad.tolist() == [0, 0] and second.note == "first"
    with pytest.raises(RuntimeError, match="classes"):
        dg.utils.swap_tensors(first, dg.ones(1))


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std"])
def test_masked_moments_match_pytorch(name):
    torch = pytest.importorskip("torch")
    results = []
    for module in (dg, torch):
        x = module.tensor([[1.0, 2.0, float("nan"), 7.0], [3.0, 5.0, 6.0, 4.0]])
        results.append(getattr(module.masked, name)(x, 1, mask=module.tensor([True, True, False, True])).tolist())
    assert results[0] == pytest.approx(results[1])


@pytest.mark.parametrize("place", ["cpu", "meta"])
def test_flops_are_counted_by_module(place):
    with dg.device(place):
        model, x = nn.Sequential(nn.Conv1d(2, 4, 3), nn.Flatten(), nn.Linear(24, 5)), dg.ones(7, 2, 8)
    with FlopCounterMode(display=False) as counter:
        model(x).sum().backward()
    convolution, product = 2 * 7 * 24 * 6, 2 * 7 * 24 * 5
    assert counter.get_flop_counts()["Sequential.2"] == {"matmul": product}
    assert counter.get_total_flops() == 2 * convolution + 3 * product and "Sequential.0" in counter.get_table()
    with counter:
        nn.functional.scaled_dot_product_attention(*x.new_ones(3, 2, 2, 32, 8))
    assert counter.get_total_flops() == 2 * 4 * 32 * 32 * 16


def test_trees_are_walked_by_the_table_of_nodes():
    tree = {"a": 1, "b": (2,)}
    children, context = _pytree.SUPPORTED_NODES[_pytree._get_node_type(tree)].flatten_fn(tree)
    assert _pytree.tree_unflatten(children, _pytree.TreeSpec(dict, context, [_pytree.LeafSpec()] * 2)) == tree
    assert _pytree._dict_unflatten(*_pytree._dict_flatten(tree)) == tree


def test_the_old_constructor_gives_values_while_a_model_is_built_on_the_meta_device():
    with dg.device("meta"):
        assert dg.Tensor([1, 2]).tolist() == [1, 2]


def test_squeeze_takes_dimensions_one_by_one():
    assert dg.ones(1, 1, 2, 1).squeeze(0, 1).shape == (2, 1) and dg.ones(1, 2, 1).squeeze_(0, -1).shape == (2,)


def test_the_generators_of_some_tensors_devices_are_put_back(device):
    x = dg.ones(3, device=device)
    states, host = dg.utils.checkpoint.get_device_states([x], 2), dg.get_rng_state()
    first = dg.rand_like(x)
    dg.utils.checkpoint.set_device_states(*states)
    dg.set_rng_state(host)
    assert len(states[0]) == x.is_cuda and dg.rand_like(x).equal(first)


LOADER = """
import typing, torch.utils.data

@typing.runtime_checkable
class Stateful(typing.Protocol):
    def state_dict(self): ...

loader = torch.utils.data.DataLoader(range(4))
assert not isinstance(loader, Stateful)
batches = iter(loader)
next(batches)
loader.load_state_dict(loader.state_dict())
print(*map(int, loader))
"""


def test_a_loader_resumes_when_asked_but_does_not_offer_to():
    done = subprocess.run([sys.executable, "-m", "dyngraph", "run", "-c", LOADER], capture_output=True, text=True)
    assert done.stdout == "1 2 3\n", done.stderr


def test_inner_operations():
    x = dg.tensor([1.0, 2.0], requires_grad=True)
    y, grad = x.softmax(0), dg.tensor([1.0, 0.0])
    dg.testing.assert_close(lookup("torch._softmax_backward_data")(grad, y, 0, x.dtype), *dg.autograd.grad(y, x, grad))
    assert lookup("torch.expand_copy")(x, (2, 2)).stride() == (2, 1)
    with pytest.raises(ValueError, match="too small"):
        lookup("torch._check_tensor_all_with")(ValueError, x > 1, lambda: "too small")
    flat = dg._utils._flatten_dense_tensors([x, x[None]])
    assert dg._utils._unflatten_dense_tensors(flat, [x, x[None]])[1].tolist() == [[1, 2]]
    groups = dg.optim.Optimizer._group_tensors_by_device_and_dtype([[x, x.double(), x], [1, 2, 3], []], True)
    assert groups[x.device, x.dtype][0][1:] == [[1, 3], []] and groups[x.device, dg.float64][1] == [1]
