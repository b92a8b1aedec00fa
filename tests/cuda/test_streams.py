"""Streams. Those tests that take `machine` leave a wait out, and show that the emulator notices."""

import threading

import pytest

import dyngraph as dg
from dyngraph import cuda
from dyngraph.distributed.work import Work

pytestmark = pytest.mark.usefixtures("cuda")


def full(value, size=100):
    return dg.full((size,), float(value), device="cuda")


def is_caught(program, expected):
    """A wrong result, or a fault for memory that is not there."""
    try:
        return program() != expected
    except RuntimeError as error:
        return "illegal address" in str(error)
    finally:
        cuda.synchronize()


def read_after_write(waits):
    x, side = full(1), cuda.Stream()
    cuda.synchronize()
    with cuda.stream(side):
        x.add_(1)
    if waits:
        cuda.current_stream().wait_stream(side)
    return x.sum().item()


def write_after_read(waits):
    x, side = full(1), cuda.Stream()
    cuda.synchronize()
    with side:
        total = x.sum()
    if waits:
        side.record_event().wait()
    x.zero_()
    with side:
        return total.item()


def free_while_in_use(records):
    x, side = full(1), cuda.Stream()
    cuda.synchronize()
    with side:
        total = x.sum()
    if records:
        x.record_stream(side)
    del x
    full(7)
    with side:
        return total.item()


def multiply_too_early(waits):
    x, side = full(1).view(10, 10), cuda.Stream()
    cuda.synchronize()
    x.mul_(2)
    if waits:
        side.wait_stream(cuda.default_stream())
    with side:
        return dg.nn.functional.linear(x, x @ x, x[0])[0, 0].item()


PROGRAMS = [(read_after_write, 200), (write_after_read, 100), (free_while_in_use, 100), (multiply_too_early, 802)]


@pytest.mark.parametrize(("program", "expected"), PROGRAMS)
def test_a_wait_orders_two_streams(program, expected):
    assert program(True) == expected


@pytest.mark.parametrize(("program", "expected"), PROGRAMS)
def test_the_emulator_catches_a_missing_wait(machine, program, expected):
    assert is_caught(lambda: program(False), expected)


def test_one_stream_waits_for_another_without_the_host(machine):
    side = cuda.Stream()
    waits = machine.counts["waits"]
    side.wait_stream(cuda.current_stream())
    with side:
        full(1).record_stream(cuda.default_stream())
    full(2)
    assert machine.counts["waits"] == waits


def test_the_current_stream_belongs_to_a_block_and_a_thread(cupy):
    first, second, seen = cuda.Stream(), cuda.Stream(priority=-1), []
    with cuda.stream(first), cuda.stream(None):
        with pytest.raises(KeyError), second:
            assert cuda.current_stream() == second and cuda.current_stream().priority == -1
            assert cupy.cuda.get_current_stream().ptr == second.cuda_stream
            raise KeyError
        thread = threading.Thread(target=lambda: seen.append(cuda.current_stream()))
        thread.start()
        thread.join()
        assert cuda.current_stream() == first != second
    assert seen == [cuda.default_stream()] == [cuda.current_stream()] and len({first, second, *seen}) == 3
    cuda.set_stream(first)
    assert cuda.current_stream() == first
    cuda.set_stream(cuda.default_stream())
    assert cupy.cuda.get_current_stream().ptr == cuda.current_stream().cuda_stream == 0


def test_two_threads_may_be_inside_one_stream():
    side, entered, left = cuda.Stream(), threading.Event(), threading.Event()

    def stay():
        with side:
            entered.set()
            left.wait()

    thread = threading.Thread(target=stay)
    with side:
        thread.start()
        entered.wait()
    left.set()
    thread.join()
    assert cuda.current_stream() == cuda.default_stream()


@pytest.mark.parametrize("order", [1, -1])
def test_the_stream_that_waits_for_a_collective_sees_its_results(order):
    def steps():
        x.fill_(2)
        yield from ()

    x, (starter, waiter) = full(1), (cuda.Stream(), cuda.default_stream())[::order]
    cuda.synchronize()
    with starter:
        work = Work("all_reduce", steps(), 60)
    with waiter:
        work.wait()
        assert x[0].item() == 2


def test_transforms_on_two_streams_do_not_overlap():
    """They share the scratch memory of CuPy's plan."""
    x, side = full(1, 8), cuda.Stream()
    cuda.synchronize()
    with side:
        first = dg.fft.fft(x.cfloat())
    dg.fft.fft(x.cfloat())
    assert first[0].item() == 8


def test_streams_are_given_out_in_turn():
    assert len({cuda.Stream() for _ in range(100)}) == 32


def test_a_stream_brings_its_device_and_copies_keep_in_order_across_both(two_devices):
    near, far = cuda.Stream(0), cuda.Stream(1)
    with near:
        x = full(1).add_(1)
        with far:
            assert cuda.current_device() == 1 and cuda.current_stream(0) == near
            y = x.to("cuda:1")
            x.zero_()
            assert y.sum().item() == 200
        assert cuda.current_device() == 0 and cuda.current_stream(1) == cuda.default_stream(1)
    with pytest.raises(RuntimeError, match="cuda:0, and the stream on cuda:1"):
        x.record_stream(far)


def test_a_stream_can_be_polled_timed_and_waited_for():
    side, start, end = cuda.Stream(), cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    start.record(side)
    with side:
        x = full(3)
    assert side.record_event(end) is end
    assert any(side.query() for _ in range(10**7)) and end.query() and start.elapsed_time(end) >= 0
    with side:
        x.add_(1)
    side.synchronize()
    assert x[0].item() == 4


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: cuda.stream(0),
        lambda: cuda.set_stream("cuda"),
        lambda: cuda.Stream().wait_stream(cuda.Event()),
        lambda: cuda.Stream().wait_event(cuda.Stream()),
        lambda: cuda.Event().record(0),
        lambda: full(1).record_stream(None),
    ],
)
def test_a_wrong_argument_is_refused(misuse):
    with pytest.raises(TypeError, match=r"expected a cuda\.(Stream|Event)"):
        misuse()


def test_a_bad_index_on_one_stream_is_not_lost_by_a_wait_for_another():
    side = cuda.Stream()
    with pytest.raises(IndexError, match="index 7 "):
        with side:
            full(1, 3)[full(7, 1).long()]
        full(1).sum().item()
        side.synchronize()


def test_backward_waits_for_the_streams_of_forward_and_they_for_it():
    weight, side = full(2).requires_grad_(), cuda.Stream()
    side.wait_stream(cuda.current_stream())
    with side:
        loss = weight.mul(3).square().sum()
    loss.backward()
    with side:
        assert weight.grad[0].item() == 36


def test_a_batch_can_be_uploaded_while_the_last_is_in_use():
    side, total = cuda.Stream(), full(0)
    for value in range(5):
        with side:
            batch = dg.full((100,), float(value)).pin_memory().to("cuda", non_blocking=True)
        cuda.current_stream().wait_stream(side)
        batch.record_stream(cuda.current_stream())
        total += batch
    assert total[0].item() == 10


def test_cupy_gets_and_gives_memory_in_order_with_a_stream(cupy):
    side = cuda.Stream()
    with side:
        x = full(1).add_(1)
        assert x.__cuda_array_interface__["stream"] == side.cuda_stream
        capsule = x.__dlpack__()
    assert dg.from_dlpack(capsule).sum().item() == 200
    array = cupy.from_dlpack(x.add_(1))
    with side:
        cupy.cuda.Stream.null.use()
        assert dg.from_dlpack(array).sum().item() == 300


def test_a_cached_block_stays_with_its_stream_until_its_users_are_done(python):
    script = """
        import dyngraph as dg

        def take():
            return dg.empty(100, device="cuda")

        side = dg.cuda.Stream()
        first = take().data_ptr()
        with side:
            other = take().data_ptr()
        x = take()
        x.record_stream(side)
        print(other != first == x.data_ptr())
        del x
        dg.cuda.empty_cache()
        print(dg.cuda.memory_allocated(), dg.cuda.memory_reserved())
    """
    assert python(script, DYNGRAPH_CUDA_NO_CACHING=0).split() == ["True", "0", "0"]


def test_a_compiled_function_keeps_to_the_streams_of_each_call():
    side = cuda.Stream()

    def forks(x):
        side.wait_stream(cuda.current_stream())
        with cuda.stream(side):
            return x * 2

    plain, forks = dg.compile(lambda x: x * 2 + 1), dg.compile(forks)
    for value in range(5):
        y = forks(x := full(value))
        with side:
            assert plain(y).sum().item() == 100 * (4 * value + 1)
        assert plain(x).sum().item() == 100 * (2 * value + 1)
