import pytest

from dyngraph.utils.data import DistributedSampler


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_parts_are_pytorchs(drop_last):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    for count in (0, 1, 2, 9, 10, 12):
        for rank in range(4):
            arguments = range(count), 4, rank, False, 0, drop_last
            ours, theirs = DistributedSampler(*arguments), torch.utils.data.DistributedSampler(*arguments)
            assert (list(ours), len(ours)) == (list(theirs), len(theirs))


def order(ranks, seed=0, epoch=0):
    samplers = [DistributedSampler(range(24), ranks, rank, seed=seed) for rank in range(ranks)]
    for sampler in samplers:
        sampler.set_epoch(epoch)
    return [index for step in zip(*samplers, strict=True) for index in step]


def test_the_ranks_share_one_order_whatever_their_number():
    assert order(1) == order(2) == order(3) != sorted(order(3)) == list(range(24))
    assert order(2, epoch=1) != order(2) != order(2, seed=5)


@pytest.mark.parametrize(("options", "message"), [((2, 2), "from 0 to 1"), ((0, 0), "positive"), ((), "init_process")])
def test_a_rank_that_cannot_be_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        DistributedSampler(range(4), *options)
