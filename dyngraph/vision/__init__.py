"""Image data sets, transforms and grids: the everyday part of torchvision, on Pillow."""

from importlib.util import find_spec as _find_spec

if _find_spec("PIL") is None:
    raise ModuleNotFoundError("dyngraph.vision needs Pillow: pip install 'dyngraph[vision]'", name="PIL")

from . import datasets, transforms, utils

__all__ = ["datasets", "transforms", "utils"]
