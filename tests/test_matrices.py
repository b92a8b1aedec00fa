"""The top-level functions and methods of linear algebra, against PyTorch's."""

import numpy as np
import pytest
from ops.samples import assert_same, gradients

import dyngraph as dg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CASES = {
    "det": lambda A: [A.det(), A.slogdet().logabsdet, (A @ A.mT).logdet(), (-A @ A.mT).logdet().isnan()],
    "inverse": lambda A: [A.inverse(), A[..., :2].pinverse()],
    "powers": lambda A: [A.matrix_power(-3), A.matrix_exp()],
    "cholesky_solve": lambda A: [A.cholesky_solve(A.tril()), A[0].cholesky_solve((A @ A.mT).cholesky(True), True)],
    "cholesky_inverse": lambda A: [A.tril().cholesky_inverse(), A.triu().cholesky_inverse(upper=True)],
    "qr": lambda A: A.qr(),
    "svd": lambda A: [each * each for each in (*A[..., :2].svd(), *A[..., :2].svd(compute_uv=False))],
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs(name):
    def outcome(library):
        A = library.tensor(np.random.RandomState(0).standard_normal((2, 3, 3)), requires_grad=True)
        results = list(CASES[name](A))
        return results + gradients(library, results, [A])

    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    assert_same(outcome(dg), outcome(torch), tolerance=1e-8)
