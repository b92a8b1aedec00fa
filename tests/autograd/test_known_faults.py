"""Faults that users have met in other autograd engines, stated as the right behaviour.

Each test is one example of a kind of fault: the whole kind has to be right, not only the input shown.
"""

# ruff: noqa: B023
import functools
import gc
import math
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import traceback
import weakref
from pathlib import Path

import numpy as np
import pytest

import dyngraph as dg

nn, F = dg.nn, dg.nn.functional

# Where an error is an acceptable answer, its text has to say what is wrong.
CHANGED = r"in-?place|in place|modified|changed"
OVERLAP = r"overlap|memory location|alias"
SPENT = r"retain_graph|second time|freed"
READ_ONLY = r"read-?only|writ(e?able|ten)"
TOO_BIG = r"overflow|too (big|large)|out of (range|bounds)"
ONE_VALUE = r"per channel"
OUT_OF_RANGE = r"out of (range|bounds)"


@pytest.fixture(autouse=True)
def seeded():
    dg.manual_seed(0)


def leaf(values, dtype="float64"):
    return dg.tensor(np.array(values, dtype=dtype), requires_grad=True)


def host(t):
    return t.detach().numpy().copy()


def assert_close(t, expected, rtol=1e-9, atol=0.0):
    assert tuple(t.shape) == np.shape(expected)
    np.testing.assert_allclose(host(t), expected, rtol=rtol, atol=atol, equal_nan=False)


def refuses(action, reason):
    """Run the action: False if it went through, True if it raised an error that gives the reason."""
    try:
        action()
    except (RuntimeError, ValueError, IndexError, OverflowError) as error:
        if not re.search(reason, str(error), re.IGNORECASE):
            raise
        return True
    return False


def in_subprocess(case):
    """Give the case an interpreter of its own, so that a crash or a hang fails only this test."""

    @functools.wraps(case)
    def launch(**paths):
        command = [sys.executable, __file__, case.__name__, *map(str, paths.values())]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, start_new_session=True, env=environment
        ) as child:
            try:
                errors = child.communicate(timeout=60)[1]
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                pytest.fail("no answer within 60 s")
        assert child.returncode == 0, signal.strsignal(-child.returncode) if child.returncode < 0 else errors

    return launch


def exit_code_of_fork(action, seconds=15):
    """Run the action in a forked child: 0 if it returned, 1 if it raised, minus the signal if it was killed."""
    pid = os.fork()
    if pid == 0:
        signal.alarm(seconds)
        try:
            action()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def is_freed_after(use):
    """Lend an array to a tensor, use the tensor, drop both, and say whether the array's memory came back."""
    array = np.linspace(0.5, 1.5, 6)
    alive, tensor = weakref.ref(array), dg.from_numpy(array)
    del array
    assert alive() is not None
    use(tensor)
    del tensor
    gc.collect()
    return alive() is None


# In-place changes


def test_changing_a_saved_tensor_never_gives_a_wrong_gradient():
    values = np.array([0.5, -1.0, 2.0])
    x = leaf(values)
    y = x.exp()
    loss = y.sum()
    y.add_(10.0)
    if not refuses(loss.backward, CHANGED):
        assert_close(x.grad, np.exp(values))

    x, factor = leaf(values), dg.tensor(values + 3)
    loss = (x * factor).sum()
    with dg.no_grad():
        factor.detach()[1:].zero_()
    if not refuses(loss.backward, CHANGED):
        assert_close(x.grad, values + 3)


def test_writing_through_a_view_reaches_the_base_and_older_views():
    values = np.arange(1.0, 7.0).reshape(2, 3)
    x, scale = leaf(values), leaf(5.0)
    base = x.clone()
    column = base[:, 1]
    base[0].add_(scale).mul_(2.0)
    (base.sum() + 10 * column.sum()).backward()
    assert_close(column, [2 * (2 + 5), 5])
    assert_close(x.grad, np.outer([2, 1], [1, 11, 1]))
    assert_close(scale.grad, 2.0 * (1 + 11 + 1))


def test_adding_its_own_transpose_or_writing_to_an_expansion_is_right_or_refused():
    values = np.arange(25.0).reshape(5, 5)
    x = dg.tensor(values)
    assert_close(x, values if refuses(lambda: x.add_(x.t()), OVERLAP) else values + values.T)
    row = dg.tensor(values[1])
    assert_close(row, values[1] if refuses(lambda: row.expand(3, 5).mul_(2.0), OVERLAP) else 2 * values[1])


@pytest.mark.beyond_torch
def test_overlapping_strided_operands_are_read_before_they_are_written_or_refused():
    values = np.arange(1.0, 25.0).reshape(4, 6)
    x, expected = dg.tensor(values), values.copy()
    if not refuses(lambda: x[:, 1:].add_(x[:, :-1]), OVERLAP):
        expected[:, 1:] = values[:, 1:] + values[:, :-1]
    assert_close(x, expected)


# The life of a graph


def test_backward_again_accumulates_or_says_that_the_graph_is_spent():
    values = np.array([0.3, 1.1])
    x = leaf(values)
    loss = (x.sin() * x).sum()
    slope = np.sin(values) + values * np.cos(values)
    loss.backward(retain_graph=True)
    loss.backward()
    assert_close(x.grad, 2 * slope)
    if not refuses(loss.backward, SPENT):
        assert_close(x.grad, 3 * slope)


@pytest.mark.slow
@in_subprocess
def test_a_very_deep_graph_is_walked_and_freed_without_a_stack_overflow():
    x = leaf([1.0])
    y = x
    for depth in range(1, 1_000_001):
        y = -y
        if depth == 100_000:
            y.sum().backward(retain_graph=True)
    del y
    gc.collect()
    assert_close(x.grad, [1.0])


@pytest.mark.beyond_torch
def test_backward_with_create_graph_does_not_leak():
    def use(x):
        x.requires_grad_()
        (x * x * x).sum().backward(create_graph=True)
        assert x.grad.requires_grad

    assert is_freed_after(use)


@pytest.mark.beyond_torch
def test_a_graph_that_saved_a_view_of_its_own_result_does_not_leak():
    class Shift(dg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            result = x + 1
            ctx.save_for_backward(x, result[:2])
            return result

        @staticmethod
        def backward(ctx, grad):
            return grad

    assert is_freed_after(lambda x: Shift.apply(x.requires_grad_()))


# Kinks and singular points


def test_norm_has_a_zero_gradient_at_zero():
    x = leaf([[0.0, 0.0], [3.0, -4.0]])
    x.norm(dim=1).sum().backward()
    assert_close(x.grad, [[0, 0], [0.6, -0.8]])


def test_pow_has_finite_gradients_at_a_zero_base():
    base, exponent = leaf([0.0, 0.0, 0.0]), leaf([0.0, 1.0, 2.5])
    (base**exponent).sum().backward()
    assert_close(base.grad, [0, 1, 0])
    assert_close(exponent.grad, [0, 0, 0])


@pytest.mark.beyond_torch
def test_std_of_a_constant_is_zero_and_so_is_its_gradient():
    """A mean that is off by one rounding must not turn into a gradient of ordinary size."""
    for value in (2.0, 0.1):
        x = leaf([value] * 7, "float32")
        spread = x.std()
        spread.backward()
        assert_close(x.grad, np.zeros(7))
        assert spread.item() == 0


def test_prod_with_zeros_has_the_product_of_the_others_as_gradient():
    x = leaf([[2.0, 3.0, 5.0], [2.0, 0.0, 5.0], [0.0, 3.0, 0.0]])
    x.prod(dim=1).sum().backward()
    assert_close(x.grad, [[15, 10, 6], [0, 10, 0], [0, 0, 0]])


def test_tied_maxima_share_one_gradient():
    x = leaf([4.0, 1.0, 4.0, 4.0])
    x.max().backward()
    assert_close(x.grad, np.array([1, 0, 1, 1]) / 3)
    a, b = leaf([1.0, 2.0]), leaf([1.0, 3.0])
    dg.maximum(a, b).sum().backward()
    assert_close(a.grad, [0.5, 0])
    assert_close(b.grad, [0.5, 1])


@pytest.mark.beyond_torch
def test_clamp_neither_loses_nor_doubles_gradient_at_its_bounds():
    """Moving the input and both bounds by d moves the result by d, so the three gradients add up to one."""
    x, low, high = leaf([-1, 0, 1, 2, 3, -1, 3]), leaf([0, 0, 0, 0, 0, 1, 1]), leaf([2, 2, 2, 2, 2, 1, 1])
    x.clamp(low, high).sum().backward()
    assert_close(x.grad[::2], [0, 1, 0, 0])
    assert_close(x.grad + low.grad + high.grad, np.ones(7))


@pytest.mark.beyond_torch
def test_the_branch_that_where_did_not_take_sends_back_no_nan():
    x = leaf([0.0, -1.0, 4.0])
    dg.where(x > 0, x.sqrt() * x.log(), 3 * x).sum().backward()
    assert_close(x.grad, [3, 3, math.log(4) / 4 + 0.5])


def test_the_second_derivative_is_right_where_the_first_is_zero():
    x = leaf([4.0])
    (first,) = dg.autograd.grad(((x.sqrt() - 2) ** 2).sum(), x, create_graph=True)
    assert_close(first, [0])
    assert_close(dg.autograd.grad(first.sum(), x)[0], [0.125])


# Minus infinity


@pytest.mark.beyond_torch
def test_logsumexp_of_an_impossible_row_sends_back_no_nan():
    values = np.array([[0.5, -np.inf, 1.5], [-np.inf, -np.inf, -np.inf]])
    x = leaf(values)
    rows = dg.logsumexp(x, dim=1)
    dg.logsumexp(rows, dim=0).backward()
    assert rows[1].item() == -math.inf
    assert_close(x.grad, np.exp(values) / np.exp(values).sum())


@pytest.mark.beyond_torch
def test_an_ignored_cross_entropy_row_gets_a_zero_gradient_whatever_it_holds():
    row = np.array([0.2, -1.0, 0.7])
    logits, p = leaf([row, [-np.inf] * 3]), np.exp(row) / np.exp(row).sum()
    loss = F.cross_entropy(logits, dg.tensor([2, -100]))
    loss.backward()
    assert_close(loss, -np.log(p[2]))
    assert_close(logits.grad, [p - [0, 0, 1], [0, 0, 0]])


# Accuracy and overflow


def test_long_sums_and_variances_keep_their_digits():
    values = np.random.RandomState(0).uniform(100, 101, (2**22, 3)).astype("float32")
    x, exact = dg.from_numpy(values), values.astype("float64")
    assert_close(x.sum(), exact.sum(), rtol=2e-6)
    assert_close(x.mean(dim=0), exact.mean(axis=0), rtol=2e-6)
    assert_close(x.var(dim=0), exact.var(axis=0, ddof=1), rtol=1e-4)
    assert dg.ones(4096, dtype=dg.bfloat16).sum().item() == 4096
    assert dg.full((4096,), 100.0, dtype=dg.float16).mean().item() == 100


@pytest.mark.beyond_torch
def test_a_long_float32_norm_keeps_its_digits():
    values = np.random.RandomState(0).uniform(0.5, 1.5, 2**24).astype("float32")
    assert_close(dg.from_numpy(values).norm(), np.linalg.norm(values.astype("float64")), rtol=2e-6)


@pytest.mark.beyond_torch
def test_a_norm_that_fits_float32_survives_squares_that_do_not():
    for scale in (1e25, 1e-30):
        x = leaf([3 * scale, -4 * scale], "float32")
        length = x.norm()
        length.backward()
        assert_close(length, 5 * scale, rtol=1e-5)
        assert_close(x.grad, [0.6, -0.8], rtol=1e-5)


@pytest.mark.beyond_torch
def test_a_mean_or_variance_that_fits_float32_survives_a_sum_that_does_not():
    x = dg.full((8,), 2e38)
    assert_close(x.mean(), 2e38, rtol=1e-6)
    assert x.var().item() == 0


@pytest.mark.beyond_torch
def test_softplus_with_a_high_threshold_does_not_overflow():
    values = np.array([-30.0, 0.0, 50.0, 95.0, 400.0])
    x = leaf(values, "float32")
    y = F.softplus(x, beta=1.0, threshold=500.0)
    y.sum().backward()
    assert_close(y, np.logaddexp(0, values), rtol=1e-5)
    assert_close(x.grad, 1 / (1 + np.exp(-values)), rtol=1e-5)


# Unusual inputs


def test_zero_size_dimensions_work_forward_and_backward():
    a, b = leaf(np.ones((3, 0))), leaf(np.ones((0, 2)))
    product = a @ b
    product.sum().backward()
    assert_close(product, np.zeros((3, 2)))
    assert_close(a.grad, np.zeros((3, 0)))
    assert_close(a.prod(dim=1), np.ones(3))

    layer = nn.Linear(4, 2)
    layer(dg.zeros(0, 4)).sum().backward()
    assert_close(layer.weight.grad, np.zeros((2, 4)))
    assert_close(layer.bias.grad, np.zeros(2))


def test_a_strided_array_is_shared_and_read_in_the_right_order():
    array = np.arange(60.0).reshape(3, 4, 5).transpose(2, 0, 1)[::2, :, 1:]
    x = dg.from_numpy(array)
    assert_close(x.reshape(-1), array.reshape(-1))
    assert_close(x[1] @ x[2], array[1] @ array[2])
    x[2, 1, 0] = -1.0
    assert array[2, 1, 0] == -1


@pytest.mark.beyond_torch
def test_a_reversed_array_is_accepted():
    array = np.arange(12.0).reshape(3, 4)[::-1, ::-2]
    for convert in (dg.tensor, dg.as_tensor, dg.from_numpy):
        assert_close(convert(array) + 1, array + 1)


@pytest.mark.beyond_torch
def test_a_read_only_array_is_never_written():
    """The tensor may be a copy, or the write may be refused."""
    array = np.arange(4.0)
    array.flags.writeable = False
    x = dg.from_numpy(array)
    assert_close(x, np.arange(4.0) + (0 if refuses(lambda: x.add_(1.0), READ_ONLY) else 1))
    np.testing.assert_array_equal(array, np.arange(4.0))


@pytest.mark.beyond_torch
@in_subprocess
def test_a_read_only_memory_map_can_be_read_and_a_write_does_not_crash(tmp_path):
    values = np.arange(12.0).reshape(3, 4)
    np.save(tmp_path / "table.npy", values)
    x = dg.from_numpy(np.load(tmp_path / "table.npy", mmap_mode="r"))
    gc.collect()
    assert_close(x.sum(dim=0), values.sum(axis=0))
    assert_close(x[1], values[1] if refuses(lambda: x[1].zero_(), READ_ONLY) else np.zeros(4))
    np.testing.assert_array_equal(np.load(tmp_path / "table.npy"), values)


def test_mixed_types_are_promoted_and_never_truncated():
    counts = dg.tensor([1, 2, 7])
    assert (counts * 0.5).dtype == (counts / 2).dtype == (counts + dg.ones(3)).dtype == dg.float32
    assert (counts * 0.5).tolist() == (counts / 2).tolist() == [0.5, 1, 3.5]
    assert (counts >= 1.5).tolist() == [False, True, True]
    assert (counts + np.int64(2**53)).tolist() == [2**53 + 1, 2**53 + 2, 2**53 + 7]
    assert (dg.ones(1, dtype=dg.float64) * 0.1).item() == 0.1
    assert (counts > 0).sum().item() == 3


@pytest.mark.beyond_torch
def test_comparing_with_an_integer_beyond_the_dtype_is_right_or_refused():
    x = dg.tensor([-5, 0, 2**62])
    if not refuses(lambda: x < 2**63, TOO_BIG):
        assert (x < 2**63).tolist() == [True, True, True]


@pytest.mark.beyond_torch
def test_assignment_to_a_repeated_index_keeps_the_last_value_and_only_that_gets_gradient():
    x, new = leaf([1.0, 2.0, 3.0]), leaf([10.0, 20.0, 30.0])
    y = x.clone()
    y[dg.tensor([0, 2, 0])] = new
    y.backward(dg.tensor(np.array([5.0, 6.0, 7.0])))
    assert_close(y, [30, 2, 20])
    assert_close(x.grad, [0, 6, 0])
    assert_close(new.grad, [0, 7, 5])


@in_subprocess
def test_indices_and_labels_out_of_range_are_reported():
    table = dg.zeros(3, 4)
    for bad in (4, -7, 10**9):
        index = dg.tensor([0, bad, 1])
        assert refuses(lambda: table[0, bad], OUT_OF_RANGE), bad
        assert refuses(lambda: table[:, index], OUT_OF_RANGE), bad
        assert refuses(lambda: table.gather(1, index[:, None]), OUT_OF_RANGE), bad
        assert refuses(lambda: F.embedding(index, table.t()), OUT_OF_RANGE), bad
        assert refuses(lambda: F.cross_entropy(table, index), OUT_OF_RANGE), bad


def test_batch_norm_with_one_value_per_channel_keeps_its_statistics_finite():
    layer, values = nn.BatchNorm1d(3), np.array([[1.0, -2.0, 4.0]], dtype="float32")
    if not refuses(lambda: layer(dg.tensor(values)), ONE_VALUE):
        assert_close(layer(dg.tensor(values)), np.zeros((1, 3)), atol=1e-3)
    mean, variance = host(layer.running_mean), host(layer.running_var)
    assert np.isfinite(mean).all() and np.isfinite(variance).all()
    assert_close(layer.eval()(dg.tensor(values)), (values - mean) / np.sqrt(variance + 1e-5), rtol=1e-5)


# Randomness and files


def normal_tail_mean(low, high):
    """The mean of a standard normal restricted to 0 < low < z < high."""
    mass = (math.erfc(low / math.sqrt(2)) - math.erfc(high / math.sqrt(2))) / 2
    return (math.exp(-low * low / 2) - math.exp(-high * high / 2)) / math.sqrt(2 * math.pi) / mass


@pytest.mark.beyond_torch
@in_subprocess
def test_truncated_normal_is_right_and_prompt_far_from_the_mean():
    signal.alarm(15)
    for low, high in [(9.0, 10.0), (6.0, 1e6), (12.0, math.inf)]:
        z = host(nn.init.trunc_normal_(dg.empty(4000), mean=0.0, std=1.0, a=low, b=high))
        assert low <= z.min() and z.max() <= high
        np.testing.assert_allclose(z.mean() - low, normal_tail_mean(low, high) - low, rtol=0.1)
    signal.alarm(0)


@pytest.mark.beyond_torch
@in_subprocess
def test_a_save_killed_halfway_leaves_the_old_file(tmp_path):
    path, large = tmp_path / "model.ckpt", dg.from_numpy(np.random.RandomState(0).rand(2**18))
    dg.save({"w": dg.ones(3)}, path)

    def save_until_killed():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, 2**19))
        dg.save({"w": large}, path)

    assert exit_code_of_fork(save_until_killed) == -signal.SIGXFSZ
    assert dg.load(path)["w"].tolist() == [1, 1, 1]


# Threads and processes


@pytest.mark.beyond_torch
@in_subprocess
def test_a_child_forked_after_threads_were_used_can_compute():
    def compute():
        assert (dg.ones(2**21) * 2).sum().item() == 2**22

    dg.set_num_threads(2)
    compute()
    code = exit_code_of_fork(compute)
    assert code == 0, "the child hung" if code == -signal.SIGALRM else code


def test_grad_mode_belongs_to_one_thread():
    x, seen = leaf([1.0]), []
    inside, checked = threading.Event(), threading.Event()

    @dg.no_grad()
    def evaluate():
        inside.set()
        checked.wait(10)
        seen.append((x * 2).requires_grad)

    worker = threading.Thread(target=evaluate, daemon=True)
    worker.start()
    assert inside.wait(10)
    seen.append((x * 2).requires_grad)
    checked.set()
    worker.join(10)
    with dg.no_grad():
        fresh = threading.Thread(target=lambda: seen.append((x * 2).requires_grad), daemon=True)
        fresh.start()
        fresh.join(10)
    assert seen == [True, False, True]


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    dg.manual_seed(0)
    globals()[sys.argv[1]].__wrapped__(*map(Path, sys.argv[2:]))
    os._exit(0)  # the verdict is in; skip the slow interpreter teardown
