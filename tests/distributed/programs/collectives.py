"""Each collective against its definition, with any number of ranks."""

import functools
import operator
from unittest import mock

import numpy as np
from harness import raises, raw

import dyngraph as dg
from dyngraph import distributed as dist
from dyngraph.distributed import ReduceOp, algorithms, mpi

INTEGERS = [dg.bool, dg.uint8, dg.int8, dg.int16, dg.int32, dg.int64]
FLOATS = [dg.float16, dg.bfloat16, dg.float32, dg.float64]
FORMULAS = {
    ReduceOp.SUM: operator.add,
    ReduceOp.PRODUCT: operator.mul,
    ReduceOp.MIN: dg.minimum,
    ReduceOp.MAX: dg.maximum,
    ReduceOp.BAND: operator.and_,
    ReduceOp.BOR: operator.or_,
    ReduceOp.BXOR: operator.xor,
}


def values(rank, *shape, dtype=dg.float32):
    """Floats have many magnitudes, so that the order of a sum shows. Integers overflow."""
    rng = np.random.default_rng(rank)
    if dtype in FLOATS:
        return dg.tensor(rng.standard_normal(shape) * 4.0 ** rng.integers(-3, 3, shape)).to(dtype)
    return dg.tensor(rng.integers(0, 2, shape) if dtype is dg.bool else rng.integers(-(2**62), 2**62, shape)).to(dtype)


def total(size, *shape):
    return functools.reduce(operator.add, [values(rank, *shape) for rank in range(size)])


def check_every_reduction_of_every_dtype_is_taken_in_rank_order(rank, size):
    for dtype in INTEGERS + FLOATS:
        parts = [values(each, 37, dtype=dtype) for each in range(size)]
        wide = [part.float() for part in parts] if dtype in FLOATS[:2] else parts
        expected = {op: functools.reduce(FORMULAS[op], wide) for op in list(FORMULAS)[: 4 if dtype in FLOATS else 7]}
        if dtype in FLOATS:
            expected[ReduceOp.AVG] = expected[ReduceOp.SUM] / size
        for op, result in expected.items():
            for small in (0, algorithms.SMALL):
                with mock.patch.object(algorithms, "SMALL", small):
                    x = parts[rank].clone()
                    assert dist.all_reduce(x, op) is None
                    assert raw(x) == raw(result.to(dtype)), (dtype, op)


def check_complex_tensors_are_summed_and_averaged(rank, size):
    for op, expected in (ReduceOp.SUM, size), (ReduceOp.AVG, 1):
        z = dg.tensor([2 + rank * 2j], dtype=dg.complex128)
        dist.all_reduce(z, op)
        assert z.item() == expected * (2 + (size - 1) * 1j)


def check_every_dtype_is_moved_exactly(rank, size):
    for dtype in INTEGERS + FLOATS:
        x = values(rank, 2, 3, dtype=dtype)
        gathered = [dg.empty_like(x) for _ in range(size)]
        dist.all_gather(gathered, x)
        assert [*map(raw, gathered)] == [raw(values(each, 2, 3, dtype=dtype)) for each in range(size)]
        dist.broadcast(x, size - 1)
        assert raw(x) == raw(gathered[-1])


def check_any_shape_works_in_any_number_of_segments_and_messages(rank, size):
    with mock.patch.multiple(algorithms, SMALL=0, SEGMENT=400), mock.patch.object(mpi, "MAX_MESSAGE", 70):
        for shape in [(), (0,), (3, 0), (1,), (2,), (7, 43)]:
            x = values(rank, *shape)
            dist.all_reduce(x)
            assert raw(x) == raw(total(size, *shape))
            for root in range(size):
                x = values(rank, *shape)
                dist.reduce(x, root)
                assert raw(x) == raw(total(size, *shape) if rank == root else values(rank, *shape))
                x = values(rank, *shape)
                dist.broadcast(x, root)
                assert raw(x) == raw(values(root, *shape))


def check_strided_tensors_are_written_in_place_and_their_gaps_kept(rank, size):
    x, expected = values(rank, 4, 6), values(rank, 4, 6)
    expected[:, ::2] = total(size, 4, 6)[:, ::2]
    dist.all_reduce(x[:, ::2].t())
    assert raw(x) == raw(expected)
    columns = dg.zeros(5, size)
    dist.all_gather(list(columns.unbind(1)), dg.tensor(float(rank)).expand(5))
    assert columns.tolist() == [list(range(size))] * 5


def check_a_write_is_unrecorded_but_noticed(rank, size):
    weight = dg.nn.Parameter(values(rank, 3))
    square = (weight * weight).sum()
    dist.all_reduce(weight)
    assert weight.is_leaf and raw(weight) == raw(total(size, 3))
    with raises(RuntimeError, "changed"):
        square.backward()


def check_gathers_and_scatters(rank, size):
    uneven = [dg.empty(each, 2) for each in range(size)]
    dist.all_gather(uneven, values(rank, rank, 2))
    assert [*map(raw, uneven)] == [raw(values(each, each, 2)) for each in range(size)]
    whole = dg.zeros(size, 4)
    whole[rank] = values(rank, 4)
    dist.all_gather_into_tensor(whole, whole[rank])
    assert raw(whole) == raw(dg.stack([values(each, 4) for each in range(size)]))
    last = size - 1
    rows = [dg.empty(4) for _ in range(size)] if rank == last else None
    dist.gather(values(rank, 4), rows, dst=last)
    assert rank != last or raw(dg.stack(rows)) == raw(whole)
    row = dg.empty(4)
    dist.scatter(row, rows, group_src=last)
    assert raw(row) == raw(values(rank, 4))


def check_reduce_scatter_leaves_its_inputs(rank, size):
    source, result = values(rank, size, 5), dg.empty(5)
    dist.reduce_scatter(result, list(source))
    assert raw(result) == raw(total(size, size, 5)[rank]) and raw(source) == raw(values(rank, size, 5))
    dist.reduce_scatter_tensor(source[rank], source, ReduceOp.AVG)
    assert raw(source[rank]) == raw(result / size)


def check_all_to_all(rank, size):
    x = dg.arange(size) + 10 * rank
    dist.all_to_all_single(x, x)
    assert x.tolist() == [10 * each + rank for each in range(size)]
    received = dg.empty(size * rank, 2)
    source = dg.cat([dg.full((each, 2), float(rank)) for each in range(size)])
    dist.all_to_all_single(received, source, [rank] * size, list(range(size)))
    assert received[:, 0].tolist() == [each for each in range(size) for _ in range(rank)]


def check_objects(rank, size):
    own, found = {"rank": rank, "text": "é" * 40_000 * rank}, [None] * size
    dist.all_gather_object(found, own)
    assert [(each["rank"], len(each["text"])) for each in found] == [(each, 40_000 * each) for each in range(size)]
    items = [own, dg.full((2,), rank)]
    dist.broadcast_object_list(items, src=size - 1)
    assert items[0] == found[-1] and items[1].tolist() == [size - 1] * 2
    gathered = [None] * size if rank == size - 1 else None
    dist.gather_object(own, gathered, dst=size - 1)
    assert gathered in (None, found)
    back = [None]
    dist.scatter_object_list(back, gathered, src=size - 1)
    assert back == [own]


def check_async_operations_keep_their_order_however_they_are_awaited(rank, size):
    x, y = values(rank, 30_000), dg.empty(size, 30_000)
    works = [
        dist.all_reduce(x, async_op=True),
        dist.all_gather_into_tensor(y, x, async_op=True),
        dist.barrier(async_op=True),
    ]
    assert all(work.wait() for work in (works if rank else works[::-1]))
    assert works[0].is_completed() and works[0].result()[0] is x
    assert raw(y) == raw(total(size, 30_000)) * size


def check_bad_arguments_are_refused_before_anything_is_sent(rank, size):
    x = dg.ones(2)
    for kind, pattern, call in [
        (TypeError, "all_reduce: .*[Tt]ensor", lambda: dist.all_reduce([x])),
        (TypeError, "op must be a ReduceOp", lambda: dist.all_reduce(x, "sum")),
        (TypeError, "group must be", lambda: dist.all_reduce(x, group=[0])),
        (RuntimeError, "AVG is not defined for int64", lambda: dist.all_reduce(x.long(), ReduceOp.AVG)),
        (RuntimeError, "BOR is not defined for float32", lambda: dist.all_reduce(x, ReduceOp.BOR)),
        (RuntimeError, "MAX is not defined for complex64", lambda: dist.all_reduce(x * 1j, ReduceOp.MAX)),
        (ValueError, "src=7 is not in the group", lambda: dist.broadcast(x, 7)),
        (ValueError, "either src or group_src", lambda: dist.broadcast(x)),
        (ValueError, "a tensor for each of", lambda: dist.all_gather([x] * 9, x)),
        (ValueError, "one dtype", lambda: dist.all_gather([x.double()] * size, x)),
        (ValueError, r"has shape \(1,\)", lambda: dist.reduce_scatter(x, [x[:1]] * size)),
        (ValueError, r"\(9,\) is not", lambda: dist.all_gather_into_tensor(dg.ones(9), x)),
        (ValueError, "must be given on rank", lambda: dist.gather(x, None, rank)),
        (ValueError, "must have", lambda: dist.all_gather_object([], 1)),
        (ValueError, "with itself", lambda: dist.send(x, rank)),
        (ValueError, "distinct ranks", lambda: dist.new_group([0, 0])),
        (ValueError, "exists already", dist.init_process_group),
        (RuntimeError, "read-only", lambda: dist.all_reduce(dg.from_numpy(np.frombuffer(bytes(8))))),
    ]:
        with raises(kind, pattern):
            call()
    dist.barrier()
