"""Solve Burgers' equation with a physics-informed network, and compare it with the exact solution.

    u_t + u u_x = nu u_xx    for x and t from 0 to 1, with u = 0 at both ends

The network is given the wave at t = 0 and the equation, and no later value of the solution.

python examples/pinn.py --plot burgers.png
"""

from math import pi
from pathlib import Path

from matplotlib.figure import Figure
from shared.command import Parser, bounded, new_plot, reported
from tqdm import trange

import dyngraph as dg
from dyngraph import Tensor, nn

VISCOSITY = 0.05
POINTS = 1000  # where the equation is enforced


def exact(x: Tensor, t: Tensor) -> Tensor:
    """The Cole-Hopf transform of 1.1 + exp(-nu pi^2 t) cos(pi x), which solves the heat equation."""
    decay = (-VISCOSITY * pi**2 * t).exp()
    return 2 * VISCOSITY * pi * decay * (pi * x).sin() / (1.1 + decay * (pi * x).cos())


class Solution(nn.Module):
    """The first wave plus a correction that vanishes at t = 0 and at both ends, so those conditions always hold."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        correction = self.net(4 * dg.stack([x, t], -1) - 2).squeeze(-1)
        return exact(x, dg.zeros_like(t)) + t * x * (1 - x) * correction


def residual(solution: nn.Module, x: Tensor, t: Tensor) -> Tensor:
    """By how much the equation fails at each point. It is made of derivatives, and training differentiates it again."""
    u = solution(x, t)
    u_x, u_t = dg.autograd.grad(u.sum(), (x, t), create_graph=True)
    (u_xx,) = dg.autograd.grad(u_x.sum(), x, create_graph=True)
    return u_t + u * u_x - VISCOSITY * u_xx


def train(model: Solution, steps: int, device: str) -> None:
    x, t = (dg.rand(POINTS, device=device, requires_grad=True) for _ in range(2))
    optimizer = dg.optim.LBFGS(model.parameters(), history_size=50, line_search_fn="strong_wolfe")

    @dg.compile
    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = residual(model, x, t).square().mean()
        loss.backward(inputs=list(model.parameters()))
        return loss

    for _ in (bar := trange(steps, desc="training", unit="step")):
        bar.set_postfix_str(f"loss {optimizer.step(closure).item():.2e}", refresh=False)


def plot(x: Tensor, t: Tensor, found: Tensor, truth: Tensor, path: Path) -> None:
    x, t, found, truth = (each.cpu().numpy() for each in (x, t, found, truth))
    figure = Figure(figsize=(11, 4), layout="constrained")
    waves, errors = figure.subplots(1, 2)
    for row in range(0, len(t), len(t) // 4):
        waves.plot(x[row], truth[row], label=f"t = {t[row, 0]:.2f}")
        waves.plot(x[row, ::4], found[row, ::4], "k.", markersize=4)
    waves.set(title="exact solution (lines) and network (dots)", xlabel="x", ylabel="u")
    waves.legend()
    figure.colorbar(errors.pcolormesh(x, t, abs(found - truth)))
    errors.set(title="absolute error", xlabel="x", ylabel="t")
    figure.savefig(path)


@reported()
def main() -> None:
    parser = Parser(__doc__)
    parser.option("--steps", 50, "of L-BFGS, each of up to 20 iterations", type=bounded(1))
    parser.option("--plot", "burgers.png", "where to draw the result", type=new_plot, metavar="FILE")
    args = parser.start()

    model = Solution().to(args.device)
    train(model, args.steps, args.device)
    axis = dg.linspace(0, 1, 101, device=args.device)
    t, x = dg.meshgrid(axis, axis, indexing="ij")
    found, truth = model(x, t).detach(), exact(x, t)
    plot(x, t, found, truth, args.plot)
    print(f"solution plotted in {args.plot}")
    print(f"relative error {((found - truth).norm() / truth.norm()).item():.2e}")


if __name__ == "__main__":
    main()
