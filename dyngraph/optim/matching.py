"""Which saved group, and which position in a saved state, belongs to each group and parameter of an optimizer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._core import Tensor
from ..nn.modules.parameter_containers import ParameterDict, resorted_dicts
from .options import Options

# An entry of a saved group: the order that the members of a `ParameterDict` had, "sorted" or "given".
KEY_ORDER = "key_order"
WRAPPERS = ("module", "_orig_mod")  # what data-parallel, averaged and compiled models add to a name


class Match(NamedTuple):
    saved: Options
    positions: list[Any]  # in the order of the optimizer's own parameters


def by_position(op: str, groups: list[Options], saved_groups: list[Options]) -> list[Match]:
    # PyTorch repeats the position of a parameter that was listed twice.
    matches = [Match(saved, list(dict.fromkeys(saved["params"]))) for saved in saved_groups]
    sizes, saved_sizes = [len(group["params"]) for group in groups], [len(match.positions) for match in matches]
    if sizes != saved_sizes:
        raise ValueError(f"{op}: the saved parameter groups have sizes {saved_sizes}, but these have {sizes}")
    return matches


def _names(group: Options) -> list[str]:
    """One for each distinct parameter."""
    names: dict[Any, str] = {}
    for param, name in zip(group["params"], group["param_names"], strict=True):
        names.setdefault(param, name)
    return list(names.values())


def _bare(names: list[list[str]]) -> list[list[str]]:
    return [[".".join(part for part in name.split(".") if part not in WRAPPERS) for name in group] for group in names]


def by_name(op: str, groups: list[Options], saved_groups: list[Options]) -> list[Match] | None:
    """None if either side has no names. Parameters, or groups, that have the same names keep their order."""
    own, saved = (
        [_names(group) if "param_names" in group else [""] * len(set(group["params"])) for group in each]
        for each in (groups, saved_groups)
    )
    if not any(map(any, own)) or not any(map(any, saved)):
        return None
    for wanted, found in ((own, saved), (_bare(own), _bare(saved))):
        if sorted(map(sorted, wanted)) != sorted(map(sorted, found)):
            continue
        candidates = defaultdict(list)
        for names, group in zip(found, saved_groups, strict=True):
            positions = defaultdict(list)
            for name, position in zip(names, dict.fromkeys(group["params"]), strict=True):
                positions[name].append(position)
            candidates[tuple(sorted(names))].append((group, positions))
        chosen = [(names, *candidates[tuple(sorted(names))].pop(0)) for names in wanted]
        return [Match(group, [positions[name].pop(0) for name in names]) for names, group, positions in chosen]
    by_position(op, groups, saved_groups)
    here, there = ({(index, name) for index, names in enumerate(each) for name in names} for each in (own, saved))
    raise ValueError(
        f"{op}: the parameters' names differ. By group, the saved state has {sorted(there - here)[:5]} where this "
        f"optimizer has {sorted(here - there)[:5]}; rename them in the saved 'param_names', or delete those entries "
        "to load by position"
    )


class Resorted(NamedTuple):
    """Parameters that came from a walk over a `ParameterDict` whose keys were sorted."""

    source: ParameterDict
    ranks: dict[Tensor, int]  # in the order that the walk had before keys were sorted
    doubtful: bool  # the program may have sorted them itself, and then always had the present order


def resorted_among(groups: list[Options], known: Sequence[Resorted]) -> list[Resorted]:
    """For an optimizer's groups, some of which are new. What is `known` of the others still holds."""
    found = {id(each.source): each for each in known}
    for source in resorted_dicts():
        ranks = source._given_ranks()
        places = {param: place for place, param in enumerate(ranks)}
        runs = [[param for param in group["params"] if param in ranks] for group in groups]
        mine = [param for run in runs for param in run]
        if len(mine) < 2 or not source._walked(mine):
            continue
        orders = [[places[param] for param in run] for run in (runs if max(map(len, runs)) > 1 else [mine])]
        # A program that lists them by key, or in an order of its own, has always had that order.
        for sign in (1, -1):
            if all(order[::sign] == sorted(order) for order in orders):
                given = {param: sign * ranks[param] for param in mine}
                found[id(source)] = Resorted(source, given, source._walker_sorts)
    return list(found.values())


def from_given_order(
    op: str,
    groups: list[Options],
    matches: list[Match],
    states: Mapping[Any, Any],
    resorted: Sequence[Resorted],
    ours: bool | None,
) -> list[Match]:
    """The matches, corrected if the state is from the release whose `ParameterDict` did not sort a plain dict.

    Later states say so in `KEY_ORDER`. Without that, a state is of that release if it is `ours`, and else PyTorch's.
    """
    stated = {match.saved[KEY_ORDER] for match in matches if KEY_ORDER in match.saved}
    if not stated <= {"sorted", "given"}:
        raise ValueError(f"{op}: {KEY_ORDER!r} must be 'sorted' or 'given', got {stated}")
    if stated or ours is not None:
        unsorted = {"given" in stated if stated else ours}
    else:
        # The state of a program's own optimizer looks the same from both, but the model's does not.
        unsorted = {each.source._loaded_unsorted for each in resorted} - {None}
    if unsorted == {False}:
        return matches
    if not stated and any(each.doubtful for each in resorted):
        unsorted = set()

    def formerly(params: list[Tensor]) -> list[Tensor]:
        for _, ranks, _ in resorted:
            given = iter(sorted((param for param in params if param in ranks), key=ranks.__getitem__))
            params = [next(given) if param in ranks else param for param in params]
        return params

    def misfits(candidate: list[Match]) -> int:
        return sum(
            isinstance(value, Tensor) and value.ndim > 0 and value.shape != param.shape
            for group, match in zip(groups, candidate, strict=True)
            for param, position in zip(group["params"], match.positions, strict=True)
            for value in states.get(position, {}).values()
        )

    def other_options(candidate: list[Match]) -> int:
        return sum(
            isinstance(value, int | float) and value != match.saved.get(name, value)
            for group, match in zip(groups, candidate, strict=True)
            for name, value in group.items()
        )

    candidates: list[list[Match]] = [[]]
    for group, match in zip(groups, matches, strict=True):
        positions = dict(zip(formerly(group["params"]), match.positions, strict=True))
        candidates[0].append(Match(match.saved, [positions[param] for param in group["params"]]))
    if all(len(group["params"]) == 1 for group in groups):
        # If the walk made a group of each parameter, the groups have moved too. If a filter did, their options show it.
        params = [group["params"][0] for group in groups]
        moved = dict(zip(formerly(params), matches, strict=True))
        candidates.insert(0, [moved[param] for param in params])
    best = min(candidates, key=lambda each: (misfits(each), other_options(each)))
    if misfits(best) != misfits(matches):
        return min(best, matches, key=misfits)
    if unsorted != {True} and states and [each.positions for each in best] != [each.positions for each in matches]:
        raise ValueError(
            f"{op}: cannot tell the order that the members of a ParameterDict had in this state. Set "
            f"state['param_groups'][0][{KEY_ORDER!r}] to 'sorted' if PyTorch saved it or the program sorts its "
            "parameters by name, and else to 'given'"
        )
    return best if unsorted == {True} else matches
