import copy
import gc
import pickle
import random
import sys
import weakref
from collections import OrderedDict
from pathlib import Path

import pytest

import dyngraph as dg
from dyngraph import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 2)
        self.scale = nn.Parameter(dg.ones(2))
        self.register_buffer("count", dg.tensor(0))
        self.register_buffer("scratch", dg.zeros(2), persistent=False)
        self.rest = nn.Sequential(nn.Linear(2, 2, bias=False), self.first)
        self.rest[0].weight = self.first.weight
        self.plain = dg.ones(1)

    def forward(self, x):
        return self.rest(x) * self.scale


def names(pairs):
    return [name for name, _ in pairs]


def test_a_parameter_is_a_leaf_on_the_same_memory():
    data = dg.ones(2, requires_grad=True) * 2
    parameter = nn.Parameter(data)
    assert parameter.is_leaf and parameter.requires_grad and parameter.data_ptr() == data.data_ptr()
    assert type(parameter + 1) is dg.Tensor and type(copy.deepcopy(parameter)) is nn.Parameter
    assert nn.Parameter().shape == (0,) and not nn.Parameter(dg.tensor([1]), requires_grad=False).requires_grad
    with pytest.raises(TypeError, match="list"):
        nn.Parameter([1.0])


def test_shared_members_come_once_in_walks_and_every_time_in_the_state():
    net = Net()
    assert names(net.named_parameters()) == ["scale", "first.weight", "first.bias"]
    assert names(net.named_parameters("net", recurse=False)) == ["net.scale"]
    assert names(net.named_buffers()) == ["count", "scratch"]
    assert names(net.named_modules()) == ["", "first", "rest", "rest.0"]
    assert names(net.named_children()) == ["first", "rest"]
    tied = ["rest.0.weight", "rest.1.weight", "rest.1.bias"]
    assert list(net.state_dict()) == ["scale", "count", "first.weight", "first.bias", *tied]
    assert net.get_parameter("rest.0.weight") is net.first.weight and net.get_buffer("count") is net.count
    with pytest.raises(AttributeError, match="second"):
        net.get_submodule("second.weight")


def test_members_can_be_reassigned_and_deleted():
    net = Net()
    net.first, net.scale, net.count = nn.Identity(), None, dg.tensor(5)
    net.plain = nn.Parameter(net.plain)
    net.scratch = nn.Identity()
    del net.rest
    assert list(net._modules) == ["first", "scratch"] and list(net._parameters) == ["scale", "plain"]
    assert {key: value.item() for key, value in net.state_dict().items()} == {"plain": 1, "count": 5}
    assert not hasattr(net, "rest")


def test_the_member_mappings_are_live_and_writable():
    layer = nn.Linear(1, 1, bias=False)
    parameters = layer._parameters
    parameters["weight"] = dg.full((1, 1), 3.0)
    assert layer(dg.ones(1)).item() == 3
    layer.extra = nn.Parameter()
    assert list(parameters) == ["weight", "bias", "extra"]
    del parameters["extra"]
    assert not hasattr(layer, "extra")
    layer._modules = OrderedDict(child=nn.Identity())
    assert list(layer.children()) == [layer.child]


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda net: setattr(net, "scale", dg.ones(2)), TypeError, "'scale' must be a Parameter"),
        (lambda net: setattr(net, "first", len), TypeError, "'first' must be a Module"),
        (lambda net: setattr(net, "count", 3), TypeError, "'count' must be a Tensor"),
        (lambda net: net.register_buffer("a.b", None), KeyError, "dot"),
        (lambda net: net.register_parameter("plain", None), KeyError, "already"),
        (lambda net: net.add_module(1, None), TypeError, "string"),
        (lambda net: setattr(Net.__new__(Net), "child", net), AttributeError, "__init__"),
        (lambda net: net.to(dg.int64), TypeError, "int64"),
        (lambda net: net.train("yes"), ValueError, "yes"),
        (lambda net: net.load_state_dict(net), TypeError, "mapping"),
        (lambda net: nn.ModuleList()(1), NotImplementedError, "ModuleList has no forward"),
        (lambda net: nn.Sequential([net]), TypeError, "must be a Module"),
        (lambda net: net.rest[2], IndexError, "index 2"),
        (lambda net: nn.ModuleDict()["training"], KeyError, "training"),
        (lambda net: nn.ModuleDict({"keys": net}), KeyError, "already"),
    ],
)
def test_misuse_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action(Net())


def test_apply_goes_children_first_and_modes_reach_every_module():
    net, seen = Net(), []
    assert net.rest.apply(seen.append) is net.rest and seen == [*net.rest, net.rest]
    assert not any(module.training for module in net.eval().modules())
    assert all(module.training for module in net.train().modules())
    assert not any(parameter.requires_grad for parameter in net.requires_grad_(False).parameters())


def test_zero_grad_fills_or_drops():
    net = Net()
    net(dg.ones(2)).sum().backward()
    net.zero_grad(set_to_none=False)
    assert not any(parameter.grad.any() for parameter in net.parameters())
    net.zero_grad()
    assert all(parameter.grad is None for parameter in net.parameters())


def test_casting_keeps_parameters_ties_gradients_and_integers(device):
    net = Net()
    net.rest.register_buffer("tied", net.scratch)
    weight = net.first.weight
    net(dg.ones(2)).sum().backward()
    grad = weight.grad.tolist()
    net.to(device, dg.float64)
    assert net.rest[0].weight is weight and net.rest.tied is net.scratch and weight.grad.tolist() == grad
    assert weight.dtype is weight.grad.dtype is net.scratch.dtype is dg.float64 and net.count.dtype is dg.int64
    assert weight.device == net.count.device and weight.device.type == device
    net(dg.ones(2, dtype=dg.float64, device=device)).sum().backward()
    assert weight.grad.flatten().tolist() == pytest.approx([2 * value for row in grad for value in row], abs=1e-5)


@pytest.mark.parametrize("convert", [lambda net: net.type(dg.float64), lambda net: net.to_empty(device="cpu")])
def test_every_conversion_keeps_tied_buffers_tied(convert):
    net, shared, before = nn.Module(), nn.Module(), dg.ones(2)
    net.register_buffer("tied", before)
    shared.register_buffer("tied", before)
    net.left, net.right = nn.Sequential(shared), nn.Sequential(shared)
    assert convert(net).tied is shared.tied is not before


def test_conversion_reaches_parameters_that_a_subclass_leaves_out():
    class BiasOnly(nn.Linear):
        def parameters(self):
            return [self.bias]

    layer = BiasOnly(2, 2).double().share_memory()
    assert layer.weight.dtype is dg.float64 and layer.weight.is_shared()


def test_a_state_shares_memory_and_loading_copies_unless_assigned():
    source, copied, assigned = Net().double(), Net(), Net()
    state = source.state_dict()
    assert copied.load_state_dict(state) == assigned.load_state_dict(state, assign=True) == ([], [])
    assert copied.first.weight.tolist() == source.first.weight.tolist()
    state["scale"].zero_()
    assert source.scale.tolist() == assigned.scale.tolist() == [0, 0] and copied.scale.tolist() == [1, 1]
    assert (copied.scale.dtype, assigned.scale.dtype) == (dg.float32, dg.float64)


def test_assigning_gives_each_tied_name_its_own_values_and_keeps_a_tie_that_the_state_has():
    def tied():
        model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
        model[1].weight = model[0].weight
        return model

    model = tied()
    model.load_state_dict(tied().state_dict(), assign=True)
    assert model[0].weight is model[1].weight and model[0].weight.fans == (1, 1)
    kept = model.state_dict(keep_vars=True)
    before = model[0].weight.item()
    model[1].load_state_dict({"weight": dg.full((1, 1), 7.0)}, assign=True)
    assert [each.item() for each in model.parameters()] == [before, 7]
    model.load_state_dict(kept, assign=True)
    assert model[0].weight is model[1].weight is kept["0.weight"] and model[0].weight.item() == before
    model.load_state_dict({"0.weight": dg.full((1, 1), 2.0), "1.weight": dg.full((1, 1), 3.0)}, assign=True)
    assert model(dg.ones(1)).item() == 6 and all(each.requires_grad for each in model.parameters())


@pytest.mark.parametrize("named", [False, True])
def test_a_sequential_is_edited_like_a_list(named):
    rng, items = random.Random(0), [nn.Identity() for _ in range(6)]
    model = nn.Sequential(dict(zip("01ba32", items, strict=True))) if named else nn.Sequential(*items)
    for _ in range(200):
        at, new = rng.randrange(-len(items), len(items)), nn.Identity()
        edit = rng.choice([("insert", at, new), ("append", new), ("pop", at), ("__delitem__", slice(at, None, 3))])
        for each in (items, model) if len(items) > 3 or edit[-1] is new else ():
            getattr(each, edit[0])(*edit[1:])
        if len(items) > 3 and rng.random() < 0.2:
            delattr(model, next(iter(model._modules)))
            model.add_module(f"last{rng.random()}".replace(".", ""), items.pop(0))
            items.append(list(model)[-1])
        assert list(model) == [model[index] for index in range(len(model))] == list(model[:]) == items
    model.pop()
    assert list(model._modules) == list(map(str, range(len(model))))


def test_a_state_that_does_not_fit_is_reported_whole_and_changes_nothing():
    net = Net()
    state = {"scale": dg.zeros(2), "first.bias": dg.zeros(1), "count": 3, "other": dg.zeros(1)}
    with pytest.raises(RuntimeError) as caught:
        net.load_state_dict(state)
    for part in ("'first.bias' has a size mismatch", "'count' must be a tensor", "'rest.1.bias'", "'other'"):
        assert part in str(caught.value)
    assert net.scale.tolist() == [1, 1]
    keys = net.first.load_state_dict({"bias": dg.zeros(2), "other": None}, strict=False)
    assert (keys.missing_keys, keys.unexpected_keys, net.first.bias.tolist()) == (["weight"], ["other"], [0, 0])


@pytest.mark.parametrize("protocol", [None, 0, 2, 5])
def test_copies_are_independent_and_keep_their_ties(protocol):
    net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    net[1].weight = net[0].weight
    twin = copy.deepcopy(net) if protocol is None else pickle.loads(pickle.dumps(net, protocol))
    assert twin(dg.ones(2)).tolist() == net(dg.ones(2)).tolist()
    assert twin[0].weight is twin[1].weight and twin[0].weight.data_ptr() != net[0].weight.data_ptr()


def test_a_model_pickled_by_the_first_release_still_runs():
    model = pickle.loads((Path(__file__).parent / "fixtures" / "model.pickle").read_bytes())
    model[-1].reset_parameters()
    assert model(dg.tensor([[1]])).tolist() == [[6.5]]


def test_a_shallow_copy_shares_members_but_not_the_list_of_them():
    net = Net()
    twin = copy.copy(net)
    twin.more = nn.Identity()
    assert twin.first is net.first and list(net._modules) == ["first", "rest"]


def test_a_model_is_freed_without_the_cycle_collector():
    net = Net()
    gone = weakref.ref(net)
    del net
    assert gone() is None


def test_repr_shows_the_tree():
    assert repr(nn.ModuleDict({"body": nn.Sequential(nn.Conv1d(1, 2, 3, padding=1, bias=False), nn.Identity())})) == (
        "ModuleDict(\n"
        "  (body): Sequential(\n"
        "    (0): Conv1d(1, 2, kernel_size=(3,), stride=(1,), padding=(1,), bias=False)\n"
        "    (1): Identity()\n"
        "  )\n"
        ")"
    )


def test_hooks_change_calls_in_order_until_removed():
    layer = nn.Identity()
    with (
        layer.register_forward_hook(lambda module, args, output: f"{output} after({args[0]})"),
        layer.register_forward_pre_hook(lambda module, args: args[0] + " second"),
        layer.register_forward_pre_hook(
            lambda module, args, kwargs: ((kwargs["text"] + " first",), {}), prepend=True, with_kwargs=True
        ),
    ):
        twin = copy.deepcopy(layer)
        assert layer(text="x") == "x first second after(x first second)"
        assert layer.forward("x") == "x"
    assert layer("x") == "x" and twin(text="x") == "x first second after(x first second)"


def test_a_call_runs_only_forward_once_the_hooks_are_gone():
    layer, entered = nn.Identity(), []
    layer.register_forward_hook(print).remove()
    gc.collect()
    sys.setprofile(lambda frame, event, _: entered.append(frame.f_code.co_name) if event == "call" else None)
    layer(1)
    sys.setprofile(None)
    assert entered == ["forward"]


@pytest.mark.parametrize(
    ("make", "item"),
    [
        (lambda items: nn.Sequential(*items), nn.Identity),
        (nn.ModuleList, nn.Identity),
        (nn.ParameterList, nn.Parameter),
    ],
)
def test_list_containers_follow_a_list(make, item):
    a, b, c, d = (item() for _ in range(4))
    container, plain = make([a, b]), [a, b]
    for each in (container, plain):
        each.append(c)
        each.insert(1, d)
        each += [a, b]
        del each[::3]
        each[-1] = c
        assert each.pop(0) is d
    for ours, expected in [(container, plain), (container[1:], plain[1:]), (container + container, plain + plain)]:
        assert type(ours) is type(container) and list(map(id, ours)) == list(map(id, expected))
    assert [*container._modules, *container._parameters] == ["0", "1", "2"]


def test_a_slice_of_a_sequential_keeps_its_names_and_can_grow():
    model = nn.Sequential(OrderedDict(flat=nn.Flatten(0), out=nn.Linear(4, 1)))
    assert list(model[1:].state_dict()) == ["out.weight", "out.bias"] and model(dg.ones(2, 2)).shape == (1,)
    assert len(nn.Sequential(nn.Identity(), nn.Identity())[1:].append(nn.Identity())) == 2
    assert nn.Sequential()(3) == 3


@pytest.mark.parametrize(("kind", "item"), [(nn.ModuleDict, nn.Identity), (nn.ParameterDict, nn.Parameter)])
def test_dict_containers_follow_a_dict(kind, item):
    a, b = item(), item()
    container = kind({"z": a, "y": b})
    container.update([("x", a)])
    assert container.pop("y") is b and container["z"] is container.z is a
    assert list(container) == list(container.keys()) == ["z", "x"] and "x" in container and "training" not in container
    container.clear()
    assert len(container) == 0 and not hasattr(container, "z")


def test_parameter_containers_wrap_plain_tensors():
    model = nn.ModuleList([nn.ParameterList([dg.ones(1)]), nn.ParameterDict({"w": dg.ones(1)})])
    assert names(model.named_parameters()) == ["0.0", "1.w"] and model[1].w.requires_grad


class Tagged(nn.Module):
    tag = None

    def get_extra_state(self):
        return {"tag": self.tag}

    def set_extra_state(self, state):
        self.tag = state["tag"]


def test_extra_state_is_saved_loaded_and_missed():
    source, target = nn.Sequential(Tagged()), nn.Sequential(Tagged())
    source[0].tag = "kept"
    state = source.state_dict()
    assert state == {"0._extra_state": {"tag": "kept"}}
    with pytest.raises(RuntimeError, match="Unexpected"):
        target.load_state_dict(state | {"other": 1})
    assert target[0].tag is None
    target.load_state_dict(state)
    assert target[0].tag == "kept"
    assert target.load_state_dict({}, strict=False).missing_keys == ["0._extra_state"]


def test_conversion_goes_through_the_apply_of_each_child():
    class Cached(nn.Module):
        def _apply(self, convert):
            self.cache = convert(self.cache)
            return super()._apply(convert)

    child = Cached()
    child.cache = dg.ones(1)
    nn.Sequential(child).double()
    assert child.cache.dtype is dg.float64


def test_a_deep_copy_starts_without_gradients():
    layer = nn.Linear(2, 1)
    layer(dg.ones(2)).backward()
    twin = copy.deepcopy(layer)
    twin(dg.ones(2)).backward()
    assert twin.weight.grad.tolist() == layer.weight.grad.tolist() == [[1, 1]]


def test_a_slice_of_a_sequential_keeps_the_forward_of_its_class():
    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    block = Residual(nn.ReLU(), nn.Tanh())
    assert block[:1](dg.ones(1)).item() == 2
    assert type(block + block) is nn.Sequential


class Watching(nn.Module):
    """Sees each reading of a member, as a probabilistic program's modules must."""

    def __init__(self):
        super().__init__()
        self.seen = []
        self.weight, self.child = nn.Parameter(dg.ones(2)), nn.ReLU()
        self.register_buffer("count", dg.zeros(()))

    def __getattr__(self, name):
        value = super().__getattr__(name)
        self.seen.append(name)
        return value

    def forward(self, x):
        self.count = self.count + 1
        return self.child(x * self.weight * self.count)


def test_a_class_with_its_own_getattr_is_asked_for_its_members():
    model = Watching()
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)), copy.copy(model)):
        each.seen.clear()
        assert each.weight is each._parameters["weight"] and each.count == 0 and isinstance(each.child, nn.ReLU)
        assert each.seen == ["weight", "count", "child"] and "weight" in dir(each) and not hasattr(each, "other")
    assert dg.func.functional_call(model, {"weight": dg.full((2,), 3.0)}, dg.ones(2)).tolist() == [3, 3]
    del model.weight
    assert not hasattr(model, "weight") and list(model.state_dict()) == ["count"]


def test_a_property_that_fails_gives_way_to_the_member_of_its_name():
    class Overridable(nn.Linear):
        weight = property(lambda self: self.override)

    layer = Overridable(1, 1)
    assert layer.weight is layer._parameters["weight"]
    layer.override = 3
    assert layer.weight == 3


def test_members_follow_a_change_of_class():
    class Doubling(nn.Linear):
        def __getattr__(self, name):
            return 2 * super().__getattr__(name)

    layer = nn.Linear(1, 1)
    weight = layer.weight
    layer.__class__ = Doubling
    assert layer.weight == 2 * weight
    layer.__class__ = nn.Linear
    assert layer.weight is weight is nn.Module.__getattr__(layer, "weight")


def test_a_checkpoint_rewinds_members_that_are_behind_getattr():
    model = Watching()
    dg.utils.checkpoint.checkpoint(model, dg.ones(2)).sum().backward()
    assert model.count == 1 and model.weight.grad.tolist() == [1, 1]


def test_the_tables_are_dictionaries_in_the_instance_dictionary():
    layer, other = nn.BatchNorm1d(2), nn.Parameter(dg.zeros(2))
    assert all(isinstance(vars(layer)[name], dict) for name in ("_parameters", "_buffers", "_modules"))
    vars(layer)["_parameters"]["weight"] = other
    assert layer.weight is other
    layer._buffers["weight"] = layer._parameters["weight"]
    del layer._parameters["weight"]
    assert layer.weight is other and [name for name, _ in layer.named_parameters()] == ["bias"]
    layer._non_persistent_buffers_set.add("running_var")
    assert "running_var" not in layer.state_dict()
    assert layer._buffers.pop("weight") is other and not hasattr(layer, "weight")


def test_modules_that_are_given_one_table_share_it():
    first, second = nn.Linear(1, 1), nn.Module()
    vars(second).update(vars(first))
    second.weight = nn.Parameter(dg.ones(1, 1))
    assert first.weight is second.weight
    second._parameters = {}
    assert not hasattr(second, "weight") and first.weight == 1


class OwnState(nn.Linear):
    def __getstate__(self):
        return vars(self).copy()

    def __setstate__(self, state):
        vars(self).update(state)


def test_a_subclass_may_say_how_it_is_pickled():
    class Local(nn.Module):
        def __reduce__(self):
            return nn.Tanh, ()

    assert type(pickle.loads(pickle.dumps(Local()))) is nn.Tanh


def test_a_subclass_may_copy_its_instance_dictionary_itself():
    layer = OwnState(1, 1)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert twin.weight is twin._parameters["weight"] is not layer.weight
        twin._parameters["bias"] = None
        assert twin.bias is None and layer.bias is not None


def test_empty_containers_call_no_method_that_a_subclass_may_have_changed():
    for kind in (nn.ModuleDict, nn.ModuleList, nn.Sequential, nn.ParameterDict):
        assert len(type("Metrics", (kind,), {"update": None, "extend": None})()) == 0


def test_a_parameter_has_an_empty_instance_dictionary_and_keeps_its_fans():
    weight = nn.Linear(2, 3).weight
    for each in (weight, copy.copy(weight), copy.deepcopy(weight), pickle.loads(pickle.dumps(weight))):
        assert vars(each) == {} and each.fans == (2, 3)
