"""The `torch` and `torchvision` distributions that stand for dyngraph."""

from importlib.metadata import Distribution, DistributionFinder, MetadataPathFinder
from pathlib import Path
from typing import Any

from .release import VERSIONS


def metadata(name: str) -> str:
    needs = "Requires-Dist: pillow\n" if name == "torchvision" else ""
    return f"Metadata-Version: 2.1\nName: {name}\nVersion: {VERSIONS[name]}\nSummary: Stands for dyngraph\n{needs}"


class StandIn(Distribution):
    """What `importlib.metadata` finds in a process where `torch` is dyngraph."""

    def __init__(self, name: str) -> None:
        self._files = {"METADATA": metadata(name), "top_level.txt": f"{name}\n"}

    def read_text(self, filename: str) -> str | None:
        return self._files.get(filename)

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).with_name("path") / str(path)


def is_linked(name: str) -> bool:
    """Whether the first distribution of this name on disk is that of `link`."""
    found = next(iter(MetadataPathFinder.find_distributions(DistributionFinder.Context(name=name))), None)
    return found is not None and found.version == VERSIONS[name]
