"""The one walker of nested structures. It imports nothing of the package, so every layer may use it.

The `tree_` functions, which `utils._pytree` exports, open only named tuples and registered classes, as PyTorch's do.
`parts_of`, `instances_in` and `map_instances` also open the containers that a model's author never registered.
"""

import copy
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import UnionType
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")
PyTree: TypeAlias = Any
Flatten: TypeAlias = Callable[[Any], tuple[Iterable[Any], Any]]
Unflatten: TypeAlias = Callable[[Any, Any], Any]
IsLeaf: TypeAlias = Callable[[Any], bool] | None
Selector: TypeAlias = type | tuple[type, ...] | UnionType | Callable[[Any], bool]


class NodeDef(NamedTuple):
    """How to split one kind of node into children and a context, and how to put those together again."""

    flatten_fn: Flatten
    unflatten_fn: Unflatten


_BUILT_IN: dict[Any, tuple[Flatten, Unflatten]] = {
    tuple: (lambda node: (node, None), lambda children, _: tuple(children)),
    list: (lambda node: (node, None), lambda children, _: list(children)),
    namedtuple: (lambda node: (node, type(node)), lambda children, cls: cls._make(children)),
    deque: (lambda node: (node, node.maxlen), deque),
    dict: (lambda node: (node.values(), list(node)), lambda children, keys: dict(zip(keys, children, strict=True))),
    OrderedDict: (
        lambda node: (node.values(), list(node)),
        lambda children, keys: OrderedDict(zip(keys, children, strict=True)),
    ),
    defaultdict: (
        lambda node: (node.values(), [node.default_factory, list(node)]),
        lambda children, context: defaultdict(context[0], zip(context[1], children, strict=True)),
    ),
}
SUPPORTED_NODES = {kind: NodeDef(*functions) for kind, functions in _BUILT_IN.items()}
_DICTS = (dict, OrderedDict, defaultdict)


def register_pytree_node(
    cls: type,
    flatten_fn: Flatten,
    unflatten_fn: Unflatten,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: object = None,
    from_dumpable_context: object = None,
    flatten_with_keys_fn: object = None,
) -> None:
    """Make a class a node: `flatten_fn(node)` gives (children, context), and `unflatten_fn` takes those two.

    The other arguments serve key paths and specs as JSON, which dyngraph does not have.
    """
    if cls in SUPPORTED_NODES:
        raise ValueError(f"register_pytree_node: {cls} is already registered")
    SUPPORTED_NODES[cls] = NodeDef(flatten_fn, unflatten_fn)


def _kind(tree: PyTree, is_leaf: IsLeaf = None) -> Any:
    """A node's key in `SUPPORTED_NODES`, or None for a leaf."""
    if is_leaf is not None and is_leaf(tree):
        return None
    if (cls := type(tree)) in SUPPORTED_NODES:
        return cls
    return namedtuple if isinstance(tree, tuple) and hasattr(cls, "_make") else None


class TreeSpec:
    """A tree without its leaves: the `type` and `context` of its root, and the specs of its children."""

    def __init__(self, type: Any, context: Any, children_specs: Iterable["TreeSpec"]) -> None:
        self.type, self.context, self.children_specs = type, context, list(children_specs)
        nodes, leaves = 1, int(type is None)
        for child in self.children_specs:
            nodes, leaves = nodes + child.num_nodes, leaves + child.num_leaves
        self.num_children = len(self.children_specs)
        self.num_nodes: int = nodes
        self.num_leaves: int = leaves

    def is_leaf(self) -> bool:
        """Whether the whole tree is one leaf."""
        return self.type is None

    def children(self) -> list["TreeSpec"]:
        """The specs of the root's children."""
        return list(self.children_specs)

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """The tree with these leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"tree_unflatten: got {len(leaves)} leaves for {self}, which has {self.num_leaves}")
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self.type is None:
            return next(leaves)
        return SUPPORTED_NODES[self.type][1]([child._build(leaves) for child in self.children_specs], self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """What another tree has in the places of this one's leaves. Dictionaries are matched by key."""
        if self.type is None:
            return [tree]
        pairs = zip(self.children_specs, self._children_of(tree), strict=True)
        return [part for spec, child in pairs for part in spec.flatten_up_to(child)]

    def _children_of(self, tree: PyTree) -> list[PyTree]:
        kind, children = _kind(tree), None
        if self.type in _DICTS and kind in _DICTS:
            keys = self.context[1] if self.type is defaultdict else self.context
            children = [tree[key] for key in keys] if tree.keys() == set(keys) else None
        elif kind is self.type:
            found, context = SUPPORTED_NODES[kind][0](tree)
            children = list(found) if kind is deque or context == self.context else None
        if children is None or len(children) != self.num_children:
            raise ValueError(f"the trees differ: expected {self}, got {tree_structure(tree)}")
        return children

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))  # A context may be a list.

    def __repr__(self) -> str:
        return "*" if self.type is None else f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"


_LEAF = TreeSpec(None, None, ())


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves in order, and the spec that puts them back. `None` is a leaf, as is whatever `is_leaf` accepts."""
    leaves: list[Any] = []
    return leaves, _flatten_into(leaves, tree, is_leaf)


def _flatten_into(leaves: list[Any], tree: PyTree, is_leaf: IsLeaf) -> TreeSpec:
    if (kind := _kind(tree, is_leaf)) is None:
        leaves.append(tree)
        return _LEAF
    children, context = SUPPORTED_NODES[kind][0](tree)
    return TreeSpec(kind, context, [_flatten_into(leaves, child, is_leaf) for child in children])


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten: expected the leaves and then a TreeSpec, got {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """The spec alone."""
    return tree_flatten(tree, is_leaf)[1]


def tree_iter(tree: PyTree, is_leaf: IsLeaf = None) -> Iterator[Any]:
    """The leaves, one at a time."""
    if (kind := _kind(tree, is_leaf)) is None:
        yield tree
    else:
        for child in SUPPORTED_NODES[kind][0](tree)[0]:
            yield from tree_iter(child, is_leaf)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves alone."""
    return list(tree_iter(tree, is_leaf))


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A new tree of `func(leaf, *others)`, where the others are what the `rests` have in that leaf's place."""
    if rests:
        leaves, spec = tree_flatten(tree, is_leaf)
        return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))
    if (kind := _kind(tree, is_leaf)) is None:
        return func(tree)
    flatten, unflatten = SUPPORTED_NODES[kind]
    children, context = flatten(tree)
    return unflatten([tree_map(func, child, is_leaf=is_leaf) for child in children], context)


def tree_map_(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map` for what `func` does to the leaves. It returns the tree that it was given."""
    tree_map(func, tree, *rests, is_leaf=is_leaf)
    return tree


def tree_map_only(
    type_or_types_or_pred: Selector, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """`tree_map` of the leaves that have a type, or that a predicate accepts. The others stay."""
    selector = type_or_types_or_pred
    if isinstance(selector, type | tuple | UnionType):
        return tree_map(lambda leaf: func(leaf) if isinstance(leaf, selector) else leaf, tree, is_leaf=is_leaf)
    return tree_map(lambda leaf: func(leaf) if selector(leaf) else leaf, tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf passes."""
    return all(map(pred, tree_iter(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf passes."""
    return any(map(pred, tree_iter(tree, is_leaf)))


def parts_of(value: Any) -> Iterable[Any] | None:
    """The children of a node, or of any other mapping, list, tuple or dataclass. Anything else has None."""
    if (kind := _kind(value)) is not None:
        return SUPPORTED_NODES[kind][0](value)[0]
    if isinstance(value, Mapping | list | tuple):
        return value.values() if isinstance(value, Mapping) else value
    if hasattr(type(value), "__dataclass_fields__"):
        return [getattr(value, name, None) for name in value.__dataclass_fields__]
    return None


def instances_in(cls: type[T], value: object, depth: int = 0) -> Iterator[T]:
    """The instances of a class, through whatever has `parts_of`, and through other objects' attributes `depth` deep."""
    if isinstance(value, cls):
        yield value
    elif (parts := parts_of(value)) is not None:
        for part in parts:
            yield from instances_in(cls, part, depth)
    elif depth and hasattr(value, "__dict__") and not callable(value):
        yield from instances_in(cls, vars(value), depth - 1)


def map_instances(cls: type[T], func: Callable[[T], Any], tree: PyTree) -> PyTree:
    """`tree_map_only`, also through subclasses of dict, list and tuple. Those are copied only if a part changes."""

    def mapped(leaf: Any) -> Any:
        if isinstance(leaf, cls):
            return func(leaf)
        if not isinstance(leaf, dict | list | tuple):
            return leaf
        old: Sequence[Any] = list(leaf.values()) if isinstance(leaf, dict) else leaf
        new = [map_instances(cls, func, part) for part in old]
        if all(before is after for before, after in zip(old, new, strict=True)):
            return leaf
        if not isinstance(leaf, dict):
            return type(leaf)(new)
        result = copy.copy(leaf)  # It keeps what the constructor would need to be told.
        for key, part in zip(leaf, new, strict=True):
            result[key] = part
        return result

    return tree_map(mapped, tree)


def broadcast_prefix(prefix: PyTree, spec: TreeSpec) -> list[Any]:
    """One of the prefix's leaves for each of the spec's: a leaf stands for the whole subtree in its place."""
    if _kind(prefix) is None:
        return [prefix] * spec.num_leaves
    if spec.is_leaf():
        raise ValueError(f"the trees differ: expected a leaf, got {tree_structure(prefix)}")
    pairs = zip(spec._children_of(prefix), spec.children_specs, strict=True)
    return [leaf for part, child in pairs for leaf in broadcast_prefix(part, child)]
