import collections
import io
import itertools
import random

import numpy as np
import pytest

import dyngraph as dg
from dyngraph.utils import data
from dyngraph.utils.data import DataLoader, Subset, TensorDataset

Pair = collections.namedtuple("Pair", "left right")


def seeded(seed=0):
    return dg.Generator().manual_seed(seed)


def listed(batches):
    return [batch.tolist() for batch in batches]


def through_a_file(state):
    file = io.BytesIO()
    dg.save(state, file)
    file.seek(0)
    return dg.load(file)


def described(value):
    if hasattr(value, "requires_grad"):
        return str(value.dtype).rpartition(".")[2], value.tolist()
    if isinstance(value, dict):
        return type(value), {key: described(part) for key, part in value.items()}
    return (type(value), [described(part) for part in value]) if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("function", ["default_collate", "default_convert"])
def test_collation_gives_the_containers_and_dtypes_of_pytorch(function):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")

    def result(lib):
        def sample(i):
            numbers = (i, i / 3, i > 0, np.float32(i), np.int16(i), np.full((2, 1), i, np.uint8), np.array(i / 7))
            nested = collections.OrderedDict(pair=Pair(i, "text"), items=[lib.tensor([i, 1.5]), b"raw"])
            return {"numbers": numbers, "nested": nested, "name": str(i), "tally": collections.defaultdict(int, a=i)}

        return described(getattr(lib.utils.data, function)([sample(i) for i in range(3)]))

    assert result(dg) == result(torch)


def test_data_sets_join_and_split():
    joined = data.ConcatDataset([range(3), [], range(10, 12)]) + Subset(range(20, 30), [4, -1])
    assert list(joined) == [0, 1, 2, 10, 11, 24, 29]
    assert joined[-3] == 11
    for lengths, sizes in [([3, 0, 8], [3, 0, 8]), ([0.3, 0.3, 0.4], [4, 3, 4]), ([0.1] * 10, [2] + [1] * 9)]:
        parts = [list(part) for part in data.random_split(range(11), lengths, seeded())]
        assert list(map(len, parts)) == sizes
        assert sorted(itertools.chain(*parts)) == list(range(11)) != list(itertools.chain(*parts))
        assert parts == [list(part) for part in data.random_split(range(11), lengths, seeded())]


@pytest.mark.parametrize("replacement", [False, True])
def test_a_random_sampler_draws_only_what_is_taken(replacement):
    sampler = data.RandomSampler(range(50), replacement, num_samples=10**10)
    loader = DataLoader(range(50), 50, sampler=sampler)
    assert len(loader) == 2 * 10**8
    first, second = listed(itertools.islice(loader, 2))
    assert first != second
    assert (sorted(first) == sorted(second) == list(range(50))) != replacement
    assert len(list(data.RandomSampler(range(50), replacement, num_samples=5000))) == 5000


def test_samplers_draw_from_their_indices_and_weights():
    order = list(data.SubsetRandomSampler(range(10, 30), seeded()))
    assert sorted(order) == list(range(10, 30)) != order
    counts = np.bincount(list(data.WeightedRandomSampler([1, 0, 3], 8000, generator=seeded())))
    np.testing.assert_allclose(counts, [2000, 0, 6000], rtol=0.08)
    assert sorted(data.WeightedRandomSampler([1, 0, 3, 9], 3, replacement=False)) == [0, 2, 3]


class Count(data.IterableDataset):
    def __iter__(self):
        return iter(range(5))

    def __len__(self):
        return 5


@pytest.mark.parametrize("dataset", [range(5), Count()])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0], [1], [2], [3], [4]]),
        ({"batch_size": 3}, [[0, 1, 2], [3, 4]]),
        ({"batch_size": 3, "drop_last": True}, [[0, 1, 2]]),
    ],
)
def test_a_loader_cuts_batches_and_knows_how_many(dataset, options, expected):
    loader = DataLoader(dataset, **options)
    assert listed(loader) == listed(loader) == expected
    assert len(loader) == len(iter(loader)) == len(expected)
    assert list(DataLoader(dataset, batch_size=None)) == [0, 1, 2, 3, 4]


def test_a_tensor_batch_is_gathered_without_reading_samples(device, monkeypatch):
    x = dg.arange(12.0, device=device).view(6, 2).requires_grad_()
    dataset = Subset(Subset(TensorDataset(x, dg.arange(6)), dg.tensor([5, 3, 1, 0])), [2, 0, 0])
    monkeypatch.setattr(TensorDataset, "__getitem__", None)
    (batch,) = DataLoader(dataset, 3)
    assert type(batch) is list
    assert listed(batch) == [[[2, 3], [10, 11], [10, 11]], [1, 5, 5]]
    batch[0].sum().backward()
    assert x.grad[:, 0].tolist() == [0, 1, 0, 0, 0, 2]


def test_the_gather_gives_way_to_subclasses_and_unusual_indices():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)[0]

    class Negated(Subset):
        def __getitem__(self, index):
            return -super().__getitem__(index)[0]

    class Bulk(TensorDataset):
        def __getitems__(self, indices):
            return [len(indices)] * len(indices)

    values = dg.arange(3)
    plain = TensorDataset(values)
    assert listed(DataLoader(Doubled(values), 3)) == [[0, 2, 4]]
    assert listed(DataLoader(Negated(plain, [2, 1]), 3)) == [[-2, -1]]
    assert listed(DataLoader(Subset(Bulk(values), [2, 1]), 3)) == [[2, 2]]
    assert list(DataLoader(plain, 2, collate_fn=len)) == [2, 1]
    assert listed(*DataLoader(plain, batch_sampler=[[-1, 0]])) == [[2, 0]]
    with pytest.raises(IndexError):
        list(DataLoader(plain, sampler=[3]))


def test_batches_are_pinned_only_where_there_is_a_gpu(device):
    (batch,) = DataLoader([{"x": Pair(1, "a")}], pin_memory=True)
    assert batch["x"].left.tolist() == [1]
    assert batch["x"].left.is_pinned() == dg.cuda.is_available()


class NumpyOrder:
    def __iter__(self):
        return iter(np.random.permutation(20).tolist())


class PythonOrder:
    def __iter__(self):
        yield from random.sample(range(20), 20)


class Rotating:
    turn = 0

    def __iter__(self):
        self.turn += 1
        return iter(np.roll(range(20), self.turn))


class SavedRotating(Rotating):
    def state_dict(self):
        return {"turn": self.turn}

    def load_state_dict(self, state):
        self.turn = state["turn"]


class Shuffled(data.IterableDataset):
    def __iter__(self):
        return iter(dg.randperm(20).tolist())


LOADERS = {
    "shuffle": lambda: DataLoader(range(20), 3, shuffle=True),
    "replacement": lambda: DataLoader(range(20), 3, sampler=data.RandomSampler(range(20), True)),
    "weighted": lambda: DataLoader(range(20), 3, sampler=data.WeightedRandomSampler(range(20), 20)),
    "numpy": lambda: DataLoader(range(20), 3, sampler=NumpyOrder()),
    "python": lambda: DataLoader(range(20), 3, sampler=PythonOrder()),
    "stream": lambda: DataLoader(Shuffled(), 3),
}
SELF_CONTAINED = {
    "generator": lambda: DataLoader(range(20), 3, shuffle=True, generator=seeded()),
    "sampler's generator": lambda: DataLoader(
        range(20), batch_sampler=data.BatchSampler(data.SubsetRandomSampler(range(20), seeded()), 3, False)
    ),
    "sampler's state": lambda: DataLoader(range(20), 3, sampler=SavedRotating()),
}


@pytest.mark.parametrize("taken", [1, 4, 7])
@pytest.mark.parametrize("kind", [*LOADERS, *SELF_CONTAINED])
def test_a_loader_resumes_on_the_same_batches_and_leaves_the_global_generators_alone(kind, taken):
    make = (LOADERS | SELF_CONTAINED)[kind]
    loader, twin = make(), make()
    list(loader)
    epoch = iter(loader)
    list(itertools.islice(epoch, taken))
    twin.load_state_dict(through_a_file(loader.state_dict()))
    expected = listed(epoch)

    def global_states():
        return dg.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()

    dg.rand(1), random.seed(), np.random.seed()
    before = global_states()
    assert listed(twin) == expected
    assert global_states() == before
    following = listed(twin)
    assert len(following) == 7
    assert kind in LOADERS or following == listed(loader)


@pytest.mark.parametrize("kind", SELF_CONTAINED)
def test_a_state_from_between_epochs_or_before_the_first_batch_gives_a_whole_epoch(kind):
    loader, twin = SELF_CONTAINED[kind](), SELF_CONTAINED[kind]()
    list(loader)
    twin.load_state_dict(through_a_file(loader.state_dict()))
    assert listed(twin) == listed(loader)
    epoch = iter(loader)
    twin.load_state_dict(loader.state_dict())
    assert listed(twin) == listed(epoch)


def test_a_loader_refuses_to_resume_on_other_batches():
    loader = DataLoader(range(20), 3, sampler=Rotating())
    list(loader)
    epoch = iter(loader)
    next(epoch)
    state = loader.state_dict()
    with pytest.raises(ValueError, match=r"'batch_size': 3.*'batch_size': 4"):
        DataLoader(range(20), 4).load_state_dict(state)
    with pytest.raises(ValueError, match="got version 3"):
        loader.load_state_dict({**state, "version": 3})
    with pytest.raises(ValueError, match="0 generators"):
        DataLoader(range(20), 3, generator=seeded()).load_state_dict(state)
    loader.load_state_dict(state)
    with pytest.raises(RuntimeError, match=r"began with indices \[18, 19, 0\]"):
        iter(loader)


@pytest.mark.parametrize(
    ("action", "error", "text"),
    [
        (lambda: DataLoader([1], 0), ValueError, "batch_size must be a positive integer, got 0"),
        (lambda: DataLoader([1], shuffle=True, sampler=[0]), ValueError, "shuffle cannot be used with sampler"),
        (lambda: DataLoader([1], 2, batch_sampler=[[0]]), ValueError, "batch_size cannot be used"),
        (lambda: DataLoader([1], None, drop_last=True), ValueError, "drop_last cannot be used"),
        (lambda: DataLoader(Count(), shuffle=True), ValueError, "IterableDataset"),
        (lambda: DataLoader([1], persistent_workers=True), ValueError, "num_workers=0"),
        (lambda: DataLoader([1], num_workers=-1), ValueError, "negative"),
        (lambda: DataLoader([], shuffle=True), ValueError, "got 0"),
        (lambda: setattr(DataLoader([1]), "batch_size", 2), ValueError, "cannot be changed"),
        (lambda: list(DataLoader([1], collate_fn=lambda _: next(iter(())))), RuntimeError, "StopIteration"),
        (lambda: TensorDataset(dg.ones(2), dg.ones(3)), AssertionError, r"\(2,\), \(3,\)"),
        (lambda: data.random_split(range(5), [6, -1]), ValueError, "add up to 5"),
        (lambda: data.random_split(range(5), [0.5, 0.4]), ValueError, "add up to 1"),
        (lambda: data.default_collate([[1], [1, 2]]), RuntimeError, "equal sizes"),
        (lambda: data.default_collate([np.ones(1), np.ones(2)]), RuntimeError, "equal shapes"),
        (lambda: data.default_collate([None]), TypeError, "NoneType"),
    ],
)
def test_bad_arguments_are_refused(action, error, text):
    with pytest.raises(error, match=text):
        action()


def test_stacked_data_sets_give_tuples_or_dicts():
    assert dg.utils.data.StackDataset("ab", [1, 2])[1] == ("b", 2)
    assert list(dg.utils.data.StackDataset(x="ab", y=[1, 2])) == [{"x": "a", "y": 1}, {"x": "b", "y": 2}]
    with pytest.raises(ValueError, match=r"one length.*\[2, 1\]"):
        dg.utils.data.StackDataset("ab", [1])
