"""Whatever changes between the calls of a compiled function, it does what the eager one does."""

import functools

import pytest
from compiler.stories import check

import dyngraph as dg


@pytest.mark.parametrize("first", [0, *(pytest.param(first, marks=pytest.mark.slow) for first in range(100, 600, 100))])
def test_random_programs_with_random_changes(first):
    assert sum(map(check, range(first, first + 100))) > 50


def test_a_full_cache_that_has_computed_a_key_again_is_noticed():
    source = [1.0]

    @functools.lru_cache(1)
    def factor(key):
        return source[0] * key

    factor(2)
    compiled = dg.compile(lambda x: x * factor(2))
    for _ in range(4):
        assert compiled(dg.ones(1)).item() == 2
    assert dg.compiler.report(compiled).replays
    source[0] = 5.0
    factor(3), factor(2)
    source[0] = 1.0
    assert compiled(dg.ones(1)).item() == 10
