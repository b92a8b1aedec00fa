"""Small runs whose checkpoints are in `fixtures/`. Run as a script under the release 8471a21, this wrote them."""

import pickle
from pathlib import Path

import dyngraph as dg
from dyngraph import nn, optim

FIXTURES = Path(__file__).parent / "fixtures"
SLOPES = {"scale": 8.0, "offset": -2.0, "tilt": 0.5}


class Drift(optim.Optimizer):
    """A program's own optimizer, whose state looks the same from any library."""

    def __init__(self, params):
        super().__init__(params, {"lr": 0.01})

    def step(self, closure):
        closure()
        for param in self.param_groups[0]["params"]:
            self.state[param]["total"] = self.state[param].get("total", 0) + param.grad
            param.data -= 0.01 * self.state[param]["total"]


def with_multiplier(model):
    optimizer = optim.Adam(model.parameters(), 0.1)
    optimizer.register(model.table["scale"], lr_mult=3.0)
    return optimizer


def filtered(model):
    named = list(model.named_parameters())
    decayed = {"params": [param for name, param in named if "tilt" in name], "weight_decay": 0.5}
    return optim.AdamW([{"params": [param for name, param in named if "tilt" not in name]}, decayed], 0.1)


def one_each(model):
    return optim.SGD([{"params": [p], "lr": len(key) / 500} for key, p in model.table.items()], momentum=0.5)


def filtered_singly(model):
    groups = [[p for name, p in model.named_parameters() if key in name] for key in ("offset", "scale")]
    return optim.SGD([{"params": groups[0]}, {"params": groups[1], "weight_decay": 0.5}], 0.01, 0.5)


OPTIMIZERS = {
    "parameters": lambda model: optim.SGD(model.parameters(), 0.01, 0.5),
    "named": lambda model: optim.Adam(model.named_parameters(), 0.1),
    "values": lambda model: optim.RMSprop(list(model.table.values()), 0.1),
    "keys": lambda model: optim.Adam([model.table[key] for key in model.table], 0.1),
    "sorted keys": lambda model: optim.Adam([model.table[key] for key in sorted(model.table)], 0.1),
    "attributes": lambda model: optim.Adam([model.table.offset, model.table.scale], 0.1),
    "multiplier": with_multiplier,
    "filtered": filtered,
    "one group each": one_each,
    "filtered singly": filtered_singly,
    "lbfgs": lambda model: optim.LBFGS(model.parameters(), 0.1, max_iter=2),
    "own": lambda model: Drift(model.parameters()),
}
HALF_OPTIMIZERS = ("Adam", "ASGD", "Rprop", "LBFGS")


def new_model(dtype=None):
    model = nn.Module()
    model.first = nn.Parameter(dg.ones(2))
    model.table = nn.ParameterDict({key: nn.Parameter(dg.ones(2)) for key in SLOPES})
    return model.to(dtype=dtype)


def train(model, optimizer, steps):
    def closure():
        model.zero_grad()
        loss = model.first.square().sum()
        for key, slope in SLOPES.items():
            loss = loss + (abs(slope) * (model.table[key] - slope).square()).sum()
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return [value for _, param in sorted(model.named_parameters()) for value in param.tolist()]


def stored(model, optimizer):
    train(model, optimizer, 2)
    states = pickle.loads(pickle.dumps({"model": model.state_dict(), "optimizer": optimizer.state_dict()}))
    return states | {"later": train(model, optimizer, 2)}


if __name__ == "__main__":
    runs = {name: stored(model := new_model(), make(model)) for name, make in OPTIMIZERS.items()}
    for name in HALF_OPTIMIZERS:
        runs[name] = stored(model := new_model(dg.bfloat16), getattr(optim, name)(model.parameters(), 0.05))
    runs["average"] = optim.swa_utils.AveragedModel(nn.BatchNorm1d(2).bfloat16()).state_dict()
    dg.save(runs, FIXTURES / "runs.ckpt")

    model = new_model(dg.bfloat16)
    train(model, optimizer := optim.Adam(model.parameters(), 0.1), 2)
    scaler = dg.amp.GradScaler("cpu", 0.0)
    (FIXTURES / "objects.pickle").write_bytes(pickle.dumps((model, optimizer, scaler, nn.ParameterList([dg.ones(1)]))))
