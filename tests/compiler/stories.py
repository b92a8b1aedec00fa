"""Seeded random programs, with random changes between their calls, told eagerly and compiled.

    python tests/compiler/stories.py 0 100000    tries those seeds

A program multiplies a few `TERMS`, each of which reads something that its changes alter, and ends in one of `ENDINGS`.
"""

import collections
import contextlib
import contextvars
import dataclasses
import enum
import functools
import gc
import math
import random
import sys
import threading
import types
import weakref

import numpy as np

import dyngraph as dg
from dyngraph import nn, optim
from dyngraph.nn import functional as F

SCALE, TABLE = 1.0, {}
SETTINGS, LOCAL = types.ModuleType("settings"), threading.local()
VARIABLE = contextvars.ContextVar("variable")
VALUES = (0.5, 2.0, 2, 1, 1.0, True, -0.0, 0.0, np.float32(2), -1.5)
BIG = dg.linspace(-1, 1, 24).view(8, 3)
Pair = collections.namedtuple("Pair", "first second")


class Mode(enum.Enum):
    LOW, HIGH = 1, 3


@dataclasses.dataclass
class Config:
    gain: float = 1.0
    sizes: tuple = (1, 2)


@dataclasses.dataclass(slots=True)
class Slotted:
    gain: float = 1.0


class Base:
    bias = 1.0

    def shift(self, x):
        return x + self.bias

    @property
    def doubled(self):
        return 2 * self.gain


class Fallback:
    def __init__(self):
        self.values = {"gain": 1.0}

    def __getattr__(self, name):
        return self.values[name]


class Cube(dg.autograd.Function):
    @staticmethod
    def forward(ctx, x, config):
        ctx.save_for_backward(x)
        ctx.gain = config.gain
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].square() * (3 * ctx.gain) * SCALE, None


def scaled(x, factor=1.0, *, offset=0.0):
    return x * factor + offset


@functools.lru_cache(2)
def cached(size):
    return [SCALE * size]


def counter(value):
    def read():
        return value

    def write(new):
        nonlocal value
        value = new

    return read, write


class World(Base):
    def __init__(self):
        self.gain, self.name, self.mode, self.other = 1.0, "gain", Mode.LOW, 3.0
        self.config, self.slotted, self.fallback, self.pair = Config(), Slotted(), Fallback(), Pair(1.0, [1.0])
        self.twin, self.space = self.config, types.SimpleNamespace(gain=1.0)
        self.items, self.mapping, self.members = [1.0, 2.0], {"a": 1.0, "b": 2.0}, {1}
        self.ordered, self.queue = collections.OrderedDict(a=1.0, b=2.0), collections.deque([1.0], 2)
        self.read, self.write = counter(1.0)
        self.partial, self.weak, self.get = functools.partial(scaled), weakref.ref(self.config), self.mapping.get
        self.weight, self.buffer, self.state = nn.Parameter(dg.rand(3)), dg.rand(3), dg.zeros(3)
        self.second, self.index = dg.rand(3), dg.tensor([0, 2, 1])
        self.generator, self.array, self.log, self.steps = dg.Generator(), np.ones(1), [], 0
        self.parameters, self.mode_of_caller, self.given = [self.weight], contextlib.nullcontext, fresh_input
        self.layers = self.optimizer = self.schedule = None

    def add_layers(self):
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.5))
        self.parameters += self.layers.parameters()


def fresh_input(w):
    return dg.randn(2, 3)


def sets(path, *choices):
    """A change that assigns one of the choices, or one of `VALUES`. A choice that is a lambda is made of the world."""

    def change(w, pick):
        *owners, name = path.split(".")
        value = pick(choices or VALUES)
        is_made = getattr(value, "__name__", "") == "<lambda>"
        setattr(functools.reduce(getattr, owners, w), name, value(w) if is_made else value)

    return change


def set_global(w, pick):
    globals()["SCALE"] = pick(VALUES)


def keeps_state(w, x):
    w.state = (w.state + x.detach().sum(0)).tanh()
    return x + w.state


def counts(w, x):
    w.steps += 1
    return x * w.steps


def catches(w, x):
    try:
        return x[:, w.index]
    except IndexError:
        return x * 2


def writes_then_fails(w, x):
    w.buffer.mul_(0.5).add_(dg.rand(3))
    return x[:, w.index] + w.buffer


def hooks_inside(w, x):
    y = x * w.weight
    if y.requires_grad:
        y.register_hook(lambda grad: grad * w.gain)
    return y


def in_autocast(w, x):
    with dg.autocast("cpu", dg.bfloat16, enabled=bool(w.gain)):
        return (x @ w.second.diag()).float()


def imports(w, x):
    from math import tau

    return x * tau


INDICES = sets("index", lambda w: dg.tensor([0, 1, 5]), lambda w: dg.tensor([2, 2, 0])), lambda w, pick: w.index.add_(1)
BUFFERS = (
    sets("buffer", lambda w: w.second, lambda w: dg.rand(6)[::2], lambda w: dg.rand(3).double(), lambda w: dg.rand(1)),
    sets("buffer", lambda w: w.weight.detach(), lambda w: w.second.view(3), lambda w: w.weight * 2, lambda w: w.weight),
    sets("buffer.data", lambda w: dg.rand(3), lambda w: w.second),
    lambda w, pick: w.buffer.detach().add_(1),
)
LAYERS = (
    lambda w, pick: w.layers.train(pick((True, False))),
    lambda w, pick: w.layers.__setitem__(2, pick((nn.ReLU, nn.Dropout))()),
    lambda w, pick: w.layers.append(nn.Tanh()),
    lambda w, pick: setattr(w.layers[1], "momentum", pick((None, 0.5))),
    lambda w, pick: setattr(w.layers[0], "bias", None),
    lambda w, pick: setattr(w.layers[0], "forward", dg.sin),
    lambda w, pick: w.layers[0].weight.requires_grad_(pick((True, False))),
    lambda w, pick: w.layers[0].register_forward_hook(lambda module, args, y: y * SCALE + 1),
    lambda w, pick: w.layers[1].register_forward_pre_hook(lambda module, args: w.log.append(0)),
    lambda w, pick: w.layers[0].register_full_backward_pre_hook(lambda module, grads: (grads[0] * 2,)),
    lambda w, pick: w.layers.double(),
)
TERMS = {
    lambda w, x: x * SCALE: [set_global],
    lambda w, x: x * TABLE.get("gain", 1): [lambda w, pick: TABLE.update(gain=pick(VALUES))],
    lambda w, x: x * TABLE.get(id(w.config), 1): [
        lambda w, pick: TABLE.update({id(w.twin): 2}),
        sets("config", lambda w: Config(), lambda w: w.twin),
    ],
    lambda w, x: x * SETTINGS.gain: [lambda w, pick: setattr(SETTINGS, "gain", pick(VALUES))],
    lambda w, x: x * getattr(SETTINGS, "extra", 1): [lambda w, pick: setattr(SETTINGS, "extra", pick(VALUES))],
    lambda w, x: x * LOCAL.gain: [lambda w, pick: setattr(LOCAL, "gain", pick(VALUES))],
    lambda w, x: x * VARIABLE.get(): [lambda w, pick: VARIABLE.set(pick(VALUES))],
    lambda w, x: x * w.doubled: [sets("gain"), lambda w, pick: w.__dict__.pop("gain", None)],
    lambda w, x: w.shift(x): [
        sets("bias"),
        sets("shift", dg.sin),
        lambda w, pick: setattr(Base, "bias", pick(VALUES)),
        lambda w, pick: setattr(w, "__class__", type("Other", (World,), {"shift": lambda self, x: -x})),
    ],
    lambda w, x: x * getattr(w, w.name): [sets("name", "other", "gain", "nothing"), sets("other"), sets("gain")],
    lambda w, x: x * getattr(w, "oth" + w.name[:0] + "er"): [sets("other")],
    lambda w, x: x * (2 if hasattr(w, "extra") else 1): [sets("extra")],
    lambda w, x: x * vars(w.config)["gain"]: [sets("config.gain")],
    lambda w, x: x * len("{0.gain}".format(w.config)): [sets("config.gain")],  # noqa: UP030, UP032
    lambda w, x: x * w.config.gain * w.config.sizes[-1]: [
        sets("config.gain"),
        sets("config.sizes", (1, 2.0), (3,), [1, 2]),
        sets("config", lambda w: Config(2.0)),
    ],
    lambda w, x: x * dataclasses.replace(w.config, sizes=()).gain: [sets("config.gain")],
    lambda w, x: x * (2 if w.config is w.twin else 3): [sets("twin", lambda w: Config(), lambda w: w.config)],
    lambda w, x: x * w.slotted.gain * w.space.gain: [sets("slotted.gain"), sets("space.gain")],
    lambda w, x: x * w.fallback.gain: [sets("fallback.gain"), lambda w, pick: w.fallback.values.update(gain=2)],
    lambda w, x: x * w.pair.second[0]: [lambda w, pick: w.pair.second.insert(0, 2), sets("pair", Pair(0, (3,)))],
    lambda w, x: x * w.mode.value * (w.mode is Mode.HIGH): [sets("mode", Mode.HIGH, Mode.LOW)],
    lambda w, x: x * sum(w.items) * w.items[0]: [
        lambda w, pick: w.items.append(pick(VALUES)),
        lambda w, pick: w.items.reverse(),
        lambda w, pick: w.items.clear(),
    ],
    lambda w, x: x * next(iter(w.mapping.values())): [
        lambda w, pick: w.mapping.update(a=w.mapping.pop("a")),
        lambda w, pick: w.mapping.update(a=pick(VALUES)),
    ],
    lambda w, x: x * w.get("c", 1): [lambda w, pick: w.mapping.update(c=pick(VALUES)), sets("get", {"c": 4}.get)],
    lambda w, x: x * next(iter(w.ordered.values())): [lambda w, pick: w.ordered.move_to_end(pick("ab"))],
    lambda w, x: x * w.queue[0] * (2 in w.members): [lambda w, pick: (w.queue.appendleft(3), w.members.add(2))],
    lambda w, x: x * w.read(): [lambda w, pick: w.write(pick(VALUES)), sets("read", lambda w: counter(3)[0])],
    lambda w, x: scaled(x): [
        lambda w, pick: setattr(scaled, "__defaults__", (pick(VALUES),)),
        lambda w, pick: scaled.__kwdefaults__.update(offset=pick(VALUES)),
    ],
    lambda w, x: w.partial(x): [lambda w, pick: w.partial.keywords.update(factor=2), sets("partial", dg.cos, abs)],
    lambda w, x: x * (w.weak() or w).gain: [sets("config.gain"), lambda w, pick: vars(w).update(config=0, twin=0)],
    lambda w, x: x * cached(len(w.items))[0]: [
        lambda w, pick: (set_global(w, pick), cached.cache_clear(), cached(2)),
        lambda w, pick: (set_global(w, pick), cached(5), cached(6), cached(2)),
        lambda w, pick: cached(2).insert(0, 7),
    ],
    imports: [lambda w, pick: setattr(math, "tau", pick(VALUES))],
    lambda w, x: x * float(w.array[0]): [lambda w, pick: w.array.fill(2)],
    lambda w, x: x * (w.log.append(0) or 1): [],
    counts: [sets("steps", 0)],
    keeps_state: [sets("state", lambda w: dg.ones(3), lambda w: w.buffer, lambda w: dg.ones(2, 3))],
    lambda w, x: x * w.buffer + w.second: BUFFERS,
    lambda w, x: x + w.buffer.add_(w.second) * w.second: BUFFERS,
    lambda w, x: x + w.buffer.data.mul_(0.5): BUFFERS,
    lambda w, x: x.add_(1) + w.buffer: BUFFERS,
    lambda w, x: x * (w.buffer is w.second): BUFFERS,
    lambda w, x: x * w.second.__dict__.get("tag", 1) * getattr(w.buffer, "tag", 1): [sets("buffer.tag")],
    lambda w, x: x * dg.tensor([w.gain, 2, 3]): [sets("gain")],
    lambda w, x: x * 2 if w.buffer.sum() > 1.5 else x: BUFFERS,
    lambda w, x: x * w.buffer[0].item(): BUFFERS,
    lambda w, x: x * x[x > 0].numel(): [],
    lambda w, x: x[:, w.index]: INDICES,
    catches: INDICES,
    writes_then_fails: INDICES + BUFFERS[:1],
    lambda w, x: F.dropout(x * w.weight, 0.5) + dg.randn(3): [lambda w, pick: dg.manual_seed(pick((0, 1)))],
    lambda w, x: x + dg.rand(3, generator=w.generator) * dg.rand(3): [
        sets("generator", lambda w: dg.default_generator, lambda w: dg.default_generator.clone_state()),
        lambda w, pick: w.generator.manual_seed(3),
    ],
    lambda w, x: x * (dg.initial_seed() % 3): [lambda w, pick: dg.manual_seed(pick((0, 1)))],
    lambda w, x: x + dg.ones(3): [lambda w, pick: dg.set_default_dtype(pick((dg.float64, dg.float32)))],
    lambda w, x: Cube.apply(x * w.weight, w.config): [sets("config.gain"), set_global],
    hooks_inside: [sets("gain")],
    in_autocast: [sets("gain")],
    lambda w, x: x * (1 if w.weight.grad is None else w.weight.grad.sum()): [],
    "layers": LAYERS,
}
LISTED = [*TERMS, "layers", "layers"]
GENERAL = (
    lambda w, pick: w.weight.requires_grad_(pick((True, False))),
    lambda w, pick: w.weight.requires_grad and w.weight.register_hook(lambda grad: grad * SCALE * 2),
    lambda w, pick: w.weight.requires_grad and w.weight.register_post_accumulate_grad_hook(w.log.append),
    sets("weight.grad", None, lambda w: dg.ones(3), lambda w: w.second),
    sets("mode_of_caller", dg.no_grad, functools.partial(dg.autocast, "cpu", dg.bfloat16), contextlib.nullcontext),
    lambda w, pick: setattr(w, "given", pick(INPUTS)),
    lambda w, pick: w.optimizer and w.optimizer.param_groups[0].update(lr=pick((0.0, 0.5))),
    lambda w, pick: w.optimizer and w.optimizer.param_groups[0]["params"].reverse(),
    lambda w, pick: w.optimizer and w.optimizer.register_step_post_hook(lambda *given: set_global(w, min)),
    lambda w, pick: w.optimizer and w.optimizer.param_groups[0].update(lr=lambda step: set_global(w, max) or 0.1),
)
INPUTS = (
    lambda w: dg.randn(4, 3),
    lambda w: dg.randn(3, 2).t(),
    lambda w: dg.randn(2, 3, requires_grad=True),
    lambda w: dg.randn(2, 3) * w.weight,
    lambda w: BIG.clone()[int(dg.randint(6, ())) :][:2],
    lambda w: w.second.view(1, 3),
    lambda w: dg.randn(2, 3).index_fill(1, dg.tensor(0), math.inf),
)


def backward(w, y, x):
    loss = (y * w.weight).square().mean()
    loss.backward()
    return loss


def trains(w, y, x):
    w.optimizer.zero_grad()
    loss = backward(w, y, x)
    w.optimizer.step()
    return loss


def trains_and_goes_on(w, y, x):
    loss = backward(w, y, x)
    w.optimizer.step()
    w.optimizer.zero_grad(bool(w.gain))
    w.schedule.step()
    return loss.detach() * SCALE, w.weight[w.index].detach() + dg.rand(3)


def trains_and_reads_the_rate(w, y, x):
    trains(w, y, x)
    w.schedule.step()
    return callable(rate := w.optimizer.param_groups[0]["lr"]) or rate


def descends(w, y, x):
    w.weight.grad = None
    backward(w, y, x)
    with dg.no_grad():
        w.weight -= 0.1 * w.weight.grad
    return w.weight.grad


def differentiates_input(w, y, x):
    x.requires_grad_()
    return dg.autograd.grad((x * y * w.weight).sum(), x, create_graph=True)


ENDINGS = (
    lambda w, y, x: y * w.weight,
    lambda w, y, x: {"y": y, "row": y[0], "x": x, "view": x[1:], "config": Config(y.detach()), "data": y.data},
    backward,
    trains,
    trains,
    trains_and_goes_on,
    trains_and_reads_the_rate,
    descends,
    differentiates_input,
)


def observed(value):
    if isinstance(value, dg.Tensor):
        form = value.dtype, value.shape, value.stride(), value.requires_grad, value._version, str(value.grad_fn)
        return (
            form,
            value.detach().double().nan_to_num(7, math.inf, -math.inf).numpy().tobytes(),
            observed(value.grad) if value.is_leaf else None,
        )
    if isinstance(value, Config):
        return observed(value.gain)
    if isinstance(value, dict):
        return observed(list(value.items()))
    return [observed(each) for each in value] if isinstance(value, list | tuple) else repr(value)


def restore():
    globals()["SCALE"] = Base.bias = SETTINGS.gain = LOCAL.gain = 1.0
    math.tau, scaled.__defaults__, scaled.__kwdefaults__ = 2 * math.pi, (1.0,), {"offset": 0.0}
    vars(SETTINGS).pop("extra", None)
    VARIABLE.set(1.0)
    TABLE.clear()
    cached.cache_clear()
    dg.set_default_dtype(dg.float32)


def attempt(function, *args):
    try:
        return function(*args)
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        return type(error), str(error)


def tell(seed, wrap):
    """All that the program could observe, call by call."""
    choices = random.Random(seed)
    terms, ending = choices.sample(LISTED, choices.randint(1, 2)), choices.choice(ENDINGS)
    own = [change for term in terms for change in TERMS[term]] or GENERAL
    restore()
    dg.manual_seed(seed % 2)
    w = World()
    if "layers" in terms:
        w.add_layers()
        terms = [(lambda w, x: w.layers(x)) if term == "layers" else term for term in terms]
    if "trains" in ending.__name__:
        w.optimizer = choices.choice((optim.SGD, optim.Adam))(w.parameters, lr=0.1)
        w.schedule = optim.lr_scheduler.StepLR(w.optimizer, 4, 0.5)

    def step(x):
        y = x
        for term in terms:
            y = term(w, y)
        return ending(w, y, x)

    # The third call is the first that can be replayed. Some programs go on, and change at any time.
    calls = 10 if seed % 16 == 0 else 4
    step, turns = wrap(step), {choices.randrange(2, calls) for _ in range(3)} if calls > 4 else {3}
    seen = []
    try:
        for call in range(calls):
            if call in turns:
                attempt(choices.choice(own if choices.random() < 0.7 else GENERAL), w, choices.choice)
            if call == calls - 1 and hasattr(step, "_credit"):
                step._credit, step._next_recording = 0, math.inf  # Nothing would use another recording.
            x = w.given(w)
            with w.mode_of_caller():
                result = attempt(step, x)
            first = next(iter(result.values() if type(result) is dict else result), None) if is_many(result) else result
            if isinstance(first, dg.Tensor) and first.requires_grad and call % 3 != 1:
                seen.append(attempt(first.sum().backward))
            seen.append(observed((result, x, w.parameters, w.buffer, w.state, len(w.log), w.steps, SCALE)))
        seen.append(observed((w.layers and w.layers.state_dict(), dg.rand(1), dg.rand(1, generator=w.generator))))
    finally:
        restore()
    return seen, step


def is_many(result):
    return type(result) in (dict, tuple)


def check(seed):
    """Returns how many of its calls were replayed."""
    (found, compiled), (expected, _) = tell(seed, dg.compile), tell(seed, lambda function: function)
    for call, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert ours == theirs, f"seed {seed}, observation {call}:\n{ours}\n{theirs}"
    return dg.compiler.report(compiled).replays


if __name__ == "__main__":
    gc.freeze()
    seeds = range(*map(int, sys.argv[1:]))
    print(f"no difference in {len(seeds):,} programs, with {sum(map(check, seeds)):,} replays")
