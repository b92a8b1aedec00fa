"""Bad input: the error has PyTorch's class, and names the operation and the values."""

import math

import numpy as np
import pytest

import dyngraph as dg

# The statement, the error's class, and the words in its message. `x` is (2, 3), `n` its int64 twin, `b` its bool twin.
ERRORS = [
    # Shapes
    ("x + ones(4)", RuntimeError, "add", "(2, 3)", "(4,)"),
    ("ones(3).mul_(x)", RuntimeError, "mul_", "(2, 3)", "(3,)"),
    ("x @ x", RuntimeError, "matmul", "(2, 3)", "3 != 2"),
    ("x @ ones(())", RuntimeError, "matmul", "()"),
    ("ones(2, 1, 3) @ ones(4, 3, 1)", RuntimeError, "matmul", "2 != 4"),
    ("x.mm(ones(3))", RuntimeError, "mm", "(3,)"),
    ("ones(1, 2, 2).bmm(ones(3, 2, 2))", RuntimeError, "bmm", "(3, 2, 2)"),
    ("x.outer(x)", RuntimeError, "outer", "(2, 3)"),
    ("x.view(4, -1)", RuntimeError, "view", "(4, -1)", "6"),
    ("x.reshape(-1, -1)", RuntimeError, "reshape", "(-1, -1)"),
    ("x.t().view(6)", RuntimeError, "view", "(1, 3)", "reshape"),
    ("x.unflatten(1, (2, 2))", RuntimeError, "unflatten", "(2, 2)"),
    ("x.expand(2, 4)", RuntimeError, "expand", "(2, 3)", "(2, 4)"),
    ("x.repeat(2)", RuntimeError, "repeat", "(2, 3)"),
    ("x.copy_(ones(2))", RuntimeError, "copy_", "(2,)", "(2, 3)"),
    ("x[0] = ones(2)", RuntimeError, "assignment", "(2,)", "(3,)"),
    ("x[[0, 1]] = ones(2)", RuntimeError, "assignment", "(2,)", "(2, 3)"),
    ("x.fill_(x)", RuntimeError, "fill_", "(2, 3)"),
    ("x.masked_fill(b, x)", RuntimeError, "masked_fill", "(2, 3)"),
    ("ones(3).masked_fill_(b, 0)", RuntimeError, "masked_fill_", "(2, 3)", "(3,)"),
    ("dg.cat([x, ones(3, 2)])", RuntimeError, "cat", "(2, 3)", "(3, 2)"),
    ("dg.cat([])", ValueError, "cat", "at least one"),
    ("dg.stack([x, ones(3)])", RuntimeError, "stack", "(2, 3)", "(3,)"),
    ("x.split([1, 3], 1)", RuntimeError, "split", "[1, 3]"),
    ("x.chunk(0)", RuntimeError, "chunk", "0"),
    ("x.narrow(1, 2, 2)", RuntimeError, "narrow", "2", "3"),
    ("x.topk(4)", RuntimeError, "topk", "4", "3"),
    ("x.gather(0, n[0])", RuntimeError, "gather", "(3,)", "(2, 3)"),
    ("ones(3).tril()", RuntimeError, "tril", "(3,)"),
    ("ones(0).max()", RuntimeError, "max", "(0,)"),
    ("ones(2, 0).argmin(1)", IndexError, "argmin", "(2, 0)"),
    ("x.item()", RuntimeError, "item", "(2, 3)"),
    ("bool(x)", RuntimeError, "bool", "(2, 3)"),
    ("len(ones(()))", TypeError, "len", "0-d"),
    ("dg.tensor([[1, 2], [3]])", ValueError, "tensor", "regular"),
    ("F.linear(x, ones(3, 2))", RuntimeError, "linear", "(2, 3)", "(3, 2)"),
    ("F.conv1d(x, ones(1, 3, 1))", RuntimeError, "conv1d", "(1, 3, 1)"),
    ("F.conv1d(x, ones(1, 2, 5))", RuntimeError, "conv1d", "(5,)", "(3,)"),
    ("F.conv1d(x, ones(1, 2, 1), stride=0)", RuntimeError, "conv1d", "stride", "0"),
    ("F.max_pool1d(x, 4)", RuntimeError, "max_pool1d", "4", "(2, 3)"),
    # Dtypes and other arguments
    ("x @ x.t().double()", RuntimeError, "matmul", "float32", "float64"),
    ("n.add_(0.5)", RuntimeError, "add_", "float32", "int64"),
    ("n.add(n, alpha=0.5)", RuntimeError, "add", "0.5"),
    ("b - b", RuntimeError, "sub", "bool"),
    ("b.sub(b, alpha=2)", RuntimeError, "sub", "bool"),
    ("x & x", RuntimeError, "bitwise_and", "float32"),
    ("n.mean()", RuntimeError, "mean", "int64"),
    ("n.var()", RuntimeError, "var", "int64"),
    ("n.softmax(0)", RuntimeError, "softmax", "int64"),
    ("n.requires_grad_()", RuntimeError, "requires_grad", "int64"),
    ("n // 0", RuntimeError, "floor_divide", "zero"),
    ("n % (n - 1)", RuntimeError, "remainder", "zero"),
    ("n ** -1", RuntimeError, "pow", "-1"),
    ("n ** np.int64(-1)", RuntimeError, "pow", "-1"),
    ("dg.where(x, x, x)", RuntimeError, "where", "float32"),
    ("x.index_select(0, ones(1))", RuntimeError, "index_select", "float32"),
    ("x.to('complex32')", TypeError, "to", "complex32"),
    ("x.to('float64', dtype='int32')", TypeError, "to"),
    ("x.mul('2')", TypeError, "mul", "str"),
    ("x.clamp()", RuntimeError, "clamp", "min", "max"),
    ("x.div(x, rounding_mode='up')", RuntimeError, "div", "'up'"),
    ("x.isclose(x, rtol=-1)", RuntimeError, "isclose", "-1"),
    ("x.norm('max')", RuntimeError, "norm", "'max'"),
    ("dg.tensor('12')", TypeError, "tensor", "str"),
    ("dg.zeros(2, device='tpu')", RuntimeError, "device", "'tpu'"),
    ("dg.arange(0, 5, -1)", RuntimeError, "arange", "-1"),
    ("dg.arange(math.inf)", RuntimeError, "arange", "inf"),
    ("dg.arange()", TypeError, "arange", "None"),
    # Dimensions
    ("x.sum(2)", IndexError, "sum", "2", "-2 to 1"),
    ("x.amax(-3)", IndexError, "amax", "-3"),
    ("x.sum((0, -2))", RuntimeError, "sum", "(0, -2)"),
    ("x.sum(0.0)", TypeError, "sum", "0.0"),
    ("x.sum(0, 1)", TypeError, "sum", "keepdim"),
    ("x.amax(0, 1)", TypeError, "amax", "keepdim", "1"),
    ("x.sum(0, axis=1)", TypeError, "sum", "axis"),
    ("x.max(0, axis=1)", TypeError, "max", "dim=0", "axis=1"),
    ("x.size(2)", IndexError, "size", "2"),
    ("x.shape[2]", IndexError, "out of range"),
    ("x.shape[-3]", IndexError, "out of range"),
    ("x.unsqueeze(3)", IndexError, "unsqueeze", "3"),
    ("x.permute(0, 0)", RuntimeError, "permute", "(0, 0)"),
    ("x.movedim((0, 1), 0)", RuntimeError, "movedim", "(0, 1)"),
    ("x.flatten(1, 0)", RuntimeError, "flatten", "1", "0"),
    ("ones([1] * 33)", RuntimeError, "ones", "32", "33"),
    ("x[(None,) * 31]", RuntimeError, "indexing", "32", "33"),
    # Indices
    ("x[2]", IndexError, "indexing", "2", "size 2"),
    ("x[0, 0, 0]", IndexError, "indexing", "(2, 3)"),
    ("x[:, [0, -4]]", IndexError, "indexing", "-4", "3"),
    ("x[:, [0, 3]] = 1", IndexError, "indexing", "3"),
    ("x[[0, 1], [0, 1, 2]]", IndexError, "indexing", "(2,)", "(3,)"),
    ("x[b.t()]", IndexError, "indexing", "(3, 2)", "(2, 3)"),
    ("x[1.0]", IndexError, "indexing", "1.0"),
    ("x[x]", IndexError, "indexing", "float32"),
    ("x[n.byte()]", IndexError, "indexing", "uint8"),
    ("x[::0]", ValueError, "step", "zero"),
    ("x.gather(0, n * 7).tolist()", IndexError, "gather", "7", "2"),
    ("x.index_select(1, -n[0]).tolist()", IndexError, "index_select", "-1", "3"),
    # Sizes and values that do not fit
    ("ones(-1)", RuntimeError, "ones", "(-1,)"),
    ("ones(2**70)", RuntimeError, "ones", "overflows"),
    ("ones(2**32, 2**32)", RuntimeError, "ones", "4294967296", "overflows"),
    ("ones(1).expand(2**40, 2**40)", RuntimeError, "expand", "overflows"),
    ("ones(1).expand(2**40, 1) + ones(1).expand(2**40)", RuntimeError, "add", "overflows"),
    ("ones(2**40, 0) @ ones(0, 2**40)", RuntimeError, "matmul", "overflows"),
    ("ones(2**50)", dg.OutOfMemoryError, "allocate", f"{2**52:,}"),
    ("ones(1).expand(2**50).clone()", dg.OutOfMemoryError, "allocate", f"{2**52:,}"),
    ("n + 2**63", OverflowError, "add", "int64"),
    ("n.fill_(math.nan)", RuntimeError, "fill_", "nan", "int64"),
    ("n.char().clamp(min=300)", RuntimeError, "clamp", "300", "int8"),
    ("dg.where(b, n.byte(), 256)", RuntimeError, "where", "256", "uint8"),
    ("dg.full((1,), 256, dtype='uint8')", RuntimeError, "full", "256", "uint8"),
    ("dg.tensor([300], dtype='int8')", RuntimeError, "tensor", "300", "int8"),
]


@pytest.mark.parametrize("case", ERRORS, ids=lambda case: case[0])
def test_bad_input_is_refused_clearly(case, device):
    statement, kind, *words = case

    def ones(*shape):
        return dg.ones(*shape, device=device)

    x = ones(2, 3)
    names = {"dg": dg, "F": dg.nn.functional, "np": np, "math": math, "ones": ones}
    with pytest.raises(kind) as caught:
        exec(statement, names | {"x": x, "n": x.long(), "b": x.bool()})
        x.tolist()  # a GPU reports a bad index at its next wait
    assert [word for word in words if word not in str(caught.value)] == [], caught.value
    assert x.tolist() == [[1] * 3] * 2


def test_running_out_of_memory_can_be_caught_by_either_class():
    with pytest.raises(dg.OutOfMemoryError) as caught:
        dg.ones(2**50)
    assert isinstance(caught.value, RuntimeError)
