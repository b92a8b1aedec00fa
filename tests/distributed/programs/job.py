"""job.py CHECKPOINT [FAULT]: a whole training program, in which a fault may strike in the middle of an epoch."""

import os
import signal
import sys
import time

import dyngraph as dg
from dyngraph import distributed as dist
from dyngraph import nn
from dyngraph.utils.data import DataLoader, DistributedSampler, TensorDataset


def die(*ignored):
    os.kill(os.getpid(), signal.SIGKILL)


def die_while_saving():
    """With the new checkpoint written, but not yet in place."""
    os.fsync = die


# The rank that it strikes, and how.
FAULTS = {
    "raise": (1, lambda: 1 / 0),
    "kill": (1, die),
    "exit": (1, lambda: sys.exit(3)),
    "stall": (1, lambda: time.sleep(3600)),
    "kill while saving": (0, die_while_saving),
}


def train(path, fault=None):
    rank = dist.get_rank()
    dg.manual_seed(0)
    data = TensorDataset(dg.randn(48, 4), dg.randn(48, 1))
    dg.manual_seed(rank)
    model = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(0.3), nn.Linear(16, 1))
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = dg.optim.Adam(model.parameters())
    loader = DataLoader(data, 4, sampler=DistributedSampler(data))
    first = steps = 0
    if os.path.exists(path):
        state = dist.load_checkpoint(path, {"loader": loader})
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first, steps = state["epoch"], state["steps"]
    for epoch in range(first, 3):
        loader.sampler.set_epoch(epoch)
        for x, y in loader:
            if fault and steps == 7:
                if fault == "stall":
                    dist.group.WORLD.channel.timeout = 1
                if rank == FAULTS[fault][0]:
                    FAULTS[fault][1]()
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            steps += 1
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch, "steps": steps}
            dist.save_checkpoint(state, path, {"loader": loader})
    dg.save(model.state_dict(), f"{path}.final{rank}")


dist.init_process_group()
try:
    train(*sys.argv[1:])
finally:
    dist.destroy_process_group()
