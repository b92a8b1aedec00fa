"""Random programs of views, in-place changes, indexing, broadcasting and reductions, checked against PyTorch.

PyTorch runs each program on cloned operands: a tensor is a table of positions in a flat memory, reading gathers from
that memory, and writing replaces it. So it also gives the answer where its own in-place operations refuse or differ.

DYNGRAPH_PROGRAMS sets how many programs run, and DYNGRAPH_PROGRAMS_SEED which.
"""

import contextlib
import os
import random
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import dyngraph as dg

torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

COUNT = int(os.environ.get("DYNGRAPH_PROGRAMS", 200))
SEED = int(os.environ.get("DYNGRAPH_PROGRAMS_SEED", 0))
BATCH = 1000  # Hypothesis remembers every example of a run, which slows a long one down
WEIGHTS = np.random.RandomState(0).uniform(-1, 1, 8192)
STEPS = {}


class Memory:
    def __init__(self, values, leaf=False):
        self.values = values.reshape(-1)
        self.leaf = leaf
        self.saved = False  # for a gradient, so that changing it may make backward refuse


class Variable(NamedTuple):
    ours: Any
    memory: Memory
    positions: Any

    def theirs(self):
        return self.memory.values.take(self.positions)


class Unsuitable(Exception):
    """The step does not apply to the tensors at hand, and has changed nothing."""


def require(condition):
    if not condition:
        raise Unsuitable


def translated(value, engine):
    if isinstance(value, tuple):
        return tuple(translated(item, engine) for item in value)
    return engine.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value


class Program(random.Random):
    """The tensors so far, on both sides, and the source of the current step's choices."""

    def __init__(self, start, strided=0.3):
        super().__init__(start)
        self.strided, self.script = strided, []
        self.variables, self.leaves, self.indices = [], [], []
        self.may_refuse = False
        self.add(lambda x: x.clone(), self.new([self.randint(2, 4) for _ in range(self.randint(1, 3))], True))

    def perform(self, function, *arguments):
        """Call a function on our side, and note that for `replay`."""
        self.script.append((function(*arguments), function, arguments))
        return self.script[-1][0]

    def replay(self, leaves, outputs):
        """What our side of the program gives in the places of some variables, on other leaves."""
        known = {id(ours): given for (ours, _), given in zip(self.leaves, leaves, strict=True)}
        for result, function, arguments in self.script:
            known[id(result)] = function(*(known.get(id(each), each) for each in arguments))
        return [known[id(each.ours)] for each in outputs]

    def keep(self, ours, theirs, leaf=False):
        positions = torch.arange(theirs.numel()).reshape(theirs.shape)
        self.variables.append(Variable(ours, Memory(theirs, leaf), positions))
        return self.variables[-1]

    def array(self, shape, draw):
        return np.array([draw() for _ in range(int(np.prod(shape)))]).reshape(shape)

    def new(self, shape, leaf):
        values = self.array(shape, lambda: self.uniform(-1.5, 1.5))
        ours, theirs = dg.tensor(values), torch.tensor(values, requires_grad=leaf)
        if values.ndim > 1 and self.random() < self.strided:  # with gaps, backwards and transposed
            ours = dg.from_numpy(np.zeros((*shape[:0:-1], 2 * shape[0])).T[::-2]).copy_(ours)
        if leaf:
            self.leaves.append((ours.requires_grad_(), theirs))
        else:
            self.script.append((ours, lambda: dg.tensor(values), ()))
        return self.keep(ours, theirs, leaf)

    def pick(self, suits=lambda variable: True):
        found = [each for each in self.variables if suits(each)]
        require(found)
        return found[-1] if self.random() < 0.4 else self.choice(found)

    def pick_with_dim(self, among=None):
        x = among or self.pick(lambda each: each.ours.ndim)
        require(x.ours.ndim)
        return x, self.randrange(-x.ours.ndim, x.ours.ndim)

    def target(self):
        return self.pick(lambda each: not each.memory.leaf and without_overlap(each))

    def operand(self, shape):
        """A tensor that broadcasts to the shape: an old one if possible, which may overlap others."""
        found = [each for each in self.variables if broadcasts(each.ours.shape, shape)]
        if found and self.random() < 0.75:
            return self.choice(found)
        sizes = [1 if self.random() < 0.3 else size for size in shape[self.randint(0, len(shape)) :]]
        return self.new(sizes, self.random() < 0.7)

    def positions(self, shape, size, negative=False):
        require(size)
        return self.array(shape, lambda: self.randrange(-size * negative, size)).astype("int64")

    def mask(self, shape):
        return self.array(shape, lambda: self.random() < 0.5).astype("bool")

    def basic_item(self, size):
        if size and self.random() < 0.3:
            return self.randrange(-size, size)
        return slice(self.choice([None, None, 1, -2]), self.choice([None, None, -1, 2, 9]), self.choice([1, 1, 2]))

    def index(self, shape, advanced):
        items, count = [], self.randint(0, 3)
        from_the_end = self.random() < 0.25
        used = self.randint(min(1, len(shape)), len(shape))
        sizes = shape[len(shape) - used :] if from_the_end else shape[:used]
        if advanced and self.random() < 0.3:
            split = self.randint(0, max(used - 1, 0))
            items = [*map(self.basic_item, sizes[:split]), self.mask(sizes[split:])]
        else:
            for size in sizes:
                form = self.choice([(count,), (count,), (1,), (2, 1)])
                chosen = advanced and self.random() < 0.6
                items.append(self.positions(form, size, True) if chosen else self.basic_item(size))
        if self.random() < 0.2:
            items.insert(self.randint(0, len(items)), None)
        return (..., *items) if from_the_end else tuple(items)

    def run(self, function, arguments, saves):
        """Our arguments, and PyTorch's result. What a gradient saves is mostly cloned, so that backward can run."""
        ours, theirs = [], []
        for each in arguments:
            if isinstance(each, Variable):
                cloned = saves and self.random() < 0.85
                each.memory.saved |= saves and not cloned
                ours.append(self.perform(dg.clone, each.ours) if cloned else each.ours)
                theirs.append(each.theirs())
            else:
                ours.append(translated(each, dg))
                theirs.append(translated(each, torch))
                parts = ours[-1] if isinstance(each, tuple) else ours[-1:]
                self.indices += [part for part in parts if isinstance(part, dg.Tensor)]
        result = function(*theirs)
        require(result.numel() <= 200 and result.ndim <= 5 and np.all(np.abs(result.detach().numpy()) < 50))
        return ours, result

    def add(self, function, *arguments, saves=False):
        ours, theirs = self.run(function, arguments, saves)
        result, cloned = self.perform(function, *ours), saves and self.random() < 0.85
        self.keep(self.perform(dg.clone, result) if cloned else result, theirs).memory.saved = saves and not cloned

    def view(self, x, function, theirs=None):
        positions = (theirs or function)(x.positions)
        require(positions.numel() <= 200 and positions.ndim <= 5)
        self.variables.append(Variable(self.perform(function, x.ours), x.memory, positions))

    def change(self, x, function, *arguments, saves=False, theirs=None, recorded=True):
        ours, content = self.run(theirs or function, (x, *arguments), saves)
        with dg.set_grad_enabled(recorded):
            self.perform(function, x.ours, *ours[1:])
        old = x.memory.values
        new = old.scatter(0, x.positions.reshape(-1), content.reshape(-1))
        x.memory.values = new if recorded else old - old.detach() + new.detach()
        self.may_refuse |= x.memory.saved
        x.memory.saved |= saves


def engine_of(tensor):
    return dg if isinstance(tensor, dg.Tensor) else torch


def broadcasts(shape, to):
    return len(shape) <= len(to) and all(a in (1, b) for a, b in zip(shape[::-1], to[::-1], strict=False))


def without_overlap(x):
    expanded = any(stride == 0 and size > 1 for stride, size in zip(x.ours.stride(), x.ours.shape, strict=True))
    return not expanded and len(set(x.positions.reshape(-1).tolist())) == x.positions.numel()


def same_bits(x):
    """At a kink, the last bit decides the gradient."""
    return np.array_equal(x.ours.detach().numpy(), x.theirs().detach().numpy())


def step(function):
    STEPS[function.__name__] = function
    return function


# Views


@step
def sliced(p):
    x = p.pick()
    index = p.index(x.ours.shape, False)
    p.view(x, lambda t: t[index])


@step
def reversed_(p):
    x, dim = p.pick_with_dim()
    stride, before = p.randint(1, 2), (slice(None),) * (dim % x.ours.ndim)
    p.view(x, lambda t: t[(*before, slice(None, None, -stride))], lambda t: t.flip(dim)[(*before, np.s_[::stride])])


@step
def permuted(p):
    x = p.pick()
    order = p.sample(range(x.ours.ndim), x.ours.ndim)
    p.view(x, lambda t: t.permute(order))


@step
def reshaped(p):
    x = p.pick()
    count = x.ours.numel()
    first = p.choice([size for size in range(1, 7) if count % size == 0])
    shape = p.choice([(count,), (first, count // first), (count // first, 1, first)])
    if count == 0 or x.ours.reshape(shape).data_ptr() == x.ours.data_ptr():
        p.view(x, lambda t: t.view(shape), lambda t: t.reshape(shape))
    else:
        p.add(lambda t: t.reshape(shape), x)


@step
def expanded(p):
    x = p.pick()
    dim, size = p.randint(0, x.ours.ndim), p.randint(1, 3)
    p.view(x, lambda t: t.unsqueeze(dim).expand(*t.shape[:dim], size, *t.shape[dim:]))


@step
def piece(p):
    x, dim = p.pick_with_dim()
    require(x.ours.size(dim))
    cut = p.choice([lambda t: t.unbind(dim), lambda t: t.chunk(2, dim), lambda t: t.split(1, dim)])
    which = p.choice([0, -1])
    p.view(x, lambda t: cut(t)[which].squeeze(-1))


@step
def diagonal(p):
    x = p.pick(lambda each: each.ours.ndim > 1)
    arguments = p.randint(-1, 1), *p.sample(range(x.ours.ndim), 2)
    p.view(x, lambda t: t.diagonal(*arguments))


@step
def windows(p):
    x, dim = p.pick_with_dim()
    require(x.ours.size(dim))
    size, stride = p.randint(1, x.ours.size(dim)), p.randint(1, 3)
    p.view(x, lambda t: t.unfold(dim, size, stride))


# New tensors


@step
def fresh(p):
    p.new([p.choice([0, 1, 2, 2, 3, 3, 3, 4, 4]) for _ in range(p.randint(0, 3))], p.random() < 0.5)


@step
def linear(p):
    x = p.pick()
    functions = [lambda a, b: a + b, lambda a, b: b - a, lambda a, b: a.add(b, alpha=-2), lambda a, b: a + b.detach()]
    p.add(p.choice(functions), x, p.operand(x.ours.shape))


@step
def curved(p):
    x = p.pick()
    functions = [
        lambda a, b: a * b,
        lambda a, b: b / (a * a + 1),
        lambda a, b: a.tanh() * b.sin(),
        lambda a, b: a.lerp(b, a.sigmoid()),
        lambda a, b: (a * a + 1) ** b.cos(),
        lambda a, b: a.exp(),
    ]
    p.add(p.choice(functions), x, p.operand(x.ours.shape), saves=True)


@step
def kinked(p):
    x, dim = p.pick_with_dim()
    y = p.operand(x.ours.shape)
    require(x.ours.numel() and same_bits(x) and same_bits(y))
    functions = [
        lambda a, b: a.maximum(b),
        lambda a, b: a.relu() - b.abs(),
        lambda a, b: a.amax(dim),
        lambda a, b: a.min(),
        lambda a, b: a.max(dim, keepdim=True).values,
        lambda a, b: a.sort(dim=dim, stable=True).values,
    ]
    p.add(p.choice(functions), x, y, saves=True)


@step
def summed(p):
    x = p.pick()
    dims, keepdim = p.sample(range(x.ours.ndim), p.randint(0, x.ours.ndim)) or None, p.random() < 0.5
    name = p.choice(["sum", "mean"])
    p.add(lambda t: getattr(t, name)(dims, keepdim), x)


@step
def reduced(p):
    x, dim = p.pick_with_dim()
    require(x.ours.numel())
    functions = [
        lambda t: t.prod(dim),
        lambda t: t.logsumexp(dim),
        lambda t: t.var(dim, correction=0, keepdim=True),
        lambda t: t.exp().norm(dim=dim),
        lambda t: t.cumsum(dim),
        lambda t: t.cos().exp().cumprod(dim),
        lambda t: t.exp().norm(3, dim),
        lambda t: t.softmax(dim),
        lambda t: t.log_softmax(dim),
        lambda t: t @ t.transpose(-1, max(t.ndim - 2, 0)),
    ]
    p.add(p.choice(functions), x, saves=True)


@step
def joined(p):
    x, dim = p.pick_with_dim()
    name = p.choice(["cat", "stack"])

    def join(a, b):
        return getattr(engine_of(a), name)([a, b.expand(a.shape), a], dim)

    p.add(join, x, p.operand(x.ours.shape))


@step
def selected(p):
    x = p.pick()
    p.add(lambda a, mask, b: a.where(mask, b), x, p.mask(x.ours.shape), p.operand(x.ours.shape))


@step
def indexed(p):
    x = p.pick()
    index = p.index(x.ours.shape, True)
    require(any(isinstance(item, np.ndarray) for item in index))
    p.add(lambda t, index: t[index], x, index)


@step
def gathered(p):
    x, dim = p.pick_with_dim()
    shape = list(x.ours.shape)
    size, shape[dim] = shape[dim], p.randint(1, 4)
    if p.random() < 0.5:
        p.add(lambda t, index: t.gather(dim, index), x, p.positions(shape, size))
    else:
        p.add(lambda t, index: t.index_select(dim, index), x, p.positions([shape[dim]], size))


@step
def rearranged(p):
    x, dim = p.pick_with_dim()
    count = p.randint(1, 2)
    functions = [
        lambda t: t.flip(dim),
        lambda t: t.roll(count, dim),
        lambda t: t.repeat_interleave(count, dim),
        lambda t: t.repeat(count, *(1,) * (t.ndim - 1)),
        lambda t: t.unsqueeze(dim).tril(count - 1),
        lambda t: t.diag_embed(count - 1),
        lambda t: t.diff(count, dim),
    ]
    p.add(p.choice(functions), x)


@step
def padded(p):
    x = p.pick(lambda each: each.ours.ndim and each.ours.numel())
    mode, widths = p.choice(["constant", "replicate", "circular"]), (p.randint(0, 1), 1)

    def pad(t):
        return engine_of(t).nn.functional.pad(t.reshape(1, -1, t.size(-1)), widths, mode)

    p.add(pad, x)


@step
def contracted(p):
    x = p.pick(lambda each: each.ours.ndim)
    equation = p.choice(["...i,...i->...", "...i,...j->...ji", "...i,...i->...i"])

    def contract(a, b):
        return engine_of(a).einsum(equation, a, b.expand(a.shape))

    p.add(contract, x, p.operand(x.ours.shape), saves=True)


@step
def ranked(p):
    x, dim = p.pick_with_dim()
    require(x.ours.numel() and same_bits(x) and x.theirs().unique().numel() == x.ours.numel())
    k = p.randint(1, x.ours.size(dim))
    functions = [
        lambda t: t.topk(k, dim).values,
        lambda t: t.kthvalue(k, dim).values,
        lambda t: t.median(dim).values,
        lambda t: t.quantile(0.3, dim),
        lambda t: t.cummax(dim).values,
        lambda t: t.clamp(-0.4, 0.6),
    ]
    p.add(p.choice(functions), x, saves=True)


@step
def chosen(p):
    x = p.pick()
    if p.random() < 0.5:
        p.add(lambda t, mask: t.masked_select(mask), x, p.mask(x.ours.shape))
    else:
        p.add(lambda t, index: t.take(index), x, p.positions([2, 2], x.ours.numel(), True))


# In-place changes


@step
def updated(p):
    x = p.target()
    functions = [
        lambda a, b: a.add_(b),
        lambda a, b: a.sub_(b, alpha=3),
        lambda a, b: a.copy_(b),
        lambda a, b: a.mul_(-0.5),
        lambda a, b: a.fill_(0.25),
    ]
    p.change(x, p.choice(functions), p.operand(x.ours.shape))


@step
def multiplied(p):
    x = p.target()
    name, count = p.choice([("mul", 1), ("addcmul", 2), ("lerp", 2), ("tanh", 0), ("sin", 0)])
    operands = [p.operand(x.ours.shape) for _ in range(count)]
    in_place, theirs = getattr(dg.Tensor, f"{name}_"), getattr(torch, name)
    # The result may be saved, or an operand that shares the target's memory.
    p.change(x, in_place, *operands, saves=True, theirs=theirs)


@step
def overlapped(p):
    x, dim = p.pick_with_dim(p.target())
    size = x.ours.size(dim) - 1
    require(size > 0)
    start, name = p.randint(0, 1), p.choice(["add_", "copy_"])
    p.view(x, lambda t: t.narrow(dim, start, size))
    p.view(x, lambda t: t.narrow(dim, 1 - start, size))
    p.change(p.variables[-2], lambda a, b: getattr(a, name)(b), p.variables[-1])


@step
def masked(p):
    x = p.target()
    p.change(x, lambda t, mask: t.masked_fill_(mask, 0.75), p.mask(x.ours.shape[p.randint(0, 1) :]))


@step
def assigned(p):
    x = p.target()
    index = p.index(x.ours.shape, p.random() < 0.7)
    places = torch.arange(x.ours.numel()).reshape(tuple(x.ours.shape))[translated(index, torch)]
    last = {place: number for number, place in enumerate(places.reshape(-1).tolist())}
    written, winners = (torch.tensor(list(part), dtype=torch.int64) for part in (last, last.values()))

    def last_write_wins(t, index, value):
        return t.reshape(-1).scatter(0, written, value.expand(places.shape).take(winners))

    p.change(x, dg.Tensor.__setitem__, index, p.operand(tuple(places.shape)), theirs=last_write_wins)


@step
def scattered(p):
    x, dim = p.pick_with_dim(p.target())
    shape, size = tuple(x.ours.shape), x.ours.size(dim)
    name, form = p.choice([("index_add_", [size]), ("scatter_add_", shape)])
    require(x.ours.numel())
    index, source = p.positions(form, size), p.operand(shape)
    p.change(x, lambda t, index, source: getattr(t, name)(dim, index, source.expand(shape)), index, source)


@step
def overwritten(p):
    x, dim = p.pick_with_dim(p.target())
    require(x.ours.numel())
    shape, size = tuple(x.ours.shape), x.ours.size(dim)
    order, along = np.array(p.sample(range(size), size)), [1] * len(shape)
    along[dim] = size
    functions = [
        lambda t, index, b: t.index_copy_(dim, index, b.expand(shape)),
        lambda t, index, b: t.index_fill_(dim, index[:1], 0.5),
        lambda t, index, b: t.scatter_(dim, index.view(along).expand(shape), b.expand(shape)),
        lambda t, index, b: t.masked_scatter_(index.view(along) > 0, b.expand(shape)),
        lambda t, index, b: t.cumsum_(dim),
    ]
    p.change(x, p.choice(functions), order, p.operand(shape))


@step
def accumulated(p):
    x = p.pick(lambda each: each.ours.ndim and not each.memory.leaf and without_overlap(each))
    index, values = p.positions([3], len(x.ours), True), p.operand((3, *x.ours.shape[1:]))
    p.change(x, lambda t, index, values: t.index_put_((index,), values, accumulate=True), index, values)


@step
def unrecorded(p):
    p.change(p.pick(without_overlap), lambda t: t.mul_(0.5).add_(0.25), recorded=False)


@step
def index_changed(p):
    require(p.indices and p.random() < 0.3)
    p.choice(p.indices).zero_()
    p.may_refuse = True


def assert_same(ours, theirs, what):
    ours, theirs = (np.zeros(()) if each is None else each.detach().numpy() for each in (ours, theirs))
    error = np.abs(ours - theirs).max(initial=0)
    assert error <= 1e-8 * (1 + np.abs(theirs).max(initial=0)), f"{what}: {ours} != {theirs}"


def score(engine, tensors):
    """One number that depends on every element, and not linearly."""
    flat = engine.cat([each.reshape(-1) for each in tensors])
    return (flat * engine.from_numpy(WEIGHTS[: len(flat)])).sin().sum()


def gradients(engine, outputs, leaves, **options):
    total = score(engine, outputs)
    if not total.requires_grad:
        return [each.detach() * 0 for each in leaves]
    return engine.autograd.grad(total, leaves, materialize_grads=True, **options)


def written(p, steps):
    for name, choices in steps:
        p.seed(choices)
        with contextlib.suppress(Unsuitable):
            STEPS[name](p)
    return p


def check(start, steps):
    p = written(Program(start), steps)

    # Gradients come first, since reading a view brings its history up to date.
    outputs = [each for each in p.variables[:-1] if p.random() < 0.6] + p.variables[-1:]
    ours, theirs = zip(*p.leaves, strict=True)
    first = gradients(torch, [each.theirs() for each in outputs], theirs, create_graph=True)
    second = gradients(torch, first, theirs)
    try:
        plain = gradients(dg, [each.ours for each in outputs], ours, retain_graph=True)
        recorded = gradients(dg, [each.ours for each in outputs], ours, create_graph=True)
        again = gradients(dg, recorded, ours)
    except RuntimeError as error:
        if not (p.may_refuse and "changed in place" in str(error)):
            raise
    else:
        for order, found, expected in [
            ("first", plain, first),
            ("recorded", recorded, first),
            ("second", again, second),
        ]:
            for number, pair in enumerate(zip(found, expected, strict=True)):
                assert_same(*pair, f"{order} gradient of leaf {number}")
    for number, each in enumerate(p.variables):
        assert each.ours.shape == each.positions.shape, f"shape of tensor {number}"
        assert_same(each.ours, each.theirs(), f"tensor {number}")


NUMBERS = st.integers(0, 2**24)


@pytest.mark.parametrize("batch", range(0, COUNT, BATCH))
@pytest.mark.slow
def test_a_random_program_has_pytorchs_values_and_first_and_second_gradients(batch):
    @seed(f"{SEED} {batch}")
    @settings(
        max_examples=min(BATCH, COUNT - batch), database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(NUMBERS, st.lists(st.tuples(st.sampled_from(list(STEPS)), NUMBERS), min_size=6, max_size=20))
    def programs(start, steps):
        check(start, steps)

    programs()


def jacobian_by_rows(function):
    return lambda x: dg.autograd.functional.jacobian(function, x, create_graph=True)


def loop(function):
    return lambda xs: dg.stack([function(x) for x in xs])


def slope_along_ones(function):
    return lambda x: dg.autograd.functional.jvp(function, x, dg.ones_like(x), create_graph=True)[1]


def summed_gradient(function):
    return lambda x: dg.autograd.functional.vjp(lambda x: function(x).sum(), x, create_graph=True)[1]


# Each transform of a function of one tensor, and the same by loops and plain backward.
TRANSFORMS = {
    "vmap": (dg.func.vmap, loop),
    "chunks": (lambda f: dg.func.vmap(f, chunk_size=1), loop),
    "grad": (lambda f: dg.func.grad(lambda x: f(x).sum()), summed_gradient),
    "jvp": (lambda f: lambda x: dg.func.jvp(f, (x,), (dg.ones_like(x),))[1], slope_along_ones),
    "jacrev": (dg.func.jacrev, jacobian_by_rows),
    "jacfwd": (dg.func.jacfwd, jacobian_by_rows),
}


def check_transformed(start, steps, names):
    """The transformed argument scales some of the leaves. All are captured, and differentiated from outside."""
    p = written(Program(start, strided=0), steps)
    outputs = [each for each in p.variables[:-1] if p.random() < 0.6] + p.variables[-1:]
    leaves = [ours for ours, _ in p.leaves]
    scaled = [p.choice([0, 1, None]) if place else 0 for place in range(len(leaves))]

    def function(x):
        given = [leaf if which is None else leaf * x[which] for leaf, which in zip(leaves, scaled, strict=True)]
        return score(dg, p.replay(given, outputs)) * x.sin()

    ours, plain, shape = function, function, (2,)
    for name in names:
        ours, plain = TRANSFORMS[name][0](ours), TRANSFORMS[name][1](plain)
        shape = (2, *shape) if TRANSFORMS[name][1] is loop else shape
    x = dg.tensor(p.array(shape, lambda: p.uniform(0.8, 1.1)), requires_grad=True)
    try:
        expected = plain(x)
        expected = [expected, *gradients(dg, [expected], [x, *leaves])]
    except RuntimeError as error:
        if p.may_refuse and "changed in place" in str(error):
            return
        raise
    found = ours(x)
    for number, pair in enumerate(zip([found, *gradients(dg, [found], [x, *leaves])], expected, strict=True)):
        assert_same(*pair, f"result {number}")


@pytest.mark.parametrize("batch", range(0, COUNT, BATCH))
@pytest.mark.slow
def test_a_random_program_under_nested_transforms_equals_loops_and_plain_backward(batch):
    choices = random.Random(f"{SEED} {batch}")
    # Forward mode sees through `no_grad`, and the script does not hold changes to indices.
    kinds = [name for name in STEPS if name not in ("unrecorded", "index_changed")]
    for _ in range(min(BATCH, COUNT - batch)):
        steps = [(choices.choice(kinds), choices.getrandbits(24)) for _ in range(choices.randint(6, 16))]
        check_transformed(choices.getrandbits(24), steps, choices.choices(list(TRANSFORMS), k=choices.randint(1, 3)))
