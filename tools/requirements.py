"""Print what pyproject.toml requires for one purpose: `build`, or the name of an extra.

`pip install -e ".[extra]"` would compile the whole core again for each extra.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

SETTINGS = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())


def requirements(purpose: str) -> Iterator[str]:
    if purpose == "build":
        yield from SETTINGS["build-system"]["requires"]
        yield from SETTINGS["project"]["dependencies"]
        return
    for requirement in SETTINGS["project"]["optional-dependencies"][purpose]:
        if own := re.fullmatch(r"dyngraph\[(.+)\]", requirement):
            for extra in own[1].split(","):
                yield from requirements(extra.strip())
        else:
            yield requirement


if __name__ == "__main__":
    print(*requirements(sys.argv[1]), sep="\n")
