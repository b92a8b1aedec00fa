"""Declares the operations that the pointwise table's public rows yield. The build writes this module's stub."""

from ...tables.rows import Row, Scope
from ..define import op
from .operation import OPERATIONS


def _declare(row: Row) -> None:
    options = dict(row.options, complex=True)  # the table decides
    in_place_at, operators = options.pop("in_place_at", "Tensor"), options.pop("operators", "").split()
    fresh, changing = (OPERATIONS[row.name].function(in_place) for in_place in (False, True))
    fresh.__doc__, changing.__doc__ = row.doc, row.doc + " In place."
    augmented = [each for each in operators if each.startswith("__i")]
    plain = " ".join(each for each in operators if each not in augmented)
    globals()[row.name] = op(fresh, name=row.name, out=True, operators=plain, **options)
    aliases = " ".join(f"{each}_" for each in options.get("aliases", "").split() if not each.startswith("__"))
    op(
        changing, name=f"{row.name}_", at=in_place_at, aliases=aliases, operators=" ".join(augmented), out=True,
        keywords=options.get("keywords"), complex=True,
    )  # fmt: skip


for _operation in OPERATIONS.values():
    if _operation.row.scope in (Scope.TENSOR, Scope.BOTH):
        _declare(_operation.row)
