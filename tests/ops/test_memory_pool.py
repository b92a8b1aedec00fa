"""What the CPU's pool keeps."""

import gc

import pytest

import dyngraph as dg
from dyngraph._core.cpu.memory import cpu_memory_stats

GIB = 1 << 30


@pytest.fixture(autouse=True)
def no_collection():
    gc.collect()
    gc.disable()
    yield
    gc.enable()
    gc.collect()


def idle_bytes_after(*sizes):
    """The tensors are never written, so they take addresses but no memory."""
    tensors = [dg.empty(size, dtype=dg.uint8) for size in sizes]
    tensors.clear()
    return cpu_memory_stats()["cached"]


def test_memory_above_the_limit_is_kept_once_it_is_wanted_again_and_until_a_collection():
    sizes = [GIB * 11 // 16] * 3
    assert idle_bytes_after(*sizes) <= GIB
    idle_bytes_after(*sizes)
    assert idle_bytes_after(*sizes) >= sum(sizes)
    gc.collect()
    assert cpu_memory_stats()["cached"] <= GIB


def test_widely_padded_small_images_are_not_stacked():
    x, weight = dg.ones(16, 256, 4, 4), dg.ones(16, 256, 3, 3)
    before = sum(cpu_memory_stats().values())
    assert dg.nn.functional.conv2d(x, weight, padding=36, dilation=36).eq(256).all()
    one_padded_image = 256 * 76 * 76 * 4
    assert sum(cpu_memory_stats().values()) - before < 2 * one_padded_image * min(dg.get_num_threads(), 16)
