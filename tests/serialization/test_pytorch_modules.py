import inspect
import io
import pickle
import sys

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.serialization.pytorch_modules import counterpart, pytorch_path

torch = pytest.importorskip("torch", reason="PyTorch is the oracle for these tests")
pytestmark = pytest.mark.filterwarnings("error:save")


def passed(value, source, target, **options):
    source.save(value, stream := io.BytesIO(), **({"format": "pytorch"} if source is dg else {}))
    stream.seek(0)
    return target.load(stream, **{"weights_only": False, **options})


def layer_names():
    kinds = dict(inspect.getmembers(dg.nn, inspect.isclass))
    return [name for name, kind in kinds.items() if issubclass(kind, dg.nn.Module) and ".modules." in kind.__module__]


def test_layers_have_the_names_that_pytorch_pickles():
    for name in layer_names():
        theirs = None if name.startswith("Lazy") else getattr(torch.nn, name, None)
        assert pytorch_path(getattr(dg.nn, name)) == (theirs and f"{theirs.__module__}.{name}")
        assert not theirs or counterpart(theirs.__module__, name) is getattr(dg.nn, name)


@pytest.mark.filterwarnings("ignore:(?!save)")
@pytest.mark.parametrize(("source", "target"), [(dg, torch), (torch, dg)], ids=["to PyTorch", "from PyTorch"])
def test_every_layer_arrives_with_all_the_attributes_of_one_built_there(source, target):
    checked = 0
    for name in layer_names():
        if name.startswith("Lazy") or name.endswith("Base") or not hasattr(torch.nn, name):
            continue
        for arguments in [(), (4,), (4, 4), (4, 4, 4), (2, (2, 2)), (8, 8, [2])]:
            try:
                made, built = (getattr(engine.nn, name)(*arguments) for engine in (source, target))
            except (TypeError, ValueError, AssertionError, RuntimeError):
                continue
            if name != "Transformer":  # Its default size is large, and it is run below.
                arrived = passed(made, source, target)
                assert type(arrived) is type(built) and all(hasattr(arrived, each) for each in vars(built)), name
                checked += 1
            break
    assert checked > 120


def encoder(nn):
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True), 2)


MODELS = {
    "convolutions": lambda nn: nn.Sequential(
        nn.Conv1d(3, 4, 2, padding="same", padding_mode="reflect"),
        nn.BatchNorm1d(4),
        nn.ReLU6(),
        nn.ConvTranspose1d(4, 2, 3, 2, output_padding=1),
        nn.AvgPool1d(2),
        nn.ZeroPad1d(1),
        nn.Upsample(scale_factor=2),
        nn.Dropout(),
        nn.Softplus(),
        nn.Flatten(),
    ),
    "LSTM": lambda nn: nn.LSTM(4, 3, 2, bidirectional=True, proj_size=2),
    "GRU": lambda nn: nn.GRU(4, 3, bias=False),
    "RNNCell": lambda nn: nn.Sequential(nn.Flatten(), nn.RNNCell(12, 3, nonlinearity="relu"), nn.LayerNorm(3)),
    "encoder": encoder,
    "Transformer": lambda nn: nn.Transformer(4, 2, 1, 1, 8),
}


@pytest.mark.filterwarnings("ignore:.*(nested_tensor|oneDNN|even kernel)")
@pytest.mark.parametrize(("source", "target"), [(dg, torch), (torch, dg), (dg, dg)], ids=["to", "from", "back"])
@pytest.mark.parametrize("name", MODELS)
def test_a_whole_model_computes_the_same(name, source, target):
    def output(engine, model):
        x = engine.linspace(-1, 1, 24).view(2, 3, 4)
        result = model(x, x) if name == "Transformer" else model(x)
        return (result[0] if isinstance(result, tuple) else result).tolist()

    model = MODELS[name](source.nn).eval()
    arrived = passed(model, source, target)
    with target.no_grad():
        np.testing.assert_allclose(output(target, arrived), output(source, model), atol=1e-5)
    assert list(arrived.state_dict()) == list(MODELS[name](target.nn).state_dict())
    for layer in arrived.modules():
        getattr(layer, "reset_parameters", lambda: None)()


@pytest.mark.parametrize(("source", "target"), [(dg, torch), (torch, dg), (dg, dg)], ids=["to", "from", "back"])
def test_a_program_s_own_model_keeps_its_members(source, target, monkeypatch):
    def define(engine):
        kind = type("Net", (engine.nn.Module,), {"__module__": __name__})
        monkeypatch.setattr(sys.modules[__name__], "Net", kind, raising=False)
        return kind

    net = define(source)()
    net.first, net.second, net.functions = (
        source.nn.Linear(2, 2),
        source.nn.Linear(2, 2),
        [source.tanh, source.nn.functional.gelu],
    )
    net.second.weight = net.first.weight
    net.listed = source.nn.ParameterList([source.ones(1)])
    net.named = source.nn.ParameterDict({"a": source.ones(1), "b": source.zeros(1)})
    net.register_buffer("cache", source.ones(1), persistent=False)
    source.save(net, stream := io.BytesIO(), **({"format": "pytorch"} if source is dg else {}))
    kind = define(target)
    arrived = target.load(io.BytesIO(stream.getvalue()), weights_only=False)
    assert type(arrived) is kind and arrived.first.weight is arrived.second.weight
    assert list(arrived.state_dict()) == list(net.state_dict()) and list(dict(arrived.named_buffers())) == ["cache"]
    assert (len(arrived.listed), list(arrived.named.keys())) == (1, ["a", "b"])
    assert [each(target.ones(1)).item() for each in arrived.functions] == pytest.approx([0.761594, 0.841345])


@pytest.mark.parametrize(("source", "target"), [(dg, torch), (torch, dg)], ids=["to", "from"])
def test_a_data_set_arrives(source, target):
    data = source.utils.data
    arrived = passed(data.Subset(data.ConcatDataset([data.TensorDataset(source.arange(3))] * 2), [4]), source, target)
    assert (len(arrived), arrived[0][0].item()) == (1, 1)


@pytest.mark.parametrize(("source", "target"), [(dg, torch), (torch, dg), (dg, dg)], ids=["to", "from", "back"])
def test_layers_need_trust_or_a_listing(source, target):
    with pytest.raises(pickle.UnpicklingError, match="Linear"):
        passed(source.nn.Linear(2, 3), source, target, weights_only=True)
    with target.serialization.safe_globals([target.nn.Linear]):
        assert passed(source.nn.Linear(2, 3), source, target, weights_only=True).weight.shape == (3, 2)


def doubled(module, arguments, output):
    return 2 * output


def hooked(nn):
    layer = nn.Linear(2, 2)
    layer.register_forward_hook(doubled)
    return layer


@pytest.mark.parametrize(
    "build",
    [
        hooked,
        lambda nn: nn.Swish(),
        lambda nn: nn.utils.weight_norm(nn.Linear(2, 2)),
        lambda nn: nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)),
    ],
)
def test_what_pytorch_cannot_make_is_warned_of_and_comes_back_whole(build):
    model = build(dg.nn)
    with pytest.warns(UserWarning, match="only dyngraph can open"):
        arrived = passed(model, dg, dg)
    assert arrived(dg.ones(1, 2)).tolist() == model(dg.ones(1, 2)).tolist()


def test_a_lazy_layer_and_an_optimizer_come_back_whole():
    layer = dg.nn.LazyLinear(3)
    with pytest.warns(UserWarning, match="LazyLinear.*Adam"):
        layer, optimizer = passed([layer, dg.optim.Adam(layer.parameters())], dg, dg)
    assert layer(dg.ones(1, 2)).shape == (1, 3) and optimizer.param_groups[0]["params"][0] is layer.weight


def test_pytorch_s_hooks_are_not_dropped_in_silence():
    with pytest.raises(pickle.UnpicklingError, match="a Linear with hooks"):
        passed(hooked(torch.nn), torch, dg)
