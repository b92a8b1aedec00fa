import copy
import inspect
import pickle

import pytest

import dyngraph as dg


def hooked_run(lib, name):
    module, seen = inspect.getmodule(lib.optim.Optimizer), []
    w = lib.ones(1, requires_grad=True)
    optimizer = getattr(lib.optim, name)([w], lr=0.5)

    def closure():
        w.grad = lib.ones(1)
        return lib.tensor(7.0)

    def note(label):
        return lambda optimizer, args, kwargs: seen.append((label, w.item() < 1, len(args), list(kwargs)))

    optimizer.register_step_pre_hook(lambda optimizer, args, kwargs: (args, {"closure": closure}))
    optimizer.register_step_post_hook(note("after"))
    with (
        module.register_optimizer_step_pre_hook(note("all before")),
        optimizer.register_step_pre_hook(note("before")),
        module.register_optimizer_step_post_hook(note("all after")),
    ):
        seen.append(optimizer.step().item())
    optimizer.step()

    optimizer.register_state_dict_pre_hook(lambda optimizer: seen.append("saving"))
    optimizer.register_state_dict_post_hook(lambda optimizer, state: state.update(note=state["note"] + 1))
    optimizer.register_state_dict_post_hook(lambda optimizer, state: state | {"note": 1}, prepend=True)
    optimizer.register_load_state_dict_pre_hook(lambda optimizer, state: seen.append(state.pop("note")))
    optimizer.register_load_state_dict_post_hook(lambda optimizer: seen.append("loaded"))
    state = optimizer.state_dict()
    optimizer.load_state_dict(state)
    return [*seen, state["note"]]


@pytest.mark.parametrize("name", ["SGD", "AdamW", "LBFGS"])
def test_hooks_run_in_pytorchs_order_with_its_arguments(name):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    assert hooked_run(dg, name) == hooked_run(torch, name)


def test_hooks_run_once_around_an_overridden_step_and_stay_out_of_copies():
    seen = []

    class Noting:
        def step(self):
            super().step()
            seen.append("step")

    class Own(Noting, dg.optim.SGD):
        pass

    own, plain = (kind([dg.ones(1)], lr=0.1) for kind in (Own, dg.optim.SGD))
    for each in (own, plain):
        each.register_step_post_hook(lambda *arguments: seen.append("hook"))
    for each in (own, copy.deepcopy(plain), pickle.loads(pickle.dumps(plain))):
        each.step()
    assert seen == ["step", "hook"]


def test_a_bad_hook_is_refused():
    optimizer = dg.optim.SGD([dg.ones(1)], lr=0.1)
    with pytest.raises(TypeError, match="callable"):
        optimizer.register_step_post_hook(3)
    optimizer.register_step_pre_hook(lambda *arguments: 3)
    with pytest.raises(RuntimeError, match=r"None or \(args, kwargs\), got 3"):
        optimizer.step()
