import io
import math
import os
import pickle
import struct
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import dyngraph as dg
from dyngraph.utils.tensorboard import SummaryWriter

# TensorBoard 2.22 reads these records as the two events below.
RECORDS = bytes.fromhex(
    "1b000000000000001a0d9e1309000000000000f03f10ac022a0d0a0b0a046c6f7373150000003f4e5c1fd1"
    "4300000000000000b18525a009000000000000004010ffffffffffffffffff012a2d0a2b0a116e6f74652f746578745f73756d6d617279"
    "420c08071204120208014202c3a94a080a060a0474657874ccf25fad"
)


def events(folder):
    from tensorboardX.proto.event_pb2 import Event

    for file in sorted(folder.glob("events.out.tfevents.*")):
        stream = io.BytesIO(file.read_bytes())
        while header := stream.read(12):
            yield Event.FromString(stream.read(struct.unpack("<Q4x", header)[0] + 4)[:-4])


def values(folder):
    return [value for event in events(folder) for value in event.summary.value]


def picture(value):
    return np.asarray(Image.open(io.BytesIO(value.image.encoded_image_string)))


def test_events_are_written_at_once_and_as_tensorboard_reads_them(tmp_path):
    with SummaryWriter(tmp_path / "logs") as writer:
        writer.add_scalar("loss", dg.tensor(0.5, requires_grad=True), 300, walltime=1.0)
        writer.add_text("note", "é", -1, walltime=2.0)
        (file,) = (tmp_path / "logs").glob("events.out.tfevents.*")
        assert file.read_bytes().endswith(RECORDS)


def test_no_writer_overwrites_another_nor_itself_after_closing(tmp_path):
    first, second = SummaryWriter(tmp_path), SummaryWriter(tmp_path, purge_step=7)
    for number, writer in enumerate([first, second, first, pickle.loads(pickle.dumps(second))]):
        writer.add_scalar("x", number)
        writer.close()
    assert sorted(value.simple_value for value in values(tmp_path)) == [0, 1, 2, 3]
    assert [(each.step, each.session_log.status) for each in events(tmp_path) if each.session_log.status] == [(7, 1)]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64"])
def test_any_tensor_can_be_logged_under_any_tag(tmp_path, device, dtype):
    x = dg.tensor([[0, 1], [1, 1]], device=device).to(getattr(dg, dtype))
    x.requires_grad_(x.is_floating_point())
    writer, tag = SummaryWriter(tmp_path), "a (b) %"
    writer.add_scalar(tag, x[1, :1], dg.tensor(3, device=device))
    writer.add_histogram(tag, x)
    writer.add_image(tag, x, dataformats="HW")
    writer.add_images(tag, [x, x], dataformats="NHW")
    scalar, histogram, image, images = found = values(tmp_path)
    assert {each.tag for each in found} == {tag}
    assert (scalar.simple_value, histogram.histo.sum, sum(histogram.histo.bucket)) == (1, 3, 4)
    white = 1 if dtype == "uint8" else 255
    assert picture(image)[..., 0].tolist() == [[0, white], [white, white]]
    assert picture(images)[0, :, 2].tolist() == [0, white, 0, white]


def test_a_scalar_is_float32_unless_asked_otherwise(tmp_path):
    writer = SummaryWriter(tmp_path)
    writer.add_scalar("x", np.array([1e300]))
    writer.add_scalar("x", 0.1, new_style=True, double_precision=True)
    narrow, wide = values(tmp_path)
    assert (narrow.simple_value, list(wide.tensor.double_val)) == (math.inf, [0.1])


def test_a_histogram_has_its_totals_edges_and_counts(tmp_path):
    writer = SummaryWriter(tmp_path)
    writer.add_histogram("w", dg.tensor([1.0, 1.0, 3.0]), bins=2)
    found = values(tmp_path)[0].histo
    assert (found.min, found.max, found.num, found.sum, found.sum_squares) == (1, 3, 3, 5, 11)
    assert (list(found.bucket_limit), list(found.bucket)) == ([1, 2, 3], [0, 2, 1])
    with pytest.raises(ValueError, match=r"empty|none of"):
        writer.add_histogram("w", dg.tensor([math.nan]))


def test_a_batch_of_images_becomes_one_png_and_values_are_clipped(tmp_path):
    writer = SummaryWriter(tmp_path)
    writer.add_images("x", dg.arange(9, dtype=dg.uint8).view(9, 1, 1, 1))
    writer.add_image("x", dg.tensor([[[-0.5, 1.5]]]))
    batch, single = map(picture, values(tmp_path))
    assert (batch[..., 2].tolist(), single[..., 0].tolist()) == ([list(range(8)), [8] + [0] * 7], [[0, 255]])


def test_figures_become_images(tmp_path):
    writer, figure = SummaryWriter(tmp_path), Figure((2, 1), dpi=4, facecolor="red")
    writer.add_figure("one", figure, close=False)
    writer.add_figure("two", [figure, figure])
    one, two = map(picture, values(tmp_path))
    assert (one.shape, two.shape, one[0, 0].tolist()) == ((4, 8, 3), (4, 16, 3), [255, 0, 0])


def test_each_of_several_scalars_is_a_run_of_its_own(tmp_path):
    SummaryWriter(tmp_path).add_scalars("loss/all", {"train": 1.0, "test": 2.0})
    assert [(each.tag, each.simple_value) for each in values(tmp_path / "loss_all_test")] == [("loss/all", 2)]


def test_hyperparameters_are_a_run_with_their_values_domains_and_metrics(tmp_path):
    writer = SummaryWriter(tmp_path)
    settings = {"rate": dg.tensor(0.5, requires_grad=True), "width": np.int64(8), "kind": "sgd", "bias": True}
    writer.add_hparams(settings, {"top 1": dg.tensor(0.25)}, {"kind": ["sgd", "adam"]}, "trial")
    from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

    *summaries, metric = values(tmp_path / "trial")
    first, start, _ = (HParamsPluginData.FromString(each.metadata.plugin_data.content) for each in summaries)
    stored = {name: getattr(each, each.WhichOneof("kind")) for name, each in start.session_start_info.hparams.items()}
    assert stored == {"rate": 0.5, "width": 8, "kind": "sgd", "bias": True}
    assert list(first.experiment.hparam_infos[2].domain_discrete) == ["sgd", "adam"]
    assert (first.experiment.metric_infos[0].name.tag, metric.tag, metric.simple_value) == ("top 1", "top 1", 0.25)
    with pytest.raises(ValueError, match="'sizes' must be a number"):
        writer.add_hparams({"sizes": [1, 2]}, {})


@pytest.mark.slow
def test_tensorboardx_is_imported_on_first_use_and_pytorch_never(tmp_path):
    (tmp_path / "torch.py").write_text("print('imported')")
    program = """if True:
        import sys, dyngraph as dg
        from dyngraph.utils.tensorboard import SummaryWriter
        assert "tensorboardX" not in sys.modules
        sys.modules["tensorboardX"] = None
        try:
            SummaryWriter()
        except ModuleNotFoundError as error:
            print(error)
        del sys.modules["tensorboardX"]
        SummaryWriter().add_images("x", [dg.ones(3, 2, 2)])
        print("logged")
        import torch"""
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}"}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    message, *rest = output.splitlines()
    assert "dyngraph[tensorboard]" in message and rest == ["logged", "imported"]
