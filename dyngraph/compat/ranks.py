"""The private names of `torch.distributed` that libraries call."""

import os
import sys
from collections.abc import Container
from datetime import timedelta
from typing import Any

from ..nn import Module


def _get_default_group() -> Any:
    from ..distributed.groups import required

    return required("_get_default_group", None)


def _sync_module_states(
    module: Module,
    process_group: Any,
    broadcast_bucket_size: int,
    src: int,
    params_and_buffers_to_ignore: Container[str],
    broadcast_buffers: bool = True,
) -> None:
    from ..distributed import broadcast

    for name, tensor in [*module.named_parameters(), *(module.named_buffers() if broadcast_buffers else ())]:
        if name not in params_and_buffers_to_ignore:
            broadcast(tensor.detach(), group=process_group, group_src=src)


def torchrun(args: list[str] | None = None) -> None:
    os.execv(sys.executable, [sys.executable, "-m", "dyngraph", "torchrun", *(sys.argv[1:] if args is None else args)])


ROWS: dict[str, object] = {
    "distributed.constants.default_pg_timeout": timedelta(minutes=30),
    "distributed.constants.default_pg_nccl_timeout": timedelta(minutes=10),
    "distributed.distributed_c10d._get_default_group": _get_default_group,
    "distributed.is_torchelastic_launched": lambda: "TORCHELASTIC_RUN_ID" in os.environ,
    "distributed.run.main": torchrun,
    "distributed.utils._sync_module_states": _sync_module_states,
}
