import logging
import re
import shutil
from pathlib import Path

import pytest

import dyngraph as dg


def scores(printed):
    return float(re.findall(r"held-out accuracy (\S+)", printed)[-1]), float(printed.split()[-1])


def test_a_node_follows_the_equations_of_the_paper(load):
    Tree, model = load("shared.trees").Tree, load("tree_lstm").TreeLSTM(["a", "b"], classes=2, width=3)
    children = Tree("b"), Tree("unknown", (Tree("a"),))
    states = [model.encode(child) for child in children]
    word = model.table[1]
    i, o, u = word[:3] + model.from_children(states[0][0] + states[1][0]).view(3, 3)
    c = i.sigmoid() * u.tanh() + sum((word[3] + model.from_child(h_k)).sigmoid() * c_k for h_k, c_k in states)
    assert dg.allclose(dg.stack(model.encode(Tree("a", children))), dg.stack([o.sigmoid() * c.tanh(), c]), atol=1e-6)


def test_a_function_does_not_give_its_name_away(load, folder, capsys):
    (folder / "a.py").write_text("class A:\r\n def getName(self): return super().getName()\r\n", "utf-8-sig")
    (folder / "b.py").write_text("def (")
    (sample,) = load("shared.trees").read_functions(folder)
    assert sample.label == "get"
    assert "super" in sample.tree.words()
    assert "getName" not in sample.tree.words()
    assert "skipping" in capsys.readouterr().out


def test_a_treebank_keeps_only_the_label_of_the_root(load, folder):
    trees = load("shared.trees")
    (folder / "a.txt").write_text("(4 (2 Très)\r\n  (3 bon)) (0 non)", "utf-16")
    pair = trees.Tree("()", (trees.Tree("très"), trees.Tree("bon")))
    assert trees.read_treebank(folder / "a.txt") == [(pair, "4", 0), (trees.Tree("non"), "0", 1)]


def test_a_treebank_is_learned(launch, folder, device):
    (folder / "a.txt").write_text("(+ (0 so) (0 good))\n(- (0 so) (0 bad))\n" * 5)
    assert scores(launch("tree_lstm", "--data", "a.txt", "--epochs", 10, "--device", device)) == (1, 0.5)


def test_the_deepest_tree_that_is_accepted_can_be_trained_on(load, launch, folder):
    depth = load("shared.trees").MAX_DEPTH
    (folder / "a.txt").write_text("(1 a " * depth + "b" + ")" * depth + "(1 a)" * 4)
    assert scores(launch("tree_lstm", "--data", "a.txt", "--epochs", 1)) == (1, 1)


@pytest.mark.slow
def test_real_source_is_learned_better_than_by_guessing_the_majority(launch, folder):
    for path in sorted(Path(logging.__file__).parents[1].glob("[a-o]*.py")):
        shutil.copy(path, folder)
    accuracy, majority = scores(launch("tree_lstm", "--data", folder, "--epochs", 3))
    assert accuracy > majority + 0.2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is too small"),
        ("(1 a)\n(1 (2 b)", "ends inside a tree"),
        ("(1 a)\n(1 b))", "line 2: ')' is outside any tree"),
        ("words", "line 1: 'words' is outside any tree"),
        ("((S a))", "no label at its root"),
        pytest.param("(1 " * 5000, "more than 200 deep", id="deep"),
    ],
)
def test_a_damaged_treebank_is_explained(refusal, folder, text, message):
    (folder / "a.txt").write_text(text)
    assert message in refusal("tree_lstm", "--data", "a.txt")
