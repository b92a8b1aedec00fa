"""Tests that need `torch` to be dyngraph. `test_facade.py` runs them in a process of their own."""

import copy
import functools
import importlib
import importlib.metadata
import importlib.util
import inspect
import pickle
import pkgutil
import sys
import typing
import warnings
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import dyngraph as dg
from dyngraph._core import RENAMED
from dyngraph._missing import Placeholder
from dyngraph.compat import catalog


def test_every_listed_name_resolves_and_none_is_missing_under_only_some_of_its_paths():
    half_missing = []
    for name in catalog.MODULES:
        members = vars(module := importlib.import_module(name))
        for member, entry in catalog.entries(name).items():
            if entry.kind == catalog.ALIAS and entry.original and entry.detail in catalog.MODULES:
                usual = getattr(importlib.import_module(entry.detail), entry.original)
                if isinstance(usual, Placeholder) and getattr(module, member) is not usual:
                    half_missing.append(f"{entry.detail}.{entry.original}")
            assert member in members or (name.startswith("torch.backends") and hasattr(module, member))
    assert " ".join(half_missing) == ""


@pytest.mark.parametrize("name", ["torch.nonsense", "torch.nn.Identity", "torch.nn.functional.relu", "torch.viz"])
def test_only_pytorch_s_modules_can_be_imported(name):
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module(name)


def test_a_name_that_pytorch_lacks_does_not_exist():
    assert importlib.util.find_spec("torch.nonsense") is None
    assert hasattr(dg.nn, "Swish") and not hasattr(nn, "Swish") and "Swish" not in dir(nn)
    with pytest.raises(ImportError, match="NoSuchLayer"):
        from torch.nn import NoSuchLayer  # noqa: F401


def test_modules_behave_as_real_ones():
    assert vars(torch.optim)["Adam"] is dg.optim.Adam and "lr_scheduler" in vars(torch.optim)
    assert pkgutil.resolve_name("torch.nn.Identity") is dg.nn.Identity
    assert dict(inspect.getmembers(nn, inspect.isclass))["LSTM"] is dg.nn.LSTM
    assert "Normal" in torch.distributions.__all__ and "constraints" not in torch.distributions.__all__
    assert "class Adam" in inspect.getsource(torch.optim.Adam) and "class Linear" in inspect.getsource(nn.Linear)
    with mock.patch("torch.nn.brand_new", 1, create=True):
        assert nn.brand_new == 1
    assert not hasattr(nn, "brand_new")


def test_a_deleted_name_stays_away_until_it_is_set(monkeypatch):
    monkeypatch.delattr(F, "scaled_dot_product_attention")
    assert not hasattr(F, "scaled_dot_product_attention") and "scaled_dot_product_attention" not in dir(F)
    monkeypatch.undo()
    assert F.scaled_dot_product_attention is dg.nn.functional.scaled_dot_product_attention


@pytest.mark.parametrize(
    ("function", "make"),
    [
        ("linear", lambda: nn.Linear(4, 2)),
        ("conv1d", lambda: nn.Conv1d(2, 2, 1)),
        ("conv_transpose1d", lambda: nn.ConvTranspose1d(2, 2, 1)),
        ("relu", nn.ReLU),
        ("gelu", nn.GELU),
        ("logsigmoid", nn.LogSigmoid),
        ("dropout", nn.Dropout),
        ("layer_norm", lambda: nn.LayerNorm(4)),
        ("batch_norm", lambda: nn.BatchNorm1d(2)),
        ("max_pool1d", lambda: nn.MaxPool1d(2)),
        ("embedding", lambda: nn.Embedding(2, 2)),
    ],
)
def test_a_patched_function_reaches_its_layer(function, make):
    layer, before = make(), getattr(F, function)
    with mock.patch(f"torch.nn.functional.{function}", return_value="patched"):
        assert layer(torch.ones(3, 2, 4)) == "patched"
    assert getattr(F, function) is getattr(dg.nn.functional, function) is before


@pytest.mark.parametrize(
    ("function", "make"),
    [
        ("kaiming_uniform_", lambda: nn.Linear(2, 2).weight),
        ("uniform_", lambda: nn.Conv2d(2, 2, 1).bias),
        ("uniform_", lambda: nn.GRU(2, 2).weight_ih_l0),
        ("normal_", lambda: nn.Embedding(2, 2).weight),
        ("ones_", lambda: nn.LayerNorm(2).weight),
        ("xavier_uniform_", lambda: nn.MultiheadAttention(2, 1).in_proj_weight),
        ("xavier_uniform_", lambda: nn.Transformer(2, 1, 1, 1, 2).encoder.layers[0].linear1.weight),
    ],
)
def test_a_patched_initializer_reaches_its_layer(function, make):
    with mock.patch.object(nn.init, function, lambda tensor, *args, **options: tensor.detach().fill_(7)):
        assert (make() == 7).all()


def test_a_patched_setting_is_put_back():
    with mock.patch("torch.backends.cudnn.allow_tf32", True):
        assert dg.backends.cudnn.conv.allow_tf32 and torch.backends.cudnn.fp32_precision == "tf32"
    assert torch.backends.cudnn.allow_tf32 is dg.backends.cudnn.conv.allow_tf32 is False


def test_a_patch_of_save_leaves_dyngraph_s_own():
    own = dg.save
    with mock.patch("torch.save"):
        pass
    assert dg.save is own is not torch.save


def test_tensor_takes_new_methods_and_patches():
    x = torch.ones(1)
    with (
        mock.patch.object(torch.Tensor, "item", lambda self: "item"),
        mock.patch.object(torch.Tensor, "__add__", lambda self, other: "add"),
        mock.patch.object(torch.Tensor, "twice", lambda self: self * 2, create=True),
    ):
        assert (x.item(), x + x, nn.Parameter(x).twice().tolist()) == ("item", "add", [2])
    assert (x + x).item() == 2 and not hasattr(x, "twice")
    assert isinstance(type("Both", (nn.Parameter, type("Mine", (torch.Tensor,), {})), {})(x), nn.Parameter)
    with pytest.raises(TypeError):
        torch.Tensor.__name__ = "Other"


def test_what_is_missing_may_be_mentioned():
    from torch.distributed.fsdp import FSDPModule, ShardingStrategy
    from torch.distributed.tensor import DTensor

    class Mine(nn.Module, FSDPModule):
        def forward(self, x: torch.Tensor | DTensor, y: typing.Optional[torch.fx.Proxy]) -> torch.Future[int]: ...  # noqa: UP045

    table = {torch.float8_e4m3fn: 1, torch.qint8: 2, ShardingStrategy.FULL_SHARD: 3}
    assert table[ShardingStrategy.FULL_SHARD] == 3 and torch.float32 not in table
    assert not isinstance(torch.ones(1), DTensor | torch.jit.ScriptModule) and issubclass(Mine, FSDPModule)
    assert DTensor is torch.distributed._tensor.DTensor is pickle.loads(pickle.dumps(DTensor))
    assert copy.deepcopy(torch.uint16) is torch.uint16 and str(torch.uint16) == "torch.uint16"
    functools.singledispatch(len).register(DTensor, abs)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=torch.jit.TracerWarning)
    uses = {
        "distributed.fsdp.FSDPModule": Mine,
        "distributed.tensor.DTensor.from_local": DTensor.from_local,
        "distributed.fsdp.ShardingStrategy": lambda: list(ShardingStrategy),
        "jit.trace": lambda: torch.jit.trace(Mine, ()),
        "onnx.export": torch.onnx.export,
        "cuda.default_generators": lambda: bool(torch.cuda.default_generators),
    }
    for name, use in uses.items():
        with pytest.raises(NotImplementedError, match=f"dyngraph has no torch.{name};"):
            use()
    with pytest.raises(TypeError, match="float8_e4m3fn, which dyngraph lacks"):
        torch.ones(1).to(torch.float8_e4m3fn)


def test_the_distributions_say_that_they_are_dyngraph():
    assert importlib.metadata.version("torch") == torch.__version__ == "2.13.0+dyngraph"
    assert importlib.metadata.version("torchvision") == "0.28.0+dyngraph"
    assert "torch" in importlib.metadata.packages_distributions()["torch"]


def test_renamed_classes_are_found_by_their_paths_and_keep_their_annotations():
    assert len(RENAMED) > 100
    for cls in list(RENAMED):
        assert getattr(sys.modules[cls.__module__], cls.__qualname__) is cls is pickle.loads(pickle.dumps(cls))
        if issubclass(cls, nn.Module | torch.optim.Optimizer | torch.utils.data.Dataset):
            typing.get_type_hints(cls)


def test_copies_keep_their_classes_and_their_cycles():
    model = nn.Sequential(nn.Linear(1, 1))
    vars(model[0])["owner"] = model
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), pickle.loads(pickle.dumps(model, 2))):
        assert twin[0].owner is twin and type(twin[0].weight) is nn.Parameter and twin[0].weight == model[0].weight
    assert copy.copy(model)[0] is model[0] and copy.deepcopy(torch.Size([1])) == (1,)


def test_a_module_pickles_by_its_name():
    assert pickle.loads(pickle.dumps(F)) is F and b"dyngraph" not in pickle.dumps(F)


def test_workers_send_tensors_and_sizes():
    loader = torch.utils.data.DataLoader([torch.ones(2)], num_workers=1, collate_fn=lambda xs: (xs[0], xs[0].shape))
    ((x, shape),) = loader
    assert x.tolist() == [1, 1] and type(shape) is torch.Size


def test_a_package_has_a_path_that_lists_its_modules():
    listed = {each.name: each.ispkg for each in pkgutil.iter_modules(nn.__path__)}
    assert listed["modules"] and not listed["functional"] and "initializer" not in listed
    assert isinstance(torch.__path__[0], str)


@pytest.mark.parametrize("name", ["boxes.pt", "boxes.safetensors"])
def test_saved_tv_tensors_load_by_default(tmp_path, name):
    from torchvision import tv_tensors

    torch.save(tv_tensors.BoundingBoxes([[0, 0, 1, 1]], format="XYWH", canvas_size=(2, 2)), tmp_path / name)
    boxes = torch.load(tmp_path / name)
    assert type(boxes) is tv_tensors.BoundingBoxes and boxes.format is tv_tensors.BoundingBoxFormat.XYWH
