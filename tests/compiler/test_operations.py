"""Every row of the operation table, with its gradients, gives the eager bits when it is replayed on other values."""

import functools

import pytest
from compiler.test_compile import frozen
from ops.table import ROWS

import dyngraph as dg

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def with_gradients(forward, tensors):
    results = forward(tensors)
    outputs = [each for each in results if getattr(each, "requires_grad", False)]
    if not outputs:
        return results
    leaves, seeds = [each for each in tensors if each.requires_grad], [each.detach() + 1 for each in outputs]
    return results, dg.autograd.grad(outputs, leaves, seeds, materialize_grads=True)


@pytest.mark.parametrize("whole", [True, False], ids=["with backward", "backward outside"])
def test_rows_replay_with_the_eager_bits(whole, device):
    eager = {}
    for row in ROWS:

        def forward(tensors, row=row):
            return row.call(dg, tensors)

        plain = functools.partial(with_gradients, forward)
        compiled = dg.compile(plain if whole else forward)
        for call in range(5):
            arrays = [each.values(row.dtype, seed + 10 * (call == 4)) for seed, each in enumerate(row.inputs)]
            found = []
            for run in (compiled if whole else functools.partial(with_gradients, compiled), plain)[: 1 + call // 3]:
                dg.manual_seed(call)
                try:
                    found.append(frozen(run(row.tensors(dg, arrays, device))))
                except (RuntimeError, IndexError, ValueError) as error:
                    found.append(str(error))
            assert "empty" in row.name or repr(found[0]) == repr(found[-1]), row.name
        if not dg.compiler.report(compiled).replays:
            eager[row.name] = dg.compiler.report(compiled).reason
    assert len(eager) < len(ROWS) // 100, "\n".join(f"{name}: {reason}" for name, reason in eager.items())
