import os
import re
import subprocess
import sys
from textwrap import dedent

import pytest

import dyngraph as dg
from dyngraph._missing import Placeholder
from dyngraph.compat.command import main
from dyngraph.compat.info import FACTS
from dyngraph.compat.names import lookup


def command(folder, *words, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(dedent(text))
    return subprocess.run(
        [sys.executable, "-m", "dyngraph", *words], cwd=folder, capture_output=True, text=True, timeout=120
    )


def passes(folder, program):
    done = command(folder, "run", "program.py", program=program + "\n        print('end')")
    assert (done.returncode, done.stdout) == (0, "end\n"), done.stderr


@pytest.mark.parametrize("target", [["program.py"], ["-m", "program"]])
def test_a_program_gets_its_arguments_and_gives_its_exit_status(tmp_path, target):
    program = """
        import sys, dyngraph, torch
        print(__name__, sys.argv[1:], __file__, torch.Tensor is dyngraph.Tensor)
        sys.exit(7)"""
    done = command(tmp_path, "run", *target, "-h", "-m", "--", "x", program=program)
    expected = f"__main__ ['-h', '-m', '--', 'x'] {tmp_path / 'program.py'} True\n"
    assert (done.returncode, done.stdout) == (7, expected), done.stderr


def test_a_script_imports_its_neighbours_but_never_another_torch(tmp_path):
    (tmp_path / "inner").mkdir()
    files = {"inner/torch": "1 / 0", "inner/model": "from torch import ones", "inner/main": "from model import ones"}
    done = command(tmp_path, "run", "inner/main.py", **files)
    assert done.returncode == 0, done.stderr


def test_import_paths_lead_to_dyngraph(tmp_path):
    program = """
        import dyngraph as dg, multiprocessing, torch
        assert torch.nn.functional.relu is dg.nn.functional.relu
        assert torch.utils.data.DataLoader is dg.utils.data.DataLoader
        import torch.nn.functional as F, torch.autograd.gradcheck, torch.multiprocessing as mp
        from torch.nn import *
        from torch.optim.adamw import AdamW
        from torch.utils.data.dataloader import DataLoader, default_collate
        from torch.utils.tensorboard import SummaryWriter
        from torch.autograd.functional import vjp
        assert (Linear, AdamW, F.dropout) == (dg.nn.Linear, dg.optim.AdamW, dg.nn.functional.dropout)
        assert (vjp, torch.autograd.gradcheck) == (dg.autograd.functional.vjp, dg.autograd.gradcheck)
        assert default_collate is dg.utils.data.default_collate and mp.Process is multiprocessing.Process
        assert torch.nn.modules.pixelshuffle.PixelShuffle is dg.nn.PixelShuffle
        assert "compile" in dir(torch)"""
    passes(tmp_path, program)


@pytest.mark.slow
def test_hints_change_nothing(tmp_path):
    program = """
        import torch, torch.backends.cudnn as cudnn
        cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
        assert torch.backends.cudnn.benchmark and torch.backends.cuda.matmul.allow_tf32
        torch.set_float32_matmul_precision("high")
        model = torch.nn.Sequential()
        assert torch.compile(model, mode="max-autotune")._orig_mod is torch.compile(dynamic=True)(model)._orig_mod
        assert torch.jit.script(model) is torch.compile(model=model)._orig_mod is model
        assert torch.accelerator.is_available() == torch.cuda.is_available()
        from torch._dynamo import allow_in_graph
        assert allow_in_graph(len) is len
        from torch.nn.attention import SDPBackend, sdpa_kernel
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION), torch.backends.cudnn.flags(enabled=False):
            assert torch.jit.annotate(list[int], [1]) == [1]
        assert torch.cuda.is_available() or torch.version.cuda is None
        assert not torch.backends.mps.is_available()"""
    passes(tmp_path, program)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.slow
def test_children_get_dyngraph_too(tmp_path, method):
    program = f"""
        import multiprocessing
        import torch.nn as nn

        def child():
            print(nn.Linear.forward.__module__.split(".")[0])

        if __name__ == "__main__":
            multiprocessing.get_context("{method}").Process(target=child).start()"""
    done = command(tmp_path, "run", "program.py", program=program)
    assert done.stdout == "dyngraph\n", done.stderr


@pytest.mark.parametrize("words", [[], ["run"], ["run", "-m"], ["check"], ["walk"], ["run", "no such file.py"]])
def test_a_wrong_command_is_refused(words, capsys):
    assert main(words) == 2
    assert capsys.readouterr().err


@pytest.mark.slow
def test_code_runs_as_with_python_c(tmp_path):
    code = "import sys, torch, near; print(__name__, sys.argv, sys.path[1], torch.__version__)"
    done = command(tmp_path, "run", "-c", code, "-m", "x", near="")
    assert done.stdout == "__main__ ['-c', '-m', 'x']  2.13.0+dyngraph\n", done.stderr


@pytest.mark.slow
def test_a_console_script_and_the_programs_that_it_starts_get_dyngraph(tmp_path, monkeypatch, capsys):
    (folder := tmp_path / "bin").mkdir()
    launcher = f"#!{sys.executable}\nimport subprocess, sys\nsubprocess.run([sys.executable, *sys.argv[1:]])"
    for name, text in {"launcher": launcher, "shell": "#!/bin/sh\necho"}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    done = command(tmp_path, "run", "launcher", "-c", "import torch; print(torch.__version__)")
    assert done.stdout == "2.13.0+dyngraph\n", done.stderr
    assert main(["run", "shell"]) == 2 and "not a Python program" in capsys.readouterr().err


@pytest.mark.slow
def test_spawned_processes_get_torch_and_torchvision(tmp_path):
    program = """
        import torch, torch.multiprocessing as mp
        from torch.multiprocessing.spawn import ProcessRaisedException
        from torchvision import datasets, transforms

        def child(index, x):
            print(index, x.tolist(), datasets.FakeData(1, (1, 2, 3), transform=transforms.ToTensor())[0][0].numel())

        if __name__ == "__main__":
            mp.spawn(child, args=(torch.arange(2),))"""
    done = command(tmp_path, "run", "program.py", program=program)
    assert (done.returncode, done.stdout) == (0, "0 [0, 1] 6\n"), done.stderr


@pytest.mark.parametrize(
    "name",
    [
        "torch._C._LinAlgError",
        "torch._C._has_torch_function_unary",
        "torch._tensor.Tensor",
        "torch.nn.modules.linear.NonDynamicallyQuantizableLinear",
        "torch.nn.parameter._disabled_torch_function_impl",
        "torch.utils.data._utils.collate.default_collate",
        "torch.utils.tensorboard.writer.SummaryWriter",
        "torch.amp.GradScaler",
        "torch.cuda.amp.autocast",
        "torch.nn.modules.pixelshuffle.PixelShuffle",
        "torchvision.datasets.folder.default_loader",
        "torchvision.datasets.vision.VisionDataset",
        "torchvision.transforms.functional.InterpolationMode",
        "torchvision.transforms.transforms.Compose",
        "torchvision.utils.save_image",
    ],
)
def test_inner_paths_that_programs_use_lead_somewhere(name):
    assert callable(lookup(name)) and not isinstance(lookup(name), Placeholder)


def test_info_reports_the_machine_and_survives_a_broken_part(capsys, monkeypatch):
    monkeypatch.setitem(FACTS, "MPI", lambda: 1 / 0)
    monkeypatch.setenv("DYNGRAPH_ANYTHING", "1")
    assert main(["info"]) == 0
    facts = dict(re.split(r":\s+", line, maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert facts["Instruction set"].startswith(dg.config()["isa"]) and facts["dyngraph"].startswith(dg.__version__)
    assert "DYNGRAPH_ANYTHING=1" in facts["Environment"] and facts["MPI"] == "unavailable: division by zero"


def test_the_version_is_ordered_by_its_numbers_and_saved_as_text(tmp_path):
    version = lookup("torch.__version__")
    assert "2.8" < version < "2.100" and (2, 8) < version <= (2, 13) and version >= "2.13.0" and version > "1.9.0a0+git"
    dg.save({"version": version}, tmp_path / "file")
    assert dg.load(tmp_path / "file") == {"version": "2.13.0+dyngraph"}


def test_a_program_saves_in_pytorch_s_format_unless_the_name_says_otherwise(tmp_path):
    program = """
        import torch
        torch.save(torch.ones(1), "a.pt")
        torch.serialization.save(torch.ones(1), f="b", pickle_protocol=2)
        torch.save({"w": torch.ones(1)}, "c.safetensors")
        assert torch.load("a.pt") == torch.load("b") == torch.load("c.safetensors")["w"]"""
    passes(tmp_path, program)
    assert [(tmp_path / name).read_bytes()[:2] == b"PK" for name in ("a.pt", "b", "c.safetensors")] == [1, 1, 0]
