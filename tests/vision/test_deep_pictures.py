"""Pictures of more than 8 bits keep their shades on every route."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import dyngraph as dg
from dyngraph.vision import datasets
from dyngraph.vision import transforms as T
from dyngraph.vision.transforms import InterpolationMode, v2
from dyngraph.vision.transforms import functional as F
from dyngraph.vision.utils import save_image

LEVELS = np.array([[0, 200, 1000, 20000], [40000, 65535, 65535, 0], [0, 0, 65535, 30000]], np.uint16)
SHADES = LEVELS / 65535
SOURCES = {
    "I;16": Image.fromarray(LEVELS),
    "I;16B": Image.fromarray(LEVELS.astype(">u2")),
    "I": Image.fromarray(LEVELS.astype(np.int32)),
    "array": LEVELS,
    "big-endian array": LEVELS.astype(">u2"),
}


def assert_shades(image, expected, tolerance=1e-4):
    found = F.convert_image_dtype(v2.ToImage()(image)).cpu().numpy()
    np.testing.assert_allclose(found, np.broadcast_to(expected, found.shape), rtol=0, atol=tolerance)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scans").mkdir()
    return tmp_path / "scans"


def first_of(folder):
    return datasets.ImageFolder(folder.parent, T.ToTensor())[0][0]


@pytest.mark.parametrize(
    ("pixels", "name", "shades"),
    [
        (LEVELS, "a.png", SHADES),
        (LEVELS, "a.tif", SHADES),
        (LEVELS.astype(">u2"), "a.tif", SHADES),
        (LEVELS, "a.pgm", SHADES),
        (LEVELS // 257, "dark.png", SHADES / 257),
        (LEVELS // 257, "dark.pgm", SHADES / 257),
        (LEVELS.astype(np.int32), "a.tif", SHADES),
        ((LEVELS // 257).astype(np.int32), "bytes.tif", LEVELS // 257 / 255),
        (SHADES.astype(np.float32), "a.tif", SHADES),
    ],
)
def test_a_folder_keeps_the_shades_of_its_files(pixels, name, shades, folder):
    Image.fromarray(pixels).save(folder / name)
    assert first_of(folder).shape == (3, 3, 4)
    assert_shades(first_of(folder), shades, 0.51 / 255)


def test_a_folder_keeps_the_shades_of_16_bit_colour(folder):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header, row = struct.pack(">IIBBBBB", 4, 1, 16, 2, 0, 0, 0), b"\0" + LEVELS.T.astype(">u2").tobytes()
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(row)) + chunk(b"IEND", b"")
    (folder / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    assert_shades(first_of(folder), SHADES[:, None], 1 / 255)


def test_a_tiff_whose_white_is_zero_is_inverted(folder):
    Image.fromarray(LEVELS).save(folder / "a.tif", tiffinfo={262: 0})
    assert_shades(first_of(folder), 1 - SHADES, 0.51 / 255)


@pytest.mark.parametrize("pixels", [np.int32([[-5, 9]]), np.int32([[0, 70000]]), np.float32([[0, 2.5]])])
def test_a_file_whose_white_is_unknown_is_refused(pixels, folder):
    Image.fromarray(pixels).save(folder / "a.tif")
    with pytest.raises(ValueError, match=r"white is unknown(.|\n)*a\.tif"):
        first_of(folder)


@pytest.mark.parametrize("name", SOURCES)
def test_tensors_keep_the_levels_and_are_scaled_by_their_white(name, device):
    for convert in (v2.ToImage(), T.ToTensor()):
        image = convert(SOURCES[name]).to(device)
        assert v2.ToDtype(dg.float32)(image).tolist() == [LEVELS.tolist()]
        assert_shades(image, SHADES)
        assert T.ConvertImageDtype(dg.uint8)(image).tolist() == [(LEVELS >> 8).tolist()]
        assert_shades(T.ConvertImageDtype(dg.int16)(image), SHADES)


def test_true_32_bit_images_keep_their_white():
    shades = dg.tensor([0, 1, 255], dtype=dg.uint8)
    assert F.convert_image_dtype(F.convert_image_dtype(shades, dg.int32), dg.uint8).equal(shades)


def test_levels_go_back_into_pictures_and_files():
    image = F.pil_to_tensor(SOURCES["I;16"])
    for mode in ("I;16", "I;16B", "I"):
        assert F.to_pil_image(image, mode) == SOURCES[mode]
    assert F.to_pil_image(LEVELS) == SOURCES["I;16"]
    with pytest.raises(ValueError, match="from 1 to 65536"):
        F.to_pil_image(image + 1, "I;16")
    save_image(image, file := io.BytesIO(), "png")
    assert_shades(Image.open(file), SHADES, 0.51 / 255)


STEPS = {
    "resize": lambda img: F.resize(img, (5, 7), InterpolationMode.BICUBIC),
    "rotate": lambda img: F.rotate(img, 30, InterpolationMode.BILINEAR),
    "affine": lambda img: F.affine(img, 10, (1, 0), 1.2, 0, InterpolationMode.BILINEAR),
    "pad": lambda img: F.pad(img, 1, padding_mode="reflect"),
    "blur": lambda img: F.gaussian_blur(img, 3),
    "brightness": lambda img: F.adjust_brightness(img, 1.8),
    "contrast": lambda img: F.adjust_contrast(img, 0.5),
    "hue": lambda img: F.adjust_hue(img, 0.2),
    "grey": lambda img: F.rgb_to_grayscale(img, 3),
}


@pytest.mark.parametrize("step", STEPS)
def test_transforms_treat_levels_as_they_treat_shades(step):
    transform, shades = STEPS[step], dg.tensor(SHADES, dtype=dg.float32)[None]
    colours = np.stack([LEVELS, LEVELS[::-1], LEVELS // 2], -1)
    image = v2.ToImage()(colours)
    assert_shades(transform(image), transform(image / 65535).clamp(0, 1).numpy())
    like = F.to_pil_image(shades, "F") if step in ("resize", "rotate", "affine") else shades
    expected = v2.ToImage()(transform(like)).clamp(0, 1).numpy()
    for mode in ("I;16", "I;16B", "I"):
        assert_shades(transform(SOURCES[mode]), expected, 0.51 / 255)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize(("brightest", "shades"), [(65535, [0, 1, 255]), (255, [1, 200, 255])])
def test_a_very_dark_picture_has_the_white_of_its_set(dtype, brightest, shades, tmp_path):
    for name, level in zip("abc", (1, 200, brightest), strict=True):
        (tmp_path / name).mkdir()
        Image.fromarray(np.full((2, 2), level, dtype)).save(tmp_path / name / "picture.tif")
    assert [picture.getpixel((0, 0))[0] for picture, _ in datasets.ImageFolder(tmp_path)] == shades
