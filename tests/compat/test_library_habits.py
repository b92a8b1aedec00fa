"""Things that scientific libraries do with PyTorch, each of which once failed here."""

import abc
import copy
import inspect
import math
import pickle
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
        forward = backward = jvp = staticmethod(lambda ctx, x: 2 * x)

    class OnlyBackward(Double):
        jvp = dg.autograd.Function.jvp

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
