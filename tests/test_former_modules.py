"""Pickles name functions and classes by their modules, which have moved since 8471a21."""

import pickle
from pathlib import Path

import pytest

import dyngraph as dg

F = dg.nn.functional


def test_what_was_pickled_by_name_is_found():
    found = pickle.loads((Path(__file__).parent / "fixtures/functions.pickle").read_bytes())
    assert found.pop("pair").indices.tolist() == [1] and found.pop("format") is dg.channels_last
    assert found.pop("layer").activation is F.relu and len(found) == 570
    assert found.pop("dg.sgn") is dg.sign  # One function had both names, and they differ only on complex numbers.
    for path, function in found.items():
        owner, _, name = path.partition(".")
        assert function is getattr({"dg": dg, "F": F}[owner], name), path


def test_a_former_module_has_only_what_is_still_in_use():
    with pytest.raises(AttributeError, match="put_slices"):
        pickle.loads(b"cdyngraph._core.ops.picking\nput_slices\n.")


@pytest.mark.parametrize(
    ("module", "name", "find"),
    [
        ("matrices", "SVD", lambda: type(dg.eye(2).svd())),
        ("linalg.decompositions", "cholesky", lambda: dg.linalg.cholesky),
        ("_core.ops.interop", "to_numpy", lambda: dg.Tensor.numpy),
        ("_core.ops.rearranging", "_split", lambda: dg.Tensor.split),
        ("_core.ops.history", "detach_", lambda: dg.Tensor.detach_),
        ("_core.ops.conversions", "__float__", lambda: dg.Tensor.__float__),
        ("_core.ops.conversions", "_make_subclass", lambda: dg.Tensor._make_subclass),
        ("_core.ops.factories", "_initialize", lambda: dg.Tensor.__init__),
        ("exchange", "__dlpack__", lambda: dg.Tensor.__dlpack__),
        ("configuration", "config", lambda: dg.config),
        ("autograd.profiler_util", "EventList", lambda: dg.autograd.profiler.EventList),
        ("nn.modules.container", "ParameterList", lambda: dg.nn.ParameterList),
        ("nn.utils.rnn", "PackedSequence", lambda: type(dg.nn.utils.rnn.pack_sequence([dg.ones(1)]))),
    ],
)
def test_a_class_or_function_that_moved_is_found(module, name, find):
    assert pickle.loads(f"cdyngraph.{module}\n{name}\n.".encode()) is find()


def test_an_event_is_found():
    assert pickle.loads(b"cdyngraph.cuda.event\nEvent\n.") is dg.cuda.Event
