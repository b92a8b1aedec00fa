"""Image data sets, transforms, boxes and grids: the everyday part of torchvision, on Pillow."""

from importlib.util import find_spec as _find_spec

if _find_spec("PIL") is None:
    raise ModuleNotFoundError("dyngraph.vision needs Pillow: pip install 'dyngraph[vision]'", name="PIL")

from . import datasets, io, models, ops, transforms, tv_tensors, utils

__all__ = ["datasets", "io", "models", "ops", "transforms", "tv_tensors", "utils"]
