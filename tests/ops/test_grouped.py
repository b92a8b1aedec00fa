"""`grouped_mm`, and operations on lists of tensors."""

import pytest

import dyngraph as dg
from dyngraph.nn.functional import grouped_mm


@pytest.mark.parametrize(
    ("first", "second"), [((8, 4), (3, 4, 8)), ((3, 4, 4), (4, 8)), ((4, 8), (8, 4)), ((3, 4, 8), (3, 8, 4))]
)
def test_grouped_products_match_pytorch(first, second):
    torch = pytest.importorskip("torch")
    a, b = dg.randn(first), dg.randn(second)
    offs = None if a.ndim == b.ndim == 3 else dg.tensor([4, 4, 8], dtype=dg.int32)
    expected = torch._grouped_mm(*(None if each is None else torch.from_dlpack(each) for each in (a, b, offs)))
    dg.testing.assert_close(dg._grouped_mm(a, b, offs), dg.tensor(expected.tolist()))
    inputs = [each.double().requires_grad_() for each in (a, b)]
    assert dg.autograd.gradcheck(lambda a, b: grouped_mm(a, b, offs=offs), inputs)


def test_rows_after_the_last_group_are_zero():
    result = grouped_mm(dg.ones(3, 2), dg.ones(2, 2, 1), offs=dg.tensor([1, 2]), bias=dg.tensor([[1.0], [2.0]]))
    assert result.tolist() == [[3], [4], [0]]
    for ends in ([2, 1], [1, 4], [3]):
        with pytest.raises(RuntimeError, match="rising ends"):
            grouped_mm(dg.ones(3, 2), dg.ones(2, 2, 1), offs=dg.tensor(ends))


def _arguments(module, name):
    def tensors(scale):
        return [module.tensor([[0.2, 0.7], [0.4, 0.9]]) * scale, module.tensor([[0.6]]) * scale]

    stem, numbers = name.removeprefix("_foreach_").rstrip("_"), [0.5, 2.0]
    rests = [()]
    if stem in ("add", "sub", "mul", "div", "pow", "maximum", "minimum", "clamp_min", "clamp_max"):
        rests = [(0.5,), (numbers,), (tensors(0.8),)] + [(module.tensor(3.0),)] * (stem in ("add", "mul", "div"))
    elif stem in ("addcmul", "addcdiv"):
        rests = [(tensors(2), tensors(3), *last) for last in ((), (0.5,), (numbers,), (module.tensor(numbers),))]
    elif stem == "lerp":
        rests = [(tensors(2), weight) for weight in (0.3, numbers, tensors(0.1))]
    elif stem in ("copy", "mm"):
        rests = [(tensors(2),)]
    elif stem in ("norm", "powsum"):
        rests = [(2,), (1,)]
    return [(tensors(1), *rest) for rest in rests]


def test_every_foreach_operation_matches_pytorch():
    torch = pytest.importorskip("torch")
    names = [name for name in dir(torch) if name.startswith("_foreach_")]
    assert sorted(names) == sorted(name for name in dir(dg) if name.startswith("_foreach_"))
    for name in names:
        for ours, theirs in zip(_arguments(dg, name), _arguments(torch, name), strict=True):
            found, expected = getattr(dg, name)(*ours), getattr(torch, name)(*theirs)
            for a, b in zip([*found, *ours[0]], [*expected, *theirs[0]], strict=True):
                dg.testing.assert_close(a, dg.tensor(b.tolist()), msg=name)


def test_foreach_takes_keywords_and_checks_lengths_before_it_writes():
    x = [dg.ones(1), dg.ones(2, requires_grad=True)]
    dg._foreach_add(x, other=x, alpha=2)[1].sum().backward()
    assert x[1].grad.tolist() == [3, 3] and dg._foreach_pow(3, x)[0] == 3
    assert dg._foreach_addcmul(x, x, x, value=2)[0] == 3
    with pytest.raises(RuntimeError, match="same length"):
        dg._foreach_mul_(x, [2])
    assert x[0] == 1
