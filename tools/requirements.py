"""Print what pyproject.toml requires for each purpose: `build`, `oldest`, or the name of an extra.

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
    if purpose == "oldest":
        yield from (requirement.replace(">=", "==") for requirement in SETTINGS["project"]["dependencies"])
        return
    for requirement in SETTINGS["project"]["optional-dependencies"][purpose]:
        if own := re.fullmatch(r"dyngraph\[(.+)\]", requirement):
            for extra in own[1].split(","):
                yield from requirements(extra.strip())
        else:
            yield requirement


if __name__ == "__main__":
    print(*(each for purpose in sys.argv[1:] for each in requirements(purpose)), sep="\n")
