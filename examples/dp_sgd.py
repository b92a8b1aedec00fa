"""Train on scikit-learn's digits with differential privacy, by DP-SGD (Abadi et al., 2016).

Each image's own gradient is clipped, so that no image can move the weights far, and noise is added to their sum.
`vmap(grad(loss))` gives all those gradients in one pass.

python examples/dp_sgd.py --noise 2
"""

import math

from shared.command import Parser, bounded, reported
from tqdm import trange
from train_cnn import load_digits

import dyngraph as dg
from dyngraph import Tensor, nn
from dyngraph.func import functional_call, grad, vmap

SAMPLING_RATE = 0.15  # each image is in a step's batch with this probability
CLIP = 1.0
LEARNING_RATE = 1.0
DELTA = 1e-5


def make_model() -> nn.Module:
    """Small, since the noise grows with the number of weights; and without batch norm, which mixes the images."""
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1), nn.GroupNorm(4, 16), nn.Tanh(), nn.AvgPool2d(2),
        nn.Flatten(), nn.Linear(256, 10),
    )  # fmt: skip


def clipped_sum(model: nn.Module, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """The sum of the images' gradients, each scaled down to a norm of at most `CLIP`."""

    def loss(weights: dict[str, Tensor], image: Tensor, label: Tensor) -> Tensor:
        return nn.functional.cross_entropy(functional_call(model, weights, image[None]), label[None])

    weights = {name: each.detach() for name, each in model.named_parameters()}
    gradients = vmap(grad(loss), in_dims=(None, 0, 0))(weights, images, labels)
    norms = dg.stack([each.flatten(1).norm(dim=1) for each in gradients.values()]).norm(dim=0)
    scales = CLIP / norms.clamp(min=CLIP)
    return {name: dg.tensordot(scales, each, 1) for name, each in gradients.items()}


def privacy_spent(noise: float, steps: int, rate: float = SAMPLING_RATE) -> float:
    """The epsilon for `DELTA`, from the Renyi divergences of the sampled Gaussian mechanism (Mironov et al., 2019)."""
    bounds = []
    for order in range(2, 256):
        terms = [
            math.log(math.comb(order, k)) + (order - k) * math.log1p(-rate) + k * math.log(rate)
            + k * (k - 1) / (2 * noise**2)
            for k in range(order + 1)
        ]  # fmt: skip
        log_moment = dg.tensor(terms, dtype=dg.float64).logsumexp(0).item()
        bounds.append((steps * log_moment - math.log(DELTA)) / (order - 1))
    return min(bounds)


@reported()
def main() -> None:
    parser = Parser(__doc__)
    parser.option("--steps", 150, "of gradient descent", type=bounded(1))
    parser.option("--noise", 2.0, "its standard deviation, in clipping norms", type=bounded(0.01))
    args = parser.start()

    train, test = load_digits()
    images, labels = train.batch(slice(None), args.device)
    model = make_model().to(args.device)
    optimizer = dg.optim.SGD(model.parameters(), lr=LEARNING_RATE)
    for _ in trange(args.steps, desc="training", unit="step"):
        chosen = dg.rand(len(labels), device=args.device) < SAMPLING_RATE
        sums = clipped_sum(model, images[chosen], labels[chosen])
        for name, weight in model.named_parameters():
            # The divisor is the expected size of a batch, since the true one would tell of the data.
            weight.grad = (sums[name] + args.noise * CLIP * dg.randn_like(weight)) / (SAMPLING_RATE * len(labels))
        optimizer.step()
    print(f"epsilon {privacy_spent(args.noise, args.steps):.2f} at delta {DELTA:g}")
    images, labels = test.batch(slice(None), args.device)
    print(f"test accuracy {(model(images).argmax(1) == labels).float().mean().item():.4f}")


if __name__ == "__main__":
    main()
