import subprocess
import sys
from textwrap import dedent

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs Python in an empty folder, after writing these modules there."""

    def run(*words, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / f"{name}.py").write_text(dedent(text))
        return subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run
