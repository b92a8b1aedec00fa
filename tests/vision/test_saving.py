"""The tensors of `tv_tensors` in files."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.vision import tv_tensors
from dyngraph.vision.transforms import v2

formats = pytest.mark.parametrize("format", ["safetensors", "pytorch"])


def sample():
    return [
        v2.ToImage()(np.arange(12, dtype=np.uint8).reshape(2, 2, 3)),
        tv_tensors.Video(dg.rand(1, 3, 2, 2), requires_grad=True),
        tv_tensors.Mask(dg.eye(2)),
        tv_tensors.BoundingBoxes([[0, 0, 1, 1]], format="XYWH", canvas_size=(2, 3), clamping_mode=None),
        tv_tensors.KeyPoints([[0.5, 1]], canvas_size=(2, 3)),
    ]


def reloaded(value, format, **options):
    dg.save(value, stream := io.BytesIO(), format=format)
    return dg.load(io.BytesIO(stream.getvalue()), **options)


def described(tensors):
    return [(type(each), each.dtype, each.tolist(), each.requires_grad, vars(each)) for each in tensors]


@formats
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weights_only", [None, False])
def test_they_come_back_with_their_classes_and_attributes(format, weights_only):
    saved = sample()
    assert described(reloaded(saved, format, weights_only=weights_only)) == described(saved)


@formats
def test_they_need_no_listing_beside_a_listed_class(format):
    saved = sample()
    with dg.serialization.safe_globals([nn.ReLU]):
        assert described(reloaded([nn.ReLU(), *saved], format)[1:]) == described(saved)


class Own(tv_tensors.Image):
    pass


class Call:
    def __reduce__(self):
        return tv_tensors.Image, ()


@formats
@pytest.mark.parametrize("value", [Own(dg.ones(2, 2)), Call()], ids=["subclass", "call"])
def test_other_code_still_needs_trust(format, value):
    with pytest.raises(pickle.UnpicklingError, match="weights_only=False"):
        reloaded(value, format)


@pytest.mark.slow
def test_a_program_that_has_not_imported_vision_loads_them(tmp_path):
    dg.save(sample(), tmp_path / "sample")
    program = "import dyngraph, sys; assert dyngraph.load(sys.argv[1])[3].format.name == 'XYWH'"
    subprocess.run([sys.executable, "-c", program, tmp_path / "sample"], check=True, timeout=60)
