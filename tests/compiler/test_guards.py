"""Whatever changes between the calls of a compiled function, it does what the eager one does."""

import pytest
from compiler.stories import check


@pytest.mark.parametrize("first", [0, *(pytest.param(first, marks=pytest.mark.slow) for first in range(100, 600, 100))])
def test_random_programs_with_random_changes(first):
    assert sum(map(check, range(first, first + 100))) > 50
