"""Einstein summation, as a chain of batched matrix products that is planned once for each equation and shapes."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...dtypes import promote_types
from ...layout import MAX_TENSOR_RANK
from ...tensor import Tensor
from ..define import op
from ..define.checks import as_tensor_operand

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
# The dimensions under an ellipsis, aligned at the right, get labels that no equation can use.
HIDDEN = "".join(chr(ord("\N{CIRCLED DIGIT ONE}") + place) for place in range(MAX_TENSOR_RANK))
TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


class Trim(NamedTuple):
    """What an operand loses before it meets another, in this order."""

    diagonals: list[tuple[int, int]]
    broadcast: tuple[int, ...]
    summed: tuple[int, ...]


class Product(NamedTuple):
    """Two operands leave the list, each as (place, order, shape), and their product joins its end."""

    factors: list[tuple[int, list[int], list[int]]]
    contracts: bool
    shape: list[int]


def _spelled(term: str, hidden: int) -> str:
    return term.replace("...", HIDDEN[len(HIDDEN) - hidden :])


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """One label for each dimension of each operand, and of the result."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    for term in (*terms, output):
        if not TERM.fullmatch(term):
            raise RuntimeError(f"einsum: {term!r} in {equation!r} must be letters, with at most one '...'")
    if len(terms) != len(ranks):
        raise RuntimeError(f"einsum: {equation!r} is for {len(terms)} operands, got {len(ranks)}")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    for place, (term, count) in enumerate(zip(terms, hidden, strict=True)):
        if count < 0 or (count and "..." not in term):
            raise RuntimeError(f"einsum: {term!r} does not fit operand {place}, which has {ranks[place]} dimensions")
    if not arrow:
        output = "..." + "".join(letter for letter in LETTERS if left.count(letter) == 1)
    for label in output.replace("...", ""):
        if output.count(label) > 1 or label not in left:
            raise RuntimeError(f"einsum: {label!r} must be once in the result of {equation!r}, and in some operand")
    return list(map(_spelled, terms, hidden)), _spelled(output, max(hidden))


def _sizes(terms: list[str], shapes: Sequence[Sequence[int]]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, size in zip(term, shape, strict=True):
            known = sizes.get(label, 1)
            if size != shape[term.index(label)] or (known != size and 1 not in (known, size)):
                name = "..." if label in HIDDEN else label
                raise RuntimeError(f"einsum: the sizes for {name!r} differ in shapes {list(map(tuple, shapes))}")
            sizes[label] = size if known == 1 else known
    return sizes


def _without(labels: str, dropped: Iterable[str]) -> str:
    return labels.translate(dict.fromkeys(map(ord, dropped)))


def _trims(terms: list[str], output: str, shapes: Sequence[Sequence[int]], sizes: dict[str, int]) -> list[Trim]:
    """Also updates the terms."""
    first_steps = []
    for place, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        stretched = [label for label, size in zip(term, shape, strict=True) if size != sizes[label]]
        diagonals = []
        while repeated := next((label for label in term if term.count(label) > 1), None):
            first, second = term.index(repeated), term.index(repeated, term.index(repeated) + 1)
            diagonals.append((first, second))
            term = term.replace(repeated, "", 2) + repeated
        first_steps.append((diagonals, tuple(dim for dim, label in enumerate(term) if label in stretched)))
        terms[place] = _without(term, stretched)
    everywhere = "".join(terms) + output
    trims = []
    for place, term in enumerate(terms):
        lone = [label for label in term if everywhere.count(label) == 1]
        trims.append(Trim(*first_steps[place], tuple(map(term.index, lone))))
        terms[place] = _without(term, lone)
    return trims


def _next_product(terms: list[str], output: str, sizes: dict[str, int]) -> Product:
    """Take the pair that shares a label and frees the most memory. Also updates the terms."""
    everywhere = "".join(terms) + output

    def count(labels: Iterable[str]) -> int:
        return math.prod(sizes[label] for label in labels)

    def groups(pair: tuple[int, int]) -> tuple[str, str, str, str]:
        a, b = terms[pair[0]], terms[pair[1]]
        inner = "".join(label for label in a if label in b and everywhere.count(label) == 2)
        return _without(a, _without(a, b) + inner), _without(a, b), inner, _without(b, a)

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        batch, rows, inner, columns = groups(pair)
        growth = count(batch + rows + columns) - sum(count(terms[place]) for place in pair)
        return not batch + inner, growth, count(batch + rows + inner + columns)

    first, second = min(itertools.combinations(range(len(terms)), 2), key=cost)
    batch, rows, inner, columns = groups((first, second))
    factors = []
    for place, parts in ((second, (batch, inner, columns)), (first, (batch, rows, inner))):
        order = [*map(terms.pop(place).index, "".join(parts))]
        factors.append((place, order, [*map(count, parts if batch else parts[1:])]))
    terms.append(batch + rows + columns)
    return Product(factors, bool(inner), [sizes[label] for label in terms[-1]])


@functools.lru_cache(512)
def _plan(equation: str, shapes: tuple[Sequence[int], ...]) -> tuple[list[Trim], list[Product], list[int]]:
    terms, output = _parse(equation, [len(shape) for shape in shapes])
    sizes = _sizes(terms, shapes)
    trims = _trims(terms, output, shapes, sizes)
    products = [_next_product(terms, output, sizes) for _ in shapes[1:]]
    return trims, products, [*map(terms[0].index, output)]


def _trimmed(operand: Tensor, trim: Trim) -> Tensor:
    for dims in trim.diagonals:
        operand = operand.movedim(dims, (-2, -1)).flatten(-2)[..., :: operand.size(dims[0]) + 1]
    if trim.broadcast:
        operand = operand.squeeze(trim.broadcast)
    return operand.sum(trim.summed) if trim.summed else operand


def _from_sublists(arguments: tuple[Any, ...]) -> tuple[str, Sequence[Any]]:
    def term(labels: Any) -> str:
        if not isinstance(labels, list | tuple):
            raise TypeError(f"einsum: expected an equation first, or a list after each operand, got {labels!r}")
        if any(label is not ... and label not in range(len(LETTERS)) for label in labels):
            raise ValueError(f"einsum: labels must be ... or integers from 0 to {len(LETTERS) - 1}, got {labels}")
        return "".join("..." if label is ... else LETTERS[label] for label in labels)

    paired = len(arguments) - len(arguments) % 2
    equation = ",".join(map(term, arguments[1:paired:2]))
    return "->".join([equation, *map(term, arguments[paired:])]), arguments[:paired:2]


@op(at="dyngraph", autocast="low", complex=True)
def einsum(*args: Any) -> Tensor:
    """Sum products over labelled dimensions: `einsum("bij,bjk->bik", a, b)` or `einsum(a, [0, 1], b, [1], [0])`.

    Without `->`, the result has the labels that occur once, in alphabetical order after any `...`.
    """
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and at least one operand")
    equation, given = (args[0], args[1:]) if isinstance(args[0], str) else _from_sublists(args)
    if len(given) == 1 and isinstance(given[0], list | tuple):
        given = given[0]
    operands = [as_tensor_operand("einsum", operand) for operand in given]
    trims, products, result_order = _plan(equation, tuple([operand.shape for operand in operands]))
    operands = list(map(_trimmed, operands, trims))
    for factors, contracts, result_shape in products:
        b, a = [operands.pop(place).permute(order).reshape(shape) for place, order, shape in factors]
        if a.dtype is not b.dtype:
            dtype = promote_types(a.dtype, b.dtype)
            a, b = a.to(dtype), b.to(dtype)
        operands.append((a @ b if contracts else a * b).reshape(result_shape))
    return operands[0].permute(result_order)
