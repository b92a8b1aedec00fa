"""Train a Fourier neural operator to map a wave to its future under Burgers' equation.

    u_t + u u_x = nu u_xx    for x on a circle of length 1, from t = 0 to t = 0.5

It learns from simulated waves on a coarse grid, and is tested on new ones on a grid four times as fine.

python examples/fno.py --plot fno.png
"""

from math import tau
from pathlib import Path

from matplotlib.figure import Figure
from shared.command import Parser, bounded, new_plot, reported
from tqdm import trange

import dyngraph as dg
from dyngraph import Tensor, fft, nn

VISCOSITY = 0.01
DURATION = 0.5
POINTS = 256
COARSENING = 4
HELD_OUT = 64
BATCH = 32


def random_waves(count: int, device: str) -> Tensor:
    """Smooth ones: the amplitudes fall with the square of the frequency."""
    cycles = fft.rfftfreq(POINTS, 1 / POINTS, device=device)
    amplitudes = (cycles > 0) * 1.5 / (4 + cycles**2)
    return fft.irfft(amplitudes * dg.randn(count, len(cycles), dtype=dg.complex64, device=device), norm="forward")


def simulate(waves: Tensor, steps: int = 250) -> Tensor:
    """In Fourier space diffusion is an exact decay. Heun's method integrates the rest, -(u^2 / 2)_x."""
    dt = DURATION / steps
    k = tau * fft.rfftfreq(POINTS, 1 / POINTS, device=waves.device)
    decay = (-VISCOSITY * k**2 * dt).exp()

    def advection(spectrum: Tensor) -> Tensor:
        return -0.5j * dt * k * fft.rfft(fft.irfft(spectrum).square())

    spectrum = fft.rfft(waves)
    for _ in range(steps):
        change = advection(spectrum)
        spectrum = decay * (spectrum + change / 2) + advection(decay * (spectrum + change)) / 2
    return fft.irfft(spectrum)


class FourierLayer(nn.Module):
    """Mixes the channels by one matrix at every point, and by a matrix of its own at each low frequency."""

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.pointwise = nn.Linear(width, width)
        self.weight = nn.Parameter(dg.randn(modes, width, width, dtype=dg.complex64) / width)

    def forward(self, x: Tensor) -> Tensor:
        low = fft.rfft(x, dim=1)[:, : len(self.weight)]
        mixed = fft.irfft(dg.einsum("bki,kio->bko", low, self.weight), x.size(1), dim=1)
        return nn.functional.gelu(mixed + self.pointwise(x))


class Operator(nn.Module):
    """No weight belongs to a point of the grid, so it takes waves on any grid."""

    def __init__(self, width: int = 24, modes: int = 12, depth: int = 4) -> None:
        super().__init__()
        layers = [FourierLayer(width, modes) for _ in range(depth)]
        self.net = nn.Sequential(nn.Linear(1, width), *layers, nn.Linear(width, 1))

    def forward(self, waves: Tensor) -> Tensor:
        return self.net(waves.unsqueeze(-1)).squeeze(-1)


def relative_error(found: Tensor, truth: Tensor) -> Tensor:
    return ((found - truth).norm(dim=1) / truth.norm(dim=1)).mean()


def train(model: Operator, before: Tensor, after: Tensor, steps: int) -> None:
    optimizer = dg.optim.Adam(model.parameters(), lr=0.01)
    schedule = dg.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    @dg.compile
    def step() -> float:
        batch = dg.randint(len(before), (BATCH,), device=before.device)
        loss = relative_error(model(before[batch]), after[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss.item()

    for _ in (bar := trange(steps, desc="training", unit="step")):
        bar.set_postfix_str(f"loss {step():.4f}", refresh=False)


def plot(before: Tensor, after: Tensor, found: Tensor, path: Path) -> None:
    x, before, after, found = (each.cpu().numpy() for each in (dg.arange(POINTS) / POINTS, before, after, found))
    figure = Figure(figsize=(12, 4), layout="constrained")
    for wave, axes in enumerate(figure.subplots(1, 3, sharey=True)):
        axes.plot(x, before[wave], color="silver", label="t = 0")
        axes.plot(x, after[wave], label=f"t = {DURATION}, simulated")
        axes.plot(x[::5], found[wave, ::5], "k.", markersize=4, label=f"t = {DURATION}, predicted")
        axes.set(title=f"held-out wave {wave + 1}", xlabel="x")
    figure.axes[0].set(ylabel="u")
    figure.axes[0].legend()
    figure.savefig(path)


@reported()
def main() -> None:
    parser = Parser(__doc__)
    parser.option("--waves", 512, "to simulate and train on", type=bounded(1))
    parser.option("--steps", 1000, f"of Adam, each on {BATCH} waves", type=bounded(1))
    parser.option("--plot", "fno.png", "where to draw the result", type=new_plot, metavar="FILE")
    args = parser.start()

    before = random_waves(HELD_OUT + args.waves, args.device)
    after = simulate(before)
    model = Operator().to(args.device)
    train(model, before[HELD_OUT:, ::COARSENING], after[HELD_OUT:, ::COARSENING], args.steps)
    before, after = before[:HELD_OUT], after[:HELD_OUT]
    with dg.no_grad():
        plot(before, after, model(before), args.plot)
        print(f"predictions plotted in {args.plot}")
        for stride in COARSENING, 1:
            error = relative_error(model(before[:, ::stride]), after[:, ::stride])
            print(f"held-out relative error on {POINTS // stride} points {error.item():.4f}")


if __name__ == "__main__":
    main()
