"""Pillow and NumPy are the oracles, since torchvision needs the very build of PyTorch that it was compiled for."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image

import dyngraph as dg
from dyngraph.vision import transforms as T
from dyngraph.vision.transforms import InterpolationMode, v2
from dyngraph.vision.transforms import functional as F
from dyngraph.vision.utils import make_grid, save_image

PIXELS = np.random.default_rng(0).integers(30, 220, (7, 10, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)
PLANES = PIXELS.transpose(2, 0, 1)


def pixels_of(image):
    return image.cpu().permute(1, 2, 0).numpy() if isinstance(image, dg.Tensor) else np.asarray(image)


@pytest.fixture(params=["picture", "tensor"])
def image(request):
    return PICTURE if request.param == "picture" else dg.tensor(PLANES)


def test_to_tensor_scales_only_bytes_and_shares_no_memory():
    for source in (PICTURE, PIXELS):
        result = T.ToTensor()(source)
        np.testing.assert_array_equal(result.numpy(), PLANES / np.float32(255), strict=True)
        assert result.is_contiguous()
    assert F.to_tensor(Image.new("1", (2, 1), 1)).tolist() == [[[1.0, 1.0]]]
    assert F.to_tensor(Image.new("I;16", (1, 1), 60000)).tolist() == [[[60000]]]
    assert F.to_tensor(ones := np.ones((1, 1))).add_(1).dtype == dg.float64 and ones.item() == 1
    assert v2.Compose([v2.ToImage(), v2.ToDtype(dg.float32, scale=True)])(PICTURE).equal(result)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "CMYK", "I", "F"])
def test_a_picture_survives_the_way_through_a_tensor(mode):
    picture = PICTURE.convert(mode)
    assert T.ToPILImage(mode)(T.PILToTensor()(picture)) == picture


def test_normalize_is_by_channel_and_in_place_only_if_asked(device):
    x = dg.ones(2, 3, 1, 1, device=device)
    assert T.Normalize([0, 1, 2], dg.tensor([2, 3, 4]))(x)[1].flatten().tolist() == [0.5, 0, -0.25]
    assert T.Normalize((0.5,), 0.25, inplace=True)(x) is x
    assert x.unique().tolist() == [2]


def test_dtypes_keep_black_and_white():
    x = dg.tensor([0, 128, 255], dtype=dg.uint8)
    assert F.convert_image_dtype(x, dg.int16).tolist() == [0, 16384, 32640]
    for dtype in (dg.int16, dg.float32):
        assert F.convert_image_dtype(T.ConvertImageDtype(dtype)(x), dg.uint8).equal(x)


@pytest.mark.parametrize("half", [dg.float16, dg.bfloat16])
def test_half_precision_keeps_white(half):
    x = dg.tensor([0, 0.25, 1], dtype=half)
    assert F.convert_image_dtype(x, dg.uint8).tolist() == [0, 63, 255]
    assert F.convert_image_dtype(x, dg.int8).tolist() == [0, 31, 127]
    back = F.convert_image_dtype(dg.tensor([0, 2**29, 2**31 - 1], dtype=dg.int32), half)
    assert back.dtype is half and back.equal(x)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"size": 5}, (5, 7)),
        ({"size": [14]}, (14, 20)),
        ({"size": (3, 9)}, (3, 9)),
        ({"size": 5, "max_size": 6}, (4, 6)),
    ],
)
@pytest.mark.parametrize("resample", [Image.BILINEAR, Image.BICUBIC])
def test_resizing_is_pillows(image, options, shape, resample):
    result = T.Resize(interpolation=resample, **options)(image)
    np.testing.assert_allclose(pixels_of(result).astype(int), PICTURE.resize(shape[::-1], resample), atol=1)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_padding_is_numpys(image, mode):
    expected = np.pad(PIXELS, [(2, 9), (1, 3), (0, 0)], mode)
    np.testing.assert_array_equal(pixels_of(T.Pad((1, 2, 3, 9), padding_mode=mode)(image)), expected)


def test_crops_flips_and_fills(image):
    for result, expected in [
        (T.CenterCrop((4, 5))(image), PIXELS[2:6, 2:7]),
        (T.CenterCrop((10, 4))(image), np.pad(PIXELS[:, 3:7], [(1, 2), (0, 0), (0, 0)])),
        (F.crop(image, -9, 0, 3, 3), np.zeros((3, 3, 3))),
        (T.FiveCrop(3)(image)[1], PIXELS[:3, 7:]),
        (T.TenCrop(3)(image)[5], PIXELS[:3, :6:-1]),
        (T.RandomHorizontalFlip(1)(image), PIXELS[:, ::-1]),
        (T.RandomVerticalFlip(1)(image), PIXELS[::-1]),
        (T.RandomVerticalFlip(0)(image), PIXELS),
        (F.crop(F.pad(image, (1, -1), (1, 2, 3)), 0, 0, 1, 2), [[[1, 2, 3], PIXELS[1, 0]]]),
        (F.rotate(F.crop(image, 0, 0, 6, 10), 90, expand=True), np.rot90(PIXELS[:6])),
        (F.affine(image, 0, (2, 0), 1, 0, fill=9), np.pad(PIXELS[:, :-2], [(0, 0), (2, 0), (0, 0)], constant_values=9)),
    ]:
        np.testing.assert_array_equal(pixels_of(result), expected)


@pytest.mark.parametrize(
    ("function", "arguments", "tolerance"),
    [
        (F.rotate, (33, InterpolationMode.NEAREST, False, (3, 4), (1, 2, 3)), 0),
        (F.affine, (21, (2, -1), 1.2, (10, -7)), 0),
        (F.affine, (10, (0, 0), 2, 0, InterpolationMode.BILINEAR), 1),
        (F.perspective, ([(0, 0), (9, 0), (9, 6), (0, 6)], [(-2, -1), (11, -2), (12, 8), (-1, 9)]), 1),
        (F.pad, (2, 0, "reflect"), 0),
        (F.invert, (), 0),
        (F.solarize, (100,), 0),
        (F.posterize, (3,), 0),
        (F.autocontrast, (), 1),
        (F.adjust_gamma, (0.6, 0.9), 1),
        (F.adjust_sharpness, (1.5,), 1),
        (F.crop, (-1, 5, 4, 9), 0),
        (F.rgb_to_grayscale, (3,), 1),
        (F.adjust_brightness, (1.3,), 1),
        (F.adjust_contrast, (0.4,), 1),
        (F.adjust_saturation, (1.6,), 1),
        (F.adjust_hue, (-0.2,), 6),
    ],
)
def test_a_batch_of_tensors_changes_as_a_picture_does(device, function, arguments, tolerance):
    result = function(dg.tensor(np.stack([PLANES // 2, PLANES]), device=device), *arguments)[1]
    np.testing.assert_allclose(pixels_of(result).astype(int), function(PICTURE, *arguments), atol=tolerance)


def test_blurring_is_scipys():
    from scipy.ndimage import gaussian_filter

    x = PLANES / 255
    expected = gaussian_filter(x, (2.0, 0.5), radius=(2, 1), axes=(1, 2), mode="mirror")
    np.testing.assert_allclose(F.gaussian_blur(dg.tensor(x), (3, 5), (0.5, 2.0)).numpy(), expected)


def test_random_crops_reach_every_place_and_keep_their_bounds():
    dg.manual_seed(0)
    places = {T.RandomCrop.get_params(PICTURE, (6, 8))[:2] for _ in range(100)}
    assert places == {(top, left) for top in range(2) for left in range(3)}
    large = Image.new("L", (400, 300))
    for top, left, height, width in (T.RandomResizedCrop.get_params(large, (0.2, 0.4), (1.5, 2)) for _ in range(50)):
        assert 0.19 < height * width / 120000 < 0.41 and 1.48 < width / height < 2.02
        assert top + height <= 300 and left + width <= 400
    assert T.RandomResizedCrop.get_params(large, (2, 3), (2, 3)) == (50, 0, 200, 400)


@pytest.mark.parametrize(
    "transform",
    [
        T.RandomCrop((9, 12), pad_if_needed=True),
        T.RandomCrop(7, padding=2),
        T.RandomResizedCrop(4),
        T.RandomHorizontalFlip(),
        T.RandomGrayscale(0.5),
        T.RandomRotation(30),
        T.RandomAffine(0, (0.3, 0.3), (0.8, 1.2), 10),
        T.ColorJitter(0.4, 0.4, 0.4, 0.1),
        T.GaussianBlur(3),
        T.Compose([v2.ToImage(), T.RandomErasing(value=(1, 2, 3))]),
        T.RandomApply([T.Grayscale(3)]),
        T.RandomChoice([T.Pad(1), T.Lambda(F.hflip)], [1, 2]),
        T.RandomOrder([T.Pad(1), T.CenterCrop(3)]),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_a_random_transform_varies_follows_the_seed_and_can_be_pickled(image, transform):
    def outcomes(transform):
        dg.manual_seed(1)
        return [pixels_of(transform(image)).tobytes() for _ in range(8)]

    assert len(set(first := outcomes(transform))) > 1
    assert outcomes(pickle.loads(pickle.dumps(transform))) == first


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: F.to_tensor(dg.ones(1, 2, 2)), TypeError, "got Tensor"),
        (lambda: F.normalize(PICTURE, 0, 1), TypeError, "ToTensor first"),
        (lambda: F.normalize(dg.ones(1, 2, 2), 0, [0]), ValueError, "zero"),
        (lambda: F.normalize(dg.ones(1, 2, 2), [0, 0, 0], [1, 1, 1]), RuntimeError, "does not fit"),
        (lambda: F.to_pil_image(dg.ones(5, 2, 2)), ValueError, r"\(5, 2, 2\)"),
        (lambda: F.hflip(PIXELS), TypeError, "ndarray"),
        (lambda: T.Resize(3)((PICTURE, PICTURE)), TypeError, "tuple"),
        (lambda: T.Resize((1, 2, 3)), ValueError, "one or two"),
        (lambda: T.Resize(3, "cubic"), TypeError, "InterpolationMode"),
        (lambda: T.RandomCrop(8)(PICTURE), ValueError, "does not fit"),
        (lambda: F.pad(PICTURE, 1, padding_mode="wrap"), ValueError, "wrap"),
        (lambda: T.RandomRotation(-5), ValueError, "degrees"),
        (lambda: T.ColorJitter(hue=0.6), ValueError, "hue"),
        (lambda: make_grid([1]), TypeError, "list of tensors"),
    ],
)
def test_bad_input_is_refused(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_a_grid_has_borders_and_is_saved_rounded(device):
    images = dg.tensor([1.0, 2.0, 5.0], device=device, requires_grad=True).view(3, 1, 1, 1)
    grid = make_grid(images, nrow=2, padding=1, pad_value=9)
    assert grid.tolist() == [[[9] * 5, [9, 1, 9, 2, 9], [9] * 5, [9, 5, 9, 9, 9], [9] * 5]] * 3
    assert make_grid(list(images), padding=0, normalize=True, value_range=(0, 4))[0].tolist() == [[0.25, 0.5, 1]]
    assert make_grid(images[0]).shape == (3, 1, 1)
    save_image(images, file := io.BytesIO(), "png", padding=0, normalize=True)
    assert np.asarray(Image.open(file))[0, :, 0].tolist() == [0, 64, 255]
