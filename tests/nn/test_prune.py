import copy
import importlib
import pickle

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.nn.utils import prune

WEIGHT = np.random.RandomState(0).normal(size=(6, 4, 3)).astype("float32")


def layer(library=dg, device="cpu"):
    made = library.nn.Conv1d(4, 6, 3)
    made.load_state_dict({"weight": library.tensor(WEIGHT), "bias": library.tensor(WEIGHT[:, 0, 0] * 2)})
    return made.to(device)


def test_pruning_again_and_again_gives_pytorchs_masks_and_gradients(device):
    def run(library, device):
        tools, model = importlib.import_module(f"{library.__name__}.nn.utils.prune"), layer(library, device)
        scores = library.tensor(WEIGHT[::-1].copy(), device=device)
        tools.ln_structured(model, "weight", 2, 2, 0)
        tools.l1_unstructured(model, "weight", 0.25, scores)
        tools.ln_structured(model, "weight", 0.3, float("inf"), -2)
        tools.custom_from_mask(model, "weight", scores < 1)
        tools.global_unstructured([(model, "weight"), (model, "bias")], tools.L1Unstructured, amount=0.3)
        model(library.ones(1, 4, 3, device=device)).sum().backward()
        state = {name: each.tolist() for name, each in model.state_dict().items()}
        hooks = [len(each) for each in model._forward_pre_hooks.values() if each._tensor_name == "weight"]
        gradient = model.weight_orig.grad.tolist()
        return state, list(state), hooks, gradient, tools.remove(model, "weight").weight.tolist()

    assert run(dg, device) == run(pytest.importorskip("torch"), "cpu")


def test_random_pruning_takes_its_share_of_what_is_left(device):
    model = prune.random_structured(layer(dg, device), "weight", 0.5, 1)
    assert sorted(model.weight_mask.sum((0, 2)).tolist()) == [0, 0, 18, 18]
    assert prune.random_unstructured(model, "weight", 0.25).weight_mask.sum() == 27


def test_a_pruned_module_trains_and_can_be_copied_and_loaded():
    model, x = layer(), dg.ones(1, 4, 3)
    original, optimizer = model.weight, dg.optim.SGD(model.parameters(), 0.1)
    assert not prune.is_pruned(model)
    assert prune.is_pruned(nn.Sequential(prune.l1_unstructured(model, "weight", 10)))
    for _ in range(2):
        model(x).sum().backward()
        optimizer.step()
    loaded = prune.identity(layer(), "weight")
    loaded.load_state_dict(model.state_dict())
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), loaded):
        assert other(x).equal(model(x))
    assert prune.remove(model, "weight").weight is original
    assert (original.eq(0).sum(), prune.is_pruned(model), list(model.state_dict())) == (10, False, ["bias", "weight"])


def test_a_method_of_the_users_own():
    class EveryOther(prune.BasePruningMethod):
        PRUNING_TYPE = "unstructured"

        def compute_mask(self, t, default_mask):
            mask = default_mask.clone()
            mask.view(-1)[::2] = 0
            return mask

    model = layer()
    EveryOther.apply(model, "bias")
    EveryOther.apply(model, "bias")
    assert model.bias_mask.tolist() == [0, 0, 0, 1, 0, 0]
    assert EveryOther().prune(dg.ones(3)).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda model: prune.l1_unstructured(model, "bias", 7), ValueError),
        (lambda model: prune.l1_unstructured(model, "bias", 1.5), ValueError),
        (lambda model: prune.l1_unstructured(model, "bias", "all"), TypeError),
        (lambda model: prune.l1_unstructured(model, "bias", 1, dg.ones(2)), ValueError),
        (lambda model: prune.random_structured(model, "bias", 1, 0), ValueError),
        (lambda model: prune.random_structured(model, "weight", 1, 3), IndexError),
        (lambda model: prune.global_unstructured([(model, "bias")], prune.RandomStructured, amount=1), TypeError),
        (lambda model: prune.remove(model, "bias"), ValueError),
        (lambda model: prune.identity(model, "nothing"), AttributeError),
    ],
)
def test_a_refusal_leaves_the_module_as_it_was(call, error):
    model = layer()
    with pytest.raises(error):
        call(model)
    assert list(model.state_dict()) == ["weight", "bias"]
