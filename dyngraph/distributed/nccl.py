"""Moving bytes between GPUs, with CuPy's binding of NCCL. Transfers queue on the current stream, like kernels."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from .._core import Device, Tensor
from ..cuda import Event, current_stream, set_device
from ..cuda.devices import driver_on
from .work import DistError

_WATCH_SECONDS = 1.0


def library(op: str) -> Any:
    from cupy.cuda import nccl

    if not nccl.available:
        raise RuntimeError(
            f"{op}: CUDA tensors need NCCL, which CuPy cannot load; install nvidia-nccl-cu12 or nvidia-nccl-cu13, "
            "or pass backend='mpi' to init_process_group to send them through host memory"
        )
    return nccl


class Communicator:
    """One GPU of each rank of a group. NCCL has no timeout, so a thread calls `give_up` if a transfer is stuck."""

    def __init__(
        self, op: str, identity: bytes, rank: int, size: int, device: Device, give_up: Callable[[str], object]
    ) -> None:
        self.device, self._nccl, self._give_up = device, library(op), give_up
        with driver_on(op, device):
            try:
                self._comm = self._nccl.NcclCommunicator(size, identity, rank)
            except self._nccl.NcclError as error:
                raise DistError(f"{op}: NCCL cannot start on {device} ({error}); each rank needs its own GPU") from None
        self._queued: deque[tuple[Event, str, float, float]] = deque()
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="dyngraph.nccl", daemon=True)
        self._watcher.start()

    def exchange(
        self, op: str, sends: Sequence[tuple[int, Tensor]], receives: Sequence[tuple[int, Tensor]], timeout: float
    ) -> None:
        """Queue transfers of contiguous tensors, as one group so that none blocks another."""
        nccl, end = self._nccl, Event()
        with driver_on(op, self.device) as driver:
            nccl.groupStart()
            try:
                for start, messages in ((self._comm.send, sends), (self._comm.recv, receives)):
                    for peer, tensor in messages:
                        if tensor.nbytes:
                            start(tensor.data_ptr(), tensor.nbytes, nccl.NCCL_UINT8, peer, driver.stream_address())
            finally:
                nccl.groupEnd()
            end.record(current_stream(self.device))
        self._queued.append((end, op, time.monotonic(), timeout))

    def _watch(self) -> None:
        # A new thread has the first GPU, and would start a context there.
        set_device(self.device)
        while not self._closed.wait(_WATCH_SECONDS):
            try:
                while self._queued and self._queued[0][0].query():
                    self._queued.popleft()
            except RuntimeError as error:
                self._give_up(f"{self._queued[0][1]}: {self.device} has failed during a transfer ({error})")
                return
            if self._queued:
                _, op, start, timeout = self._queued[0]
                if time.monotonic() - start > timeout + _WATCH_SECONDS:
                    self._give_up(f"{op}: timed out after {timeout:g} s in NCCL on {self.device}")

    def close(self) -> None:
        """Every rank calls this, since NCCL may wait for the others."""
        with driver_on("nccl", self.device) as driver:
            driver.synchronize_device()
            self._closed.set()
            self._watcher.join()
            self._comm.destroy()
