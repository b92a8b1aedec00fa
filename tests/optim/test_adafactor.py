import copy

import numpy as np
import pytest

import dyngraph as dg

SHAPES = [(), (5,), (3, 4), (2, 3, 4)]


def started(library, device="cpu", **options):
    random = np.random.RandomState(0)
    params = [library.tensor(np.array(random.normal(size=shape)), device=device) for shape in SHAPES]
    return library.optim.Adafactor([each.requires_grad_() for each in params], **options)


def trained(optimizer, steps):
    params = optimizer.param_groups[0]["params"]
    for _ in range(steps):
        optimizer.zero_grad()
        sum((each * 3).sin().sum() for each in params).backward()
        optimizer.step()
    return np.concatenate([each.detach().cpu().numpy().ravel() for each in params])


@pytest.mark.parametrize(
    "options",
    [{}, {"lr": 0.7, "beta2_decay": -0.5, "eps": (0.8, 1.0), "d": 1.1, "weight_decay": 0.1, "maximize": True}],
)
def test_steps_are_pytorchs(options, device):
    torch = pytest.importorskip("torch")
    ours, theirs = started(dg, device, **options), started(torch, **options)
    np.testing.assert_allclose(trained(ours, 5), trained(theirs, 5), rtol=1e-9)
    for found, wanted in zip(ours.state.values(), theirs.state.values(), strict=True):
        assert found.keys() == wanted.keys()


def test_a_checkpoint_resumes_to_the_bit_and_a_wrong_one_is_refused():
    first, second = started(dg), started(dg)
    trained(first, 2), trained(second, 2)
    saved = copy.deepcopy(first.state_dict())
    second.state.clear()
    second.load_state_dict(saved)
    assert (trained(first, 2) == trained(second, 2)).all()
    saved["state"][2]["row_var"] = dg.zeros(1, 1)
    with pytest.raises(ValueError, match="expected state of the shapes"):
        second.load_state_dict(saved)


@pytest.mark.parametrize("options", [{"eps": 1e-3}, {"eps": (-1, 0)}, {"d": 0.5}, {"beta2_decay": 0.1}, {"lr": -1}])
def test_invalid_options_are_refused(options):
    with pytest.raises(ValueError, match="Adafactor"):
        started(dg, **options)
