import pytest

import dyngraph as dg

pytestmark = pytest.mark.slow  # importing matplotlib takes a second


def test_the_exact_solution_satisfies_the_equation_and_another_wave_does_not(load, device):
    pinn = load("pinn")
    x, t = (dg.rand(50, dtype=dg.float64, device=device, requires_grad=True) for _ in range(2))
    assert pinn.residual(pinn.exact, x, t).abs().max() < 1e-10
    assert pinn.residual(lambda x, t: pinn.exact(x, 2 * t), x, t).abs().max() > 1e-2


def test_the_network_finds_the_exact_solution_and_plots_it(launch, folder):
    assert float(launch("pinn", "--steps", 25).split()[-1]) < 5e-3
    assert (folder / "burgers.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("path", "message"), [("absent/a.png", "a folder that exists"), ("a.doc", "must end in")])
def test_a_plot_that_cannot_be_written_is_refused_before_training(refusal, path, message):
    assert message in refusal("pinn", "--plot", path)
