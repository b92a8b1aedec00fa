import pytest

import dyngraph as dg
from dyngraph._core.engine import queue_callback


def test_a_leaf_is_finished_before_older_nodes_run_and_callbacks_come_last():
    early, late, seen = dg.ones(2, requires_grad=True), dg.ones(2, requires_grad=True), []
    late._hooks(after=True)[0] = lambda: seen.append((late.grad.tolist(), early.grad))
    late._hooks(after=True)[1] = lambda: queue_callback(lambda: seen.append(early.grad.tolist()))
    (early * 2 * late).sum().backward()
    assert seen == [([2, 2], None), [2, 2]]


def test_a_callback_needs_a_running_backward():
    with pytest.raises(RuntimeError, match="no backward is running"):
        queue_callback(print)


def test_retain_grad_keeps_what_passes_on_the_way_to_inputs():
    x = dg.ones(2, requires_grad=True)
    y = x * 2
    y.retain_grad()
    (y * 3).sum().backward(inputs=[x])
    assert y.grad.tolist() == [3, 3]


def test_a_subclass_may_pass_its_data_to_new():
    class Tagged(dg.Tensor):
        def __new__(cls, data, tag):
            return super().__new__(cls, data)

        def __init__(self, data, tag):
            self.tag = tag

    tensor = Tagged([1, 2], "a")
    assert (type(tensor), tensor.tolist(), tensor.tag) == (Tagged, [1, 2], "a")


def test_as_subclass_is_a_view_in_the_graph():
    class Marked(dg.Tensor):
        pass

    x = dg.ones(2, requires_grad=True)
    y = x * 2
    marked = y.as_subclass(Marked)
    marked.mul_(3)
    y.sum().backward()
    assert (type(marked), x.grad.tolist()) == (Marked, [6, 6])
