"""State and averages beside float16 and bfloat16 parameters."""

import copy
import io
import math

import pytest

import dyngraph as dg
from dyngraph import nn, optim
from dyngraph.optim import swa_utils

HALVES = [dg.float16, dg.bfloat16]
OPTIONS = {
    **{name: {} for name in ("Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Rprop", "Muon")},
    "SGD": {"momentum": 0.9},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "ASGD": {"t0": 0},
}


def through_a_file(state):
    dg.save(state, file := io.BytesIO())
    file.seek(0)
    return dg.load(file)


def descend(lib, optimizer, steps, size=1.0):
    param = optimizer.param_groups[0]["params"][0]
    for _ in range(steps):
        param.grad = (lib.tensor([[1.0, -2.0], [0.5, 3.0]]) * size).to(param)
        optimizer.step()
    return param.flatten().tolist()


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", [*OPTIONS, "SparseAdam"])
def test_state_is_float32_and_resumes(name, dtype, device):
    def start(dtype):
        param = nn.Parameter(dg.zeros(2, 2, dtype=dtype, device=device))
        return param, getattr(optim, name)([param], **OPTIONS.get(name, {}))

    (param, half), (wide_param, wide), (resumed_param, resumed) = start(dtype), start(dg.float32), start(dtype)
    assert descend(dg, half, 6, 2.0**-12) == pytest.approx(descend(dg, wide, 6, 2.0**-12), rel=0.02, abs=2e-7)
    for key, value in wide.state[wide_param].items():
        if isinstance(value, dg.Tensor):
            assert half.state[param][key].dtype == dg.float32
            assert key == "ax" or dg.equal(half.state[param][key], value)
    resumed_param.data.copy_(param.detach())
    resumed.load_state_dict(through_a_file(half.state_dict()))
    assert descend(dg, resumed, 2, 2.0**-12) == descend(dg, half, 2, 2.0**-12)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("name", OPTIONS)
def test_pytorch_goes_on_from_our_state(name, foreach, dtype):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    options = OPTIONS[name] | ({} if name == "Muon" else {"foreach": foreach})
    ours = getattr(optim, name)([nn.Parameter(dg.zeros(2, 2, dtype=dtype)) for _ in range(2)], **options)
    values = torch.tensor(descend(dg, ours, 3), dtype=getattr(torch, dtype)).view(2, 2)
    params = [torch.nn.Parameter(values.clone()) for _ in range(2)]
    theirs = getattr(torch.optim, name)(params, **options)

    def converted(value):
        if isinstance(value, dg.Tensor):
            return torch.tensor(value.tolist(), dtype=getattr(torch, value.dtype.name))
        return {key: converted(item) for key, item in value.items()} if isinstance(value, dict) else value

    theirs.load_state_dict(converted(ours.state_dict()))
    rel = 1e-5 if dtype == "float32" and name != "Muon" else 0.05
    assert descend(torch, theirs, 2) == pytest.approx(descend(dg, ours, 2), rel=rel)


def test_lbfgs_follows_gradients_whose_squares_overflow_float16():
    param = nn.Parameter(dg.tensor([1.0, -2.0], dtype=dg.float16))

    def closure():
        param.grad = None
        (loss := (param.float().square() * dg.tensor([300.0, 500.0])).sum()).backward()
        return loss

    optim.LBFGS([param], line_search_fn="strong_wolfe").step(closure)
    assert param.tolist() == pytest.approx([0, 0], abs=1e-3)


def constant(value, dtype, device="cpu"):
    layer = nn.Linear(1, 1, bias=False, dtype=dtype, device=device)
    layer.register_buffer("level", dg.full((1,), value, dtype=dtype, device=device))
    nn.init.constant_(layer.weight, value)
    return layer


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    ("how", "wanted"),
    [
        ({}, 1.125 - 0.125 / 201),
        ({"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.998)}, 1.125 - 0.125 * 0.998**200),
        ({"avg_fn": lambda average, value, _: 0.998 * average + 0.002 * value}, 1.125 - 0.125 * 0.998**200),
    ],
)
def test_an_average_moves_and_resumes(how, wanted, dtype):
    def run(resume_at, assign=False):
        average = swa_utils.AveragedModel(constant(1.0, dtype), use_buffers=True, **how)
        average.update_parameters(constant(1.0, dtype))
        later = constant(1.125, dtype)
        for step in range(200):
            if step == resume_at:
                state = through_a_file(dict(average.state_dict()))
                average = swa_utils.AveragedModel(later, use_buffers=True, **how)
                average.load_state_dict(state, assign=assign)
            average.update_parameters(later)
        assert average(dg.ones(1, dtype=dtype)).item() == dg.tensor(wanted).to(dtype).item()
        return [average.state_dict()[key].item() for key in ("module.weight", "module.level")]

    assert run(None) == run(77) == run(77, assign=True) == pytest.approx([wanted] * 2, abs=2e-5)


def test_the_averaging_functions_move_a_programs_own_tensors_and_heed_its_writes(device):
    average, target = (dg.full((2,), value, dtype=dg.bfloat16, device=device) for value in (1.0, 2.0))
    blend = swa_utils.get_ema_multi_avg_fn(0.999)
    for _ in range(50):
        blend([average], [target], None)
    average[1] = 2
    blend([average], [target], None)
    assert average.tolist() == pytest.approx([2 - 0.999**51, 2], abs=2**-8)


@pytest.mark.parametrize("how", [{}, {"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.5)}])
def test_buffers_of_any_kind_are_averaged(how, device):
    layer = nn.Module()
    buffers = {"mask": [True, False], "large": [2**62 + 1], "hidden": [-math.inf, 0.0]}
    for name, values in buffers.items():
        layer.register_buffer(name, dg.tensor(values, device=device))
    layer.register_buffer("byte", dg.tensor([200], dtype=dg.uint8, device=device))
    average = swa_utils.AveragedModel(layer, use_buffers=True, **how)
    average.update_parameters(layer)
    layer.byte.fill_(100)
    average.update_parameters(layer)
    assert {name: each.tolist() for name, each in average.module.named_buffers()} == buffers | {"byte": [150]}


def test_a_refused_state_leaves_an_average_as_it_was():
    average = swa_utils.AveragedModel(nn.BatchNorm1d(2).bfloat16())
    state = copy.deepcopy(average.state_dict())
    state["module.weight"] += 1
    with pytest.raises(RuntimeError, match="Unexpected"):
        average.load_state_dict(state | {"other": dg.ones(1)})
    assert average.state_dict()["module.weight"].tolist() == [1, 1]


@pytest.mark.parametrize("dtype", HALVES)
def test_an_average_that_comes_as_a_fresh_tensor_each_time_moves(dtype):
    average, update = nn.Parameter(dg.ones(2, dtype=dtype)), swa_utils.get_ema_multi_avg_fn(0.9999)
    for _ in range(300):
        update([average.data], [dg.full((2,), 2.0, dtype=dtype)], None)
    assert average.tolist() == pytest.approx([2 - 0.9999**300] * 2, abs=0.004)
