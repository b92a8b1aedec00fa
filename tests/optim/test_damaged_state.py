import copy
import operator
from functools import reduce

import numpy as np
import pytest

import dyngraph as dg


@pytest.mark.parametrize(
    ("name", "place", "value", "error"),
    [
        ("Adam", ["step"], "x", TypeError),
        ("Adam", ["step"], float("nan"), ValueError),
        ("Adam", ["histories"], True, ValueError),
        ("Adam", ["histories"], {"w": {"step": -1}}, ValueError),
        ("Adam", ["multipliers"], {9: {"lr_mult": 2}}, ValueError),
        ("Adam", ["multipliers"], {0: {"lr_mult": -2}}, ValueError),
        ("Adam", ["state"], 0.5, TypeError),
        ("Adam", ["state", 0], dg.ones(3), ValueError),
        ("Adam", ["state", 0, "step"], None, TypeError),
        ("Adam", ["state", 0, "step"], -1, ValueError),
        ("Adam", ["state", 0, "step"], dg.ones(2, 3), ValueError),
        ("Adam", ["state", 0, "exp_avg"], np.ones((2, 3)), TypeError),
        ("Adam", ["param_groups", 0], {}, KeyError),
        ("Adam", ["param_groups", 0, "params"], [[]], TypeError),
        ("Adam", ["param_groups", 0, "eps"], 10**400, ValueError),
        ("Muon", ["param_groups", 0, "ns_coefficients"], 1, TypeError),
        ("LBFGS", ["param_groups", 0, "history_size"], {}, TypeError),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_damaged_state_is_refused_by_name_and_changes_nothing(name, place, value, error):
    weight = dg.ones(2, 3, requires_grad=True)
    weight.grad = dg.ones(2, 3)
    optimizer = dg.optim.create(name, [weight])
    optimizer.step(lambda: 1.0)
    before, state = repr(optimizer.state_dict()), copy.deepcopy(optimizer.state_dict())
    state["param_groups"][0]["lr"] = 0.123
    reduce(operator.getitem, place[:-1], state)[place[-1]] = value
    with pytest.raises(error, match=f"{name}.load_state_dict"):
        optimizer.load_state_dict(state)
    assert repr(optimizer.state_dict()) == before
