import itertools
import multiprocessing
import os
import random
import select
import signal
import subprocess
import sys
import threading
import time
from random import seed as python_seed

import numpy as np
import pytest
from numpy.random import seed as numpy_seed

import dyngraph as dg
from dyngraph.utils.data import DataLoader, IterableDataset, TensorDataset, get_worker_info, pipes

# Test classes cannot be imported by name, so these workers have to be forked.
FORKED = {"num_workers": 2, "multiprocessing_context": "fork"}
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


class Calls:
    def __init__(self, function, count=8):
        self.function, self.count = function, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function(index)


class Draws:
    """A data set whose every item is one number from each of the three global generators."""

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return np.array([np.random.rand(), random.random(), dg.rand(1, dtype=dg.float64).item()])


class Shards(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        assert info.dataset is self and info.num_workers == 2
        for index in range(3 + 6 * info.id):
            yield 100 * info.id + index + random.random()


def listed(batches):
    return [batch.tolist() for batch in batches]


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("persistent", [False, True])
def test_loader_workers_draw_fresh_numbers_that_the_seed_reproduces(persistent):
    def two_epochs():
        dg.manual_seed(3)
        loader = DataLoader(Draws(), batch_size=2, persistent_workers=persistent, **FORKED)
        return np.concatenate([batch.numpy() for _ in range(2) for batch in loader])

    draws = two_epochs()
    assert [len(set(column)) for column in draws.T] == [24, 24, 24]
    assert len(set(draws.flat)) == 72
    np.testing.assert_array_equal(two_epochs(), draws)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_batches_and_indices_larger_than_a_pipe_arrive_whole_and_in_order(method):
    values = dg.arange(800_000).view(-1, 4)
    dataset = TensorDataset(values, values[:, 0].bfloat16())
    loader = DataLoader(dataset, 45_000, num_workers=2, multiprocessing_context=method)
    for field, tensor in zip(zip(*loader, strict=True), dataset.tensors, strict=True):
        assert dg.cat(field).equal(tensor)
        field[0].zero_()


def test_a_buffer_that_the_data_set_reuses_is_sent_as_it_was():
    buffer = dg.zeros(400_000)
    loader = DataLoader(Calls(buffer.fill_), None, prefetch_factor=4, **FORKED)
    assert [(batch.min().item(), batch.max().item()) for batch in loader] == [(i, i) for i in range(8)]


@pytest.mark.parametrize(("dataset", "shuffle", "workers"), [(Draws(), True, 3), (Shards(), False, 2)])
def test_a_resumed_epoch_has_the_same_draws(dataset, shuffle, workers):
    loader = DataLoader(dataset, 2, shuffle, **FORKED)
    epoch = iter(loader)
    list(itertools.islice(epoch, 3))
    twin = DataLoader(dataset, 2, shuffle, **{**FORKED, "num_workers": workers})
    twin.load_state_dict(loader.state_dict())
    rest = listed(epoch)
    assert len(rest) >= 3
    assert listed(twin) == rest


def test_workers_take_turns_until_each_stream_ends():
    batches = [batch.long().tolist() for batch in DataLoader(Shards(), 2, **FORKED)]
    assert batches == [[0, 1], [100, 101], [2], [102, 103], [104, 105], [106, 107], [108]]
    assert get_worker_info() is None


def test_a_generator_that_worker_init_fn_seeds_is_left_to_it():
    draws = dg.cat(list(DataLoader(Draws(), worker_init_fn=np.random.seed, **FORKED))).numpy()
    for id in range(2):
        np.testing.assert_array_equal(draws[id::2, 0], np.random.RandomState(id).rand(6))
    assert len(set(draws.flat)) == 36


def test_persistent_workers_serve_the_next_epoch_after_one_is_left_early():
    loader = DataLoader(Calls(lambda index: np.array([index, os.getpid()])), None, persistent_workers=True, **FORKED)
    first = listed(itertools.islice(loader, 2))
    second = listed(loader)
    assert second == [[index, first[index % 2][1]] for index in range(8)]
    assert [(a[0].item(), b[0].item()) for a, b in zip(loader, loader, strict=True)] == [(i, i) for i in range(8)]


def test_an_exception_arrives_at_its_batch_with_its_class_and_traceback():
    loader = DataLoader(Calls({0: 0, 2: 2}.__getitem__, 3), None, **FORKED)
    epoch = iter(loader)
    assert next(epoch) == 0
    with pytest.raises(KeyError, match=r"worker process 1\.\nOriginal Traceback(.|\n)*in __getitem__"):
        next(epoch)
    assert loader.state_dict()["epoch"]["batches"] == 2
    assert list(epoch) == [2]


def local_error(_):
    class Local(Exception):
        pass

    raise Local("the reason")


@pytest.mark.parametrize(
    ("function", "options", "error", "text"),
    [
        (local_error, {}, RuntimeError, "the reason"),
        (lambda _: b"\xff".decode(), {}, RuntimeError, "UnicodeDecodeError"),
        (lambda _: (i for i in ()), {}, TypeError, "cannot pickle"),
        (int, {"worker_init_fn": lambda _: 1 / 0}, ZeroDivisionError, "worker process 0"),
        (lambda _: os._exit(7), {}, RuntimeError, r"worker \d .*exit code 7"),
        (lambda _: signal.raise_signal(signal.SIGKILL), {}, RuntimeError, "signal 9"),
        (lambda _: time.sleep(60), {"timeout": 0.05}, RuntimeError, "timed out"),
    ],
)
def test_a_worker_that_fails_is_reported(function, options, error, text):
    with pytest.raises(error, match=text):
        list(DataLoader(Calls(function), None, **options, **FORKED))


BUSY = """
import os, dyngraph as dg

class Busy:
    def __getitem__(self, index):
        os.write(1, b"x")
        return sum(range(3 * 10**9))  # Holds the interpreter lock for a minute.

list(dg.utils.data.DataLoader(Busy(), sampler=range(2), num_workers=2, multiprocessing_context="fork"))
"""


def test_busy_workers_die_with_a_parent_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", BUSY], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.read(2) == b"xx"
        parent.kill()
        # The output ends only when every process that holds it has gone.
        assert select.select([parent.stdout], [], [], 15)[0]
        assert parent.stdout.read() == b""


def refuse(*args):
    raise OSError("no room")


@pytest.mark.parametrize("broken", [None, "memfd_create", "pwrite"])
def test_large_batches_stay_intact_across_epochs_with_or_without_a_spool(broken, monkeypatch):
    if broken:
        monkeypatch.setattr(os, broken, refuse, raising=False)
    dataset = Calls(lambda index: (dg.full((100_000 * (1 + index % 3),), index), bytes([index]) * 70_000))
    loader = DataLoader(dataset, None, persistent_workers=True, **FORKED)
    kept = [next(iter(loader)) for _ in range(3)] + list(loader)
    for (tensor, text), index in zip(kept, [0, 0, 0, *range(8)], strict=True):
        assert tensor.equal(dataset[index][0]) and text == dataset[index][1]


def test_ctrl_c_kills_busy_workers_without_waiting_for_them(monkeypatch):
    def busy(index):
        if index == 1:
            time.sleep(0.1)
            os.kill(os.getppid(), signal.SIGUSR1)
        time.sleep(600)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    loader = DataLoader(Calls(busy), None, **FORKED)
    waits = []
    join = multiprocessing.process.BaseProcess.join
    monkeypatch.setattr(
        multiprocessing.process.BaseProcess,
        "join",
        lambda self, *args: (join(self, *args), waits.append(self.exitcode)),
    )
    try:
        with pytest.raises(KeyboardInterrupt):
            list(loader)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert set(waits) == {-signal.SIGKILL}


def test_ctrl_c_without_workers_ends_the_loop_and_the_state_resumes_at_the_lost_batch():
    def interrupted(index):
        if index == 5:
            signal.default_int_handler(signal.SIGINT, None)
        return index

    loader, seen = DataLoader(Calls(interrupted), 2), []
    with pytest.raises(KeyboardInterrupt):
        seen.extend(batch.tolist() for batch in loader)
    resumed = DataLoader(Calls(int), 2)
    resumed.load_state_dict(loader.state_dict())
    assert seen == [[0, 1], [2, 3]]
    assert [batch.tolist() for batch in resumed] == [[4, 5], [6, 7]]


STUCK = """
import os, signal, time, dyngraph as dg

def stall():
    os.write(1, b"x")
    time.sleep(600)

class Slow:
    def __getitem__(self, index):
        return index if index < {ready} else stall()

signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts with it ignored.
for batch in dg.utils.data.DataLoader(Slow(), sampler=range(9), **{options}):
    stall()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "ready", "stalled"),
    [({}, 0, 1), (FORKED, 0, 2), (FORKED, 1, 3), (FORKED | {"persistent_workers": True}, 1, 3)],
    ids=["in the data set", "waiting for workers", "in the loop's body", "with persistent workers"],
)
def test_ctrl_c_at_a_terminal_ends_the_program_and_its_workers_with_one_traceback(options, ready, stalled):
    command = [sys.executable, "-c", STUCK.format(options=options, ready=ready)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as program:
        try:
            assert program.stdout.read(stalled) == b"x" * stalled
            os.killpg(program.pid, signal.SIGINT)
            # The output ends only when every process that holds it has gone.
            errors = program.communicate(timeout=30)[1]
        finally:
            program.kill()
    assert program.returncode == -signal.SIGINT
    assert errors.count(b"Traceback") == 1 and errors.endswith(b"KeyboardInterrupt\n")


GLOBALS = {
    "python": (lambda seed: random.seed(seed), lambda: random.randrange(2**30)),
    "numpy": (lambda seed: np.random.seed(seed), lambda: int(np.random.randint(2**30))),
    "dyngraph": (dg.manual_seed, lambda: int(dg.randint(2**30, ()))),
}


class Stream(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return self.items()


def first_draws(name, count):
    seed, draw = GLOBALS[name]
    seed(5)
    return [draw() for _ in range(count)]


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("name", GLOBALS)
def test_a_seed_that_a_stream_sets_lasts(name, once):
    (seed, draw), epochs = GLOBALS[name], itertools.count()

    def share():
        if next(epochs) == 0 or not once:
            seed(5)
        yield from itertools.islice((draw() for _ in range(12)), get_worker_info().id, None, 2)

    loader, expected = DataLoader(Stream(share), 2, persistent_workers=True, **FORKED), first_draws(name, 24)
    for wanted in (expected[:12], expected[12:] if once else expected[:12]):
        assert sorted(dg.cat(list(loader)).tolist()) == sorted(wanted)


def test_a_stream_starts_from_its_workers_seed_and_draws_afresh_in_each_epoch():
    def items():
        assert dg.initial_seed() == get_worker_info().seed
        yield from (draw() for _, draw in GLOBALS.values() for _ in range(3))

    loader = DataLoader(Stream(items), 2, persistent_workers=True, **FORKED)
    assert len(set(dg.cat([*loader, *loader]).tolist())) == 36


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", GLOBALS)
def test_a_seed_that_an_indexed_data_set_sets_lasts(name, start):
    seed, draw = GLOBALS[name]

    def sample(index):
        if index == start:
            seed(5)
        return draw()

    loader = DataLoader(Calls(sample), 2, **FORKED | {"num_workers": 1})
    assert dg.cat(list(loader)).tolist()[start:] == first_draws(name, 8 - start)


def paired(index):
    """One drawn seed for an image and its mask."""
    seed, pair = np.random.randint(2**30), []
    for _ in range(2):
        np.random.seed(seed), random.seed(seed), dg.manual_seed(seed)
        pair.append(sum(draw() for _, draw in GLOBALS.values()))
    assert pair[0] == pair[1]
    return pair[0]


def borrowing(index):
    states = random.getstate(), np.random.get_state(), dg.get_rng_state()
    np.random.seed(index), random.seed(index), dg.manual_seed(index)
    random.setstate(states[0]), np.random.set_state(states[1]), dg.set_rng_state(states[2])
    return sum(draw() for _, draw in GLOBALS.values())


def rewinding(index):
    states = random.getstate(), np.random.get_state(), dg.get_rng_state()
    first = sum(draw() for _, draw in GLOBALS.values())
    random.setstate(states[0]), np.random.set_state(states[1]), dg.set_rng_state(states[2])
    assert sum(draw() for _, draw in GLOBALS.values()) == first
    return first


def seeding_by_imported_names():
    python_seed(5), numpy_seed(5), dg.manual_seed(5)


def setting_states():
    random.setstate(random.Random(5).getstate())
    np.random.set_state(np.random.RandomState(5).get_state())
    dg.set_rng_state(dg.Generator().manual_seed(5).get_state())


@pytest.mark.parametrize("start", [seeding_by_imported_names, setting_states])
def test_a_seed_lasts_however_the_first_sample_sets_it(start):
    def sample(index):
        if index == 0:
            start()
        return sum(draw() for _, draw in GLOBALS.values())

    loader = DataLoader(Calls(sample, 6), 2, **FORKED | {"num_workers": 1})
    assert listed(loader) == listed(DataLoader(Calls(sample, 6), 2))


@pytest.mark.parametrize("sample", [paired, borrowing, rewinding])
def test_samples_that_seed_only_for_themselves_stay_fresh_and_resumable(sample):
    loader, twin = (DataLoader(Calls(sample, 16), 2, **FORKED | {"num_workers": count}) for count in (2, 3))
    epoch = iter(loader)
    first = listed(itertools.islice(epoch, 3))
    twin.load_state_dict(loader.state_dict())
    rest = listed(epoch)
    assert listed(twin) == rest
    assert len(set(itertools.chain(*first, *rest, *listed(loader)))) == 32


def test_a_child_leaves_open_a_file_that_took_the_number_of_a_closing_end():
    (closing, other), (reader, writer) = multiprocessing.Pipe(), os.pipe()
    pipes.keep_private(closing, other)
    # As between the two steps of `close` in another thread.
    os.dup2(writer, closing.fileno())
    if not (child := os.fork()):
        try:
            os.write(closing.fileno(), b"closed" if other.closed else b"open")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    closing.close(), os.close(writer)
    with open(reader, "rb") as file:
        assert file.read() == b"closed"


def test_workers_start_while_another_thread_draws_from_numpy():
    held, done = threading.Event(), threading.Event()
    fork = os.fork

    def draw():
        with np.random.get_bit_generator().lock:
            held.set()
            done.wait()

    def fork_during_a_draw():
        held.clear(), done.clear()
        (thread := threading.Thread(target=draw)).start()
        held.wait()
        if child := fork():
            done.set(), thread.join()
        return child

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fork", fork_during_a_draw)
        assert len(list(DataLoader(Draws(), 4, timeout=30, **FORKED))) == 3


@pytest.mark.slow
def test_threads_run_loaders_at_once_and_each_sees_its_own_workers_die():
    from concurrent.futures import ThreadPoolExecutor

    def epochs(thread):
        for _ in range(10):
            assert listed(DataLoader(range(thread, thread + 2), 1, **FORKED)) == [[thread], [thread + 1]]
            with pytest.raises(RuntimeError, match="exited unexpectedly"):
                list(DataLoader(Calls(lambda _: os._exit(7)), timeout=30, **FORKED))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(epochs, range(4)))
