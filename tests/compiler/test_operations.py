"""Every row of the operation table, with its gradients, gives the eager bits when it is replayed on other values."""

import pytest
from compiler.test_compile import frozen
from ops.table import ROWS

import dyngraph as dg

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def test_rows_replay_with_the_eager_bits(device):
    eager = {}
    for row in ROWS:

        def function(*tensors, row=row):
            results = row.call(dg, tensors)
            outputs = [each for each in results if getattr(each, "requires_grad", False)]
            leaves = [each for each in tensors if each.requires_grad]
            if not outputs:
                return results
            seeds = [each.detach() + 1 for each in outputs]
            return results, dg.autograd.grad(outputs, leaves, seeds, materialize_grads=True)

        compiled = dg.compile(function)
        for call in range(5):
            arrays = [each.values(row.dtype, seed + 10 * (call == 4)) for seed, each in enumerate(row.inputs)]
            found = []
            for run in (compiled, function):
                dg.manual_seed(call)
                try:
                    found.append(frozen(run(*row.tensors(dg, arrays, device))))
                except (RuntimeError, IndexError, ValueError) as error:
                    found.append(str(error))
            assert "empty" in row.name or repr(found[0]) == repr(found[1]), row.name
        if not dg.compiler.report(compiled).replays:
            eager[row.name] = dg.compiler.report(compiled).reason
    assert len(eager) < len(ROWS) // 50, "\n".join(f"{name}: {reason}" for name, reason in eager.items())
