"""The stream itself: Philox's known answers, and the numbers that a seed must give in every release."""

import math

import numpy as np
import pytest

import dyngraph as dg
import dyngraph.nn.functional as F
from dyngraph._core import call_kernel
from dyngraph.nn import init

WORD = 2**32 - 1


def philox(key, counter):
    """Philox4x32-10 from its definition, on a 64-bit key and a 128-bit counter."""
    a, b, c, d = (counter >> shift & WORD for shift in (0, 32, 64, 96))
    low, high = key & WORD, key >> 32
    for _ in range(10):
        left, right = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = right >> 32 ^ b ^ low, right & WORD, left >> 32 ^ d ^ high, left & WORD
        low, high = low + 0x9E3779B9 & WORD, high + 0xBB67AE85 & WORD
    return [a, b, c, d]


def words(key, draw, count):
    return [word for block in range(math.ceil(count / 4)) for word in philox(key, draw << 64 | block)][:count]


def generator_at(key, draw):
    state = b"DGRAND\x01\x00" + key.to_bytes(8, "little") + draw.to_bytes(8, "little")
    return dg.Generator().set_state(dg.tensor(list(state), dtype=dg.uint8))


def raw_words(generator, count, device):
    values = dg.randint(-(2**63), 2**63, (count // 2,), generator=generator, device=device).tolist()
    return [(value + 2**63) >> shift & WORD for value in values for shift in (0, 32)]


@pytest.mark.parametrize(
    "key, counter, answer",
    [
        (0, 0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        (2**64 - 1, 2**128 - 1, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (0x299F31D0A4093822, 0x0370734413198A2E85A308D3243F6A88, [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]),
    ],
)
def test_the_reference_gives_the_published_answers(key, counter, answer):
    assert philox(key, counter) == answer


def test_seed_zero_starts_with_the_known_answer(device):
    assert raw_words(dg.Generator().manual_seed(0), 4, device) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("key, draw", [(1, 0), (0x299F31D0A4093822, 0x0370734413198A2E), (2**64 - 1, 2**64 - 1)])
def test_draws_follow_from_the_reference(key, draw, device):
    expected = words(key, draw, 1102)
    assert raw_words(generator_at(key, draw), 1102, device) == expected
    uniform = dg.rand(1102, generator=generator_at(key, draw), device=device)
    assert uniform.tolist() == [(word >> 8) / 2**24 for word in expected]
    kept = F.dropout(dg.ones(1102, device=device), 0.25, generator=generator_at(key, draw)) > 0
    assert kept.tolist() == [word >= 2**30 for word in expected]


def test_randperm_is_the_order_of_64_bit_keys(device):
    low, high = words(5, 0, 2)
    keys = np.array(words((low | high << 32) ^ 1 << 63, 1 << 63 | 300, 600), "<u4").view("<u8")
    assert dg.randperm(300, generator=generator_at(5, 0), device=device).tolist() == keys.argsort().tolist()


@pytest.mark.parametrize("count", [1, 2, 200, 201, 1024, 1025, 50_000])
def test_random_keys_are_ordered_as_any_others(count):
    keys, order = np.random.RandomState(0).randint(-(2**63), 2**63, count, "int64"), dg.empty(count, dtype="int64")
    # Some agree in all bits, and some in all but the last.
    keys[1::5], keys[2::5] = keys[:-1:5], keys[:-2:5] ^ 1
    call_kernel("order_random_keys", order, dg.tensor(keys))
    assert order.tolist() == keys.argsort(stable=True).tolist()


@pytest.mark.parametrize("low, high", [(-2, 2), (0, 2), (-0.1, 30)])
def test_a_truncated_normal_keeps_each_first_attempt_that_fits(low, high, device):
    empty = dg.empty(1301, dtype=dg.float64, device=device)
    attempts = dg.randn(2 * 1301, dtype=dg.float64, generator=generator_at(3, 0), device=device)[::2]
    drawn, fits = init.trunc_normal_(empty, a=low, b=high, generator=generator_at(3, 0)), attempts.clamp(low, high)
    assert drawn.eq(attempts).equal(fits.eq(attempts))
    assert drawn.equal(drawn.clamp(low, high))


@pytest.mark.parametrize("dtype", [dg.float16, dg.float32, dg.float64])
def test_log_normal_and_cauchy_draws_are_functions_of_float64_ones(dtype, device):
    def drawn(name, dtype, *parameters):
        return getattr(dg.empty(1101, dtype=dtype, device=device), name)(*parameters, generator=generator_at(3, 0))

    assert drawn("log_normal_", dtype, 0.3, 1.7).equal((drawn("normal_", dg.float64) * 1.7 + 0.3).exp().to(dtype))
    slopes, largest = ((drawn("uniform_", dg.float64) - 0.5) * math.pi).tan(), dg.finfo(dtype).max
    assert drawn("cauchy_", dtype, 0.3, 900.0).equal((slopes * 900 + 0.3).clamp(-largest, largest).to(dtype))


# The numbers of seed 2024. Users rely on them: a change that breaks this table is a fault in the change.
FIRST_VALUES = {
    "rand": (lambda t: dg.rand_like(t), [0.60368985, 0.26856327, 0.9845987]),
    "rand64": (lambda t: dg.rand_like(t.double()), [0.2685632871481076, 0.083596025586407, 0.4358942775736955]),
    "rand16": (lambda t: dg.rand_like(t.half()), [0.6035, 0.2686, 0.9844]),
    "uniform": (lambda t: t.uniform_(-0.7, 0.1), [-0.21704811, -0.48514938, 0.08767897]),
    "randn": (lambda t: dg.randn_like(t), [0.11691736, 0.9978576, 0.15243752]),
    "randn64": (lambda t: dg.randn_like(t.double()), [0.9865898429333708, 1.2868480309605475, -1.2866175748103024]),
    "normal": (lambda t: dg.normal(t, 3 * t), [1.3507521, 3.9935727, 1.4573126]),
    "exponential": (lambda t: t.exponential_(2), [0.25234735, 0.6573343, 0.007760538]),
    "exponential64": (
        lambda t: t.double().exponential_(),
        [1.3146686864831658, 2.4817593008540344, 0.8303555476659076],
    ),
    "truncated": (lambda t: init.trunc_normal_(t), [0.98658985, -1.2866175, -1.5253854]),
    "narrow": (lambda t: init.trunc_normal_(t, a=0.5, b=0.75), [0.5671408, 0.60897356, 0.5123228]),
    "tail": (lambda t: init.trunc_normal_(t, a=9, b=math.inf), [9.144314, 9.09115, 9.330416]),
    "randint": (lambda t: dg.randint_like(t.long(), -50, 1000), [231, 37, 407, 437, 1]),
    "rejections": (lambda t: t.long().random_(-(2**62), 2**62 + 1) % 1000, [265, 500, 335, 574, 836, 65]),
    "randperm": (lambda t: dg.randperm(len(t), device=t.device), [3, 6, 5, 4, 0, 7, 1, 2]),
    "bernoulli": (lambda t: t.long().bernoulli_(0.4), [1, 1, 0, 0, 1, 1, 0, 1, 0, 0]),
    "replacement": (lambda t: dg.multinomial(t.cumsum(0), len(t), True), [3, 2, 5, 5, 1, 1, 5, 3]),
    "multinomial": (lambda t: dg.multinomial(t.cumsum(0), len(t)), [7, 3, 6, 5, 4, 2, 1, 0]),
    "dropout": (lambda t: F.dropout(t), [2.0, 0.0, 2.0, 0.0, 0.0, 0.0, 2.0, 0.0]),
    "dropout1d": (lambda t: F.dropout1d(t[:, None])[:, 0], [2.0, 0.0, 2.0, 0.0, 0.0, 0.0, 2.0, 0.0]),
    "alpha_dropout": (lambda t: F.alpha_dropout(t, training=True), [1.6655989, -0.7791938, 1.6655989, -0.7791938]),
    "kaiming": (lambda t: init.kaiming_uniform_(t[None])[0], [0.2932793, -0.6546019, 1.3706523]),
    "xavier": (lambda t: init.xavier_normal_(t[None])[0], [0.08267306, 0.70559186, 0.107789606]),
}


@pytest.mark.parametrize("name", FIRST_VALUES)
def test_first_values_never_change(name, device):
    draw, expected = FIRST_VALUES[name]
    dg.manual_seed(2024)
    result = draw(dg.ones(len(expected), device=device))
    assert result.tolist() == dg.tensor(expected, dtype=result.dtype).tolist()


@pytest.mark.parametrize("name", FIRST_VALUES)
def test_thread_count_changes_no_draw(name):
    def run(threads):
        dg.set_num_threads(threads)
        dg.manual_seed(3)
        return FIRST_VALUES[name][0](dg.ones(70_001)).numpy().tobytes()

    before = dg.get_num_threads()
    try:
        assert run(1) == run(2) == run(5)
    finally:
        dg.set_num_threads(before)
