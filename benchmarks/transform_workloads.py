"""Models under the transforms of `func`."""

import copy
import math

from workloads import fixed_weights, labels, normal, training_step, workload


def per_sample_step(dg, model, x, y):
    parameters = {name: p.detach() for name, p in model.named_parameters()}

    def loss(parameters, x, y):
        return dg.nn.functional.cross_entropy(dg.func.functional_call(model, parameters, x[None]), y[None])

    gradients = dg.func.vmap(dg.func.grad(loss), in_dims=(None, 0, 0))
    return lambda: tuple(gradients(parameters, x, y).values())


@workload("mapped")
def per_sample_cnn(dg, device):
    """The demo's network on 64 digits. Batch norm mixes the samples, so group norm takes its place."""
    nn = dg.nn
    model = nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1, bias=False), nn.GroupNorm(8, 32), nn.MaxPool2d(2), nn.ReLU(),
        nn.Conv2d(32, 64, 3, padding=1, bias=False), nn.GroupNorm(8, 64), nn.MaxPool2d(2), nn.ReLU(),
        nn.Flatten(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10),
    )  # fmt: skip
    model = fixed_weights(dg, device, model)
    return per_sample_step(dg, model, normal(dg, device, 64, 1, 8, 8), labels(dg, device, 10, 64))


@workload("mapped")
def per_sample_transformer(dg, device):
    """Two layers of width 64, on 32 sequences of 32 tokens."""
    nn = dg.nn
    layers = [nn.TransformerEncoderLayer(64, 4, 128, 0.0, batch_first=True) for _ in range(2)]
    model = nn.Sequential(nn.Embedding(256, 64), *layers, nn.Flatten(), nn.Linear(32 * 64, 10))
    model = fixed_weights(dg, device, model)
    return per_sample_step(dg, model, labels(dg, device, 256, 32, 32), labels(dg, device, 10, 32, seed=2))


@workload("mapped")
def ensemble_of_mlps(dg, device):
    """A training step of 32 networks of width 64, on one batch of 64."""
    nn = dg.nn
    template = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    models = [copy.deepcopy(fixed_weights(dg, device, template)) for _ in range(32)]
    parameters, _ = dg.func.stack_module_state(models)
    with dg.no_grad():
        for seed, stack in enumerate(parameters.values()):
            stack.add_(normal(dg, device, *stack.shape, seed=seed), alpha=0.05)
    x, y = normal(dg, device, 64, 32), labels(dg, device, 10, 64)
    losses = dg.func.vmap(lambda own: nn.functional.cross_entropy(dg.func.functional_call(template, own, x), y))
    return training_step(dg.optim.Adam(parameters.values()), lambda: losses(parameters).sum())


@workload("mapped")
def pinn_by_hessian(dg, device):
    """A training step on Poisson's equation at 256 points."""
    nn = dg.nn
    net = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    net, points = fixed_weights(dg, device, net), normal(dg, device, 256, 2).sigmoid()
    source = 2 * math.pi**2 * (math.pi * points).sin().prod(1)
    hessians = dg.func.vmap(dg.func.hessian(lambda x: net(x)[0]))

    def loss():
        return (hessians(points).diagonal(0, 1, 2).sum(1) + source).square().mean()

    return training_step(dg.optim.Adam(net.parameters()), loss)
