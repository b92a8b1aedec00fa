"""Parameters, gradients and state on one memory are updated as if one after the other."""

import pytest

import dyngraph as dg
from dyngraph import nn, optim

MAKERS = {
    "sgd": lambda params: optim.SGD(params, 0.25, weight_decay=0.5),
    "momentum": lambda params: optim.SGD(params, 0.25, 0.5, weight_decay=0.5),
    "adamw": lambda params: optim.AdamW(params, 0.25, weight_decay=0.5),
    "nadam": lambda params: optim.NAdam(params, 0.25, weight_decay=0.5),
    "regularized": lambda params: optim.RMSprop(params, 0.01, regularizer=optim.L2Regularizer(0.5)),
    "asgd": lambda params: optim.ASGD(params, 0.25, weight_decay=0.5),
}
VIEWS = {
    "same": lambda w: (w, w, w),
    "transposed": lambda w: (w, w.t(), w),
    "columns": lambda w: (w[:, :3], w[:, 2:], w[:, ::2]),
    "rows": lambda w: (w[:-1], w[1:], w[2:]),
}


def run(make, views, together, size=4, **options):
    """The middle parameter sits out the first step, so the steps' counts differ afterwards."""
    memory = dg.linspace(-1, 1, size * size).view(size, size).to(**options)
    params = [nn.Parameter(each) for each in (*views(memory), memory.clone())]
    optimizers = [make(params)] if together else [make([param]) for param in params]
    for step in range(3):
        for place, param in enumerate(params):
            param.grad = None if (step, place) == (0, 1) else dg.full_like(param, place - 0.5)
        for optimizer in optimizers:
            optimizer.step()
    return dg.cat([memory, params[-1].detach()])


@pytest.mark.parametrize("dtype", [dg.float32, dg.bfloat16])
@pytest.mark.parametrize("views", VIEWS)
@pytest.mark.parametrize("name", MAKERS)
def test_one_optimizer_does_what_one_for_each_parameter_would(name, views, dtype, device):
    results = [run(MAKERS[name], VIEWS[views], together, dtype=dtype, device=device) for together in (True, False)]
    assert dg.equal(*results)


def test_threads_do_not_race_on_overlapping_parameters():
    assert dg.equal(*(run(MAKERS["adamw"], VIEWS["rows"], together, 512) for together in (True, False)))


def test_memory_that_came_through_numpy_is_recognised():
    first = nn.Parameter(dg.zeros(2, 2))
    second = nn.Parameter(dg.from_numpy(first.detach().numpy().T))
    first.grad, second.grad = dg.ones(2, 2), dg.full((2, 2), 2.0)
    optim.SGD([first, second], 1).step()
    assert first.tolist() == [[-3, -3], [-3, -3]]


def test_a_gradient_on_another_parameter_is_read_in_its_turn(device):
    a, b, c = (nn.Parameter(dg.full((2, 2), value, device=device)) for value in (1.0, 4.0, 16.0))
    a.grad, b.grad, c.grad = b.data.t(), dg.ones_like(b), b.data.t()
    optim.SGD([a, b, c], 1).step()
    assert [each[0, 0].item() for each in (a, b, c)] == [1 - 4, 4 - 1, 16 - 3]


def test_shared_state_takes_both_updates(device):
    a, b = (nn.Parameter(dg.zeros(2, 2, device=device)) for _ in range(2))
    optimizer, velocity = optim.SGD([a, b], 1, 0.5), dg.ones_like(a)
    a.grad = b.grad = dg.ones_like(a)
    optimizer.state[a]["momentum_buffer"], optimizer.state[b]["momentum_buffer"] = velocity, velocity.t()
    optimizer.step()
    assert [each[0, 0].item() for each in (a, b, velocity)] == [-1.5, -1.75, 1.75]


def test_a_gradient_on_its_own_state_is_read_before_that_changes():
    param, memory = nn.Parameter(dg.zeros(40)), dg.arange(41.0)
    optimizer = optim.SGD([param], 1, 0.5)
    param.grad, optimizer.state[param]["momentum_buffer"] = memory[:-1], memory[1:]
    optimizer.step()
    assert param.tolist() == [-(i + 0.5 * (i + 1)) for i in range(40)]
