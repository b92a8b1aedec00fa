"""Tensors with a shape and a dtype, but no memory."""

import copy
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ops.samples import outcome
from ops.table import ROWS

import dyngraph as dg
from dyngraph import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Their result is a Python value, or its shape depends on values.
NEED_VALUES = {"allclose", "equal", "nonzero", "argwhere", "masked_select", "__getitem__", "index_put"}
NEED_VALUES |= {"unique", "unique_consecutive", "bincount", "repeat_interleave", "F.one_hot"}


def forms(values):
    return [(each.shape, each.dtype, each.requires_grad) if isinstance(each, dg.Tensor) else each for each in values]


@pytest.mark.parametrize("row", [pytest.param(row, id=row.name) for row in ROWS])
def test_every_operation_gives_the_shapes_and_dtypes_of_the_cpu(row):
    expected = outcome(dg, row, row.tensors(dg, row.arrays(), "cpu"))
    state = dg.get_rng_state()
    try:
        found = outcome(dg, row, row.tensors(dg, row.arrays(), "meta"))
    except NotImplementedError as error:
        assert row.name in NEED_VALUES, error
        assert "meta device" in str(error)
        return
    assert forms(found) == forms(expected)
    assert all(each.is_meta for each in found if isinstance(each, dg.Tensor))
    assert dg.get_rng_state().equal(state)


ANSWERED_WITHOUT_VALUES = {
    "mask on the CPU": lambda x: x[dg.tensor([True, False, True])],
    "mask as a list": lambda x: x[[True, False, True], dg.tensor([0, 1], device=x.device)],
    "write through a mask": lambda x: x.index_put((dg.tensor([True, False, True]),), x[:2]),
    "poisson": dg.poisson,
    "binomial": lambda x: dg.distributions.Binomial(3, x).sample(),
    "matrix_exp": dg.linalg.matrix_exp,
}


@pytest.mark.parametrize("call", ANSWERED_WITHOUT_VALUES.values(), ids=ANSWERED_WITHOUT_VALUES)
def test_a_shape_that_needs_no_values_of_a_meta_tensor(call):
    dg.testing.assert_close(call(dg.ones(3, 3, device="meta")), call(dg.ones(3, 3)).to("meta"))


def test_assert_close_compares_the_form():
    with pytest.raises(AssertionError, match="shapes differ"):
        dg.testing.assert_close(dg.ones(2, device="meta"), dg.ones(3, device="meta"))


def test_every_way_to_name_the_device():
    with dg.device("meta"):
        inside = dg.randn(2)
    made = [inside, dg.ones(2, device="meta"), dg.ones(2).to("meta"), dg.tensor([1.0, 2.0], device=dg.device("meta"))]
    for each in made:
        assert (each.is_meta, each.is_cuda, each.is_cpu, each.device) == (True, False, False, dg.device("meta"))
    assert (inside.data_ptr(), inside.get_device()) == (0, -1)
    assert inside.type() == "dyngraph.meta.FloatTensor"
    assert dg.ones(1).is_cpu


READS = {
    "item": lambda x: x.item(),
    "bool": bool,
    "tolist": lambda x: x.tolist(),
    "cpu": lambda x: x.cpu(),
    "copy_": lambda x: dg.ones(1).copy_(x),
    "numpy": lambda x: x.numpy(),
    "forced numpy": lambda x: x.numpy(force=True),
    "dlpack": np.from_dlpack,
    "nonzero": lambda x: x.nonzero(),
    "in a list": lambda x: dg.tensor([x, x]),
    "share_memory_": lambda x: x.share_memory_(),
    "with the CPU": lambda x: x + dg.ones(3),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_reading_a_value_is_an_error(read):
    with pytest.raises((RuntimeError, TypeError, BufferError), match="meta"):
        read(dg.ones(1, device="meta"))


def test_a_move_between_meta_and_any_device(device):
    assert dg.ones(3, device=device).to("meta").is_meta
    with pytest.raises(NotImplementedError, match="meta device"):
        dg.ones(3, device="meta").to(device)


def test_it_prints_as_in_pytorch():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    for shape, dtype in [((2, 3), "float32"), ((), "int64"), ((4,), "float64")]:
        ours, theirs = (each.empty(shape, dtype=getattr(each, dtype), device="meta") for each in (dg, torch))
        assert f"{ours}" == f"{theirs}".replace("torch", "dyngraph")


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.images = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten(2))
        self.words, self.head = nn.Embedding(10, 9), nn.Linear(9, 10)
        self.head.weight = self.words.weight
        self.recurrent = nn.LSTM(9, 9, batch_first=True)
        self.attention = nn.TransformerEncoderLayer(9, 3, 16, batch_first=True)

    def forward(self, images, words):
        x = self.recurrent(self.images(images) + self.words(words))[0]
        mask = nn.Transformer.generate_square_subsequent_mask(8, device=x.device)
        x = dg.utils.checkpoint.checkpoint(self.attention, x, mask, is_causal=True, use_reentrant=False)
        return nn.functional.cross_entropy(self.head(x).flatten(0, 1), words.flatten())


def loss_of(model, device):
    return model(dg.ones(2, 3, 8, 8, device=device), dg.ones(2, 8, dtype=dg.int64, device=device))


OPTIMIZERS = ["SGD", "Adam", "AdamW", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "RMSprop", "Rprop", "ASGD"]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_model_trains_and_no_generator_advances(name):
    state = dg.get_rng_state()
    with dg.device("meta"):
        model = Mixed()
        optimizer = getattr(dg.optim, name)(model.parameters(), lr=0.1)
        for _ in range(2):
            loss_of(model, "meta").backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
    assert all(each.grad.is_meta and each.grad.shape == each.shape for each in model.parameters())
    assert dg.get_rng_state().equal(state)


@pytest.mark.parametrize("assign", [False, True])
def test_a_model_comes_back_with_its_ties(assign, device):
    real = Mixed().to(device).eval()
    with dg.device("meta"):
        model = Mixed().eval()
    if not assign:
        model.to_empty(device=device)
    model.load_state_dict(real.state_dict(), assign=assign)
    assert model.head.weight is model.words.weight
    assert loss_of(model, device).item() == loss_of(real, device).item()


def test_loading_into_a_model_without_memory_warns():
    with pytest.warns(UserWarning, match="no-op; pass assign=True"):
        nn.Linear(2, 2, device="meta").load_state_dict(nn.Linear(2, 2).state_dict())


def saved_and_loaded(value, load=dg.load, **options):
    dg.save(value, file := io.BytesIO(), **options)
    assert file.tell() < 4096
    file.seek(0)
    return load(file)


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda value: pickle.loads(pickle.dumps(value)),
        saved_and_loaded,
        lambda value: saved_and_loaded(value, format="pytorch"),
    ],
)
def test_copies_and_files_keep_the_form(duplicate):
    with dg.device("meta"):
        values = [nn.Parameter(dg.empty(10**6, 10**5)), dg.empty(0, 3, dtype=dg.int8), dg.empty(5, 4).half()[1:, ::2]]
    found = duplicate([*values, dg.ones(2)])
    assert found.pop().tolist() == [1, 1]
    assert forms(found) == forms(values)
    assert [(type(each), each.is_meta) for each in found] == [(type(each), True) for each in values]


def test_pytorch_reads_our_files_and_we_read_its():
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    theirs = saved_and_loaded(dg.empty(2, 3, dtype=dg.int16, device="meta").T, torch.load, format="pytorch")
    torch.save(theirs, file := io.BytesIO())
    ours = dg.load(io.BytesIO(file.getvalue()))
    assert (theirs.is_meta, ours.is_meta, ours.shape, ours.stride(), ours.dtype) == (
        True,
        True,
        (3, 2),
        (1, 3),
        dg.int16,
    )


@pytest.mark.slow
def test_seven_billion_parameters_take_less_than_100_megabytes():
    root = Path(__file__).parents[1]
    program = "import runpy; print(*runpy.run_path('benchmarks/meta.py')['measure']())"
    done = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True, check=True)
    parameters, _, _, peak = map(float, done.stdout.split())
    assert parameters > 7e9
    assert peak < 100e6
