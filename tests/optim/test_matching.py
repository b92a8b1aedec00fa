"""Saved state reaches the parameter that it belongs to."""

import copy
import pickle
from collections import OrderedDict

import pytest
from optim.stored_runs import FIXTURES, HALF_OPTIMIZERS, OPTIMIZERS, new_model, train

import dyngraph as dg
from dyngraph import nn, optim


@pytest.fixture(scope="module")
def runs():
    return dg.load(FIXTURES / "runs.ckpt")


def stepped(groups):
    """An SGD over groups of names, in which each parameter's momentum is its position."""
    optimizer = optim.SGD(
        [
            {"params": [(name, nn.Parameter(dg.zeros(1))) for name in names], "lr": 1 + i}
            for i, names in enumerate(groups)
        ],
        momentum=0.5,
    )
    for position, param in enumerate(optimizer._all_params()):
        param.grad = dg.full((1,), float(position))
    optimizer.step()
    return optimizer


def momenta(optimizer):
    return [optimizer.state[param]["momentum_buffer"].item() for param in optimizer._all_params()]


@pytest.mark.parametrize(
    ("saved", "own", "positions", "rates"),
    [
        (["abc"], ["cab"], [2, 0, 1], [1]),
        (["ab", "c"], ["c", "ba"], [2, 1, 0], [2, 1]),
        (["abab"], ["bbaa"], [1, 3, 0, 2], [1]),
        ([["module.a.w", "module.b"]], [["b", "a._orig_mod.w"]], [1, 0], [1]),
    ],
)
def test_state_and_options_go_by_name(saved, own, positions, rates):
    saver, loader = stepped(saved), stepped(own)
    saver.register(saver._all_params()[0], lr_mult=0.0)
    loader.load_state_dict(saver.state_dict())
    assert momenta(loader) == positions
    assert [group["lr"] for group in loader.param_groups] == rates
    assert loader.state_dict()["multipliers"] == {positions.index(0): {"lr_mult": 0.0}}


@pytest.mark.parametrize(("saved", "own"), [(["ab"], ["ac"]), (["ab"], ["cd"]), (["ab", "c"], ["ac", "b"])])
def test_other_names_are_refused_until_they_are_deleted(saved, own):
    state, loader = stepped(saved).state_dict(), stepped(own)
    state["state"][0]["momentum_buffer"] += 7
    with pytest.raises(ValueError, match=r"SGD.load_state_dict: the parameters' names differ.*'b'"):
        loader.load_state_dict(state)
    assert momenta(loader)[0] == 0
    for group in state["param_groups"]:
        del group["param_names"]
    loader.load_state_dict(state)
    assert momenta(loader)[0] == 7


def test_pytorchs_state_of_a_parameter_listed_twice_loads():
    state, loader = stepped(["ab"]).state_dict(), stepped(["ab"])
    state["param_groups"][0].update(params=[1, 0, 1], param_names=["a", "b", "a"])
    loader.load_state_dict(state)
    assert momenta(loader) == [1, 0]


@pytest.mark.parametrize("form", [dict, OrderedDict, list, iter, "ParameterDict"])
def test_a_parameter_dict_has_pytorchs_order(form):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

    def orders(lib):
        make = lib.nn.ParameterDict if form == "ParameterDict" else form
        table = lib.nn.ParameterDict(make([(key, lib.ones(1)) for key in "zxy"]))
        table.update(make([(key, lib.ones(1)) for key in "cxb"]))
        table["a"] = table.pop("y")
        return list(table), list(table.copy().keys()), list(table.state_dict()), table.popitem()[0]

    assert orders(dg) == orders(torch)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_state_from_before_keys_were_sorted_resumes_and_so_does_the_next(name, runs):
    state = runs[name]
    for _ in range(2):
        optimizer = OPTIMIZERS[name](model := new_model())
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        values = train(model, optimizer, 1)
        state = copy.deepcopy({"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    assert values == pytest.approx(runs[name]["later"], rel=1e-5)


@pytest.mark.parametrize("name", ["parameters", "values", "lbfgs"])
def test_such_a_state_needs_neither_the_model_first_nor_its_further_keys(name, runs):
    optimizer = OPTIMIZERS[name](model := copy.deepcopy(new_model()))
    optimizer.load_state_dict({key: runs[name]["optimizer"][key] for key in ("state", "param_groups")})
    model.load_state_dict(runs[name]["model"])
    assert train(model, optimizer, 2) == pytest.approx(runs[name]["later"], rel=1e-5)


def test_a_state_that_could_be_in_either_order_is_refused_until_told(runs):
    run = copy.deepcopy(runs["own"])
    optimizer = OPTIMIZERS["own"](model := new_model())
    model.load_state_dict(dict(sorted(run["model"].items())))
    with pytest.raises(ValueError, match="cannot tell the order"):
        optimizer.load_state_dict(run["optimizer"])
    run["optimizer"]["param_groups"][0]["key_order"] = "given"
    optimizer.load_state_dict(run["optimizer"])
    assert train(model, optimizer, 2) == pytest.approx(run["later"], rel=1e-5)


@pytest.mark.parametrize("name", HALF_OPTIMIZERS)
def test_stored_half_precision_state_is_widened(name, runs):
    optimizer = getattr(optim, name)((model := new_model(dg.bfloat16)).parameters(), 0.05)
    model.load_state_dict(runs[name]["model"])
    optimizer.load_state_dict(runs[name]["optimizer"])
    kept = [value for state in optimizer.state.values() for value in state.values()]
    assert {each.dtype for each in kept if isinstance(each, dg.Tensor) and each.ndim} == {dg.float32}
    assert train(model, optimizer, 2) == pytest.approx(runs[name]["later"], abs=0.4 if name == "LBFGS" else 0.03)


def test_stored_objects_open_and_go_on(runs):
    model, optimizer, scaler, listed = pickle.loads((FIXTURES / "objects.pickle").read_bytes())
    assert list(model.table) == ["scale", "offset", "tilt"]
    assert type(listed) is nn.ParameterList
    assert optimizer.state[model.first]["exp_avg_sq"].dtype == dg.float32
    scaler.scale(model.first.sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert (scaler.get_scale(), optimizer.state[model.first]["step"]) == (1, 3)

    average = optim.swa_utils.AveragedModel(nn.BatchNorm1d(2).bfloat16())
    average.module.weight.data.zero_()
    average.load_state_dict(runs["average"])
    assert average.module.weight.tolist() == [1, 1]


@pytest.mark.parametrize(
    "listing",
    [
        lambda model: [param for _, param in sorted(model.named_parameters())],
        lambda model: [param for _, param in sorted({f"a.{key}": p for key, p in model.named_parameters()}.items())],
        lambda model: [model.first, *(param for _, param in sorted(model.table.items()))],
    ],
)
def test_a_program_that_may_have_sorted_its_parameters_is_asked(listing, runs):
    state = copy.deepcopy(runs["parameters"]["optimizer"])
    optimizer = optim.SGD(params := listing(model := new_model()), 0.01, 0.5)
    with pytest.raises(ValueError, match="sorts its parameters by name"):
        optimizer.load_state_dict(state)
    state["param_groups"][0]["key_order"] = "sorted"
    optimizer.load_state_dict(state)
    assert params[1] is model.table["offset"]
    assert optimizer.state[params[1]]["momentum_buffer"].equal(state["state"][1]["momentum_buffer"])


def test_sorting_something_else_casts_no_doubt_on_parameters(runs):
    optimizer = optim.SGD((model := new_model()).parameters(), *sorted([0.5, 0.01]))
    model.load_state_dict(runs["parameters"]["model"])
    optimizer.load_state_dict(runs["parameters"]["optimizer"])
    assert train(model, optimizer, 2) == pytest.approx(runs["parameters"]["later"], rel=1e-5)


@pytest.mark.parametrize(
    "grouping",
    [
        lambda named: [[param for _, param in named][::-1]],
        lambda named: [[param for name, param in named if (name == "b") == first] for first in (False, True)],
        lambda named: [[param for name, param in named if (name == "b") == first] for first in (True, False)],
    ],
)
def test_an_unsorted_state_follows_a_walk_that_was_reversed_or_dealt_to_groups(grouping):
    def build(form):
        table = nn.ParameterDict(form([(key, dg.ones(2)) for key in "cab"]))
        return table, optim.SGD([{"params": each} for each in grouping(list(table.named_parameters()))], momentum=0.5)

    # Pairs keep their order, as a dict did in the first release.
    (former, saver), (table, loader) = build(list), build(dict)
    for key, param in former.items():
        param.grad = dg.full((2,), float(ord(key)))
    saver.step()
    loader.load_state_dict(saver.state_dict())
    assert [chr(int(loader.state[table[key]]["momentum_buffer"][0])) for key in "abc"] == list("abc")


def test_members_of_a_parameter_dict_can_be_listed_in_any_order():
    table = new_model().table
    params = [table[key] for key in ("scale", "tilt", "offset")]
    assert "key_order" not in optim.Adam(params).state_dict()["param_groups"][0]
