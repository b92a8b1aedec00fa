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
