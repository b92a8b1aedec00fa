"""`ops` and `io`, against their definitions written out."""

import math

import numpy as np
import pytest
from PIL import Image

import dyngraph as dg
from dyngraph.vision import io, ops


def test_overlaps_of_two_boxes(device):
    a, b = dg.tensor([[0.0, 0, 4, 2]], device=device), dg.tensor([[2.0, 1, 5, 4]], device=device)
    iou, mismatch = 2 / 15, (2 / math.pi * (math.atan(2) - math.atan(1))) ** 2
    near = iou - (1.5**2 + 1.5**2) / (5**2 + 4**2)
    assert ops.box_iou(a.byte() * 20, b.byte() * 20).item() == pytest.approx(iou)
    for name, expected in [
        ("generalized", iou - 5 / 20),
        ("distance", near),
        ("complete", near - mismatch**2 / (1 - iou + mismatch)),
    ]:
        assert getattr(ops, f"{name}_box_iou")(a, b).item() == pytest.approx(expected, rel=1e-5)
        assert getattr(ops, f"{name}_box_iou_loss")(a, b, "mean").item() == pytest.approx(1 - expected, rel=1e-5)
    assert ops.box_convert(b, "xyxy", "cxcywh").tolist() == [[3.5, 2.5, 3, 3]] and ops.box_area(b, "xywh").item() == 20
    assert ops.remove_small_boxes(dg.cat([a, b]), 3).tolist() == [1]


def test_only_a_box_that_is_kept_suppresses_and_only_in_its_category(device):
    boxes = dg.tensor([[4.0, 0, 14, 1], [0, 0, 10, 1], [2, 0, 12, 1]], device=device)
    scores = dg.tensor([0.1, 0.9, 0.5], device=device)
    assert ops.nms(boxes, scores, 0.5).tolist() == [1, 0] and ops.nms(boxes[:0], scores[:0], 0.5).tolist() == []
    assert ops.batched_nms(boxes, scores, dg.tensor([1, 0, 1], device=device), 0.5).tolist() == [1, 2]


@pytest.mark.parametrize("samples", [-1, 2])
def test_a_bin_of_a_ramp_is_the_value_at_its_centre_and_zero_outside(device, samples):
    ramp = (dg.arange(12.0) + 100 * dg.arange(9.0).unsqueeze(1)).expand(2, 1, 9, 12).to(device).requires_grad_()
    boxes = [dg.tensor([[3.0, 5, 15, 13]]), dg.tensor([[40.0, 40, 50, 50]])]
    found = ops.RoIAlign((2, 3), 0.5, samples, aligned=True)(ramp, boxes)
    np.testing.assert_allclose(found[:, 0].tolist(), [[[302, 304, 306], [502, 504, 506]], np.zeros((2, 3))], rtol=1e-6)
    assert dg.autograd.grad(found.sum(), ramp)[0].sum().item() == pytest.approx(6)
    assert ops.roi_align(ramp, dg.zeros(0, 5), 2).shape == (0, 1, 2, 2)


def test_focal_loss_weighs_by_class_and_by_error():
    found = ops.sigmoid_focal_loss(dg.zeros(2), dg.tensor([1.0, 0]))
    assert found.tolist() == pytest.approx([0.25 * 0.25 * math.log(2), 0.75 * 0.25 * math.log(2)])


def test_layers():
    norm, frozen, x = dg.nn.BatchNorm2d(3), ops.FrozenBatchNorm2d(3), dg.randn(4, 3, 5, 5)
    norm(x)
    frozen.load_state_dict(norm.state_dict())
    assert frozen(x).allclose(norm.eval()(x), atol=1e-6) and not list(frozen.parameters())
    block = ops.Conv2dNormActivation(3, 6, (3, 5), dilation=2)
    assert ops.SqueezeExcitation(6, 2)(block(x)).shape == (4, 6, 5, 5) and block[0].bias is None
    assert list(ops.MLP(2, [3, 4], bias=False).state_dict()) == ["0.weight", "3.weight"]
    rows = ops.StochasticDepth(0.5, "row")(dg.ones(64, 2))
    assert rows.unique(dim=0).tolist() == [[0, 0], [2, 2]]


def test_image_files(tmp_path):
    pixels = dg.arange(60, dtype=dg.uint8).view(3, 4, 5)
    io.write_png(pixels, tmp_path / "a.png")
    io.write_jpeg(pixels, tmp_path / "a.jpg", 95)
    assert io.read_image(tmp_path / "a.png").equal(pixels) and io.decode_png(io.encode_png(pixels)).equal(pixels)
    assert (
        io.decode_image(tmp_path / "a.png", "GRAY")[0].tolist()
        == np.array(Image.open(tmp_path / "a.png").convert("L")).tolist()
    )
    assert (io.decode_jpeg([io.read_file(tmp_path / "a.jpg")])[0].int() - pixels).abs().max() < 5
    with pytest.raises(RuntimeError, match="no whole JPEG"):
        io.decode_jpeg(io.encode_png(pixels))
