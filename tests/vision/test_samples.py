"""`transforms.v2` and `tv_tensors`. A mask is the oracle of where its box and its points must go."""

import copy
import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps

import dyngraph as dg
from dyngraph.utils.data import DataLoader
from dyngraph.vision import ops, tv_tensors
from dyngraph.vision.transforms import v2
from dyngraph.vision.transforms.v2 import functional as F

PIXELS = np.random.default_rng(0).integers(30, 220, (40, 60, 3), np.uint8)
SIZE = (40, 60)


def sample(format="XYXY", device="cpu"):
    mask = dg.zeros(1, *SIZE, dtype=dg.uint8, device=device)
    mask[:, 12:26, 22:42] = 1
    box = ops.box_convert(dg.tensor([[22.0, 12, 42, 26]], device=device), "xyxy", format.lower())
    target = {
        "masks": tv_tensors.Mask(mask),
        "boxes": tv_tensors.BoundingBoxes(box, format=format, canvas_size=SIZE),
        "centres": tv_tensors.KeyPoints([32.0, 19], canvas_size=SIZE, device=device),
        "labels": dg.tensor([7], device=device),
    }
    return tv_tensors.Image(mask.expand(3, -1, -1) * 200), target


def name(transform):
    return type(transform).__name__


MOVES = [
    v2.RandomHorizontalFlip(1),
    v2.RandomVerticalFlip(1),
    v2.Resize((30, 70), "bicubic"),
    v2.Resize(None, max_size=45),
    v2.CenterCrop((50, 30)),
    v2.Pad((1, 2, 3, 4), fill={tv_tensors.Image: 9, "others": 0}),
    v2.RandomCrop((44, 50), padding=1, pad_if_needed=True),
    v2.RandomResizedCrop(40, (0.6, 1)),
    v2.RandomRotation(40),
    v2.RandomRotation((20, 70), expand=True),
    v2.RandomRotation((90, 90), expand=True),
    v2.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 10),
    v2.RandomPerspective(0.3, p=1),
    v2.ElasticTransform(20, 4),
    v2.RandomZoomOut(side_range=(1.2, 2), p=1),
    v2.RandomIoUCrop(0.7, sampler_options=[0.1]),
    v2.ScaleJitter((50, 50), (0.8, 1.2)),
    v2.RandomShortestSize([30, 50], 70),
    v2.RandomResize(30, 50),
]


@pytest.mark.parametrize("transform", MOVES, ids=name)
def test_all_parts_of_a_sample_move_together(device, transform):
    dg.manual_seed(0)
    for format in ("XYXY", "XYWH", "CXCYWH"):
        before = sample(format, device)
        image, target = transform(*before)
        assert [type(each) for each in target.values()] == [type(each) for each in before[1].values()]
        assert type(image) is tv_tensors.Image and target["labels"] is before[1]["labels"]
        assert v2.query_size([image, *list(target.values())[:3]]) == image.shape[1:]
        assert not image.equal(before[0]) and ((image[0] > 100) != target["masks"]).float().mean() < 0.03
        outline = ops.masks_to_boxes(target["masks"]).cpu() + dg.tensor([0, 0, 1, 1])
        found = F.convert_bounding_box_format(target["boxes"], new_format="XYXY").cpu()
        np.testing.assert_allclose(found.numpy(), outline.numpy(), atol=2)
        np.testing.assert_allclose(target["centres"].cpu().numpy(), outline.view(1, 2, 2).mean(1).numpy(), atol=2)


RECOLOURINGS = [
    v2.ColorJitter(0.4, None, 0.4, 0.1),
    v2.Grayscale(3),
    v2.RandomGrayscale(1),
    v2.RandomChannelPermutation(),
    v2.RandomPhotometricDistort(p=1),
    v2.RandomInvert(1),
    v2.RandomEqualize(1),
    v2.RandomAutocontrast(1),
    v2.RandomPosterize(2, 1),
    v2.RandomSolarize(100, 1),
    v2.RandomAdjustSharpness(2, 1),
    v2.GaussianBlur(3, 1),
    v2.JPEG((10, 30)),
    v2.RandomErasing(1, value="random"),
    v2.RandomApply([v2.RandomInvert(1)], 1),
    v2.RandomOrder([v2.RandomInvert(1), v2.Identity(), v2.RGB()]),
    v2.RandomChoice([v2.RandomInvert(1)]),
]
POLICIES = [v2.RandAugment(), v2.TrivialAugmentWide(), v2.AugMix(), *map(v2.AutoAugment, v2.AutoAugmentPolicy)]


@pytest.mark.parametrize("transform", RECOLOURINGS + POLICIES, ids=name)
def test_colours_change_only_in_images_and_follow_the_seed(transform):
    picture = Image.fromarray(PIXELS[:20, :20])
    other = dg.ones(2) if transform in POLICIES else sample()[1]["masks"]
    for image in (picture, F.to_image(picture), tv_tensors.Video(F.to_image(picture)[None])):
        outcomes = []
        for each in (transform, pickle.loads(pickle.dumps(transform))):
            dg.manual_seed(0)
            results = [each(image, other) for _ in range(6)]
            assert all(type(found) is type(image) and kept is other for found, kept in results)
            outcomes.append([np.asarray(found).tobytes() for found, _ in results])
        assert outcomes[0] == outcomes[1] and set(outcomes[0]) - {np.asarray(image).tobytes()}


def test_equalizing_is_pillows(device):
    picture = Image.fromarray(PIXELS // 2)
    assert F.to_pil_image(F.equalize(F.to_image(picture).to(device))) == ImageOps.equalize(picture)


def test_noise_is_in_units_of_white():
    for image, white in ((dg.full((3, 40, 40), 0.5), 1), (dg.full((3, 40, 40), 128, dtype=dg.uint8), 255)):
        assert v2.GaussianNoise(sigma=0.1)(image).float().std() / white == pytest.approx(0.1, rel=0.1)


def test_only_the_first_plain_tensor_is_an_image_and_only_if_there_is_no_other():
    x, flip = dg.tensor([[0, 1]]), v2.RandomHorizontalFlip(1)
    assert [each.tolist() for each in flip(x, x)] == [[[1, 0]], [[0, 1]]]
    assert flip({"x": x, "name": "a", "image": Image.fromarray(PIXELS)})["x"] is x


def test_only_copies_keep_the_class_and_its_attributes():
    boxes = sample()[1]["boxes"]
    loaded = next(iter(DataLoader([boxes], batch_size=None)))
    for each in (boxes.clone(), boxes.to(dg.float64), copy.deepcopy(boxes), pickle.loads(pickle.dumps(boxes)), loaded):
        assert type(each) is tv_tensors.BoundingBoxes and vars(each) == vars(boxes)
    assert {type(each) for each in (boxes + 1, boxes[0], dg.cat([boxes, boxes]), boxes.add_(0))} == {dg.Tensor}
    with tv_tensors.set_return_type("TVTensor"):
        assert (boxes + 1).canvas_size == boxes.split(1)[0].canvas_size == SIZE
    assert type(boxes + 1) is dg.Tensor and repr(boxes).endswith("canvas_size=(40, 60), clamping_mode=soft)")


def test_dtypes_go_by_class():
    image, target = v2.ToDtype(dg.float32, scale=True)(*sample())
    assert image.max() == pytest.approx(200 / 255) and target["masks"].dtype is dg.uint8
    image, target = v2.ToDtype({tv_tensors.Mask: dg.int64, "others": None}, scale=True)(*sample())
    assert image.dtype is dg.uint8 and target["masks"].dtype is dg.int64 and target["masks"].max() == 1


def test_boxes_are_cut_to_the_canvas_and_dropped_with_their_labels():
    boxes = tv_tensors.BoundingBoxes([[1, 1, 5, 5], [8, 2, 30, 4], [12, 0, 15, 5]], format="XYXY", canvas_size=(20, 40))
    target = {"boxes": boxes, "masks": tv_tensors.Mask(dg.zeros(3, 20, 40)), "labels": dg.arange(3)}
    found = v2.SanitizeBoundingBoxes()({**target, "boxes": F.crop(boxes, 0, 0, 20, 10)})
    assert found["boxes"].tolist() == [[1, 1, 5, 5], [8, 2, 10, 4]] and found["boxes"].canvas_size == (20, 10)
    assert found["labels"].tolist() == [0, 1] and len(found["masks"]) == 2
    loose = F.crop(v2.SetClampingMode(None)(boxes), 0, 0, 20, 10)
    assert loose.equal(boxes) and v2.ClampBoundingBoxes("hard")(loose)[2].tolist() == [10, 0, 10, 5]
    points = tv_tensors.KeyPoints([[1, 2], [9, 2]], canvas_size=(5, 9))
    assert v2.SanitizeKeyPoints()(points).tolist() == [[1, 2]] and v2.ClampKeyPoints()(points)[1].tolist() == [8, 2]


@pytest.mark.parametrize("mix", [v2.MixUp, v2.CutMix])
def test_mixed_labels_tell_the_shares_of_the_images(mix):
    dg.manual_seed(0)
    images, labels = mix(num_classes=3)(dg.eye(3).view(3, 3, 1, 1).expand(3, 3, 16, 16), dg.arange(3))
    np.testing.assert_allclose(images.mean((2, 3)).numpy(), labels.numpy(), atol=1e-6)
    assert 0 < labels[0, 0] < 1


def test_transforms_and_classes_of_your_own():
    class Depths(tv_tensors.TVTensor):
        pass

    class Shifted(v2.Transform):
        def make_params(self, flat_inputs):
            return {"by": len(flat_inputs)}

        def transform(self, inpt, params):
            return inpt + params["by"]

    depths = Depths([[1, 2]])
    assert Shifted()([depths, "a", depths])[2].tolist() == [[3, 4]] and v2.RandomHorizontalFlip(1)(depths) is depths
    F.register_kernel("horizontal_flip", Depths)(lambda inpt: -inpt)
    assert v2.RandomHorizontalFlip(1)(depths).tolist() == [[-1, -2]]
    assert pickle.loads(pickle.dumps([F.invert, F.erase, F.resize_mask])) == [F.invert, F.erase, F.resize_mask]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: F.invert(sample()[1]["masks"]), TypeError, "got Mask"),
        (lambda: v2.RandomCrop(2)(F.to_image(PIXELS), F.to_image(PIXELS[:9])), ValueError, "one size"),
        (lambda: v2.RandAugment()(*sample()), TypeError, "nothing to move"),
        (lambda: v2.Normalize(0, 1)(Image.fromarray(PIXELS)), TypeError, "ToTensor first"),
        (lambda: v2.MixUp()(dg.ones(2, 1, 1, 1), dg.arange(2)), ValueError, "num_classes"),
        (lambda: tv_tensors.BoundingBoxes([0] * 5, format="XYWHR", canvas_size=SIZE), ValueError, "rotated"),
        (lambda: F.clamp_bounding_boxes(dg.ones(1, 4)), ValueError, "canvas_size"),
    ],
)
def test_bad_input_is_refused(call, error, text):
    with pytest.raises(error, match=text):
        call()
