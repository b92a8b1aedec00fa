"""Where dyngraph has a result and PyTorch has none, or a wrong one. The rest of what PyTorch refuses, dyngraph must.

A stand-in takes PyTorch, the row and PyTorch's tensors. It gives the right results by other calls, or None for a row of
the same name that is no exception.
"""

import math

from ops.samples import DTYPES, FLOATS, Input, dtype_name

import dyngraph as dg

EXACT = tuple(dtype for dtype in DTYPES if dtype not in FLOATS)


def only_if(wanted, stand_in):
    return lambda torch, row, *tensors: stand_in(torch, row, *tensors) if wanted(row) else None


def widened(torch, row, *tensors):
    """The results for int64, or for float64 if dyngraph's are floats, cast to the dtypes that dyngraph gives."""
    arrays, dtype = [tensor.numpy() for tensor in tensors], dtype_name(tensors[0])
    ours = row.call(dg, row.tensors(dg, arrays, "cpu", dtype))
    wide = row.call(torch, row.tensors(torch, arrays, "cpu", "float64" if ours[0].is_floating_point() else "int64"))
    results = [each.detach().to(getattr(torch, dtype_name(like))) for each, like in zip(wide, ours, strict=True)]
    if row.name in ("topk", "kthvalue"):  # Among equal values, any index will do.
        results[1] = torch.tensor(ours[1].tolist())
    return results


def dtype_cases(names, *dtypes, gives=widened):
    return {(name, dtype): gives for name in names.split() for dtype in dtypes}


# PyTorch has no kernel for these dtypes.
ACCEPTED_DTYPES = {
    # They compute in floats, as `exp` of integers does in both engines.
    **dtype_cases("frac addcdiv lerp hypot logaddexp F.celu F.elu F.gelu F.hardshrink F.hardsigmoid", *EXACT),
    **dtype_cases("F.hardswish F.leaky_relu F.logsigmoid F.mish F.selu F.silu F.softplus F.softshrink", *EXACT),
    # False and True count as 0 and 1.
    **dtype_cases("__pos__ __rsub__ pow argmax argmin topk searchsorted scatter_reduce index_reduce bucketize", "bool"),
    **dtype_cases("isin median nanmedian kthvalue trace cov corrcoef", "bool"),
    **dtype_cases("F.hardtanh F.relu6 F.softsign F.tanhshrink F.threshold F.pad", "bool"),
    **dtype_cases("sub __sub__", "bool", gives=only_if(lambda row: not isinstance(row.args[1], Input), widened)),
}


def emptied(dim):
    """The results of the row's usual shapes, with nothing left along a dimension."""

    def stand_in(torch, row, *_):
        return [each.detach().narrow(dim, 0, 0) for each in row.call(torch, row.tensors(torch, row.arrays(), "cpu"))]

    return stand_in


def zeros(*shape):
    return lambda torch, row, *_: [torch.zeros(shape, dtype=torch.float64)]


def bias_alone(*shape):
    """The last tensor, along dimension 1."""
    return lambda torch, row, *tensors: [tensors[-1].view(-1, *[1] * (len(shape) - 2)).expand(shape)]


def in_a_batch(torch, row, x):
    return [row.call(torch, [x[None]])[0][0]]


def padded_first(torch, row, x):
    return [torch.nn.functional.unfold(torch.nn.functional.pad(x, (1, 1, 1, 1)), 2, stride=2)]


def pooled_in_2d(torch, row, x):
    return [torch.nn.functional.avg_pool2d(x[..., 0], *row.args[1:], **row.kwargs)[..., None]]


def one_empty_row(torch, row, x):
    return [x[:1], torch.zeros(len(x), dtype=torch.int64), torch.tensor([len(x)])]


def masked_sum(torch, row, x, mask, value):
    return [x + mask * value]


def cases(names, *shapes, gives):
    return {(name, shapes): gives for name in names.split()}


# PyTorch refuses these shapes.
ACCEPTED_SHAPES = {
    # Each channel, filter or sample is treated by itself, so none of them gives an empty result.
    **cases("F.max_pool1d F.avg_pool1d F.adaptive_max_pool1d", (2, 0, 7), gives=emptied(1)),
    **cases("F.max_pool2d F.avg_pool2d F.adaptive_max_pool2d", (2, 0, 5, 4), gives=emptied(1)),
    **cases("F.max_pool3d F.avg_pool3d", (0, 3, 4, 5), gives=emptied(0)),
    **cases("F.conv1d", (2, 3, 7), (0, 3, 2), (0,), gives=emptied(1)),
    **cases("F.conv1d", (3, 7), (0, 3, 3), gives=emptied(0)),
    **cases("F.conv_transpose2d", (4, 3, 2), (4, 0, 3, 3), gives=emptied(0)),
    **cases("F.conv_transpose3d", (0, 2, 2, 3, 2), (2, 0, 2, 2, 2), gives=zeros(0, 0, 4, 5, 4)),
    **cases("F.batch_norm", (4, 0, 2), (0,), (0,), gives=emptied(1)),
    **cases("F.batch_norm", (4, 0), (0,), (0,), (0,), (0,), gives=emptied(1)),
    **cases("F.instance_norm", (0, 3, 4), (3,), (3,), gives=emptied(0)),
    **cases("F.instance_norm", (2, 0, 4), (0,), (0,), gives=emptied(1)),
    **cases("F.interpolate F.upsample F.unfold", (2, 0, 4, 5), gives=emptied(1)),
    **cases("F.fold", (2, 0, 6), gives=emptied(1)),
    **cases("F.pad", (0, 3, 4), gives=emptied(0)),
    # A sum of no terms is 0, and so is any norm of no elements. An empty bag gives zeros in PyTorch too, by offsets.
    **cases("F.conv_transpose1d", (2, 0, 4), (0, 2, 2), (2,), gives=bias_alone(2, 2, 9)),
    **cases("F.conv_transpose2d", (0, 3, 2), (0, 1, 3, 3), gives=zeros(2, 5, 2)),
    **cases("F.bilinear", (2, 0), (2, 4), (5, 0, 4), (5,), gives=bias_alone(2, 5)),
    **cases("F.bilinear", (2, 3), (2, 0), (5, 3, 0), (5,), gives=bias_alone(2, 5)),
    **cases("F.embedding_bag", (2, 0), (5, 3), gives=zeros(2, 3)),
    **cases("norm", (2, 0), gives=only_if(lambda row: math.inf in row.args, zeros(2))),
    # The window fits once the padding is counted.
    **cases("F.unfold", (2, 3, 0, 5), gives=padded_first),
    **cases("F.unfold", (2, 3, 4, 0), gives=padded_first),
    **cases("F.avg_pool3d", (1, 3, 4, 1), gives=only_if(lambda row: row.kwargs, pooled_in_2d)),
    # Padding needs no leading dimension.
    **cases("F.pad", (3, 4), gives=in_a_batch),
    # Rows without elements are all equal.
    **cases("unique unique_consecutive", (7, 0), gives=one_empty_row),
    # PyTorch takes a 0-d mask in `x[mask]`, and a 0-d tensor in `gather`.
    **cases("index_put", (), (), (), gives=only_if(lambda row: row.inputs[1].dtype == "bool", masked_sum)),
    **cases("index_put", (2, 3), (), (3,), gives=masked_sum),
    **cases("take_along_dim", (), (), gives=lambda torch, row, x, index: [x.gather(0, index)]),
}

# PyTorch's answers for these shapes do not follow from the definitions.
MISCOMPUTED_SHAPES = {
    # With no input channels it drops the output channels too.
    **cases("F.conv1d", (2, 0, 7), (4, 0, 2), (4,), gives=bias_alone(2, 4, 3)),
    **cases("F.conv3d", (2, 0, 3, 4, 3), (2, 0, 2, 2, 2), (2,), gives=bias_alone(2, 2, 2, 2, 2)),
    # It accepts a window without elements.
    **cases("F.conv2d", (2, 0, 5, 4), (4, 0, 0, 0), (4,), gives=lambda *_: None),
    # With no classes each sample's loss is a sum of no terms, and it gives NaN.
    **cases("F.cross_entropy", (4, 0), (4, 0), gives=zeros()),
}

# PyTorch refuses complex operands here, although they have one plain meaning.
ACCEPTED_COMPLEX = {
    "nan_to_num",
    "nansum",
    "nanmean",
    "index_reduce",
    "select_scatter",
    "slice_scatter",
    "F.silu",
    "F.embedding",
    "F.bilinear",
}
