"""Adds new public names and parameters to `tests/public_api.txt`, the list of what programs may rely on.

It drops nothing: to withdraw or change a name on purpose, delete its line first.
"""

import ast
import pkgutil
import sys
from collections.abc import Iterator
from inspect import Parameter, Signature
from pathlib import Path

from public_api import exports, member_signature, members, namespaces, signature

LIST = Path(__file__).parents[1] / "tests/public_api.txt"
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def public_names() -> Iterator[str]:
    seen: set[type] = set()
    for module in namespaces():
        for name, value in exports(module).items():
            yield f"{module.__name__}.{name}"
            if isinstance(value, type) and value not in seen:
                seen.add(value)
                yield from (f"{module.__name__}.{name}.{member}" for member in members(value))


def look_up(name: str) -> Signature | None:
    path, _, last = name.rpartition(".")
    owner = pkgutil.resolve_name(path)
    return member_signature(owner, last) if isinstance(owner, type) else signature(getattr(owner, last))


def parse(text: str) -> Signature:
    """The inverse of `str` for a signature, whose defaults stay text."""
    function = ast.parse(f"lambda {text[1:-1]}: 0", mode="eval").body
    assert isinstance(function, ast.Lambda)
    given = function.args
    rest, options = ([each] if each else [] for each in (given.vararg, given.kwarg))
    groups = [given.posonlyargs, given.args, rest, given.kwonlyargs, options]
    kinds = [*POSITIONAL, Parameter.VAR_POSITIONAL, Parameter.KEYWORD_ONLY, Parameter.VAR_KEYWORD]
    pairs = [*zip(reversed(given.posonlyargs + given.args), reversed(given.defaults), strict=False)]
    pairs += [(each, value) for each, value in zip(given.kwonlyargs, given.kw_defaults, strict=True) if value]
    defaults = {each.arg: ast.unparse(value) for each, value in pairs}
    return Signature(
        [
            Parameter(each.arg, kind, default=defaults.get(each.arg, Parameter.empty))
            for kind, group in zip(kinds, groups, strict=True)
            for each in group
        ]
    )


def same_default(old: str, new: str) -> bool:
    # None stands for a value that the function works out, which a signature cannot show.
    return old.removesuffix(".0") == new.removesuffix(".0") or "None" in (old, new)


def incompatibilities(old: Signature, new: Signature) -> Iterator[str]:
    """Why a call that fitted the old signature might fail with the new one, or mean something else."""
    before, after = old.parameters, new.parameters
    kinds = {each.kind for each in after.values()}
    places = [name for name, each in after.items() if each.kind in POSITIONAL]
    matched = set()
    for place, (name, was) in enumerate(before.items()):
        by_place = places[place] if was.kind in POSITIONAL and place < len(places) else None
        now = after.get(by_place or "" if was.kind == was.POSITIONAL_ONLY else name)
        if was.kind in VARIADIC:
            if was.kind not in kinds:
                yield f"{was} is gone"
        elif now is None or now.kind in VARIADIC:
            place_is_caught = was.kind not in POSITIONAL or (not by_place and Parameter.VAR_POSITIONAL in kinds)
            name_is_caught = was.kind == was.POSITIONAL_ONLY or Parameter.VAR_KEYWORD in kinds
            if not (place_is_caught and name_is_caught):
                yield f"{name} is gone"
        else:
            matched.add(now.name)
            if was.kind in POSITIONAL and by_place != now.name:
                yield f"{name} is no longer at position {place}"
            elif now.kind == now.POSITIONAL_ONLY != was.kind:
                yield f"{name} is no longer a keyword"
            elif was.default is not was.empty and now.default is now.empty:
                yield f"{name} has lost its default"
            elif was.default is not was.empty and not same_default(was.default, now.default):
                yield f"{name} defaults to {now.default}, not {was.default}"
    for name, now in after.items():
        if name not in matched and now.default is now.empty and now.kind not in VARIADIC:
            yield f"{name} is new and has no default"


def broken(lines: list[str]) -> Iterator[str]:
    """The promises among these lines that the package does not keep."""
    for line in lines:
        name, bracket, rest = line.partition("(")
        try:
            now = look_up(name)
        except (AttributeError, ImportError):
            yield f"{name} is gone"
            continue
        if bracket and now is not None:
            yield from (f"{name}: {reason}" for reason in incompatibilities(parse(bracket + rest), now))
        elif bracket and not callable(pkgutil.resolve_name(name)):
            yield f"{name} can no longer be called"


def update() -> None:
    promised = LIST.read_text().splitlines()
    if faults := list(broken(promised)):
        sys.exit("\n".join(faults))
    lines = {line.partition("(")[0]: line for line in promised}
    for name in public_names():
        now = look_up(name)
        lines[name] = lines.get(name, name) if now is None else f"{name}{now}"
    LIST.write_text("".join(f"{lines[name]}\n" for name in sorted(lines)))


if __name__ == "__main__":
    update()
