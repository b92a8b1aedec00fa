"""ASGD, Rprop, SparseAdam and weight averaging; and what a refused step leaves behind."""

import pytest

import dyngraph as dg
from dyngraph import optim

MAKERS = {
    "asgd": lambda optim, params: optim.ASGD(params, 0.05, lambd=0.1, t0=2, weight_decay=0.1),
    "rprop": lambda optim, params: optim.Rprop(params, 0.3, step_sizes=(0.1, 0.4)),
    "sgd": lambda optim, params: optim.SGD(params, 0.01, maximize=True),
}


@pytest.mark.parametrize("decay", [None, 0.7])
@pytest.mark.parametrize("name", MAKERS)
def test_steps_and_averages_are_those_of_pytorch(name, decay):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

    def run(lib):
        swa, model, x = lib.optim.swa_utils, lib.nn.BatchNorm1d(2), lib.tensor([[1.0, 2.0], [4.0, -1.0], [0.0, 0.5]])
        optimizer = MAKERS[name](lib.optim, model.parameters())
        schedule = swa.SWALR(optimizer, 0.02, 4)
        average = swa.AveragedModel(model, multi_avg_fn=decay and swa.get_ema_multi_avg_fn(decay))
        for _ in range(8):
            optimizer.zero_grad()
            (model(x) - x).square().mean().backward()
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
            schedule.step()
            average.update_parameters(model)
        swa.update_bn([(x, None), [x * 2]], average)
        kept = [state["ax"] for state in optimizer.state.values() if "ax" in state]
        return lib.cat([each.flatten().float() for each in (*average.state_dict().values(), *kept)]).tolist()

    assert run(dg) == pytest.approx(run(torch), abs=1e-5)


def test_sparse_adam_moves_only_the_rows_that_were_looked_up():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

    def run(lib):
        table = lib.nn.Embedding.from_pretrained(lib.arange(1.0, 9).view(4, 2), freeze=False, sparse=True)
        optimizer = lib.optim.SparseAdam(table.parameters(), 0.1)
        for rows in ([0, 1, 1], [2], [0, 2]):
            optimizer.zero_grad()
            table(lib.tensor(rows)).square().sum().backward()
            optimizer.step()
        return table.weight.flatten().tolist()

    assert run(dg) == pytest.approx(run(torch), abs=1e-5)


@pytest.mark.parametrize("make", [optim.Adam, optim.NAdam, lambda params: optim.SGD(params, 0.1, 0.9, dampening=0.5)])
def test_a_refused_update_is_no_step(make):
    def run(refusals):
        params = [dg.nn.Parameter(dg.ones(2)) for _ in range(2)]
        optimizer, values = make(params), params[1].data
        for param in params:
            param.grad = dg.ones(2)
        for _ in range(refusals):
            params[1].data = dg.ones(1).expand(2)
            with pytest.raises(RuntimeError):
                optimizer.step()
        params[1].data = values
        optimizer.step()
        return dg.cat(params).tolist(), [state.get("step") for state in optimizer.state.values()]

    assert run(2) == run(0)
