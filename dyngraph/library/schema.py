"""An operator's schema, such as "scale(Tensor x, *, float by=2.) -> Tensor", as a Python signature."""

import ast
import re
from inspect import Parameter, Signature

_SCHEMA = re.compile(r"\s*([\w:.]*)\((.*?)\)\s*->\s*\S.*", re.DOTALL)
# Commas may also stand in an alias annotation, a list or a string.
_ARGUMENT = re.compile(r"""(?:\([^)]*\)|\[[^\]]*\]|"[^"]*"|'[^']*'|[^,])+""")


def _default(schema: str, text: str) -> object:
    try:
        return ast.literal_eval(text.strip())
    except (SyntaxError, ValueError):
        raise NotImplementedError(f"define: the default {text.strip()} in {schema!r} is no Python literal") from None


def parse_schema(schema: str) -> tuple[str, Signature, list[str]]:
    """The name, which may be empty, the arguments, and the names of those that it writes to."""
    if (match := _SCHEMA.fullmatch(schema)) is None:
        raise ValueError(f"define: expected a schema such as 'name(Tensor x) -> Tensor', got {schema!r}")
    parameters, mutated, named_only = [], [], False
    for argument in _ARGUMENT.findall(match[2].strip()):
        declared, has_default, default = argument.partition("=")
        if declared.strip() == "*":
            named_only = True
            continue
        kind = Parameter.KEYWORD_ONLY if named_only else Parameter.POSITIONAL_OR_KEYWORD
        value = _default(schema, default) if has_default else Parameter.empty
        *written, name = declared.split()
        annotation = re.sub(r"\(.*\)", "", "".join(written))
        parameters.append(Parameter(name, kind, default=value, annotation=annotation))
        mutated += [name] * ("!" in declared)
    return match[1], Signature(parameters), mutated
