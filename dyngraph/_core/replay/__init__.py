"""What `compile` needs of the engine: to trace Python, to guard what it read, and to record and replay its kernels."""

from .guards import (
    ABSENT,
    Guard,
    gradient_hooks_of,
    gradient_state,
    has_tangents,
    holds_only_data,
    same_value,
    state_of_tensor,
    version_of_class,
)
from .program import MISS, Program, modes, obstacle
from .recording import Recorder
from .steps import Apply, Store, Take
from .tensors import (
    STORAGE,
    CountChanges,
    DropGradient,
    LinkNode,
    LinkTensor,
    MakeNode,
    ends_below,
    is_spent,
    lender_of,
    make_storage,
    make_tensor,
    node_of_leaf,
    parts_of_node,
    parts_of_tensor,
    set_version,
    state_of_node,
    storage_of,
    swap_grad,
    version_of,
)
from .tracing import SPIED, Trace
