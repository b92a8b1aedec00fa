"""A row that was looked up is updated, also if its gradient is zero."""

import copy

import pytest

import dyngraph as dg

# Each step is a few backward passes, and each of those some rows with their weights in the loss.
STEPS = [
    [([0, 1, 2, 3], [1.0, 2.0, 3.0, 4.0])],
    [([0, 1], [0.0, 1.0])],
    [([2], [0.0])],
    [([0, 3], [0.0, 0.0]), ([1], [1.0]), ([1], [-1.0])],
    [([2, 2], [1.0, -1.0])],
]


@pytest.mark.parametrize("clear", ["drop", "zero", "never"])
@pytest.mark.parametrize("kind", ["Embedding", "EmbeddingBag"])
def test_steps_are_those_of_pytorch(kind, clear, device):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

    def run(lib, device):
        table = getattr(lib.nn, kind).from_pretrained(lib.ones(5, 2, device=device), False, sparse=True)
        table(lib.tensor([[0]], device=device))
        table = copy.deepcopy(table)
        optimizer = lib.optim.SparseAdam(table.parameters(), 0.1, maximize=True)
        for number, passes in enumerate(STEPS):
            table.padding_idx = 3 if number else None
            if clear != "never":
                optimizer.zero_grad(clear == "drop")
            lib.autograd.grad(table(lib.tensor([[1]], device=device)).sum(), table.weight)
            for rows, weights in passes:
                looked_up = table(lib.tensor(rows, device=device).unsqueeze(1))
                (looked_up.flatten(1).sum(1) @ lib.tensor(weights, device=device)).backward()
            table.weight.grad *= 0.5
            optimizer.step()
        return table.weight.flatten().tolist()

    assert run(dg, device) == pytest.approx(run(torch, "cpu"), abs=1e-5)


def test_negating_the_gradient_changes_no_rows_turn():
    table = dg.nn.Embedding(4, 2, sparse=True)
    optimizer = dg.optim.SparseAdam(table.parameters())
    for rows, factor in (([0, 1, 2], 1), ([1], 0)):
        before = table.weight.detach().clone()
        optimizer.zero_grad()
        (table(dg.tensor(rows)) * factor).sum().backward()
        table.weight.grad.neg_()
        optimizer.step()
        assert (table.weight != before).any(1).nonzero().flatten().tolist() == rows
