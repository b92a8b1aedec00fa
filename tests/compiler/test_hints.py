"""PyTorch's advice to its compiler is taken, and changes no result."""

import pytest

import dyngraph as dg


def test_a_function_with_every_hint_gives_its_result():
    hinted = dg.compiler.allow_in_graph(dg.compiler.assume_constant_result(dg.neg))
    compiled = dg.compile(hinted, backend="inductor", dynamic=True, mode="reduce-overhead", options={})
    for value in range(4):
        dg.compiler.cudagraph_mark_step_begin()
        assert compiled(dg.tensor(value)).item() == -value
    assert dg.compiler.list_backends() == []


def test_a_stance_that_would_have_to_raise_is_refused():
    with pytest.raises(RuntimeError, match="fail_on_recompile"):
        dg.compiler.set_stance("fail_on_recompile")
