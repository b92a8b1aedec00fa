"""The four readers as functions of bytes, each with its seeds. A target raises only if the reader misbehaves.

Bytes from a fuzzer would die at the first checksum. So a target takes a looser form, and builds a well-formed file.
"""

import contextlib
import io
import json
import pickle
import warnings
import zipfile
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import xxhash

import dyngraph as dg

FIXTURES = Path(__file__).parents[1] / "serialization" / "fixtures"
SEPARATOR = b"\n--\n"
NAME = "fuzzed.ckpt"


def opened(data, seekable=True):
    stream = io.BytesIO(data) if seekable else SimpleNamespace(read=io.BytesIO(data).read)
    stream.name = NAME
    return stream


def touch(value):
    """Read every element of the tensors in a value, so that a window outside its storage shows."""
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if isinstance(value, dg.Tensor) and dg.Tensor.numel(value) < 100_000:
            dg.clone(value)
        elif isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            pending += dict.values(value) if isinstance(value, dict) else value


def read_or_refuse(read, stream):
    """A refusal must be of the documented classes, and name the file."""
    try:
        value = read(stream)
    except (FileNotFoundError, RuntimeError, pickle.UnpicklingError) as error:
        if NAME not in str(error):
            raise
    else:
        touch(value)


def read_snapshot(stream):
    with dg.Snapshot(stream) as snapshot:
        return [snapshot.read(), *map(snapshot.read, snapshot.read_shape())]


# Checkpoints: the entries' header, the layout, the content and the data, apart, so that no JSON is inside a string.


def taken_apart(file):
    end = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(file[8:end])
    metadata = header.pop("__metadata__")
    texts = [json.dumps(header), metadata.get("dyngraph.layout", ""), metadata.get("dyngraph.content", "")]
    return SEPARATOR.join([*map(str.encode, texts), file[end:]])


def put_together(entries, layout, content, data):
    """A file with the right checksums, made as docs/files.md describes."""
    entries = json.loads(entries)
    spans = [slice(*entry["data_offsets"]) for entry in entries.values()]
    metadata = {
        "dyngraph.checksum": "0" * 16,
        "dyngraph.version": "1",
        "dyngraph.data_checksums": " ".join(xxhash.xxh3_64_hexdigest(data[span]) for span in spans),
    }
    metadata |= {f"dyngraph.{key}": text.decode() for key, text in [("layout", layout), ("content", content)] if text}
    start = with_length(json.dumps({"__metadata__": metadata} | entries, separators=(",", ":")).encode())
    return start[:46] + xxhash.xxh3_64_hexdigest(start[:46] + start[62:]).encode() + start[62:] + data


def with_length(header):
    return len(header).to_bytes(8, "little") + header


def checkpoint(data):
    parts = data.split(SEPARATOR, 3)
    if len(parts) == 2:  # another program's file, which has no checksums
        data = with_length(parts[0]) + parts[1]
    elif len(parts) == 4:
        try:
            data = put_together(*parts)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            data = with_length(parts[0]) + parts[3]
    read_or_refuse(dg.load, opened(data, seekable=len(data) % 2))
    read_or_refuse(read_snapshot, opened(data))


def checkpoint_seeds():
    x, shared = dg.arange(12.0).view(3, 4), (1, 2)
    values = [
        {"w": x, "row": x[1], "flipped": x[::-1], "p": dg.nn.Parameter(dg.ones(2))},
        [x[:, 0], x[:, 2], dg.tensor(True).expand(3), dg.ones(0, 2).bfloat16()],
        [None, 2**70, float("nan"), 1j, "\udc80", b"a", bytearray(b"b"), range(2), slice(1, 2), Path("a")],
        [{shared: shared}, {shared}, frozenset({3}), deque([4], 2), Counter("a"), defaultdict(list), Namespace(a=1)],
        [np.ones((1, 2)), np.zeros(1, [("a", "<U2", (2,))]), np.float16(1), np.str_("a"), np.datetime64(1, "s")],
        OrderedDict(size=x.shape, device=x.device, dtype=x.dtype, kind=np.int32),
    ]
    for value in values:
        dg.save(value, stream := io.BytesIO())
        yield taken_apart(stream.getvalue())
    for path in sorted(FIXTURES.glob("version1*")):
        yield taken_apart(path.read_bytes())
    for code in ("BOOL", "F8_E4M3", "U8", "F4"):
        yield json.dumps({"w": {"dtype": code, "shape": [2], "data_offsets": [0, 2]}}).encode() + SEPARATOR + b"ab"
    yield b'{"weight_map": {"w": "shard"}}'
    yield b"<!DOCTYPE html>"


# PyTorch files: a pickle and its storages, which get an archive around them, or else a file as it is.


def archived(pickled, *storages):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("archive/data.pkl", pickled)
        for key, storage in enumerate(storages):
            archive.writestr(f"archive/data/{key}", storage)
    return stream.getvalue()


def pytorch(data):
    if SEPARATOR in data:
        data = archived(*data.split(SEPARATOR, 8))
    read_or_refuse(dg.load, opened(data, seekable=len(data) % 2))


def sequence(pickled, storage, keys=("0",)):
    """The format before PyTorch 1.6, with one storage of floats."""
    opening = [pickle.dumps(each, 2) for each in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True})]
    count = (len(storage) // 4).to_bytes(8, "little")
    return b"".join([*opening, pickled, pickle.dumps(list(keys), 2), count, storage])


# Pieces of pickles, in protocol 0 where it has the instruction.
STORAGE = b"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI6\ntQ"
LAYOUT = STORAGE + b"I0\n(I2\nI3\nt(I3\nI1\ntI00\nN"
TENSOR = b"ctorch._utils\n_rebuild_tensor_v2\n(" + LAYOUT + b"tR"
PICKLES = [
    b"(" + TENSOR + TENSOR + b"l.",
    TENSOR.replace(b"I6\nt", b"I6\n(V1\nI0\nI6\ntt") + b".",
    b"ctorch._utils\n_rebuild_parameter_with_state\n(" + TENSOR + b"I01\nN(Vnote\nI1\ndtR.",
    b"ctorch._utils\n_rebuild_tensor_v3\n(" + LAYOUT + b"ctorch\nuint16\ntR.",
    b"ctorch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n_rebuild_tensor_v2\nN(" + LAYOUT + b"t(dtR.",
    b"(ctorch\nSize\n((I1\nttRctorch\ndevice\n(Vcuda\nI1\ntRctorch\nfloat16\nl.",
]


def pytorch_seeds():
    yield (FIXTURES / "pytorch.pt").read_bytes()
    for pickled in PICKLES:
        yield from (pickled + SEPARATOR + bytes(24), sequence(pickled, bytes(24)))
    plain = [{(1, 2): None}, {2}, frozenset({3}), b"\xff", bytearray(b"a"), 1j, Counter("a"), Namespace(a=1)]
    for protocol in (0, 2, 5):
        yield pickle.dumps([*plain, OrderedDict(a=plain[0])], protocol) + SEPARATOR


# Generator states


def generator(data):
    state, ours = dg.tensor(np.frombuffer(data, np.uint8)), dg.Generator()
    before = ours.get_state()
    try:
        ours.set_state(state)
    except RuntimeError as error:
        assert "set_state" in str(error) and ours.get_state().equal(before)
        return
    assert ours.get_state().equal(state) or len(data) in (16, 5056)  # PyTorch's states become ours.
    twin = pickle.loads(pickle.dumps(ours))
    for draw in (dg.rand, dg.randn, dg.randperm):
        values = draw(5, generator=ours)
        assert values.isfinite().all() and values.equal(draw(5, generator=twin))


def generator_seeds():
    for seed in (0, -1):
        state = dg.Generator().manual_seed(seed).get_state().numpy().tobytes()
        yield from (state, state[:-8] + b"\xff" * 8)


# Optimizer states: a byte that picks the optimizer, and then edits of its real state, three bytes each.

OPTIMIZERS = [
    ("SGD", {"lr": 0.1, "momentum": 0.9}), ("Adam", {"amsgrad": True}), ("AdamW", {}), ("Adamax", {}), ("NAdam", {}),
    ("RAdam", {}), ("Adagrad", {}), ("Adadelta", {}), ("RMSprop", {"centered": True, "momentum": 0.5}), ("Muon", {}),
    ("ASGD", {}), ("Rprop", {}), ("LBFGS", {"max_iter": 2, "line_search_fn": "strong_wolfe"}),
]  # fmt: skip
REPLACEMENTS = [
    "None", "True", "0", "1", "-1", "2", "2**63", "10**400", "0.5", "-0.5", "1e308", "float('nan')", "float('inf')",
    "'x'", "b''", "[]", "[0]", "[0, 0]", "[[]]", "(0.5, 0.5)", "{}", "{0: {}}", "{'x': {}}", "{9: {'lr_mult': 2}}",
    "dg.ones(())", "dg.tensor(-1)", "dg.tensor(float('nan'))", "dg.ones(0)", "dg.ones(3)", "dg.ones(12)",
    "dg.ones(2, 3)", "dg.ones(3, 2)", "dg.ones(3, 2).T", "dg.ones(2, 3).half()", "dg.ones(2, 3).double()",
    "dg.ones(2, 3).long()", "dg.ones(2, 3).bool()", "dg.ones(()).expand(2, 3)", "dg.ones(2, 3, requires_grad=True)",
    "np.ones((2, 3))",
]  # fmt: skip
REFUSALS = (KeyError, RuntimeError, TypeError, ValueError)


def places(container):
    for key in list(container) if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from places(container[key])


def edit(state, where, action, argument):
    found = list(places(state))
    if not found:
        return
    container, key = found[where % len(found)]
    if action % 4 == 0:
        del container[key]
    elif action % 4 == 1:
        other, other_key = found[argument % len(found)]
        container[key] = pickle.loads(pickle.dumps(other[other_key]))
    else:
        container[key] = eval(REPLACEMENTS[argument % len(REPLACEMENTS)])


def optimizer(data):
    """A state is refused with an error that says who refused it and changes nothing, or else the next step is safe."""
    name, options = OPTIMIZERS[data[0] % len(OPTIMIZERS) if data else 0]
    params = [dg.ones(2, 3, requires_grad=True) for _ in range(2)]
    ours = dg.optim.create(name, params, **options)
    evaluations = iter(range(200))

    def closure():
        next(evaluations)  # A state may ask for any number of iterations.
        ours.zero_grad()
        loss = (params[0] * params[1] - dg.arange(3.0)).square().sum()
        loss.backward()
        return loss

    ours.step(closure)
    before = repr(ours.state_dict())
    state = pickle.loads(pickle.dumps(ours.state_dict()))
    for start in range(1, min(len(data), 25) - 2, 3):
        edit(state, *data[start : start + 3])
    with warnings.catch_warnings(action="ignore"):
        try:
            ours.load_state_dict(state)
        except REFUSALS as error:
            assert repr(ours.state_dict()) == before, "a refused state was loaded in part"
            if name not in str(error):
                raise
            return
        with contextlib.suppress(*REFUSALS, ArithmeticError, AttributeError, IndexError, StopIteration):
            ours.step(closure)
    touch([params, list(ours.state.values())])


def optimizer_seeds():
    for index in range(len(OPTIMIZERS)):
        yield from (bytes([index]), bytes([index, 3, 2, 32]))


TARGETS = {
    "checkpoint": (checkpoint, checkpoint_seeds),
    "pytorch": (pytorch, pytorch_seeds),
    "generator": (generator, generator_seeds),
    "optimizer": (optimizer, optimizer_seeds),
}
