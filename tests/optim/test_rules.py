"""The fused updates against the rules as their papers state them, and in every dtype and layout."""

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import optim

LR, B1, B2, EPS = 0.05, 0.8, 0.7, 1e-3
ADAM = {"betas": (B1, B2), "eps": EPS}

# Each takes a memory that starts at zero, the gradient and the step from 1, and returns what to subtract over LR.


def heavy_ball(s, g, t):
    s.m = B1 * s.m + g
    return s.m


def nesterov(s, g, t):
    return g + B1 * heavy_ball(s, g, t)


def moments(s, g, t):
    s.m = B1 * s.m + (1 - B1) * g
    s.v = B2 * s.v + (1 - B2) * g**2
    return s.m / (1 - B1**t), s.v / (1 - B2**t)


def adam(s, g, t):
    m, v = moments(s, g, t)
    return m / (np.sqrt(v) + EPS)


def amsgrad(s, g, t):
    m, _ = moments(s, g, t)
    s.u = np.maximum(s.u, s.v)
    return m / (np.sqrt(s.u / (1 - B2**t)) + EPS)


def adamax(s, g, t):
    s.u = np.maximum(B2 * s.u, abs(g) + EPS)
    return moments(s, g, t)[0] / s.u


def nadam(s, g, t):
    mu = [B1 * (1 - 0.5 * 0.96 ** (0.004 * i)) for i in range(1, t + 2)]
    _, v = moments(s, g, t)
    return (mu[-1] * s.m / (1 - np.prod(mu)) + (1 - mu[-2]) * g / (1 - np.prod(mu[:-1]))) / (np.sqrt(v) + EPS)


def radam(s, g, t):
    m, _ = moments(s, g, t)
    limit = 2 / (1 - B2) - 1
    rho = limit - 2 * t * B2**t / (1 - B2**t)
    if rho <= 5:
        return m
    r = np.sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
    return r * m * np.sqrt(1 - B2**t) / (np.sqrt(s.v) + EPS)


def adagrad(s, g, t):
    s.v = s.v + g**2
    return g / (np.sqrt(s.v) + EPS)


def adadelta(s, g, t):
    s.v = B2 * s.v + (1 - B2) * g**2
    delta = np.sqrt(s.u + EPS) / np.sqrt(s.v + EPS) * g
    s.u = B2 * s.u + (1 - B2) * delta**2
    return delta


def rmsprop(centered, momentum):
    def rule(s, g, t):
        s.v = B2 * s.v + (1 - B2) * g**2
        s.u = B2 * s.u + (1 - B2) * g
        s.m = momentum * s.m + g / (np.sqrt(s.v - centered * s.u**2) + EPS)
        return s.m

    return "RMSprop", {"alpha": B2, "eps": EPS, "centered": centered, "momentum": momentum}, rule


RULES = [
    ("SGD", {}, lambda s, g, t: g),
    ("SGD", {"momentum": B1}, heavy_ball),
    ("SGD", {"momentum": B1, "nesterov": True}, nesterov),
    ("Adam", ADAM, adam),
    ("Adam", {**ADAM, "amsgrad": True}, amsgrad),
    ("Adamax", ADAM, adamax),
    ("NAdam", ADAM, nadam),
    ("RAdam", ADAM, radam),
    ("Adagrad", {"eps": EPS}, adagrad),
    ("Adadelta", {"rho": B2, "eps": EPS}, adadelta),
    *(rmsprop(centered, momentum) for centered in (False, True) for momentum in (0, B1)),
]


class Memory:
    m = v = u = 0.0


@pytest.mark.parametrize("dtype, error", [("float64", 1e-12), ("float32", 1e-5), ("float16", 0.02), ("bfloat16", 0.15)])
@pytest.mark.parametrize("name, options, rule", RULES)
def test_a_fused_update_follows_its_paper(name, options, rule, dtype, error, device):
    random = np.random.RandomState(0)
    expected, memory = random.randn(37), Memory()
    param = dg.tensor(expected, dtype=dtype, device=device)
    optimizer = optim.create(name, [param], lr=LR, weight_decay=0.1, **options)
    for step in range(1, 16):
        g = random.randn(37)
        param.grad = dg.tensor(g, dtype=dtype, device=device)
        optimizer.step()
        expected = expected - LR * rule(memory, g + 0.1 * expected, step)
    np.testing.assert_allclose(param.cpu().double().numpy(), expected, atol=error)


@pytest.mark.parametrize("name, options, rule", RULES)
def test_the_bits_do_not_depend_on_layout_or_on_how_parameters_are_split(name, options, rule, device):
    values, *grads = dg.tensor(np.random.RandomState(0).randn(4, 6, 11), dtype="float32", device=device)
    results = []
    for views in (lambda t: [t], lambda t: [t.t()], lambda t: [t[:1], t[1:1], t[1:, :4], t[1:, 4:]]):
        whole = values.clone()
        params = views(whole)
        optimizer = optim.create(name, params, lr=LR, **options)
        for grad in grads:
            for param, part in zip(params, views(grad), strict=True):
                param.grad = part
            optimizer.step()
        results.append(whole.cpu().numpy().tobytes())
    assert results[0] == results[1] == results[2]


def test_adam_survives_a_gradient_whose_square_overflows(device):
    param = dg.ones(1, device=device)
    optimizer = optim.Adam([param])
    for size in (1e25, 1.0):
        param.grad = dg.full((1,), size, device=device)
        optimizer.step()
    assert param.item() == 1


def test_a_step_is_noticed_by_a_graph_that_saved_the_parameter():
    param = dg.ones(2, requires_grad=True)
    loss = (param * param).sum()
    param.grad = dg.ones(2)
    optim.SGD([param]).step()
    with pytest.raises(RuntimeError, match="SGD has changed in place"):
        loss.backward()


def test_lbfgs_backs_away_from_a_loss_of_nan(device):
    x = dg.tensor([3.0], dtype="float64", device=device, requires_grad=True)
    optimizer = optim.LBFGS([x], lr=50, max_eval=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = (x - x.log()).sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    assert x.item() == pytest.approx(1, abs=1e-3)


def test_muon_steps_along_the_orthogonal_factor_of_the_gradient(device):
    g = np.random.RandomState(0).randn(8, 2)
    param = dg.zeros(8, 2, device=device)
    param.grad = dg.tensor(g, dtype="float32", device=device)
    optim.Muon([param], lr=1.0, ns_coefficients=(1.5, -0.5, 0), ns_steps=12).step()
    u, _, vt = np.linalg.svd(g, full_matrices=False)
    np.testing.assert_allclose(param.cpu().numpy(), -2 * u @ vt, atol=0.03)
