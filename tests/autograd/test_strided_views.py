"""as_strided is a real view: it is differentiable where its elements overlap, and writes through it reach the base."""

import pytest

import dyngraph as dg


def test_overlapping_elements_add_their_gradients_to_any_order(device):
    x = dg.tensor([1.0, 2.0, 3.0, 4.0, 5.0], device=device, requires_grad=True)
    windows = x.as_strided((3, 3), (1, 1))
    assert windows.tolist() == [[1, 2, 3], [2, 3, 4], [3, 4, 5]]
    assert dg.autograd.grad(windows.sum(), x)[0].tolist() == [1, 2, 3, 2, 1]
    (slope,) = dg.autograd.grad(windows.square().sum(), x, create_graph=True)
    assert slope.tolist() == [2, 8, 18, 16, 10]
    assert dg.autograd.grad(slope.sum(), x)[0].tolist() == [2, 4, 6, 4, 2]


def test_a_write_through_it_reaches_the_base(device):
    x = dg.ones(3, 3, device=device, requires_grad=True)
    y = x.clone()
    y.as_strided((2,), (4,), 1).mul_(5)
    y.sum().backward()
    assert y.tolist() == x.grad.tolist() == [[1, 5, 1], [1, 1, 5], [1, 1, 1]]


@pytest.mark.parametrize("size, stride, offset", [((7,), (1,), 0), ((2,), (-1,), 0), ((3,), (2**62,), 0), ((), (), 6)])
def test_it_cannot_leave_the_storage(size, stride, offset):
    with pytest.raises(RuntimeError, match=r"as_strided: .* leave the storage"):
        dg.ones(6).as_strided(size, stride, offset)


def test_interleaved_strides_may_be_written_unless_they_meet():
    x = dg.ones(24, requires_grad=True)
    y = x.clone()
    y.as_strided((3, 2), (6, 7)).mul_(5)
    y.sum().backward()
    assert x.grad.tolist() == y.tolist() == [5 if i in (0, 6, 12, 7, 13, 19) else 1 for i in range(24)]
    with pytest.raises(RuntimeError, match="overlap in memory"):
        y.as_strided((3, 2), (4, 8)).mul_(5)
