import gzip
import importlib.util
import os
import re
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mpi_jobs import mpiexec

import dyngraph as dg

SCRIPT = Path(__file__).parents[2] / "examples" / "train_cnn.py"
IMAGES = "train-images-idx3-ubyte"


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.astype("uint8").tobytes()


@pytest.fixture
def example():
    spec = importlib.util.spec_from_file_location("train_cnn", SCRIPT)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def run(example, tmp_path, monkeypatch, capsys):
    """Run the program in a fresh folder, and return its last line."""

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["train_cnn.py", *map(str, arguments)])
        example.main()
        return capsys.readouterr().out.splitlines()[-1]

    return run


@pytest.fixture
def data(tmp_path):
    """Noisy images whose bright row is the label: three batches for training, plain, and a gzipped test set."""
    rng = np.random.RandomState(0)
    for part, count, ending, pack in [("train", 129, "", bytes), ("t10k", 30, ".gz", gzip.compress)]:
        labels, images = rng.randint(3, size=count), rng.randint(60, size=(count, 6, 5))
        images[np.arange(count), 2 * labels] = 255
        (tmp_path / f"{part}-images-idx3-ubyte{ending}").write_bytes(pack(idx(images)))
        (tmp_path / f"{part}-labels-idx1-ubyte{ending}").write_bytes(pack(idx(labels)))
    return tmp_path


@pytest.mark.slow
def test_the_digits_are_learned_by_default(run, tmp_path):
    assert float(re.fullmatch(r"test accuracy (\d\.\d{4})", run())[1]) >= 0.97
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_idx_files_are_learned_gzipped_or_not(run, data, device):
    assert run("--data", data, "--epochs", 12, "--device", device, "--plot", "a.svg") == "test accuracy 1.0000"
    assert b"<svg" in (data / "a.svg").read_bytes()


def flipped_checksum(content):
    packed = bytearray(gzip.compress(content))
    packed[-5] ^= 1
    return packed


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (None, "is missing"),
        (lambda content: content[:-1], "is truncated"),
        (lambda content: content[:7], "is truncated"),
        (lambda content: gzip.compress(content)[:-20], "is truncated"),
        (lambda content: content + b"x", "is too long"),
        (lambda content: b"<html>" + content, "is not an IDX file"),
        (flipped_checksum, "cannot be read"),
        (lambda content: idx(np.zeros((0, 6, 5))), "is empty"),
        (lambda content: idx(np.zeros((5, 6, 5))), "has 5 images"),
        (lambda content: idx(np.zeros((129, 2, 2))), "has images of"),
    ],
)
def test_a_bad_data_file_is_named(run, data, damage, message):
    path = data / IMAGES
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(SystemExit, match=f"{IMAGES} {message}"):
        run("--data", data)


@pytest.mark.parametrize("bad", [("--epochs", 0), ("--device", "tpu"), ("--plot", "no/a.png"), ("--plot", "a.xyz")])
def test_a_bad_option_is_refused_before_training(run, capsys, bad):
    with pytest.raises(SystemExit):
        run(*bad)
    assert str(bad[1]) in capsys.readouterr().err.splitlines()[-1]


KILLED = """
import os, signal, sys
import train_cnn

train_cnn.SAVE_EVERY = 2
step = train_cnn.Training.step

def step_or_die(self):
    step(self)
    if len(self.losses) == int(os.environ["LAST_STEP"]):
        os.kill(os.getpid(), signal.SIGKILL)

train_cnn.Training.step = step_or_die
train_cnn.main()
"""


@pytest.mark.slow
def test_a_run_that_is_killed_again_and_again_ends_on_the_same_bytes(run, data):
    options = ["--data", str(data), "--epochs", "3", "--checkpoint"]
    paths = os.pathsep.join([str(SCRIPT.parent), str(Path(dg.__file__).parents[1])])
    # Before any save, within an epoch, at an epoch's end, and with a step to take again.
    for last, saved in [(1, None), (3, 2), (4, 3), (8, 6)]:
        environment = os.environ | {"LAST_STEP": str(last), "PYTHONPATH": paths}
        done = subprocess.run([sys.executable, "-c", KILLED, *options, "broken"], cwd=data, env=environment, timeout=60)
        assert done.returncode == -signal.SIGKILL
        assert len(dg.load(data / "broken")["losses"]) == saved if saved else not (data / "broken").exists()
    assert run(*options, "broken") == run(*options, "whole") == run(*options, "whole")
    assert (data / "broken").read_bytes() == (data / "whole").read_bytes()


def test_a_checkpoint_of_another_run_is_refused_and_kept(run, data):
    options, path = ["--data", data, "--epochs", 1, "--checkpoint", "run.ckpt"], data / "run.ckpt"
    run(*options)
    before = path.read_bytes()
    with pytest.raises(SystemExit, match=r"run.ckpt .*epochs was 1 and is now 2; seed was 0 and is now 4"):
        run(*options, "--epochs", 2, "--seed", 4)
    (data / IMAGES).write_bytes(idx(np.zeros((129, 6, 5))))
    with pytest.raises(SystemExit, match="data was"):
        run(*options)
    assert path.read_bytes() == before
    path.write_bytes(before[:-1])
    with pytest.raises(SystemExit, match=r"cannot resume from run\.ckpt"):
        run(*options)
    dg.save(dg.nn.ReLU(), path)
    with pytest.raises(SystemExit, match=r"cannot resume from run\.ckpt.*ReLU"):
        run(*options)
    dg.save([1], path)
    with pytest.raises(SystemExit, match="not a checkpoint"):
        run(*options)


@pytest.mark.slow
def test_a_checkpoint_from_before_there_were_ranks_is_continued(run, data, example, monkeypatch):
    def save_as_then(self, path):
        if len(self.losses) == 3:
            state = {"settings": self.settings, "order": self.order, "losses": dg.tensor(self.losses)}
            state |= {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
            dg.save(state | {"rng": dg.get_rng_state(), "cuda_rng": []}, path)

    options = ["--data", data, "--epochs", 2, "--checkpoint"]
    with monkeypatch.context() as patch:
        patch.setattr(example.Training, "save", save_as_then)
        run(*options, "old")
    assert run(*options, "old") == run(*options, "new")
    assert (data / "old").read_bytes() == (data / "new").read_bytes()


@pytest.mark.slow
def test_two_ranks_learn_and_print_one_report(data):
    job = mpiexec(2, SCRIPT, "--data", data, "--epochs", 12, "--checkpoint", "run.ckpt", cwd=data)
    assert (job.returncode, job.stdout) == (0, "loss plotted in loss.png\ntest accuracy 1.0000\n"), job.stderr
    assert len(dg.load(data / "run.ckpt")["dyngraph.ranks"]) == 2
