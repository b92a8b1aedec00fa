import zipfile

import check_package
import pytest

SOURCES = ["__init__.py", "py.typed", "_core/tensor.pyx", "_core/tensor.pyi", "_core/cuda/kernels/copy.cu"]
# The build writes the last, which is not among the sources.
SHIPPED = [name.replace(".pyx", ".cpython-311-x86_64-linux-gnu.so") for name in SOURCES] + ["_operations.pyi"]


def faults(folder, shipped):
    for name in SOURCES:
        (folder / "dyngraph" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "dyngraph" / name).touch()
    with zipfile.ZipFile(folder / "a.whl", "w") as wheel:
        for name in shipped:
            wheel.writestr(f"dyngraph/{name}", "")
    return list(check_package.wheel_faults(folder / "a.whl", folder / "dyngraph"))


def test_a_whole_wheel_passes(tmp_path):
    assert faults(tmp_path, SHIPPED) == []


@pytest.mark.parametrize("missing", SHIPPED)
def test_a_missing_file_is_named(tmp_path, missing):
    [fault] = faults(tmp_path, set(SHIPPED) - {missing})
    assert fault.startswith(f"a.whl lacks dyngraph/{missing.partition('.')[0]}.")


def test_a_large_wheel_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(check_package, "MAX_WHEEL_BYTES", 100)
    [fault] = faults(tmp_path, SHIPPED)
    assert fault.endswith("the limit is 100")
