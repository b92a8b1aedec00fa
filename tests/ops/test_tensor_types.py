"""The limits of dtypes, the classes such as FloatTensor, and the names that real programs need."""

import math
import pickle

import numpy as np
import pytest
from ops.samples import DTYPES, FLOATS

import dyngraph as dg

FUNCTIONS = """
    Tensor FloatTensor LongTensor Size device Generator float32 float float64 double float16 bfloat16 int64 long int32
    uint8 bool tensor as_tensor from_numpy empty empty_like zeros zeros_like ones ones_like full eye arange linspace
    meshgrid manual_seed rand randn randn_like randint randperm normal multinomial abs add mul pow sqrt rsqrt exp log
    log1p sin cos tanh sigmoid sign ceil clamp clip where isfinite nextafter sum mean prod max min argmax all norm
    softmax sort topk equal matmul mm bmm dot einsum cat concatenate stack split reshape flatten unsqueeze flip roll
    gather repeat_interleave tril triu diag as_strided is_tensor is_floating_point is_complex promote_types
    set_default_dtype set_default_device save load"""
METHODS = """
    shape ndim dtype device data grad requires_grad T mT is_cuda is_xpu size dim ndimension numel nelement item tolist
    numpy to cpu cuda float double long bfloat16 type type_as clone detach contiguous requires_grad_ backward new
    new_zeros new_tensor view view_as reshape reshape_as flatten squeeze unsqueeze transpose t permute expand expand_as
    repeat split flip gather abs add mul div pow square sqrt reciprocal exp log sin cos sigmoid floor ceil clamp clip eq
    masked_fill sum mean std max min argmax norm all any topk unique mm bmm dot copy_ fill_ zero_ add_ mul_ div_ lerp_
    index_add_ normal_ uniform_ bernoulli_"""
CLASSES = "BoolTensor ByteTensor CharTensor ShortTensor IntTensor LongTensor HalfTensor BFloat16Tensor FloatTensor"
CLASSES = dict(zip(DTYPES, [*CLASSES.split(), "DoubleTensor"], strict=True))


def test_every_name_that_real_programs_need_exists():
    assert [name for name in FUNCTIONS.split() if not hasattr(dg, name)] == []
    assert [name for name in METHODS.split() if not hasattr(dg.Tensor, name)] == []


def test_limits_are_pytorchs():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    for dtype in DTYPES[1:]:
        kind, more = ("finfo", ["eps", "tiny", "smallest_normal", "resolution"]) if dtype in FLOATS else ("iinfo", [])
        ours, theirs = (getattr(library, kind)(getattr(library, dtype)) for library in (dg, torch))
        for name in ["bits", "min", "max", "dtype", *more]:
            assert getattr(ours, name) == getattr(theirs, name), (dtype, name)
    assert dg.finfo() == dg.finfo(dg.float32) != dg.finfo(dg.float64)


@pytest.mark.parametrize(("limits", "dtype"), [(dg.finfo, "int32"), (dg.iinfo, "float32"), (dg.iinfo, "bool")])
def test_limits_of_the_wrong_kind_are_refused(limits, dtype):
    with pytest.raises(TypeError, match=dtype):
        limits(dtype)


def test_a_class_makes_and_recognises_its_dtype_on_its_device(device):
    home, other = (dg, dg.cuda) if device == "cpu" else (dg.cuda, dg)
    for dtype, name in CLASSES.items():
        kind = getattr(home, name)
        x = kind([1, 0])
        assert (type(x), x.dtype.name, x.device.type, x.tolist()) == (dg.Tensor, dtype, device, [1, 0])
        assert [each for each in CLASSES.values() if isinstance(x, getattr(home, each))] == [name]
        assert not isinstance(x, getattr(other, name)) and not isinstance([1, 0], kind)
        assert x.type() == f"{home.__name__}.{name}"
        assert x.type(kind) is x.type(x.type()) is x.type(x.dtype) is x
        assert dg.ones(1).type(kind).type() == x.type()
        assert pickle.loads(pickle.dumps(kind)) is kind


def test_a_class_takes_integers_as_a_shape_and_the_rest_as_data():
    assert dg.FloatTensor(2, 3).shape == dg.LongTensor(dg.Size([2, 3])).shape == (2, 3)
    assert dg.FloatTensor((2, 3)).tolist() == dg.FloatTensor(np.array([2.0, 3.0])).tolist() == [2, 3]
    assert dg.LongTensor().shape == (0,)


def test_type_keeps_the_graph_and_refuses_unknown_names():
    x = dg.ones(2, requires_grad=True)
    x.type("torch.DoubleTensor").type(dg.Tensor).sum().backward()
    assert x.grad.tolist() == [1, 1]
    with pytest.raises(ValueError, match="ComplexTensor"):
        x.type("dyngraph.ComplexTensor")


def test_queries_and_constants():
    x = dg.ones(2, 3)
    assert (dg.numel(x), dg.is_floating_point(x), dg.is_floating_point(x.long())) == (6, True, False)
    assert x.is_cpu and not (dg.is_complex(x) or x.is_complex() or x.is_xpu or x.is_mps or x.is_meta)
    assert (dg.e, dg.pi, dg.inf) == (math.e, math.pi, math.inf) and math.isnan(dg.nan)


@pytest.mark.parametrize("kind", [dg.DoubleTensor, "torch.DoubleTensor"])
def test_a_tensor_type_can_be_made_the_default(kind):
    dg.set_default_tensor_type(kind)
    try:
        assert isinstance(dg.ones(1), dg.DoubleTensor)
        with pytest.raises(TypeError, match="set_default_tensor_type: expected a floating-point tensor type"):
            dg.set_default_tensor_type(dg.LongTensor)
    finally:
        dg.set_default_tensor_type(dg.FloatTensor)
