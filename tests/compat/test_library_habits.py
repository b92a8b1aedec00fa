"""Things that scientific libraries do with PyTorch, each of which once failed here."""

import abc
import copy
import inspect
import math
import pickle
import sys
from types import SimpleNamespace

import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.compat.names import lookup


class Interface(abc.ABC):
    @abc.abstractmethod
    def size(self): ...


class Layer(Interface, nn.Linear):
    def size(self):
        return self.in_features


def test_a_module_whose_first_base_is_no_module_can_be_copied():
    for made in (copy.deepcopy(Layer(2, 3)), pickle.loads(pickle.dumps(Layer(2, 3)))):
        assert made.size() == 2 and made(dg.ones(2)).shape == (3,)
    assert type(object.__new__(nn.Linear)) is nn.Linear
    with pytest.raises(TypeError, match="abstract"):
        type("Unfinished", (nn.Module, Interface), {})()


def test_a_module_has_a_signature():
    class Own(nn.Module):
        def __call__(self, x): ...

    assert str(inspect.signature(nn.ReLU())) == "(*args, **kwargs)" and str(inspect.signature(Own())) == "(x)"
    assert "in_features" in inspect.signature(nn.Linear).parameters


def test_a_tensor_subclass_takes_keywords_in_new_alone():
    class Tagged(dg.Tensor):
        def __new__(cls, data, tag):
            return dg.Tensor._make_subclass(cls, data)

    assert Tagged(dg.ones(2), tag=1).tolist() == [1, 1]
    with pytest.raises(TypeError, match="dtype"):
        dg.Tensor([1], dtype=dg.int64)


def test_a_function_can_give_up_an_inherited_rule():
    class Double(dg.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: ctx.save_for_forward(x) or 2 * x)
        jvp = staticmethod(lambda ctx, tangent: 2 * tangent.expand_as(*ctx.saved_for_forward))

    class OnlyBackward(Double):
        jvp = dg.autograd.Function.jvp

    assert dg.func.jvp(Double.apply, (dg.ones(1),), (dg.ones(1),))[1] == 2
    with pytest.raises(NotImplementedError, match="jvp"):
        dg.func.jvp(OnlyBackward.apply, (dg.ones(1),), (dg.ones(1),))


def test_a_graph_module_is_a_module_that_cannot_be_made():
    generated = type("Generated", (dg.fx.GraphModule,), {})
    assert issubclass(generated, nn.Module) and not isinstance(nn.ReLU(), dg.fx.GraphModule)
    with pytest.raises(NotImplementedError, match="GraphModule"):
        generated()


def test_a_library_can_tell_that_it_is_under_vmap_and_see_the_batch():
    names = ("get_interpreter_stack", "TransformType", "is_batchedtensor", "get_unwrapped")
    inner = SimpleNamespace(**{name: lookup(f"torch._C._functorch.{name}") for name in names})
    active, seen = lookup("torch._C._are_functorch_transforms_active"), []

    def look(x):
        assert active() and [each.key() for each in inner.get_interpreter_stack()] == [inner.TransformType.Vmap] * 2
        whole = x
        while inner.is_batchedtensor(whole):
            whole = inner.get_unwrapped(whole)
        seen.append(whole.tolist())
        return x

    dg.vmap(dg.vmap(look))(dg.arange(6).view(2, 3))
    assert seen == [[[0, 1, 2], [3, 4, 5]]] and not active() and inner.get_interpreter_stack() is None


def test_segments_and_compressed_indices():
    x, offsets, reduce = dg.tensor([9.0, 1, 2, 3]), dg.tensor([1, 3, 3, 4]), lookup("torch.segment_reduce")
    assert reduce(x, "max", offsets=offsets).tolist() == [2, -math.inf, 3]
    assert reduce(x[None], "mean", lengths=dg.tensor([2, 0, 2]), axis=1, initial=0).tolist() == [[5, 0, 2.5]]
    assert lookup("torch._convert_indices_from_coo_to_csr")(dg.tensor([0, 0, 2]), 3).tolist() == [0, 2, 2, 3]
    pairs = lookup("torch._convert_indices_from_csr_to_coo")(dg.tensor([0, 2, 2, 3]), dg.tensor([4, 5, 6]))
    assert pairs.tolist() == [[0, 0, 2], [4, 5, 6]]
    assert lookup("torch._standard_gamma")(dg.full((4000,), 3.0)).mean().item() == pytest.approx(3, abs=0.2)


def test_a_modules_own_to_may_call_cpu():
    class Moving(nn.Linear):
        def to(self, device):
            return self.cpu()

    assert Moving(1, 1).to("cpu").double().weight.dtype is dg.float64


class Marked(dg.Tensor):
    def __reduce_ex__(self, protocol):
        build, arguments = super().__reduce_ex__(protocol)
        return build, arguments


def test_a_tensor_subclass_can_wrap_its_pickle():
    marked = dg.ones(2).as_subclass(Marked)
    marked.mark = 3
    assert (found := pickle.loads(pickle.dumps(marked))).mark == 3 and found.tolist() == [1, 1]


def test_a_distribution_can_be_probed_while_it_is_made():
    class Probing(dg.distributions.HalfNormal):
        def __setattr__(self, name, value):
            hasattr(self, name)
            super().__setattr__(name, value)

    assert Probing(2.0).scale == 2


def test_a_shape_is_a_node_of_a_tree():
    doubled = lookup("torch.utils._pytree.tree_map")(lambda size: 2 * size, dg.Size([1, 2]))
    assert type(doubled) is dg.Size and doubled == (2, 4)


def test_a_shape_holds_plain_integers():
    assert {dg.Size([dg.tensor(2), 3])} == {(2, 3)}
    with pytest.raises(TypeError, match="integer"):
        dg.Size([1.5])


def test_the_sparse_classes_of_older_programs():
    kind = lookup("torch.sparse.DoubleTensor")
    made = kind(dg.tensor([[0], [1]]), dg.ones(1).double(), dg.Size([2, 2]))
    assert made.to_dense().tolist() == [[0, 1], [0, 0]] and kind(2, 3).shape == (2, 3)
    assert isinstance(made, kind) and not isinstance(made.to_dense(), kind) and made._cdata != kind()._cdata


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_sparse_tensor_that_is_said_to_be_coalesced_is(order):
    values = dg.tensor([1.0, 2.0], requires_grad=True)
    x = dg.sparse_coo_tensor([order], values[order], (3,))
    assert x._coalesced_(True) is x and x.indices().tolist() == [[0, 1]] and x.values().tolist() == [1, 2]
    assert dg.autograd.grad(x.values()[0], values)[0].tolist() == [1, 0] and not x._coalesced_(False).is_coalesced()


def test_a_sparse_product_can_take_each_rows_extreme_term():
    a, b = dg.tensor([[1.0, 2], [0, 0], [0, -1]]).to_sparse_csr(), dg.tensor([[3.0], [1]], requires_grad=True)
    assert dg.sparse.mm(a, b, "amin").tolist() == [[2], [0], [-1]]
    assert dg.autograd.grad(dg.sparse.mm(a, b, "max").sum(), b)[0].tolist() == [[1], [-1]]


def test_a_batch_is_collated_into_shared_memory():
    x = dg.ones(2)
    for storage in (x.untyped_storage()._new_shared(16), x.storage()._new_shared(4)):
        batch = dg.stack([x, x], out=x.new(storage).resize_(2, 2))
        assert batch.is_shared() and batch.tolist() == [[1, 1], [1, 1]]


def test_an_operation_as_a_class_attribute_is_not_a_method():
    class Block(nn.Module):
        act, conv = dg.relu, dg.conv1d

    x, block = dg.tensor([[-1.0, 2.0]]), Block()
    kept = block.act
    assert block.act(x).tolist() == kept(x).tolist() == [[0, 2]]
    assert block.conv(x, weight=dg.ones(1, 1, 2)).item() == 1
    with pytest.raises(TypeError, match="str"):
        block.act("x")


def test_one_singular_matrix_does_not_stop_a_batch_of_solves(device):
    LU, pivots, info = dg.linalg.lu_factor_ex(dg.tensor([[[2.0]], [[0.0]]], device=device))
    solved = dg.linalg.lu_solve(LU, pivots, dg.ones(2, 1, 1, device=device)).flatten()
    assert solved[0] == 0.5 and solved[1].isnan() and info.tolist() == [0, 1]


def test_inner_names_of_a_tensor():
    x = dg.ones(2, requires_grad=True)
    x._grad = dg.zeros(2)
    assert x._grad is x.grad and x[:1]._is_view() and not x._is_view()
    assert 4000 < sys.getsizeof(dg.ones(1000).untyped_storage()) < 4200


def test_an_error_in_a_method_of_a_distribution_or_an_optimizer_is_its_own():
    with pytest.raises(ValueError, match="Exponential"):
        dg.distributions.Exponential(1.0).log_prob(dg.tensor(-1.0))
    with pytest.raises(ZeroDivisionError):
        dg.optim.SGD([dg.ones(1, requires_grad=True)], lr=0.1).step(lambda: 1 / 0)
