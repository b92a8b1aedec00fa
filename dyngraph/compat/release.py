"""The version that programs see."""

import re
from typing import Any

# Programs compare versions to choose an API, so these are the releases whose API dyngraph follows.
VERSIONS = {"torch": "2.13.0+dyngraph", "torchvision": "0.28.0+dyngraph"}


def _numbers(version: Any) -> list[int]:
    """Its leading numbers, without the zeros at their end."""
    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    return [int(number) for number in re.findall(r"\d+", re.sub(r"(\.0+)*([^\d.].*)?$", "", text, count=1))]


class Release(str):
    """Text that is ordered as a version, so 2.13 comes after "2.8" and (2, 8)."""

    # A checkpoint that notes the version holds plain text, whether `save` encodes or pickles it.
    _saves_as_text = True

    def __lt__(self, other: Any) -> bool:
        return _numbers(self) < _numbers(other)

    def __gt__(self, other: Any) -> bool:
        return _numbers(self) > _numbers(other)

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)
