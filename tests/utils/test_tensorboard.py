import io
import struct

import numpy as np
from PIL import Image

import dyngraph as dg
from dyngraph.utils.tensorboard import SummaryWriter

# TensorBoard 2.22 reads these records as the two events below.
RECORDS = bytes.fromhex(
    "1b000000000000001a0d9e1309000000000000f03f10ac022a0d0a0b0a046c6f7373150000003f4e5c1fd1"
    "4300000000000000b18525a009000000000000004010ffffffffffffffffff012a2d0a2b0a116e6f74652f746578745f73756d6d617279"
    "420c08071204120208014202c3a94a080a060a0474657874ccf25fad"
)


def test_events_are_written_as_tensorboard_reads_them(tmp_path):
    with SummaryWriter(tmp_path / "logs") as writer:
        writer.add_scalar("loss", dg.tensor(0.5, requires_grad=True), 300, walltime=1.0)
        writer.add_text("note", "é", -1, walltime=2.0)
    (file,) = (tmp_path / "logs").glob("events.out.tfevents.*")
    assert file.read_bytes().endswith(RECORDS)


def test_writers_in_one_folder_do_not_share_a_file(tmp_path):
    SummaryWriter(tmp_path)
    SummaryWriter(tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


def events(folder):
    (file,) = folder.glob("events.out.tfevents.*")
    return file.read_bytes()


def test_a_histogram_has_its_totals_edges_and_counts(tmp_path):
    SummaryWriter(tmp_path).add_histogram("w", dg.tensor([1.0, 1.0, 3.0], requires_grad=True), bins=2)
    totals = struct.pack("<" + "Bd" * 5, 9, 1, 17, 3, 25, 3, 33, 5, 41, 11)
    assert totals + struct.pack("<2B3d2B3d", 50, 24, 1, 2, 3, 58, 24, 0, 2, 1) in events(tmp_path)


def test_a_batch_of_images_becomes_one_png(tmp_path):
    SummaryWriter(tmp_path).add_images("x", dg.arange(9, dtype=dg.uint8).view(9, 1, 1, 1))
    content = events(tmp_path)
    pixels = np.asarray(Image.open(io.BytesIO(content[content.index(b"\x89PNG") :])))
    assert pixels[..., 2].tolist() == [list(range(8)), [8] + [0] * 7]


def test_each_of_several_scalars_is_a_run_of_its_own(tmp_path):
    SummaryWriter(tmp_path).add_scalars("loss/all", {"train": 1.0, "test": 2.0})
    assert b"loss/all\x15" + struct.pack("<f", 2) in events(tmp_path / "loss_all_test")
