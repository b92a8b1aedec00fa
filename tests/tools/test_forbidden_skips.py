import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SKIP = 'pytest.importorskip("torch", reason="PyTorch is the oracle for this test")'
NEED_TORCH = {
    "module": f"{SKIP}\ndef test_it(): pass",
    "function": f"def test_it(): {SKIP}",
    "fixture": f"@pytest.fixture\ndef torch(): {SKIP}\ndef test_it(torch): pass",
    "no_reason": 'def test_it(): pytest.importorskip("torch")',
}
OTHERS = {
    "passing": "def test_it(): pass",
    "other_skip": 'def test_it(): pytest.skip("no CUDA device")',
    "expected_failure": "@pytest.mark.xfail\ndef test_it(): assert False",
}


def run_without_torch(directory, sources, *options):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", directory)
    for name, source in sources.items():
        (directory / f"test_{name}.py").write_text(f"import sys, pytest\nsys.modules['torch'] = None\n{source}\n")
    command = [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors", *options]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return result.returncode, result.stdout.splitlines()[-1]


@pytest.mark.slow
def test_oracle_tests_skip_by_default(tmp_path):
    status, summary = run_without_torch(tmp_path, NEED_TORCH | OTHERS)
    assert status == pytest.ExitCode.OK
    assert summary.startswith("1 passed, 5 skipped, 1 xfailed in")


@pytest.mark.slow
def test_requiring_torch_fails_every_skip_for_lack_of_it_and_no_other(tmp_path):
    status, summary = run_without_torch(tmp_path, NEED_TORCH | OTHERS, "--require-torch")
    assert status == pytest.ExitCode.TESTS_FAILED
    assert summary.startswith("2 failed, 1 passed, 1 skipped, 1 xfailed, 2 errors in")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "reasons"),
    [
        ("--require-mpi", ["could not import 'mpi4py'", "needs MPI", "mpirun is not installed"]),
        ("--require-models", ["could not import 'transformers'", "Hugging Face is unreachable", "no pretrained model"]),
    ],
)
def test_an_option_fails_the_skips_for_lack_of_what_it_requires(tmp_path, option, reasons):
    sources = {index: f"def test_it(): pytest.skip({reason!r})" for index, reason in enumerate(reasons)}
    status, summary = run_without_torch(tmp_path, sources | OTHERS, option)
    assert status == pytest.ExitCode.TESTS_FAILED
    assert summary.startswith("3 failed, 1 passed, 1 skipped, 1 xfailed in")
