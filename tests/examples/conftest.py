import importlib
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def load(monkeypatch):
    """Import a module of the examples, as running one of them would."""
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, whose name is an awkward one."""
    path = tmp_path / "zoë's 資料"
    path.mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def launch(load, folder, monkeypatch, capsys):
    """Run an example, and return what it printed."""

    def launch(name, *arguments):
        monkeypatch.setattr(sys, "argv", [f"{name}.py", *map(str, arguments)])
        load(name).main()
        return capsys.readouterr().out

    return launch


@pytest.fixture
def refusal(launch, capsys):
    """Run an example that must fail without a traceback, and return its message."""

    def refusal(*command):
        with pytest.raises(SystemExit) as stop:
            launch(*command)
        assert stop.value.code
        printed = capsys.readouterr().err
        return stop.value.code if isinstance(stop.value.code, str) else printed.splitlines()[-1]

    return refusal


@pytest.fixture
def pretrained(load):
    """Download a model's files, or skip the test."""

    def pretrained(name, *files):
        try:
            for file in files:
                load("shared.hub").fetch(name, file)
        except load("shared.command").BadInput as error:
            pytest.skip(f"a pretrained model is out of reach: {error}")
        return name

    return pretrained


@pytest.fixture
def no_hub(monkeypatch):
    def refuse(*arguments):
        raise ConnectionError("no\nnetwork")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
