"""The runner survives stages that fail or hang, and the suite survives a device that stays broken."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gpu_check
import pytest
from gpu_check import Stage


def python(code):
    return sys.executable, "-uc", code


def test_the_limits_add_up_to_less_than_nine_minutes():
    assert sum(stage.seconds for stage in gpu_check.stages(False).values()) < 9 * 60


def test_a_slow_build_shortens_the_other_stages_and_does_not_end_the_run(tmp_path, monkeypatch):
    now, limits = [0], []

    def run_stage(stage, log, deadline, environment):
        limits.append(deadline - now[0])
        now[0] += 200 if stage.is_needed else limits[-1]
        return "passed"

    monkeypatch.setattr(gpu_check, "run_stage", run_stage)
    monkeypatch.setattr(gpu_check, "time", SimpleNamespace(monotonic=lambda: now[0]))
    stages = {"build": Stage(100, [], is_needed=True), "smoke": Stage(100, []), "suite": Stage(300, [])}
    assert gpu_check.run(stages, tmp_path, {}, 1) and limits == [500, 75, 225]


@pytest.mark.slow
def test_each_stage_leaves_its_log_whatever_the_others_do(tmp_path):
    stages = {
        "hangs": Stage(3, [python("import time; print('so' + ' far'); time.sleep(600)")]),
        "fails": Stage(60, [python("raise SystemExit(3)"), python("print('be' + 'side')")], at_once=True),
        "lacks": Stage(60, [python("")], lacks="a tool"),
        "passes": Stage(60, [python("")]),
        "needed": Stage(60, [python("1 / 0")], is_needed=True),
        "never": Stage(60, [python("")]),
    }
    assert not gpu_check.run(stages, tmp_path, dict(os.environ), 1)
    logs = {path.stem: path.read_text() for path in tmp_path.iterdir()}
    assert "so far" in logs["hangs"] and "beside" in logs["fails"] and "ZeroDivisionError" in logs["needed"]
    endings = ["out of time", "status 3", "a tool is not installed", "passed", "status 1"]
    assert all(map(str.endswith, logs["summary"].splitlines(), endings)) and logs["summary"].count("\n") == 5
    assert gpu_check.run({name: stages[name] for name in ("lacks", "passes")}, tmp_path, dict(os.environ), 1)


@pytest.mark.slow
def test_a_worker_with_a_lasting_fault_is_replaced(tmp_path):
    (tmp_path / "test_fault.py").write_text("""
import dyngraph as dg

def fail():
    raise RuntimeError("illegal " + "address")

def test_first():
    dg.cuda.is_initialized, dg.cuda.synchronize = lambda: True, fail
    fail()

def test_second():
    assert dg.cuda.synchronize is not fail
""")
    path = os.pathsep.join([str(Path(gpu_check.__file__).parent), os.environ["PYTHONPATH"]])
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    done = subprocess.run(
        [*gpu_check.PYTEST, "-n1"], cwd=tmp_path, env=environment | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert "1 passed" in done.stdout and done.stdout.index("illegal address") < done.stdout.index("= FAILURES =")
