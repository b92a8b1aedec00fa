"""Tools round a training loop. Each is imported when it is first named."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .._lazy import import_on_first_use as _import_on_first_use

if _TYPE_CHECKING:
    from . import _pytree as _pytree
    from . import checkpoint as checkpoint
    from . import data as data
    from . import dlpack as dlpack
    from . import flop_counter as flop_counter
    from . import hooks as hooks
    from . import tensorboard as tensorboard
    from .swapping import swap_tensors as swap_tensors

_import_on_first_use(__name__, "_pytree checkpoint data dlpack flop_counter hooks tensorboard")
_import_on_first_use(__name__, "swapping", names="swap_tensors")
