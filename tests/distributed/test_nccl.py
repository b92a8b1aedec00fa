"""Our calls fit the real CuPy's NCCL binding, which needs no GPU, and a transfer that never ends is reported."""

import inspect
import queue
import re
import warnings
from pathlib import Path
from unittest import mock

import pytest

import dyngraph as dg
from dyngraph.distributed import nccl

# The parameters in the order in which we pass them.
CALLS = {
    "NcclCommunicator": ["ndev", "commId", "rank", "config"],
    "NcclCommunicator.send": ["self", "sendbuf", "count", "datatype", "peer", "stream"],
    "NcclCommunicator.recv": ["self", "recvbuf", "count", "datatype", "peer", "stream"],
    "NcclCommunicator.destroy": ["self"],
    "get_unique_id": [],
    "groupStart": [],
    "groupEnd": [],
}


def parameters(module, name):
    """CuPy's compiled functions have theirs in the first line of the docstring, with C types."""
    function = eval(name, vars(module))
    if not (listed := re.match(r"[\w.]+\((.*)\)", function.__doc__ or "")):
        return list(inspect.signature(function).parameters)
    return [text.partition("=")[0].split()[-1] for text in listed[1].split(", ") if text]


@pytest.mark.slow
def test_the_calls_fit_cupy_or_its_cuda_emulator():
    pytest.importorskip("cupy", reason="CuPy is not installed")
    with warnings.catch_warnings(action="ignore"):
        from cupy.cuda import nccl as binding
    if not binding.available:
        with pytest.raises(RuntimeError, match="install nvidia-nccl"):
            nccl.library("all_reduce")
        pytest.skip("NCCL is not installed")
    assert {name: parameters(binding, name) for name in CALLS} == CALLS
    assert binding.NCCL_UINT8 == 1 and issubclass(binding.NcclError, RuntimeError)
    used = set(re.findall(r"(?:nccl|_comm)\.(\w+)", Path(nccl.__file__).read_text()))
    assert used <= {name.rpartition(".")[2] for name in CALLS} | {"available", "NCCL_UINT8", "NcclError"}


def test_an_overdue_cuda_transfer_gives_up(cuda):
    reports, x = queue.Queue(), dg.ones(1, device="cuda")
    with (
        mock.patch.multiple(nccl, library=mock.DEFAULT, _WATCH_SECONDS=0.01),
        mock.patch.object(dg.cuda.Event, "query", return_value=False),
    ):
        communicator = nccl.Communicator("all_reduce", b"", 0, 2, x.device, reports.put)
        communicator.exchange("all_reduce", [(1, x)], [], 0.05)
        assert "all_reduce: timed out after 0.05 s in NCCL" in reports.get(timeout=60)
        communicator.close()


def test_a_cuda_fault_during_a_transfer_gives_up_at_once(cuda):
    reports, x = queue.Queue(), dg.ones(1, device="cuda")
    with (
        mock.patch.multiple(nccl, library=mock.DEFAULT, _WATCH_SECONDS=0.01),
        mock.patch("cupy.cuda.runtime.eventQuery", return_value=719),
    ):
        communicator = nccl.Communicator("all_reduce", b"", 0, 2, x.device, reports.put)
        communicator.exchange("all_reduce", [(1, x)], [], 1000)
        assert re.search("all_reduce: cuda:0 has failed .*LaunchFailure", reports.get(timeout=60))
        communicator.close()
