"""Count the work that a workload's step cannot avoid, by watching PyTorch run it once."""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

LOOKUPS = {"embedding", "gather", "index", "index_select"}


@dataclass
class Work:
    calls: float  # of tensor functions; a backward pass or an optimizer's step is one
    flops: float  # of products, convolutions and attention; one in float64 counts as two
    traffic: int  # bytes of inputs and state read, plus bytes of state and results written
    working_set: int  # the same, with state that is both read and written counted once


def convolution(x, weight, y, transposed):
    return (x if transposed else y).numel() * weight[0].numel()


def attention(q, k, causal):
    """One of attention's products. It has two, and its gradient four."""
    return q.numel() * k.shape[-2] / (2 if causal else 1)


def multiply_adds(name, args, result):
    match name:
        case "mm" | "bmm" | "mv" | "dot":
            return result.numel() * args[0].shape[-1]
        case "addmm" | "baddbmm" | "addmv":
            return result.numel() * args[1].shape[-1]
        case "convolution":
            return convolution(args[0], args[1], result, transposed=args[6])
        case "convolution_backward":
            return convolution(args[1], args[2], args[0], transposed=args[7]) * sum(args[10][:2])
        case "_scaled_dot_product_flash_attention_for_cpu":
            return 2 * attention(args[0], args[1], causal=any(args[4:5]))
        case "_scaled_dot_product_flash_attention_for_cpu_backward":
            return 4 * attention(args[1], args[2], causal=args[7])
    return 0


def tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def storage(tensor):
    return StorageWeakRef(tensor.untyped_storage())


class Calls(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.count += function.__name__ != "__get__" and bool(tensors([args, result]))
        return result

    def before_optimizer(self, *details):
        self.outside = self.count

    def after_optimizer(self, *details):
        self.count = self.outside + 1


class Operations(TorchDispatchMode):
    """Sums the arithmetic, and the bytes touched of each storage that is older than the step."""

    def __init__(self):
        super().__init__()
        self.flops, self.created = 0, {}
        self.read, self.written = defaultdict(int), defaultdict(int)

    def touch(self, counts, tensor, size):
        if (key := storage(tensor)) not in self.created:
            counts[key] = min(counts[key] + size, tensor.untyped_storage().nbytes())

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        name, inputs = function.overloadpacket.__name__, tensors([args, kwargs])
        if count := multiply_adds(name.removesuffix("_"), args, result):
            self.flops += 2 * count * args[0].element_size() / 4
        known = set(map(storage, inputs))
        new = {storage(t): t.untyped_storage().nbytes() for t in tensors(result) if storage(t) not in known}
        self.created |= new
        changes = function._schema.is_mutable
        needs_only_the_shape = name.startswith("new_") or name.endswith("_like") or not (new or changes)
        for t in [] if needs_only_the_shape else inputs:
            self.touch(self.read, t, min(t.nbytes, result.nbytes) if name in LOOKUPS and t is args[0] else t.nbytes)
        for t in tensors(args[0]) if changes else []:
            self.touch(self.written, t, t.nbytes)
        return result


def count_work(workload):
    """The work of one of the step's `ops`, each of which is taken to need all of the step's inputs."""
    step, calls, operations = workload["build"](torch, "cpu"), Calls(), Operations()
    step()  # The optimizer's state exists from here on.
    with (
        # oneDNN would run a recurrent layer as one operation, hiding its products.
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        register_optimizer_step_pre_hook(calls.before_optimizer),
        register_optimizer_step_post_hook(calls.after_optimizer),
        operations,
        calls,
    ):
        result = step()
    kept = sum(size for key, size in operations.created.items() if not key.expired())
    del result  # Only now, so that it counts as kept.
    read, written = operations.read, operations.written
    traffic = sum(read.values()) + sum(written.values()) + kept
    working_set = sum((written | read).values()) + kept
    return Work(calls.count / workload["ops"], operations.flops / workload["ops"], traffic, working_set)
