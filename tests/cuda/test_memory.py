"""The pool, its statistics and its limit; pinned memory."""

import gc

import pytest

import dyngraph as dg

MIB = 1 << 20


@pytest.fixture(autouse=True)
def settled(cuda):
    gc.collect()
    dg.cuda.empty_cache()
    yield
    dg.cuda.set_memory_limit(None)


def take(size, device="cuda"):
    return dg.empty(size, dtype=dg.uint8, device=device)


def test_the_statistics_follow_the_tensors():
    before = dg.cuda.memory_allocated()
    dg.cuda.reset_peak_memory_stats()
    large, small = take(8 * MIB), take(1)
    view = large[5:]
    del large
    assert dg.cuda.memory_allocated() == before + 8 * MIB + 512 <= dg.cuda.memory_reserved()
    del view, small
    assert (dg.cuda.memory_allocated(), dg.cuda.max_memory_allocated()) == (before, before + 8 * MIB + 512)
    dg.cuda.reset_peak_memory_stats()
    assert dg.cuda.max_memory_allocated() == before


def test_each_device_has_its_own_statistics(two_devices):
    before = [dg.cuda.memory_allocated(index) for index in (0, 1)]
    kept = take(MIB, "cuda:1")
    assert [dg.cuda.memory_allocated(index) for index in (0, 1)] == [before[0], before[1] + kept.numel()]


def test_freed_memory_is_kept_until_the_cache_is_emptied():
    before = dg.cuda.memory_reserved()
    for _ in range(3):
        take(64 * MIB)
        assert dg.cuda.memory_reserved() == before + 64 * MIB
    dg.cuda.empty_cache()
    assert dg.cuda.memory_reserved() == before


def test_a_small_tensor_does_not_pin_a_large_block():
    before = dg.cuda.memory_reserved()
    take(64 * MIB)
    kept = take(MIB - 512)
    dg.cuda.empty_cache()
    assert dg.cuda.memory_reserved() <= before + kept.numel()


def test_a_pool_cannot_return_a_block_that_it_has_split(cupy):
    pool = cupy.cuda.MemoryPool()
    pool.malloc(8 * MIB)
    first, second = pool.malloc(4), pool.malloc(MIB)
    del second
    pool.free_all_blocks()
    assert (pool.used_bytes(), pool.total_bytes()) == (512, 8 * MIB)
    del first
    pool.free_all_blocks()
    assert pool.total_bytes() == 0


def test_the_limit_covers_small_and_large_blocks_together():
    dg.cuda.set_memory_limit(limit := dg.cuda.memory_reserved() + 3 * MIB)
    kept = [take(2 * MIB), take(MIB // 2), take(MIB // 2)]
    for size in (MIB // 2, MIB):
        with pytest.raises(dg.OutOfMemoryError):
            kept.append(take(size))
        assert dg.cuda.memory_reserved() <= limit


def test_training_leaks_nothing():
    model = dg.nn.Sequential(dg.nn.Conv2d(1, 2, 3), dg.nn.Flatten(), dg.nn.LayerNorm(8)).cuda()
    optimizer = dg.optim.Adam(model.parameters())
    held = []
    for _ in range(3):
        optimizer.zero_grad()
        model(dg.randn(3, 1, 4, 4, device="cuda")).sort().values.sum().backward()
        optimizer.step()
        held.append(dg.cuda.memory_allocated())
    assert held[0] == held[1] == held[2]


def test_the_limit_raises_with_the_sizes_and_can_be_lifted():
    limit = dg.cuda.memory_reserved() + 16 * MIB
    dg.cuda.set_memory_limit(limit)
    kept, held = take(12 * MIB), dg.cuda.memory_allocated()
    with pytest.raises(dg.OutOfMemoryError, match=f"cuda:0 .* {8 * MIB:,} bytes; tensors hold {held:,}.*{limit:,}"):
        take(8 * MIB)
    assert dg.cuda.memory_allocated() == held and kept[:2].fill_(1).tolist() == [1, 1]
    dg.cuda.set_memory_limit(None)
    take(8 * MIB)


@pytest.mark.parametrize("limit", [0, -1])
def test_a_limit_must_be_positive(limit):
    with pytest.raises(ValueError, match="set_memory_limit"):
        dg.cuda.set_memory_limit(limit)


def test_more_than_the_device_has_raises():
    total = dg.cuda.mem_get_info()[1]
    with pytest.raises(dg.OutOfMemoryError, match=f"of {total:,} are free"):
        take(2 * total)
    assert dg.ones(1, device="cuda").item() == 1


def test_small_blocks_are_reused_and_given_up_before_memory_runs_out(python):
    script = """
        import dyngraph as dg

        def take(size):
            return dg.empty(size, dtype=dg.uint8, device="cuda")

        assert take(100).data_ptr() == take(200).data_ptr()
        assert take(512).fill_(1).sum().item() == 512
        dg.cuda.empty_cache()
        dg.cuda.set_memory_limit(dg.cuda.memory_reserved() + 2**20)
        blocks = [take(2**14) for _ in range(64)]
        assert len({block.data_ptr() for block in blocks}) == 64
        del blocks
        print(dg.cuda.memory_reserved() >= 2**20, dg.cuda.memory_allocated(), take(2**20).numel())
    """
    assert python(script, DYNGRAPH_CUDA_NO_CACHING=0) == f"True 0 {MIB}"


def test_pinning_copies_once():
    x = dg.arange(6.0).reshape(2, 3).t()
    pinned = x.pin_memory()
    assert pinned.is_pinned() and pinned[1].is_pinned() and not x.is_pinned() and not pinned.is_cuda
    assert pinned.tolist() == x.tolist() and pinned.pin_memory() is pinned
    assert dg.empty(0).pin_memory().tolist() == []
    with pytest.raises(RuntimeError, match="only a CPU tensor"):
        x.cuda().pin_memory()


@pytest.mark.parametrize(("pin", "non_blocking"), [(False, False), (False, True), (True, False)])
def test_the_source_of_an_upload_may_change_right_after(pin, non_blocking):
    host = dg.ones(1000).pin_memory() if pin else dg.ones(1000)
    uploaded = host.to("cuda", non_blocking=non_blocking)
    host.zero_()
    assert uploaded.sum().item() == 1000


def test_pinned_memory_from_another_library_may_change_right_after_an_upload():
    host = dg.from_numpy(dg.ones(1000).pin_memory().numpy())
    uploaded = host.cuda()
    host.zero_()
    assert uploaded.sum().item() == 1000


def test_pinned_memory_outlives_the_copies_from_it():
    uploads = [dg.full((1000,), float(i)).pin_memory().to("cuda", non_blocking=True) for i in range(8)]
    assert [upload.sum().item() for upload in uploads] == [1000 * i for i in range(8)]


def test_a_download_to_pinned_memory_is_there_after_a_wait():
    host, values = dg.zeros(5).pin_memory(), dg.arange(5.0, device="cuda")
    assert host.copy_(values).tolist() == [0, 1, 2, 3, 4]
    host.copy_(values + 1, non_blocking=True)
    dg.cuda.synchronize()
    assert host.tolist() == [1, 2, 3, 4, 5]


def test_a_blocking_upload_is_done_when_it_returns():
    side = dg.cuda.Stream()
    uploaded = dg.ones(1000).cuda()
    with side:
        assert uploaded.sum().item() == 1000


def test_non_blocking_copies_do_not_wait(machine):
    host = dg.ones(1000).pin_memory()
    waits = machine.counts["waits"]
    dg.ones(1000).to("cuda", non_blocking=True)
    host.copy_(host.to("cuda", non_blocking=True) * 2, non_blocking=True)
    assert machine.counts["waits"] == waits
    dg.cuda.synchronize()
    assert host.sum().item() == 2000


def test_memory_and_products_keep_to_our_stream_whichever_is_cupys(cupy, monkeypatch):
    from dyngraph._core.cuda import driver

    def spy(function):
        return lambda *arguments: (streams.append(cupy.cuda.get_current_stream().ptr), function(*arguments))[1]

    streams = []
    monkeypatch.setattr(driver, "pool", spy(driver.pool))
    monkeypatch.setattr(driver, "gemm", spy(driver.gemm))
    other = cupy.cuda.Stream(non_blocking=True).use()
    try:
        x = dg.ones(2, MIB // 64, device="cuda")
        assert (x @ x.t()).tolist() == [[MIB // 64] * 2] * 2
        assert set(streams) == {0} and cupy.cuda.get_current_stream() is other
    finally:
        cupy.cuda.Stream.null.use()


def test_products_keep_to_the_shared_stream_when_cupy_has_one_for_each_thread(python):
    script = """
        import cupy
        import dyngraph as dg

        x = dg.ones(2, 2, device="cuda")
        print((x @ x).tolist(), cupy.cuda.get_current_stream() is cupy.cuda.Stream.ptds)
    """
    assert python(script, CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=1) == "[[2.0, 2.0], [2.0, 2.0]] True"


def test_the_cache_makes_room_for_a_module(cupy, monkeypatch):
    from dyngraph._core.cuda import driver

    def load(image):
        if dg.cuda.memory_reserved() > before:
            raise RuntimeError("CUDA_ERROR_OUT_OF_MEMORY")
        return 7

    before = dg.cuda.memory_reserved()
    take(before + MIB)
    monkeypatch.setattr(cupy.cuda.driver, "moduleLoadData", load)
    assert dg.cuda.memory_reserved() > before and driver.load_module(b"") == 7
