"""Programs that were written for an earlier version keep working. `make docs` adds new names to the list."""

import pytest
from promises import LIST, broken, incompatibilities, parse


def test_no_public_name_is_dropped_or_changed_incompatibly():
    promised = LIST.read_text().splitlines()
    assert "dyngraph.Tensor.shape" in promised
    assert list(broken(promised)) == []


def test_a_missing_name_and_a_changed_signature_are_found():
    lines = ["dyngraph.absent(x)", "dyngraph.absent.name", "dyngraph.Tensor.tanh(scale)", "dyngraph.pi()"]
    assert list(broken(lines)) == [
        "dyngraph.absent is gone",
        "dyngraph.absent.name is gone",
        "dyngraph.Tensor.tanh: scale is gone",
        "dyngraph.pi can no longer be called",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(a, b=1)", "(a, b=1.0, c=2, *, d=3)"),
        ("(a, b)", "(a, b=1)"),
        ("(a, /)", "(b)"),
        ("(a, *, b=1, c=2)", "(a, c=2, b=1)"),
        ("(a, b=0)", "(a, b=None)"),
        ("(a, b=1, *, c=2)", "(a, *args, **options)"),
    ],
)
def test_additions_are_compatible(old, new):
    assert list(incompatibilities(parse(old), parse(new))) == []


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("(a, b=1)", "(a)", "b is gone"),
        ("(a, b=1)", "(a, c=1, *args, **options)", "b is gone"),
        ("(a, *rest)", "(a)", "*rest is gone"),
        ("(a, b=1)", "(a, c=2, b=1)", "b is no longer at position 1"),
        ("(a, b=1)", "(a, *, b=1)", "b is no longer at position 1"),
        ("(a)", "(a, /)", "a is no longer a keyword"),
        ("(a=1)", "(a)", "a has lost its default"),
        ("(a='mean')", "(a='sum')", "a defaults to 'sum', not 'mean'"),
        ("(a)", "(a, *, b)", "b is new and has no default"),
    ],
)
def test_a_change_that_breaks_a_call_is_reported(old, new, reason):
    assert list(incompatibilities(parse(old), parse(new))) == [reason]
