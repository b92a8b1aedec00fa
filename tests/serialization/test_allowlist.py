import io
import os
import pickle
from fractions import Fraction

import pytest

import dyngraph as dg
from dyngraph import nn, serialization
from dyngraph.serialization import safe_globals


def reloaded(value):
    dg.save(value, stream := io.BytesIO())
    stream.seek(0)
    return dg.load(stream)


class Reducing:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN", "Transformer"])
def test_a_model_loads_when_its_public_classes_are_listed(name):
    x = dg.ones(3, 1, 2)
    model, inputs = (nn.Transformer(2, 1, 1, 1, 2), (x, x)) if name == "Transformer" else (getattr(nn, name)(2, 2), [x])
    model.eval().settings = {"dtype": dg.float16, "device": x.device, "shape": x.shape, "names": {"a"}}
    classes = {getattr(nn, type(each).__name__) for each in model.modules()}
    with safe_globals([*classes, nn.functional.relu]):
        loaded = reloaded(model)
    assert loaded(*inputs)[0].equal(model(*inputs)[0]) and loaded.settings == model.settings
    with pytest.raises(pickle.UnpicklingError, match=name):
        reloaded(model)


def test_what_is_not_listed_is_named_and_does_not_run(tmp_path):
    for value, name in [(nn.Sequential(nn.ReLU()), "ReLU"), (Reducing(os.mkdir, (str(tmp_path / "ran"),)), "mkdir")]:
        with safe_globals([nn.Sequential]), pytest.raises(pickle.UnpicklingError, match=f"{name}.*safe_globals"):
            reloaded(value)
    assert not (tmp_path / "ran").exists()


def identity(value):
    return value


def test_a_file_cannot_change_a_listed_class():
    with safe_globals([identity, Reducing]), pytest.raises(RuntimeError, match="a type is given a state"):
        reloaded(Reducing(identity, (Reducing,), (None, {"changed": 1})))
    assert not hasattr(Reducing, "changed")


def test_a_pair_gives_an_object_the_name_in_the_file():
    with safe_globals([(lambda *parts: "stand-in", "fractions.Fraction")]):
        assert reloaded(Fraction(1, 2)) == "stand-in"


def test_a_block_takes_back_only_what_it_added():
    serialization.add_safe_globals([Fraction])
    try:
        with safe_globals([Fraction, nn.ReLU]):
            assert serialization.get_safe_globals() == [Fraction, nn.ReLU]
        assert serialization.get_safe_globals() == [Fraction] and reloaded(Fraction(1, 2)) == 0.5
    finally:
        serialization.clear_safe_globals()
    assert serialization.get_safe_globals() == []
    with pytest.raises(TypeError, match="add_safe_globals: expected classes"):
        serialization.add_safe_globals(["fractions.Fraction"])
