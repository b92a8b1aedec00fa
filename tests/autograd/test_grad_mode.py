"""Switching recording off and on."""

import pytest

import dyngraph as dg


def records():
    recorded = (dg.ones(1, requires_grad=True) * 2).requires_grad
    assert recorded == dg.is_grad_enabled()
    return recorded


@pytest.mark.parametrize("off", [dg.no_grad, dg.inference_mode, lambda: dg.set_grad_enabled(False)])
def test_modes_nest_decorate_and_end_with_an_error(off):
    with pytest.raises(KeyError), off():
        with dg.enable_grad():
            assert records()
        assert not records()
        raise KeyError
    decorated = off()(records)
    assert records() and not decorated() and records() and decorated.__name__ == "records"


def test_a_mode_decorates_without_parentheses_but_only_a_function():
    assert not dg.no_grad(records)() and not dg.inference_mode(records)()
    with pytest.raises(TypeError, match=r"no_grad.*False"):
        dg.no_grad(False)


def test_one_instance_can_be_entered_twice():
    mode = dg.no_grad()
    with mode:
        with mode:
            pass
        assert not records()
    assert records()


def test_set_grad_enabled_also_works_as_a_plain_call():
    dg.set_grad_enabled(False)
    try:
        assert not records()
    finally:
        dg.set_grad_enabled(True)


def test_a_decorated_generator_has_its_mode_only_while_it_runs():
    @dg.no_grad()
    def steps():
        sent = yield records()
        yield sent, records()

    generator = steps()
    assert next(generator) is False and records()
    assert generator.send("sent") == ("sent", False)
    generator.close()
    assert records()


def test_create_graph_records_even_under_no_grad():
    x = dg.ones((), requires_grad=True)
    y = x * x
    with dg.no_grad():
        assert dg.autograd.grad(y, x, create_graph=True)[0].requires_grad and not records()
