"""The classes of `vision.tv_tensors`, which are plain data. They lie above this package, so they are known by name."""

from typing import Any

from .._core import UPWARD

HOME = "dyngraph.vision.tv_tensors"
BOX_FORMAT = "BoundingBoxFormat"
_FILES = {
    "Image": "_image",
    "Video": "_video",
    "Mask": "_mask",
    "KeyPoints": "_keypoints",
    "BoundingBoxes": "_bounding_boxes",
    BOX_FORMAT: "_bounding_boxes",
}
# By name, the path that torchvision's pickles have.
PATHS = {name: f"torchvision.tv_tensors.{file}.{name}" for name, file in _FILES.items()}
TENSORS = tuple(name for name in _FILES if name != BOX_FORMAT)


def find(path: str) -> Any:
    """One of the classes by our path or torchvision's, or None."""
    module, _, name = path.rpartition(".")
    is_known = name in PATHS and (module == HOME or path == PATHS[name])
    return getattr(UPWARD.find_module(HOME), name) if is_known else None


def box_format(name: str) -> Any:
    return find(PATHS[BOX_FORMAT])[name]
