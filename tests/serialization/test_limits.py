"""Files beyond the limits are refused in little time and memory. This is also the script that loads them."""

import io
import json
import sys
from functools import partial

import pytest
from confinement import forked, run_script
from fuzz.targets import NAME, TENSOR, archived, opened, put_together, sequence, with_length

import dyngraph as dg


def foreign(shape, end):
    return with_length(json.dumps({"w": {"dtype": "U8", "shape": shape, "data_offsets": [0, end]}}).encode())


def tree(*nodes):
    return put_together(b"{}", b"", json.dumps({"tree": ["list", -1, nodes, []]}).encode(), b"")


def chain(length, width):
    """Tuples that each hold the one before, `width` times."""
    return [["tuple", 0]] + [["tuple", n + 1, *[["ref", n]] * width] for n in range(length)]


def zipped(pickled):
    return archived(pickled, bytes(24))


DOUBLED = b")" + b"2\x86" * 80
HUGE_TENSOR = TENSOR.replace(b"I2\nI3\nt(I3\nI1\n", b"I1099511627776\nt(I0\n")
BEYOND = {
    "header": (lambda: (100_000_001).to_bytes(8, "little") + b"{}", "the limit is 100,000,000"),
    "header that is not there": (lambda: (100_000_000).to_bytes(8, "little") + b"{}", "truncated"),
    "rank": (lambda: foreign([1] * 33, 1) + b"x", "33 dimensions, and the limit is 32"),
    "huge rank": (lambda: foreign([2**60] * 100_000, 0), "100,000 dimensions"),
    "size": (lambda: foreign([2**40], 2**40), "declares"),
    "nested header": (lambda: with_length(b"[" * 1_000_000), "header cannot be read.*more than 1,000 deep"),
    "nested after strings": (lambda: with_length(rb'["\\", "\"]]", ' + b'{"":' * 500_000), "more than 1,000 deep"),
    "nested content": (lambda: put_together(b"{}", b"", b"[" * 1_000_000, b""), "more than 1,000 deep"),
    "nested index": (lambda: b'{"weight_map":' + b"[" * 1_000_000, "index cannot be read"),
    "nesting": (lambda: tree(json.loads('["tuple",0,' * 102 + "1" + "]" * 102)), "more than 100 deep"),
    "nested key": (lambda: tree(*chain(2000, 1), ["dict", -2, [["ref", 2000], 0], []]), "more than 1,000 deep"),
    "doubled key": (lambda: tree(*chain(80, 2), ["dict", -2, [["ref", 80], 0], []]), "repeated beyond"),
    "doubled member": (lambda: tree(*chain(80, 2), ["frozenset", -2, ["ref", 80]]), "repeated beyond"),
    "doubled attribute": (lambda: tree(*chain(80, 2), ["Namespace", -2, [], [["ref", 80], 0]]), "repeated beyond"),
    "doubled device": (lambda: tree(*chain(80, 2), ["device", -2, ["ref", 80]]), "repeated beyond"),
    "torch rank": (lambda: zipped(TENSOR.replace(b"I3\n", b"I1\n" * 32) + b"."), "33"),
    "torch size": (lambda: zipped(TENSOR.replace(b"I6", b"I%d" % 2**40) + b"."), "cannot take 24 bytes"),
    "torch size before 1.6": (lambda: sequence(TENSOR.replace(b"I6", b"I%d" % 2**40) + b".", b""), "declares"),
    "torch string": (lambda: sequence(b"\x8e" + (2**40).to_bytes(8, "little"), b""), "truncated"),
    "torch bytearray": (lambda: zipped(b"\x96" + (2**40).to_bytes(8, "little") + b"."), "damaged"),
    "torch memo": (lambda: zipped(b"Nr\xff\xff\xff\x7f."), "memo index"),
    "torch nesting": (lambda: zipped(b"]" * 2000 + b"a" * 1999 + b"."), "more than 1,000 deep"),
    "torch nested key": (lambda: zipped(b"})" + b"\x85" * 200_000 + b"Ns."), "more than 1,000 deep"),
    "torch doubled key": (lambda: zipped(b"}" + DOUBLED + b"Ns."), "repeated beyond"),
    "torch doubled member": (lambda: zipped(b"c__builtin__\nset\n((" + DOUBLED + b"ltR."), "repeated beyond"),
    "torch doubled device": (lambda: zipped(b"ctorch\ndevice\n(" + DOUBLED + b"tR."), "is given tuple"),
    "torch set of a tensor": (lambda: zipped(b"c__builtin__\nset\n(" + HUGE_TENSOR + b"tR."), "is given Tensor"),
    "torch call of a tensor": (lambda: zipped(b"c__builtin__\nset\n" + HUGE_TENSOR + b"R."), "arguments are a"),
    "torch write to a tensor": (lambda: zipped(HUGE_TENSOR + b"NK\x01s."), "added to a Tensor"),
    "torch copies": (
        lambda: zipped(b"c__builtin__\nset\np0\n((" + b"N" * 50_000 + b"ltp1\n" + b"g0\ng1\nR" * 50_000 + b"."),
        "repeated beyond",
    ),
}


def assert_refused(data, reason):
    for seekable in (True, False):
        with pytest.raises(RuntimeError, match=f"{NAME}.*{reason}"):
            dg.load(opened(data, seekable))


@pytest.mark.slow
def test_a_file_beyond_a_limit_is_refused_within_64_megabytes_and_2_seconds():
    run_script(__file__)


def test_a_rank_beyond_the_limit_is_refused_before_the_data_is_read():
    with pytest.raises(RuntimeError, match="the limit is 32"):
        dg.load(opened(foreign([2] * 33, 2**33), seekable=False))


def test_sharing_and_nesting_within_the_limits_load():
    doubled, key = [], ()
    for _ in range(45):
        doubled, key = [doubled, doubled], (key, 1)
    dg.save({key: doubled, tuple(range(20_000)): dg.ones([1] * 32)}, stream := io.BytesIO())
    loaded = dg.load(opened(stream.getvalue()))
    assert loaded[key][0] is loaded[key][1] and loaded[tuple(range(20_000))].ndim == 32
    assert len(dg.load(opened(zipped(b"]" * 1000 + b"a" * 999 + b".")))) == 1


def test_save_refuses_a_key_that_load_would():
    keys = [()]
    for _ in range(1001):
        keys.append((keys[-1],))
    with pytest.raises(ValueError, match=r"save: .*more than 1,000 deep"):
        dg.save([keys, {keys[-1]: 0}], io.BytesIO())


def test_a_float_of_the_wrong_length_is_refused_by_name():
    assert_refused(tree(["float", 0, "00"]), "a float has 8 bytes, not 1")


def test_brackets_in_strings_are_not_nesting():
    texts = ["[" * 2000, '"' + "{" * 2000, "\\", '\\"' + "[" * 2000]
    dg.save({text: dg.ones(1) for text in texts}, stream := io.BytesIO())
    assert list(dg.load(opened(stream.getvalue()))) == texts


if __name__ == "__main__":
    dg.load(opened(zipped(TENSOR + b".")))  # Imports the readers before memory is capped.
    sys.setrecursionlimit(10**6)  # As programs with recursive models do. No limit may rest on it.
    ends = {name: forked(partial(assert_refused, make(), reason), 64, 2) for name, (make, reason) in BEYOND.items()}
    sys.exit({name: end for name, end in ends.items() if end} or 0)
