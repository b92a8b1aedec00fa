import dataclasses
import pickle
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from types import MappingProxyType, SimpleNamespace

import pytest

import dyngraph as dg
from dyngraph._pytree import instances_in, map_instances
from dyngraph.compat.names import lookup
from dyngraph.utils import _pytree as pytree

Point = namedtuple("Point", "x y")


@dataclasses.dataclass
class Pair:
    first: object
    second: object


class Batch(dict):
    pass


class Row(list):
    pass


TREES = [
    3,
    None,
    [],
    {"b": (1, [2, None]), "a": Point(3, {"c": "text"})},
    OrderedDict(z=deque([1, 2], 5), y=defaultdict(list, k=[4])),
    [Pair(1, 2), Batch(a=1), Row([1]), Counter("ab"), {1, 2}],
]


@pytest.fixture
def theirs():
    return pytest.importorskip("torch.utils._pytree", reason="PyTorch is the oracle for this test")


@pytest.mark.parametrize("is_leaf", [None, lambda node: isinstance(node, tuple)])
@pytest.mark.parametrize("tree", TREES)
def test_leaves_specs_and_maps_are_pytorchs(theirs, tree, is_leaf):
    def scenario(lib):
        leaves, spec = lib.tree_flatten(tree, is_leaf)
        return repr([
            leaves, lib.tree_leaves(tree, is_leaf), list(lib.tree_iter(tree, is_leaf)),
            spec.type, spec.context, spec.num_leaves, spec.num_nodes, spec.num_children, spec.is_leaf(),
            [child.num_leaves for child in spec.children()], spec == lib.tree_structure(tree), spec.flatten_up_to(tree),
            lib.tree_unflatten(range(len(leaves)), spec), lib.tree_map(str, tree, is_leaf=is_leaf),
            lib.tree_map(lambda *both: both, tree, tree, is_leaf=is_leaf), lib.tree_map_(str, tree) is tree,
            [lib.tree_map_only(only, str, tree, is_leaf) for only in (int, (int, set), int | None, lambda x: x == 2)],
            lib.tree_all(bool, tree, is_leaf), lib.tree_any(bool, tree, is_leaf),
        ])  # fmt: skip

    assert scenario(pytree) == scenario(theirs)


def test_other_trees_are_matched_by_key_and_may_go_deeper():
    found = pytree.tree_map(lambda *both: both, {"a": 1, "b": 2}, OrderedDict(b=[3], a=4))
    assert found == {"a": (1, 4), "b": (2, [3])}


@pytest.mark.parametrize(
    ("tree", "other"), [([1], [1, 2]), ([1], (1,)), ([1], 1), ({"a": 1}, {"b": 1}), (Point(1, 2), (1, 2))]
)
def test_trees_that_differ_are_refused(tree, other):
    with pytest.raises(ValueError, match="the trees differ"):
        pytree.tree_map(max, tree, other)


def test_a_spec_is_a_value_that_takes_just_its_number_of_leaves():
    spec = pytree.tree_structure(TREES[3])
    assert {spec: 1}[pickle.loads(pickle.dumps(spec))] == 1
    assert pytree.tree_structure({"a": 1}) != pytree.tree_structure({"b": 1})
    with pytest.raises(ValueError, match=r"got 2 leaves.*has 5"):
        pytree.tree_unflatten([1, 2], spec)
    with pytest.raises(TypeError, match="TreeSpec"):
        pytree.tree_unflatten(spec, [1, 2])


def test_a_registered_class_is_a_node_for_users_and_for_the_library():
    class Box(SimpleNamespace):
        pass

    functions = lambda box: ([box.item], box.label), lambda items, label: Box(item=items[0], label=label)
    pytree.register_pytree_node(Box, *functions, serialized_type_name="Box")
    assert pytree.tree_map(str, [Box(item=(1,), label=2)]) == [Box(item=("1",), label=2)]
    assert list(instances_in(int, Box(item=1, label=2))) == [1]
    with pytest.raises(ValueError, match="already registered"):
        pytree.register_pytree_node(Box, *functions)


def test_the_library_finds_values_in_containers_that_nobody_registered():
    value = [Pair(1, Batch(a=Row([2]))), MappingProxyType({"b": 3}), SimpleNamespace(c=4, d=SimpleNamespace(e=5)), Pair]
    assert [list(instances_in(int, value, depth)) for depth in range(3)] == [[1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 4, 5]]


def test_the_library_maps_subclasses_of_containers_without_changing_them():
    value = [Batch(a=Row([1.5]), b=Point(2.5, "x")), dg.Size([1])]
    batch, size = map_instances(float, int, value)
    assert (batch, type(batch), type(batch["a"]), type(batch["b"])) == ({"a": [1], "b": (2, "x")}, Batch, Row, Point)
    assert type(size) is dg.Size and value[0]["a"] == [1.5]


def test_a_program_under_run_finds_the_module():
    assert lookup("torch.utils._pytree.tree_map") is pytree.tree_map
