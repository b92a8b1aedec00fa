"""The small namespaces that scripts written for PyTorch reach for."""

import hashlib
import shutil
from typing import Optional

import pytest

import dyngraph as dg
from dyngraph import hub


def test_hints_are_remembered_and_change_no_result(monkeypatch):
    x = dg.rand(40, 40)
    before = x @ x
    monkeypatch.setattr(dg.backends.cudnn, "deterministic", False)
    try:
        dg.use_deterministic_algorithms(True, warn_only=True)
        assert dg.are_deterministic_algorithms_enabled() and dg.is_deterministic_algorithms_warn_only_enabled()
        assert dg.get_deterministic_debug_mode() == 1
        dg.set_num_interop_threads(3)
        dg.set_float32_matmul_precision("medium")
        assert (dg.get_num_interop_threads(), dg.get_float32_matmul_precision()) == (3, "medium")
        assert dg.backends.cuda.matmul.allow_tf32 and (x @ x).equal(before)
    finally:
        dg.set_deterministic_debug_mode("default")
        dg.backends.cuda.matmul.allow_tf32 = False
    assert not dg.are_deterministic_algorithms_enabled() and dg.get_float32_matmul_precision() == "highest"
    with pytest.raises(ValueError, match="highest"):
        dg.set_float32_matmul_precision("low")


def test_absent_hardware_says_so():
    assert not (dg.backends.mps.is_available() or dg.xpu.is_available() or dg.backends.mkldnn.is_available())
    assert dg.accelerator.is_available() == dg.cuda.is_available() == bool(dg.accelerator.current_accelerator())


def test_torchscript_s_decorators_leave_python_and_the_rest_refuses():
    for decorate in (dg.jit.script, dg.jit.export, dg.jit.unused, dg.jit.ignore, dg.jit.ignore(drop=True), dg.fx.wrap):
        assert decorate(len) is len
    assert dg.jit.wait(dg.jit.fork(max, 1, 2)) == 2 and not isinstance(dg.nn.ReLU(), dg.jit.ScriptModule)
    for use in (dg.jit.trace, dg.jit.save, dg.jit.load, dg.onnx.export, dg.fx.symbolic_trace):
        with pytest.raises(NotImplementedError, match="dyngraph has no"):
            use(dg.nn.ReLU(), ())


def test_jit_isinstance_looks_into_containers():
    x = dg.ones(1)
    assert dg.jit.isinstance([x], list[dg.Tensor]) and not dg.jit.isinstance([x, 1], list[dg.Tensor])
    assert dg.jit.isinstance({"a": (1, None)}, dict[str, tuple[int, Optional[int]]])  # noqa: UP045
    assert not dg.jit.isinstance((1, 2), tuple[int]) and dg.jit.isinstance((1, 2), tuple[int, ...])


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "hub"


def test_weights_are_downloaded_once_and_checked(tmp_path, cache):
    dg.save({"w": dg.ones(1)}, wrong := tmp_path / "net-0123abcd.pth", format="pytorch")
    with pytest.raises(RuntimeError, match="not 0123abcd"):
        hub.load_state_dict_from_url(wrong.as_uri(), check_hash=True)
    assert list((cache / "checkpoints").iterdir()) == []
    right = wrong.rename(tmp_path / f"net-{hashlib.sha256(wrong.read_bytes()).hexdigest()[:8]}.pth")
    assert hub.load_state_dict_from_url(right.as_uri(), check_hash=True) == {"w": 1}
    right.unlink()
    assert hub.load_state_dict_from_url(right.as_uri()) == {"w": 1}


def test_a_repository_s_entry_points_run_only_once_it_is_trusted(tmp_path, cache, monkeypatch):
    (folder := tmp_path / "source" / "nets-v1").mkdir(parents=True)
    (folder / "hubconf.py").write_text("def net(width):\n    'A net.'\n    return 2 * width")
    shutil.make_archive(tmp_path / "me-nets-v1", "zip", folder.parent)
    monkeypatch.setattr(hub, "ARCHIVE_URL", tmp_path.as_uri() + "/{owner}-{name}-{ref}.zip")
    assert hub.load(folder, "net", 2, source="local") == 4
    with pytest.raises(RuntimeError, match="trust_repo=True"):
        hub.load("me/nets:v1", "net", 3)
    assert hub.load("me/nets:v1", "net", width=3, trust_repo=True) == 6
    assert (hub.list("me/nets:v1"), hub.help("me/nets:v1", "net")) == (["net"], "A net.")
    assert [each.name for each in cache.iterdir()] == ["me_nets_v1"]
    with pytest.raises(RuntimeError, match="has no 'other'"):
        hub.load("me/nets:v1", "other")
