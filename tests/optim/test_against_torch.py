"""Every optimizer takes the same steps as PyTorch's, across its options."""

import inspect
import itertools

import numpy as np
import pytest

import dyngraph as dg

torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

COMMON = {"weight_decay": [0, 0.1], "maximize": [False, True]}
DECOUPLED = {"decoupled_weight_decay": [False, True]}
BETAS = {"betas": [(0.9, 0.999), (0.0, 0.8)]}
GRIDS = [
    ("SGD", {"momentum": [0, 0.9], "dampening": [0, 0.3]}),
    ("SGD", {"momentum": [0.8], "nesterov": [True]}),
    ("Adam", {"amsgrad": [False, True], "eps": [1e-3], **BETAS, **DECOUPLED}),
    ("AdamW", {"amsgrad": [False, True]}),
    ("Adamax", {"eps": [1e-3], **BETAS}),
    ("NAdam", {"momentum_decay": [4e-3, 0.5], "eps": [1e-3], **DECOUPLED}),
    ("RAdam", {"eps": [1e-3], **BETAS, **DECOUPLED}),
    ("Adagrad", {"lr_decay": [0, 0.2], "initial_accumulator_value": [0, 0.5], "eps": [1e-3]}),
    ("Adadelta", {"rho": [0.9, 0.5]}),
    ("RMSprop", {"momentum": [0, 0.7], "centered": [False, True], "alpha": [0.9], "eps": [1e-3]}),
]
NAMES = sorted({name for name, _ in GRIDS} | {"LBFGS", "Muon"})


def combinations(grid):
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def host(t):
    return t.detach().cpu().double().numpy().copy()


def train(engine, name, options, dtype, device="cpu", shapes=((5, 7), (3,), ()), steps=10):
    """Two groups, a rate that the program changes, and a parameter that has a gradient only now and then."""
    random = np.random.RandomState(0)

    def draw(shape):
        return engine.tensor(np.asarray(random.standard_normal(shape), dtype), device=device)

    params = [draw(shape).requires_grad_() for shape in shapes]
    groups = [{"params": params[:2]}, {"params": params[2:], "lr": 0.02}]
    optimizer = getattr(engine.optim, name)(groups, lr=0.05, **options)
    path = []
    for step in range(steps):
        optimizer.zero_grad()
        for index, param in enumerate(params):
            if index != 1 or step % 3:
                param.grad = draw(tuple(param.shape))
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
        path.append(np.concatenate([host(param).ravel() for param in params]))
    return np.array(path), optimizer


@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-12), ("float32", 2e-5)])
@pytest.mark.parametrize("name, grid", GRIDS)
def test_steps_and_state_match(name, grid, dtype, tolerance, device):
    if name == "NAdam":
        tolerance = max(tolerance, 1e-6)  # PyTorch keeps the product of the momenta in float32
    for options in combinations(grid | COMMON):
        path, ours = train(dg, name, options, dtype, device)
        expected, theirs = train(torch, name, options, dtype)
        np.testing.assert_allclose(path, expected, rtol=tolerance, atol=tolerance, err_msg=str(options))
        state, expected_state = ours.state_dict()["state"], theirs.state_dict()["state"]
        assert state.keys() == expected_state.keys()
        for position, entries in expected_state.items():
            assert state[position].keys() == entries.keys()
            for key, value in entries.items():
                found = host(dg.as_tensor(state[position][key]))
                np.testing.assert_allclose(found, host(value), rtol=tolerance, atol=tolerance, err_msg=key)


@pytest.mark.parametrize("name", NAMES)
def test_the_signature_starts_with_pytorchs(name):
    ours, theirs = (inspect.signature(getattr(engine.optim, name)).parameters.values() for engine in (dg, torch))
    described = [[(each.name, each.kind, each.default) for each in list(side)[1:]] for side in (ours, theirs)]
    assert described[0][: len(described[1])] == described[1]


def test_a_checkpoint_in_pytorchs_layout_resumes():
    def converted(value):
        if isinstance(value, dict):
            return {key: converted(item) for key, item in value.items()}
        return dg.tensor(value.numpy()) if isinstance(value, torch.Tensor) else value

    _, theirs = train(torch, "NAdam", {}, "float32")
    groups = [{"params": [dg.tensor(p.detach().numpy()) for p in group["params"]]} for group in theirs.param_groups]
    ours = dg.optim.NAdam(groups)
    ours.load_state_dict(converted(theirs.state_dict()))
    assert ours.state_dict()["step"] == 10
    results = []
    for optimizer in (ours, theirs):
        params = [param for group in optimizer.param_groups for param in group["params"]]
        for param in params:
            param.grad = param.detach() * 2
        optimizer.step()
        results.append(np.concatenate([host(param).ravel() for param in params]))
    np.testing.assert_allclose(*results, rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nesterov": False, "weight_decay": 0, "adjust_lr_fn": "match_rms_adamw"},
        {"momentum": 0.5, "ns_steps": 2, "ns_coefficients": (1.5, -0.5, 0.0), "adjust_lr_fn": "original", "eps": 9.0},
    ],
)
def test_muon_matches(options, device):
    shapes = ((5, 7), (8, 3), (4, 4))
    path, _ = train(dg, "Muon", options, "float32", device, shapes)
    expected, _ = train(torch, "Muon", options, "float32", "cpu", shapes)
    # A sum in another order can tip a rounding to bfloat16, but seldom does.
    np.testing.assert_allclose(path, expected, atol=3e-3)
    assert np.median(abs(path - expected)) < 1e-6


LOSSES = {
    "rosenbrock": lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
    "wavy": lambda x: ((3 * x).sin() + 0.1 * x * x).sum(),
    "shallow": lambda x: 0.05 * ((1 + (x - 6) ** 2).sqrt() + 0.1 * x * x).sum(),
    "bowl": lambda x: (x * x * x * x + x * x).sum(),
}


def minimize(engine, loss, options, device="cpu"):
    """Every point at which the closure was called."""
    start = np.array([-1.2, 1.0, 0.4, -0.3, 0.8])
    parts = [engine.tensor(part, device=device, requires_grad=True) for part in (start[:4].reshape(2, 2), start[4:])]
    unused = engine.zeros(2, dtype=engine.float64, device=device, requires_grad=True)
    optimizer, visited = engine.optim.LBFGS([*parts, unused], **options), []

    def closure():
        optimizer.zero_grad()
        x = engine.cat([part.reshape(-1) for part in parts])
        visited.append(host(x))
        value = LOSSES[loss](x)
        value.backward()
        return value

    firsts = [optimizer.step(closure).item() for _ in range(3)]
    state = optimizer.state[parts[0]]
    return np.array(visited), firsts, (state["n_iter"], state["func_evals"])


@pytest.mark.filterwarnings("ignore:Converting a tensor")
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 4},
        {"lr": 0.5, "max_iter": 6, "max_eval": 3, "history_size": 2},
        {"line_search_fn": "strong_wolfe", "max_iter": 8},
        {"line_search_fn": "strong_wolfe", "lr": 30, "max_iter": 4, "max_eval": 30, "history_size": 3},
        {"line_search_fn": "strong_wolfe", "lr": 0.02, "max_iter": 3, "max_eval": 3},
        {"line_search_fn": "strong_wolfe", "max_iter": 1},
        {"line_search_fn": "strong_wolfe", "tolerance_grad": 0.1, "tolerance_change": 1e-3, "max_iter": 9},
    ],
)
def test_lbfgs_evaluates_the_same_points(loss, options, device):
    visited, firsts, counts = minimize(dg, loss, options, device)
    expected, expected_firsts, expected_counts = minimize(torch, loss, options)
    assert counts == expected_counts
    np.testing.assert_allclose(visited, expected, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(firsts, expected_firsts, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("order", [2, 1, 3.5, "inf", float("inf")])
@pytest.mark.parametrize("limit", [0.5, 1000])
def test_clip_grad_norm_matches(order, limit):
    results = []
    for engine in (dg, torch):
        params = [engine.zeros(shape, requires_grad=True) for shape in ((3, 4), (5,), (2,))]
        params[0].grad, params[1].grad = engine.arange(12.0).reshape(3, 4), -engine.arange(5.0)
        total = engine.nn.utils.clip_grad_norm_(iter(params), limit, order)
        results.append([total.item(), *host(params[0].grad).ravel(), *host(params[1].grad)])
    np.testing.assert_allclose(*results, rtol=1e-6)
