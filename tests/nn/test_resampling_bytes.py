"""Images of bytes are resized to the very levels that PyTorch gives, which pretrained models were measured with."""

import numpy as np
import pytest

import dyngraph as dg

torch = pytest.importorskip("torch")

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 3, 23, 31), np.uint8)
OPTIONS = [{"mode": mode, "antialias": True} for mode in ("bilinear", "bicubic", "lanczos")]
OPTIONS += [{"mode": mode, "align_corners": corners} for mode in ("bilinear", "bicubic") for corners in (False, True)]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_bytes_get_pytorchs_levels(device, options):
    for size in [(8, 11), (23, 12), (50, 31), (40, 7), (1, 2), (46, 62)]:
        expected = torch.nn.functional.interpolate(torch.tensor(PIXELS), size, **options)
        found = dg.nn.functional.interpolate(dg.tensor(PIXELS, device=device), size, **options)
        np.testing.assert_array_equal(found.cpu().numpy(), expected.numpy(), strict=True)


def test_lanczos_is_pytorchs():
    for size in [(8, 11), (40, 50)]:
        expected = torch.nn.functional.interpolate(torch.tensor(PIXELS / 255), size, mode="lanczos", antialias=True)
        found = dg.nn.functional.interpolate(dg.tensor(PIXELS / 255), size, mode="lanczos", antialias=True)
        np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-12)
    with pytest.raises(ValueError, match="antialias"):
        dg.nn.functional.interpolate(dg.ones(1, 1, 2, 2), 3, mode="lanczos")
