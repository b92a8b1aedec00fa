"""What a file may ask of its reader. Each limit is far above real use, and docs/files.md lists them."""

from collections.abc import Iterable
from typing import Any

MAX_HEADER = 100_000_000  # the safetensors library's own limit
MAX_BYTES = 1 << 60
MAX_RANK = 64  # of an entry, which may hold a NumPy array
MAX_DEPTH = 100
# References let data nest deeper than it is written. Python hashes a tuple by recursion with no check on the C stack.
MAX_LINKED_DEPTH = 1000
MAX_WORK = 100_000_000

IMMUTABLE = (tuple, frozenset, slice)
CONTAINERS = (*IMMUTABLE, list, set, dict)


def parse_sizes(values: object) -> tuple[int, ...]:
    """A shape or positions that a file declares, if they are within the limits."""
    if not isinstance(values, list | tuple) or not all(type(size) is int for size in values):
        raise ValueError("a shape or a position is not a list of sizes")
    if len(values) > MAX_RANK:
        raise ValueError(f"a shape has {len(values):,} dimensions, and the limit is {MAX_RANK}")
    if not all(0 <= size <= MAX_BYTES for size in values):
        raise ValueError(f"{values!r} is not a list of sizes")
    return tuple(values)


def _members(container: Any) -> Iterable[Any]:
    if isinstance(container, slice):
        return container.start, container.stop, container.step
    return [*dict.keys(container), *dict.values(container)] if isinstance(container, dict) else container


def too_deep() -> ValueError:
    return ValueError(f"the data is nested more than {MAX_LINKED_DEPTH:,} deep")


def check_nesting(value: object) -> None:
    """Refuse containers that are nested too deeply. They may be shared, or hold themselves."""
    level = [value]
    seen: set[int] = set()
    for _ in range(MAX_LINKED_DEPTH + 1):
        fresh = {id(each): each for each in level if isinstance(each, CONTAINERS) and id(each) not in seen}
        if not fresh:
            return
        seen.update(fresh)
        level = [member for each in fresh.values() for member in _members(each)]
    raise too_deep()


class Allowance:
    """The hashing and copying that one file may still cause.

    Sixty tuples that each hold the one before twice take a few hundred bytes to write, and for ever to hash.
    """

    def __init__(self, extra: int = 0) -> None:
        self.left = MAX_WORK + extra

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise ValueError(f"shared data is repeated beyond the limit of {MAX_WORK:,} items")

    def visit(self, values: Iterable[Any], kinds: tuple[type, ...] = IMMUTABLE) -> None:
        """Pay for a walk through the values, such as hashing makes, that enters a shared container each time."""
        level = [(value, 1) for value in values if isinstance(value, kinds)]
        for _ in range(MAX_LINKED_DEPTH + 1):
            if not level:
                return
            below: dict[int, list[Any]] = {}
            for container, times in level:
                members = list(_members(container))
                self.spend(times * len(members))
                for member in members:
                    if isinstance(member, kinds):
                        below.setdefault(id(member), [member, 0])[1] += times
            level = [(member, times) for member, times in below.values()]
        raise too_deep()
