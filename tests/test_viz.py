import shutil
from xml.etree import ElementTree

import pytest

import dyngraph as dg
from dyngraph import nn, viz

needs_dot = pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")


def test_parameters_and_variables_are_named_unasked(device):
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh()).to(device)
    scale = dg.ones(3, device=device, requires_grad=True)
    loss = (model(dg.randn(2, 4, device=device)) * scale).sum()
    loss.backward()
    half_built = nn.Linear.__new__(nn.Linear)
    source = viz.graph(loss).source
    del half_built
    for label in (r"0.weight\n(3, 4)", r"0.bias\n(3,)", r"scale\n(3,)", r"TanhBackward\n(2, 3)", r"loss\n()"):
        assert f'"{label} float32"' in source


def test_a_long_tape_with_shared_nodes_has_each_once():
    y = x = dg.ones(1, requires_grad=True)
    for _ in range(3000):
        y = y + y
    source = viz.graph(y, {"x": x}).source
    assert (source.count("AddBackward"), source.count("->")) == (3000, 6001)


def test_a_function_is_one_box():
    class Twice(dg.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)

    x = dg.ones(2, requires_grad=True)
    source = viz.graph(Twice.apply(x), {"x": x}).source
    assert (source.count("TwiceBackward"), source.count("->")) == (1, 2)


@needs_dot
@pytest.mark.parametrize(
    ("name", "shown"),
    [
        *((name, name) for name in ('"]; a -> b; //', "end\\", r"\N\G\l", "<b>&amp;&#65;{a|b}", "naïve 名前 🙂")),
        ("a\nb\0\ud800", r"a\nb\x00\ud800"),
        pytest.param("&\\" * 2500, "&\\" * 2500, id="long"),
    ],
)
def test_a_name_stays_text_in_the_picture(name, shown):
    x = dg.ones(2, requires_grad=True)
    picture = ElementTree.fromstring(viz.graph(x.exp(), {name: x})._repr_svg_())
    texts = [each.text for each in picture.findall(".//{*}text")]
    assert shown in texts
    assert len(texts) == 6


@needs_dot
def test_a_file_gets_the_format_of_its_name(tmp_path):
    drawing = viz.graph(dg.ones(2, requires_grad=True).exp(), {})
    drawing.save(tmp_path / "a b.png")
    assert (tmp_path / "a b.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(RuntimeError, match="could not draw 'nothing'"):
        drawing.save(tmp_path / "a.nothing")
    assert not (tmp_path / "a.nothing").exists()


def test_without_graphviz_only_the_source_can_be_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    drawing = viz.graph(dg.ones(2, requires_grad=True).exp(), {})
    drawing.save(tmp_path / "a.dot")
    assert (tmp_path / "a.dot").read_text() == drawing.source
    with pytest.raises(RuntimeError, match="install Graphviz"):
        drawing.pipe()


def test_misuse_is_explained():
    with pytest.raises(RuntimeError, match="no output requires a gradient"):
        viz.graph(dg.ones(2))
    with pytest.raises(TypeError, match="got float"):
        viz.graph(1.0)
    with pytest.raises(TypeError, match="params must be"):
        viz.graph(dg.ones(2, requires_grad=True), {"a": 1})
