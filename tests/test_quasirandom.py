import copy
import sys

import pytest

import dyngraph as dg
from dyngraph.quasirandom import SobolEngine


def test_the_plain_sequence_is_pytorchs():
    torch = pytest.importorskip("torch")
    ours, theirs = SobolEngine(40), torch.quasirandom.SobolEngine(40)
    for count in (3, 1, 50):
        assert ours.draw(count).tolist() == theirs.draw(count).tolist()
        assert ours.fast_forward(count).num_generated == theirs.fast_forward(count).num_generated


def test_scrambled_points_are_balanced_and_repeat():
    engine = SobolEngine(3, scramble=True, seed=-4)
    points = engine.draw_base2(5, dtype=dg.float64)
    assert (points * 32).long().sort(0).values.equal(dg.arange(32).unsqueeze(1).expand(32, 3))
    assert copy.deepcopy(engine).draw(2).equal(engine.draw(2))
    assert engine.reset().fast_forward(0).fast_forward(7).draw(1, dtype=dg.float64).equal(points[7:8])
    assert repr(engine) == "SobolEngine(dimension=3, scramble=True, seed=-4)"


def test_without_a_seed_the_default_generator_scrambles():
    def drawn(seed):
        dg.manual_seed(seed)
        return SobolEngine(2, scramble=True).draw(3).tolist()

    assert drawn(1) == drawn(1) != drawn(2)


def test_points_stay_below_one_in_any_dtype_and_go_to_out():
    assert SobolEngine(1).draw(2048, dtype=dg.bfloat16).max() < 1
    assert SobolEngine(2).draw(0).shape == (0, 2)
    out = dg.empty(0)
    assert SobolEngine(1).draw(2, out=out) is out
    assert out.tolist() == [[0], [0.5]]


def test_refusals(monkeypatch):
    with pytest.raises(ValueError, match="dimension must be"):
        SobolEngine(0)
    with pytest.raises(ValueError, match="points that are left"):
        SobolEngine(1).draw(2**30 + 1)
    with pytest.raises(ValueError, match="no power of two"):
        SobolEngine(1).fast_forward(1).draw_base2(1)
    monkeypatch.setitem(sys.modules, "scipy.stats.qmc", None)
    with pytest.raises(ImportError, match=r"dyngraph\[quasirandom\]"):
        SobolEngine(1)
