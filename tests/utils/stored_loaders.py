"""Loaders of every kind. Run under commit 8471a21, this file wrote fixtures/loaders_8471a21.ckpt.gz."""

import functools
import gzip
import io
import itertools
import pickle
import random
from pathlib import Path

import numpy as np

import dyngraph as dg
from dyngraph.utils import data

FILE = Path(__file__).with_name("fixtures") / "loaders_8471a21.ckpt.gz"
ITEMS = range(20)


class OwnSampler:
    def __iter__(self):
        yield from dg.randperm(20).tolist()


class Augmented:
    def __len__(self):
        return 20

    def __getitem__(self, index):
        return dg.randperm(4) + 10 * index


class ShuffledStream(data.IterableDataset):
    def __iter__(self):
        for block in range(3):
            yield from (dg.randperm(7) + 7 * block).tolist()


class SeededStream(data.IterableDataset):
    def __iter__(self):
        random.seed(5)
        for _ in ITEMS:
            yield random.randrange(1000) if data.get_worker_info() else 0


def distributed_sampler():
    sampler = data.DistributedSampler(ITEMS, 2, 1, seed=3)
    sampler.set_epoch(2)
    return sampler


KINDS = {
    "shuffle": lambda g: {"shuffle": True},
    "permutations": lambda g: {"sampler": data.RandomSampler(ITEMS, False, 50, g)},
    "replacement": lambda g: {"sampler": data.RandomSampler(ITEMS, True, None, g)},
    "subset": lambda g: {"sampler": data.SubsetRandomSampler(ITEMS[5:], g)},
    "weighted": lambda g: {"sampler": data.WeightedRandomSampler(ITEMS, 15, True, g)},
    "weighted once": lambda g: {"sampler": data.WeightedRandomSampler(ITEMS, 15, False, g)},
    "distributed": lambda g: {"sampler": distributed_sampler()},
    "own sampler": lambda g: {"sampler": OwnSampler()},
    "augmented": lambda g: {"dataset": Augmented(), "shuffle": True},
    "stream": lambda g: {"dataset": ShuffledStream()},
    "seeded stream": lambda g: {"dataset": SeededStream()},
}
CASES = list(itertools.product(KINDS, (0, 2), (False, True)))


def make(kind, workers, own_generator):
    generator = dg.Generator().manual_seed(4) if own_generator else None
    options = {"dataset": ITEMS, "batch_size": 2, "generator": generator, **KINDS[kind](generator)}
    return data.DataLoader(**options, num_workers=workers, multiprocessing_context="fork" if workers else None)


@functools.cache
def stored():
    return dg.load(io.BytesIO(gzip.decompress(FILE.read_bytes())))


def interrupted(loader, keep):
    dg.manual_seed(1), random.seed(1), np.random.seed(1)
    epoch = iter(loader)
    next(epoch), next(epoch)
    return {"loader": keep(loader), "rng": dg.get_rng_state(), "rest": [batch.tolist() for batch in epoch]}


if __name__ == "__main__":
    runs = {str(case): interrupted(make(*case), data.DataLoader.state_dict) for case in CASES}
    runs["pickle"] = interrupted(data.DataLoader(ITEMS, 2, True), pickle.dumps)
    loader = make("shuffle", 0, True)
    loader.load_state_dict(runs[str(("shuffle", 0, True))]["loader"])
    runs["pickle that resumes"] = pickle.dumps(loader)
    runs["generator"] = {"state": dg.get_rng_state(), "rand": dg.rand(3), "order": dg.randperm(9), "randn": dg.randn(3)}
    file = io.BytesIO()
    dg.save(runs, file)
    FILE.write_bytes(gzip.compress(file.getvalue(), mtime=0))
