"""Each of the three things that can be missing has its own message; so has a forked process."""

import os
from pathlib import Path

import pytest

EMULATOR = Path(__file__).parents[1] / "emulator"
ASK = """
    import dyngraph as dg

    assert not dg.cuda.is_available() and dg.cuda.device_count() == 0 and dg.cuda.device_ids() == []
    assert dg.get_cuda_rng_state() == []
    dg.cuda.manual_seed(1), dg.cuda.manual_seed_all(1), dg.cuda.empty_cache()
    asks = (lambda: dg.ones(1, device="cuda"), lambda: dg.ones(1).cuda(), dg.cuda.synchronize, dg.cuda.get_device_name)
    for ask in asks:
        try:
            ask()
        except RuntimeError as error:
            print(error)
"""


@pytest.mark.parametrize(
    ("variables", "missing", "advice"),
    [
        ({"EMULATOR_DRIVER": "missing"}, "driver is missing", "install or update the driver"),
        ({"EMULATOR_DRIVER": "broken"}, "driver does not start (cudaErrorSystemDriverMismatch", "nvidia-smi"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "no CUDA device", "CUDA_VISIBLE_DEVICES"),
    ],
)
@pytest.mark.slow
def test_a_missing_driver_or_device_is_named(python, variables, missing, advice):
    lines = python(ASK, PYTHONPATH=EMULATOR, **variables).splitlines()
    assert len(lines) == 4 and all(missing in line and advice in line for line in lines)


@pytest.mark.parametrize(
    ("error", "missing"),
    [("ModuleNotFoundError(name='cupy')", "CuPy is not installed"), ("ImportError('libcudart')", "load (libcudart)")],
)
def test_a_missing_or_broken_cupy_is_named(python, tmp_path, error, missing):
    (tmp_path / "cupy.py").write_text(f"raise {error}")
    lines = python(ASK, PYTHONPATH=tmp_path).splitlines()
    assert len(lines) == 4 and all(missing in line and "'cuda12' or 'cuda13'" in line for line in lines)


@pytest.mark.slow
def test_a_missing_nvrtc_is_named(python):
    without = """
    from cupy.cuda import nvrtc

    def fail():
        raise RuntimeError("no libnvrtc.so")

    nvrtc.getVersion = fail
    """
    lines = python(without + ASK, PYTHONPATH=EMULATOR).splitlines()
    assert len(lines) == 4 and all("no NVRTC (no libnvrtc.so)" in line and "'cuda13'" in line for line in lines)


@pytest.mark.slow
def test_the_real_cupy_without_a_device_gives_a_reason(real_cupy, python):
    lines = python(ASK, CUDA_VISIBLE_DEVICES="").splitlines()
    assert len(lines) == 4 and all("driver is missing" in line or "no CUDA device" in line for line in lines)


def test_work_on_the_cpu_does_not_import_cupy(python):
    script = """
        import sys
        import dyngraph as dg

        dg.manual_seed(1)
        dg.randn(3, requires_grad=True).sum().backward()
        print("cupy" in sys.modules)
    """
    assert python(script, PYTHONPATH=EMULATOR) == "False"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
class TestFork:
    def test_a_child_of_a_process_that_used_cuda_gets_a_clear_error(self, cuda, python):
        script = """
            import os
            import dyngraph as dg

            x = dg.ones(3, device="cuda") + 1
            if os.fork() == 0:
                uses = [lambda: x + 1, lambda: x.expand(999, 3) + 1, x.tolist, lambda: x[None] @ x, dg.cuda.synchronize]
                for use in [*uses, lambda: dg.ones(1, device="cuda")]:
                    try:
                        use()
                    except Exception as error:
                        print(repr(error), flush=True)
                print(dg.cuda.is_available(), dg.ones(2).sum().item(), flush=True)
                del x
                os._exit(0)
            os.wait()
            print(x.tolist())
        """
        *errors, child, parent = python(script).splitlines()
        assert len(errors) == 6
        assert all(error.startswith("RuntimeError") and "forked" in error and "'spawn'" in error for error in errors)
        assert (child, parent) == ("False 2.0", "[2.0, 2.0, 2.0]")

    def test_a_child_forked_before_that_can_use_it(self, cuda, python):
        script = """
            import os
            import dyngraph as dg

            dg.manual_seed(0)
            if os.fork() == 0:
                print(dg.ones(2, device="cuda").tolist(), flush=True)
                os._exit(0)
            os.wait()
        """
        assert python(script) == "[1.0, 1.0]"
