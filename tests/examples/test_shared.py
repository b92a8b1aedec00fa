import subprocess
import sys

import pytest

TEXT = "naïve\n猫 🐍\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_text_is_the_same_in_every_marked_encoding_and_line_ending(load, folder, encoding, ending):
    path = folder / "a text.txt"
    path.write_bytes(("\ufeff" + TEXT.replace("\n", ending)).encode(encoding))
    assert load("shared.text").read_text(path) == TEXT


@pytest.mark.parametrize("text", ["", "#$%\x1b\x07" * 50, "# coding: latin-1\né", "a" * 100_000 + "猫"], ids=range(4))
def test_utf_8_is_read_however_odd_it_looks(load, folder, text):
    (folder / "a.txt").write_text(text, "utf-8")
    assert load("shared.text").read_text(folder / "a.txt") == text


@pytest.mark.parametrize(("text", "encoding"), [("naïve", "cp1252"), ("кот", "cp1251"), ("plain", "utf-16-le")])
def test_text_in_an_unknown_encoding_is_refused(refusal, folder, text, encoding):
    (folder / "a.txt").write_text(text, encoding)
    assert "a.txt is not Unicode text" in refusal("char_gpt", "--text", "a.txt")


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--device", "abacus"), ("--seed", -1), ("--seed", 2**64), ("--steps", 0), ("--steps", 1.5), ("--rate", "nan"),
     ("--temperature", "inf")],
)  # fmt: skip
def test_a_bad_argument_is_named(refusal, flag, value):
    message = refusal("char_gpt", flag, value)
    assert flag in message
    assert str(value) in message


@pytest.mark.slow
def test_an_example_runs_from_any_folder_with_a_progress_bar_on_an_ascii_terminal(load, folder, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    (folder / "a.txt").write_text(TEXT * 20, "utf-8")
    command = [load("char_gpt").__file__, "--text", "a.txt", "--steps", "2", "--window", "4", "--prompt", "猫"]
    result = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True, timeout=120)
    assert "\\u732b" in result.stdout
    assert "2/2" in result.stderr
