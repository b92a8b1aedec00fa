"""Nodes, Variable, and tensors as Python objects: subclasses, weak references and copies."""

import copy
import pickle
import weakref

import pytest

import dyngraph as dg
from dyngraph.autograd import Function, Variable


class Tagged(dg.Tensor):
    def __new__(cls, data, tag):
        return dg.Tensor._make_subclass(cls, data, True)

    def __init__(self, data, tag):
        self.tag = tag


class Shared(dg.Tensor):
    def __new__(cls, data):
        return dg.Tensor._make_subclass(cls, data)


def test_a_graph_can_be_walked_down_to_its_leaves():
    class Double(Function):
        forward = staticmethod(lambda ctx, x: 2 * x)

    x = dg.ones(2, requires_grad=True)
    node = (x.log_softmax(0) * dg.ones(2)).grad_fn
    (below, _), (constant, _) = node.next_functions
    assert (node.name(), below.name(), constant) == ("MulBackward", "LogSoftmaxBackward", None)
    while below.next_functions:
        below = below.next_functions[0][0]
    assert below.name() == "AccumulateGrad" and below.variable is x and not hasattr(node, "variable")
    assert Double.apply(x).grad_fn.name() == "DoubleBackward"
    del x
    assert below.variable is None


def test_variable_makes_a_leaf_on_the_same_memory():
    data = dg.ones(2, requires_grad=True) * 2
    x = Variable(data, requires_grad=True)
    assert x.is_leaf and x.requires_grad and x.data_ptr() == data.data_ptr() and not Variable(data).requires_grad
    assert isinstance(data, Variable) and not isinstance([1], Variable)
    with pytest.raises(TypeError, match="Variable"):
        Variable([1.0])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_subclass_trains_and_keeps_its_class_and_attributes_in_a_copy(duplicate):
    x = duplicate(Tagged(dg.tensor([1.0, 2.0]), "metres"))
    (x * x).sum().backward()
    assert (type(x), x.tag, x.grad.tolist()) == (Tagged, "metres", [2, 4])


def test_a_subclass_keeps_the_content_that_its_new_gave_it():
    data = dg.arange(3)
    assert Shared(data).data_ptr() == data.data_ptr() and Shared(data).dtype == dg.int64


def test_a_graph_keeps_no_tensor_object_alive():
    x = dg.ones(2, requires_grad=True)
    y = x.exp()
    loss, notes = (y * y).sum(), weakref.WeakValueDictionary(x=x, y=y)
    del y
    assert list(notes) == ["x"]
    loss.backward()
    del x
    assert not notes


def test_deepcopy_keeps_views_on_their_base(device):
    base = dg.arange(6.0, device=device)
    column, twin, backwards = copy.deepcopy([base.view(2, 3)[:, 1], base, base[::-2]])
    twin.add_(10)
    assert (column.tolist(), backwards.tolist(), base[0].item()) == ([11, 14], [15, 13, 11], 0)


def test_a_node_keeps_the_capitals_of_its_function():
    class MyReLU(dg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.relu()

    assert MyReLU.apply(dg.ones(2, requires_grad=True)).grad_fn.name() == "MyReLUBackward"
