from math import tau

import pytest

import dyngraph as dg

pytestmark = pytest.mark.slow  # importing matplotlib takes a second


def test_the_simulation_follows_an_exact_solution(load):
    fno = load("fno")
    x = dg.arange(fno.POINTS) / fno.POINTS

    def exact(t):
        """The Cole-Hopf transform of a solution of the heat equation."""
        decay = dg.tensor(-fno.VISCOSITY * tau**2 * t).exp()
        return 2 * fno.VISCOSITY * tau * decay * (tau * x).sin() / (1.05 + decay * (tau * x).cos())

    assert (fno.simulate(exact(0)) - exact(fno.DURATION)).abs().max() < 1e-4


def test_the_operator_learns_on_a_coarse_grid_and_predicts_on_a_fine_one(launch, folder):
    assert float(launch("fno", "--waves", 64, "--steps", 100).split()[-1]) < 0.15
    assert (folder / "fno.png").read_bytes().startswith(b"\x89PNG")
