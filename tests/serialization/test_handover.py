"""A run goes from one engine to the other and back, by its checkpoints."""

import io

import numpy as np
import pytest

import dyngraph as dg

torch = pytest.importorskip("torch", reason="PyTorch is the oracle for these tests")

OPTIMIZERS = {
    "SGD": {"momentum": 0.9},
    "Adam": {"amsgrad": True},
    **{name: {} for name in ("AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Adagrad", "Adadelta", "ASGD", "Rprop")},
}
SCHEDULES = {
    "StepLR": lambda s, o: s.StepLR(o, 2, 0.5),
    "MultiStepLR": lambda s, o: s.MultiStepLR(o, [2, 5, 8]),
    "ExponentialLR": lambda s, o: s.ExponentialLR(o, 0.9),
    "CosineAnnealingLR": lambda s, o: s.CosineAnnealingLR(o, 12),
    "WarmRestarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2),
    "LambdaLR": lambda s, o: s.LambdaLR(o, lambda epoch: 1 / (1 + epoch)),
    "LinearLR": lambda s, o: s.LinearLR(o, total_iters=8),
    "PolynomialLR": lambda s, o: s.PolynomialLR(o, 12),
    "CyclicLR": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 2, mode="triangular2"),
    "OneCycleLR": lambda s, o: s.OneCycleLR(o, 0.1, 20),
    "ReduceLROnPlateau": lambda s, o: s.ReduceLROnPlateau(o, "max", patience=1),
    "SequentialLR": lambda s, o: s.SequentialLR(o, [s.LinearLR(o), s.CosineAnnealingLR(o, 9)], [4]),
    "ChainedScheduler": lambda s, o: s.ChainedScheduler([s.StepLR(o, 2), s.ExponentialLR(o, 0.9)]),
}


def trained(engines, optimizer_name, schedule, **options):
    """The weights after three steps on each engine in turn."""
    checkpoint = None
    for engine in engines:
        nn = engine.nn
        model = nn.Sequential(nn.Linear(3, 2, bias=False), nn.BatchNorm1d(2)).double()
        model[0].weight.data.copy_(engine.arange(6.0).view(2, 3) / 4 - 0.5)
        optimizer = getattr(engine.optim, optimizer_name)(
            model.parameters(), 0.05, **OPTIMIZERS[optimizer_name], **options
        )
        scheduler = SCHEDULES[schedule](engine.optim.lr_scheduler, optimizer)
        scaler = engine.amp.GradScaler("cpu", 4.0, growth_interval=2)
        parts = [model, optimizer, scheduler, scaler]
        for part, state in zip(parts, engine.load(io.BytesIO(checkpoint)), strict=True) if checkpoint else ():
            part.load_state_dict(state)
        for _ in range(3):
            optimizer.zero_grad()
            loss = (model(engine.arange(12.0).double().view(4, 3).sin()) - engine.arange(8).view(4, 2)).square().mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            scheduler.step(*[loss.item()] * (schedule == "ReduceLROnPlateau"))
        states = [part.state_dict() for part in parts]
        engine.save(states, stream := io.BytesIO(), **({"format": "pytorch"} if engine is dg else {}))
        checkpoint = stream.getvalue()
    return [scaler.get_scale(), *(value for each in model.state_dict().values() for value in each.flatten().tolist())]


@pytest.mark.parametrize(
    ("optimizer", "schedule"), [*((name, "StepLR") for name in OPTIMIZERS), *(("SGD", name) for name in SCHEDULES)]
)
def test_the_numbers_are_those_of_a_run_that_stayed(optimizer, schedule):
    expected = trained([torch] * 3, optimizer, schedule)
    for engines in ([dg, torch, dg], [torch, dg, torch]):
        np.testing.assert_allclose(trained(engines, optimizer, schedule), expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_pytorch_s_steps_over_lists_of_tensors_take_the_state(optimizer):
    """They are its default on CUDA."""
    expected = trained([torch] * 2, optimizer, "StepLR", foreach=True)
    np.testing.assert_allclose(trained([dg, torch], optimizer, "StepLR", foreach=True), expected, rtol=1e-5, atol=1e-7)


def test_a_state_of_pytorch_s_generator_gives_a_stream_that_repeats():
    theirs = torch.Generator().manual_seed(5)
    first = theirs.get_state()
    torch.rand(1, generator=theirs)
    torch.save([first, first, theirs.get_state()], stream := io.BytesIO())
    ours = [dg.Generator().set_state(state) for state in dg.load(io.BytesIO(stream.getvalue()))]
    draws = [dg.rand(3, generator=each).tolist() for each in ours]
    assert draws[0] == draws[1] != draws[2] and ours[0].initial_seed() == 5


def test_a_cuda_generator_s_state_goes_as_a_seed_and_an_offset():
    dg.save(dg.Generator("cuda").manual_seed(5).get_state(), stream := io.BytesIO(), format="pytorch")
    state = torch.load(io.BytesIO(stream.getvalue())).numpy()
    assert (state.view("<u8") % [100, 4]).tolist() == [5, 0]
    assert dg.Generator("cuda").set_state(dg.from_numpy(state)).initial_seed() == 5
