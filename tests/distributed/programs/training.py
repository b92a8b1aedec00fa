"""DistributedDataParallel, SyncBatchNorm and checkpoints, against one process that has the whole batch."""

import copy
import io
import random
import time
from pathlib import Path
from unittest import mock

import numpy as np
from harness import assert_same_everywhere, everyones, raises, raw

import dyngraph as dg
from dyngraph import distributed as dist
from dyngraph import nn
from dyngraph.distributed import buckets, nccl, reducer
from dyngraph.nn.parallel import DistributedDataParallel as DDP
from dyngraph.utils.checkpoint import checkpoint
from dyngraph.utils.data import DataLoader, DistributedSampler


def normal(seed, *shape):
    return dg.tensor(np.random.default_rng(seed).standard_normal(shape))


def mlp(seed=0):
    dg.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2)).double()


def grads(model):
    return [parameter.grad for parameter in model.parameters()]


def assert_close(found, expected, tolerance=1e-10):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours is theirs is None or dg.allclose(ours, theirs, tolerance, tolerance), (ours, theirs)


def assert_averages(model, loss, size, **options):
    """After `loss(model, rank).backward()`, all have the gradient of the mean of the ranks' losses."""
    alone, parallel = copy.deepcopy(model), DDP(model, **options)
    for _ in range(2):
        model.zero_grad()
        loss(parallel, dist.get_rank()).backward()
    (sum(loss(alone, rank) for rank in range(size)) / size).backward()
    assert_close(grads(model), grads(alone))
    assert_same_everywhere(grads(model))


def check_training_matches_one_process_and_all_ranks_hold_the_same_bytes(rank, size):
    def network(seed):
        dg.manual_seed(seed)
        return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(36, 3))

    def train(model, rows):
        optimizer = dg.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
        for step in range(4):
            optimizer.zero_grad(set_to_none=step < 2)
            model(normal(step, 12, 1, 5, 5).float()[rows]).square().mean().backward()
            optimizer.step()
        return list(model.state_dict().values())

    expected, results = train(network(0), slice(None)), []
    for options in [{}, {"bucket_cap_mb": 0}, {"bucket_cap_mb": 1e-4, "gradient_as_bucket_view": True}]:
        model = DDP(nn.SyncBatchNorm.convert_sync_batchnorm(network(rank)), **options)
        found = train(model, slice(rank, None, size))
        assert_close(found, expected, 1e-5)
        assert_same_everywhere(found)
        results.append([*map(raw, found)])
    assert results[0] == results[1] == results[2], "the bits depend on the buckets"


def check_buckets_start_while_backward_is_running(rank, size):
    model, started = DDP(mlp(), bucket_cap_mb=0), []
    x = normal(rank, 3, 4).requires_grad_()
    early = x * 1
    with mock.patch.object(buckets, "average", wraps=buckets.average) as average:
        early.register_hook(lambda grad: started.append(average.call_count))
        model(early).sum().backward()
    assert started == [6]


def check_buckets_travel_by_nccl_on_a_stream_of_their_own(rank, size):
    model, streams = DDP(mlp(), bucket_cap_mb=0), set()

    def exchange(*arguments, real=nccl.Communicator.exchange):
        streams.add(dg.cuda.current_stream())
        real(*arguments)

    with mock.patch.object(nccl.Communicator, "exchange", exchange):
        model(x := normal(rank, 3, 4)).sum().backward()
    if x.is_cuda and "nccl" in dist.get_backend():
        assert len(streams) == 1 and dg.cuda.current_stream() not in streams
    else:
        assert not streams


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        dg.manual_seed(0)
        self.experts = nn.ModuleList(nn.Linear(4, 4).double() for _ in range(5))

    def forward(self, x, route):
        for index in route:
            x = self.experts[index](x).tanh()
        return {"result": [x]}


def check_ranks_may_use_different_parameters_in_different_orders_or_none(rank, size):
    for routes in [[(0, 1), (2, 1, 0, 2), (3,)], [(1,), (), (1, 0)]]:
        for cap in (0, 25):

            def loss(model, rank, routes=routes):
                return model(normal(rank, 3, 4).requires_grad_() * 1, routes[rank])["result"][0].sum()

            model = Experts()
            assert_averages(model, loss, size, bucket_cap_mb=cap)
            assert model.experts[4].weight.grad is None


def check_a_rank_may_return_its_input_as_it_is(rank, size):
    def loss(model, rank):
        return model(normal(rank, 3, 4).requires_grad_(), range(rank))["result"][0].sum()

    assert_averages(Experts(), loss, size)


def check_a_bucket_is_averaged_before_a_long_backward_ends(rank, size):
    def linger(grad):
        time.sleep(0.01)
        seen.append(bool(model._reducer._works and model._reducer._works[0]._done))
        # Ranks keep pace by files, since a collective would move the buckets on.
        Path(f"layer-{len(seen)}-{rank}").touch()
        while not all(Path(f"layer-{len(seen)}-{each}").exists() for each in range(size)):
            time.sleep(0.001)

    def watch(module, inputs, output):
        output.register_hook(linger)

    # The unused parameter holds the second bucket back, whose start would move the first on.
    layers, seen = nn.Sequential(*(nn.Linear(4, 4) for _ in range(15))).double(), []
    layers[-1].register_parameter("unused", nn.Parameter(normal(0, 4)))
    layers.append(nn.Linear(4, 4, bias=False).double())
    for layer in layers:
        layer.register_forward_hook(watch)
    model = DDP(layers, bucket_cap_mb=0)
    model(normal(rank, 3, 4)).sum().backward()
    assert seen[-1]


def check_each_backward_through_an_object_that_holds_the_output_is_averaged(rank, size):
    class Policy(nn.Sequential):
        def forward(self, x):
            return dg.distributions.Independent(dg.distributions.Normal(super().forward(x), 1.0), 1)

    model = DDP(Policy(mlp()))
    for policy in [model(normal(rank + each, 3, 4)) for each in (0, 5)]:
        policy.mean.square().sum().backward()
        assert_same_everywhere(grads(model))


def check_buckets_may_be_moved_on_by_a_thread_as_between_hosts(rank, size):
    with mock.patch.object(reducer, "spans_hosts", lambda: True):
        assert_averages(mlp(), lambda model, rank: model(normal(rank, 3, 4)).square().sum(), size, bucket_cap_mb=0)


def check_a_gradient_that_comes_after_its_bucket_has_left_is_an_error(rank, size):
    model, x = DDP(mlp(), bucket_cap_mb=0), normal(rank, 3, 4).requires_grad_()
    early, inner = x * 1, model.module[4].bias.sum()
    early.register_hook(lambda grad: inner.backward())
    with raises(RuntimeError, "4.bias got a second gradient"):
        model(early).sum().backward()


def check_no_sync_adds_up_locally_until_the_next_backward(rank, size):
    model, alone = DDP(Experts()), Experts()
    with model.no_sync():
        for _ in range(rank + 1):
            model(normal(rank, 3, 4), [rank])["result"][0].sum().backward()
    assert [each.weight.grad is not None for each in model.module.experts] == [each == rank for each in range(5)]
    held = model.module.experts[rank].weight.grad
    model(normal(rank, 3, 4), [3])["result"][0].sum().backward()
    for each in range(size):
        for index in [each] * (each + 1) + [3]:
            (alone(normal(each, 3, 4), [index])["result"][0].sum() / size).backward()
    assert_close(grads(model), grads(alone))
    assert model.module.experts[rank].weight.grad is held


def check_a_gradient_that_was_kept_is_not_overwritten(rank, size):
    model = DDP(mlp())
    model(normal(rank, 3, 4)).sum().backward()
    kept, before = grads(model), [*map(raw, grads(model))]
    model.zero_grad()
    model(normal(9, 3, 4)).sum().backward()
    assert [*map(raw, kept)] == before


def check_penalties_checkpoints_and_repeated_calls(rank, size):
    def penalty(model, rank):
        x = normal(rank, 3, 4).requires_grad_()
        (slope,) = dg.autograd.grad(model(x).sum(), x, create_graph=True)
        return slope.square().sum()

    def repeated(model, rank):
        return sum(model(normal(each, 3, 4)).sum() for each in range(rank + 1)) + next(model.parameters()).sum()

    for loss in (penalty, repeated, lambda model, rank: checkpoint(model, normal(rank, 3, 4)).sum()):
        assert_averages(mlp(), loss, size, bucket_cap_mb=0)


def check_a_retained_graph_is_averaged_each_time(rank, size):
    model = DDP(mlp())
    loss = model(normal(rank, 3, 4)).sum()
    loss.backward(retain_graph=True)
    once = [2 * grad for grad in grads(model)]
    loss.backward()
    assert_close(grads(model), once)


def check_two_models_that_share_a_layer_may_run_in_either_order(rank, size):
    def build():
        first, second = mlp(0), mlp(1)
        second[0] = first[0]
        return nn.ModuleList([first, second])

    def loss(models, rank):
        return sum(model(normal(rank, 3, 4)).square().sum() for model in (models if rank else models[::-1]))

    pair, alone = build(), build()
    parallel = [DDP(model, bucket_cap_mb=0) for model in pair]
    for _ in range(2):
        pair.zero_grad(set_to_none=False)
        loss(parallel, rank).backward()
    (sum(loss(list(alone), each) for each in range(size)) / size).backward()
    assert_close(grads(pair), grads(alone))


def check_parameters_may_be_thawed_replaced_and_cast(rank, size):
    inner = mlp()
    inner[0].requires_grad_(False)
    model = DDP(inner)
    model(normal(rank, 3, 4)).sum().backward()
    assert inner[0].weight.grad is None
    inner[0].requires_grad_(True)
    inner[4] = mlp(1)[4]
    model.float()(normal(rank, 3, 4).float()).sum().backward()
    assert all(grad.dtype is dg.float32 for grad in grads(model))
    assert_same_everywhere(grads(model))


def check_buffers_are_rank_zeros_after_each_backward(rank, size):
    def network():
        model = nn.BatchNorm1d(4).double()
        model.register_buffer("mask", dg.full((1, 2), rank == 0).expand(3, 2))
        return model

    shared, apart, alone = DDP(network()), DDP(network(), broadcast_buffers=False), network()
    for model in (shared, apart, alone):
        model(normal(rank, 5, 4)).sum().backward()
    assert raw(shared.module.running_mean) == everyones(raw(alone.running_mean))[0] and shared.module.mask.all()
    assert raw(apart.module.running_mean) == raw(alone.running_mean)


def check_one_rank_alone_may_evaluate_or_take_a_local_gradient(rank, size):
    model, x = DDP(mlp()), normal(rank, 3, 4).requires_grad_()
    if rank == 0:
        dg.autograd.grad(model(x).sum(), [x, *model.parameters()])
    model(x).sum().backward()
    model.module(x).sum().backward()
    assert len(set(everyones(raw(grads(model)[0])))) == size


def check_training_goes_on_after_a_backward_that_raised(rank, size):
    model, x = DDP(mlp(), bucket_cap_mb=0), normal(rank, 3, 4).requires_grad_()
    early = x * 1
    early.register_hook(lambda grad: 1 / 0)
    with raises(ZeroDivisionError, ""):
        model(early).sum().backward()
    model.zero_grad()
    model(x).sum().backward()
    assert_same_everywhere(grads(model))


def check_a_copy_of_the_wrapper_trains(rank, size):
    model, file = DDP(mlp()), io.BytesIO()
    dg.save(model, file)
    for twin in (copy.deepcopy(model), dg.load(io.BytesIO(file.getvalue()), weights_only=False)):
        twin(normal(rank, 3, 4)).sum().backward()
        assert_same_everywhere(grads(twin))
    assert grads(model) == [None] * 6 and next(iter(model.state_dict())) == "module.0.weight"


def check_one_rank_alone_may_run_a_frozen_copy(rank, size):
    twin = copy.deepcopy(DDP(mlp())).requires_grad_(False)
    if rank == 0:
        twin(normal(0, 3, 4))
    dist.barrier()


def check_a_buffer_that_is_added_later_is_shared_too(rank, size):
    model = DDP(mlp())
    model(normal(rank, 3, 4)).sum().backward()
    model.module[1].register_buffer("late", dg.tensor(rank))
    model(normal(rank, 3, 4)).sum().backward()
    assert model.module[1].late == 0


def check_models_that_differ_are_an_error_on_every_rank(rank, size):
    odd = rank == size - 1
    with raises(RuntimeError, rf"rank 0 has weight, .* \(3, 2\).*; rank {size - 1} has weight, .* \(2, 3\)"):
        DDP(nn.Linear(3, 2) if odd else nn.Linear(2, 3))
    with raises(RuntimeError, f"rank 0 has nothing more; rank {size - 1} has bias"):
        DDP(nn.Linear(2, 2, bias=odd))
    with raises(RuntimeError, "the models differ"):
        DDP(nn.Linear(2, 2).requires_grad_(not odd))


class Named(nn.ModuleDict):
    def forward(self, x, route):
        for name in route:
            x = self[name](x)
        return x


def check_layers_in_another_order_are_an_error_on_every_rank(rank, size):
    names = "ba" if rank == size - 1 else "ab"
    with raises(dist.DistError, f"differ in order: rank 0 has a.weight, .* rank {size - 1} has b.weight"):
        DDP(Named({name: nn.Linear(2, 2) for name in names}))
    with raises(dist.DistError, "differ in order: rank 0 has 1, a Tanh"):
        DDP(nn.Sequential(nn.Linear(2, 2), *({"a": nn.Tanh(), "b": nn.ReLU()}[name] for name in names)))
    model = nn.Linear(2, 2)
    for name in names:
        model.register_buffer(name, dg.zeros(2))
    with raises(dist.DistError, "differ in order: rank 0 has a, "):
        DDP(model)
    DDP(model, broadcast_buffers=False)
    DDP(Named({f"rank{rank}": nn.Linear(2, 2)}))


def check_layers_that_are_added_or_thawed_in_another_order_are_an_error(rank, size):
    names = "ba" if rank == size - 1 else "ab"
    grown, thawed = Named({"first": mlp()}), Named({"first": mlp(), "a": nn.Linear(2, 2), "b": nn.Linear(2, 2)})
    thawed.double().requires_grad_(False)["first"].requires_grad_()
    models = DDP(grown), DDP(thawed)
    grown.update({name: nn.Linear(2, 2).double() for name in names})
    thawed[names[0]].requires_grad_()
    for model in models:
        with raises(dist.DistError, "the models differ.*rank 0 has a.weight"):
            model(normal(rank, 3, 4), ["first", "a", "b"]).sum().backward()


def check_sync_batch_norms_that_run_in_another_order_are_an_error(rank, size):
    names, x = "ba" if rank == size - 1 else "ab", normal(rank, 3, 4).float()
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(Named({name: nn.BatchNorm1d(4) for name in names}))
    for model in (converted, DDP(Named({name: nn.SyncBatchNorm(4) for name in "ab"}))):
        with raises(dist.DistError, "called SyncBatchNorm.layer 'a'.*called SyncBatchNorm.layer 'b'"):
            model(x, names)
        model(x, "ab").sum().backward()


def check_a_step_begins_with_the_buffers_that_rank_zero_wrote(rank, size):
    class Scaled(nn.Linear):
        def forward(self, x):
            return super().forward(x) * self.scale

    inner = Scaled(1, 1)
    inner.register_buffer("scale", dg.ones(()))
    model = DDP(inner)
    for step in (2, 3):
        inner.scale.fill_(step + rank)
        model.zero_grad()
        sum(model(dg.ones(1)) for _ in range(rank + 1)).backward()
        assert inner.bias.grad.item() == step * (size + 1) / 2
    if rank == 1:
        with dg.no_grad():
            model(dg.ones(1))
        model.eval()(dg.ones(1))
    dist.barrier()


def check_a_rank_with_a_batch_too_many_is_an_error(rank, size):
    group = dist.new_group()
    model = DDP(mlp(), process_group=group)
    with raises(dist.DistError, r"rank 0 called DistributedDataParallel\(backward 1.*called barrier"):
        dist.barrier(group) if rank else model(normal(rank, 3, 4)).sum().backward()


def check_sync_batch_norm_has_the_whole_batchs_values_and_two_derivatives(rank, size):
    def derivatives(layer, x, weights):
        x = x.clone().requires_grad_()
        y = layer(x)
        (first,) = dg.autograd.grad((y * y * weights).sum(), x, create_graph=True)
        return y, first, dg.autograd.grad((first * first).sum(), x)[0]

    for counts, rest, options in [
        ([2, 5, 1], (3, 2), {}),
        ([0, 4, 1], (), {"momentum": None}),
        ([1, 1, 1], (), {"affine": False, "track_running_stats": False}),
    ]:
        rows = slice(sum(counts[:rank]), sum(counts[: rank + 1]))
        x, weights = (normal(seed, sum(counts[:size]), 3, *rest) for seed in (0, 1))
        shared = nn.SyncBatchNorm(3, **options).double()
        alone = (nn.BatchNorm2d if rest else nn.BatchNorm1d)(3, **options).double()
        expected = derivatives(alone, x + 1e4, weights)
        assert_close(derivatives(shared, x[rows] + 1e4, weights[rows]), [each[rows] for each in expected], 1e-7)
        assert_close(shared.buffers(), alone.buffers())
        assert_same_everywhere(shared.buffers())
    with raises(ValueError, "more than 1 value"):
        nn.SyncBatchNorm(3)(dg.ones(int(rank == 0), 3))


def check_a_checkpoint_holds_each_ranks_generators_and_loader(rank, size):
    def draws():
        return dg.rand(2).tolist(), random.random(), np.random.rand(), dg.rand(1, generator=own["generator"]).item()

    def parts():
        sampler = DistributedSampler(range(30), seed=3)
        return {"loader": DataLoader(range(30), 2, sampler=sampler), "generator": dg.Generator().manual_seed(rank)}

    dg.manual_seed(rank)
    own = parts()
    own["loader"].sampler.set_epoch(4)
    batches = iter(own["loader"])
    next(batches), draws()
    dist.save_checkpoint({"step": rank + 7}, "run.ckpt", own)
    expected = [batch.tolist() for batch in batches], draws()
    own = parts()
    assert dist.load_checkpoint("run.ckpt" if rank == 0 else "on another host", own) == {"step": 7}
    assert ([batch.tolist() for batch in own["loader"]], draws()) == expected
    assert dg.load("run.ckpt")["step"] == 7


def check_a_checkpoints_errors_reach_every_rank(rank, size):
    with raises(FileNotFoundError, "nowhere"):
        dist.save_checkpoint({}, Path("nowhere", "run.ckpt"))
    with raises(FileNotFoundError, "absent"):
        dist.load_checkpoint("absent")
    with raises(RuntimeError, r"has no \['other'\]"):
        dist.load_checkpoint("run.ckpt", {"other": dg.Generator()})


def check_one_ranks_overflow_is_left_out_of_the_statistics_of_all(rank, size):
    norm, x = nn.SyncBatchNorm(2).double(), normal(rank, 3, 2)
    norm(x * (float("inf") if rank == 0 else 1))
    assert [each.tolist() for each in norm.buffers()] == [[0, 0], [1, 1], 0]
