"""A process that saves over and over is killed at random moments. This is also the script that forks those."""

import itertools
import os
import random
import signal
import sys
import time
from pathlib import Path

import pytest
from confinement import run_script

import dyngraph as dg

KILLS = 200


def checkpoint(step):
    """Of a size that changes, so that the head of one file and the tail of another cannot pass for a whole."""
    return {"step": step, "weights": [dg.full((50_000 + step % 7, 2), step) for _ in range(2)]}


def keep_saving(path, first, progress):
    try:
        for step in itertools.count(first):
            state = checkpoint(step)
            os.write(progress, b"(")
            dg.save(state, path)
            os.write(progress, b")")
    finally:
        os._exit(1)


def kill_while_saving(path, step, delay):
    """The marks that the child wrote before and after each save."""
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        os.close(reading)
        keep_saving(path, step + 1, writing)
    os.close(writing)
    with open(reading, "rb") as progress:
        marks = progress.read(1)
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        return marks + progress.read()


def main(path):
    moments, step, interrupted, durations = random.Random(0), 0, 0, []
    for _ in range(5):
        start = time.perf_counter()
        dg.save(checkpoint(step), path)
        durations.append(time.perf_counter() - start)
    for _ in range(KILLS):
        marks = kill_while_saving(path, step, moments.uniform(0, 3 * sorted(durations)[2]))
        loaded = dg.load(path)
        # A save that returned is there, and the one that was killed may be.
        assert marks.count(b")") <= loaded["step"] - step <= marks.count(b"(")
        step = loaded["step"]
        assert all(map(dg.equal, loaded["weights"], checkpoint(step)["weights"])) and len(loaded["weights"]) == 2
        interrupted += marks.endswith(b"(")
    assert interrupted > KILLS // 4, "too few of the kills met a save"


@pytest.mark.slow
def test_a_whole_checkpoint_is_there_after_each_of_200_kills(tmp_path):
    run_script(__file__, tmp_path / "model.ckpt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
