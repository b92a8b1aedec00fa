"""Lets nodes give up the tensors that they saved, and take those of a second run when backward gets there.

A node keeps its rule, its edges and its constants. So if the tensors have the same bits, its gradient is the same.
"""

cimport cython
from cpython.buffer cimport PyBUF_READ
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from ...backend cimport Backend, cpu
from ...buffers cimport copied, overlapping_dim
from ...dtypes cimport itemsize
from ...layout cimport Shape, extent, set_dense, settle, vector_shape
from ...tensor cimport Gradients, Node, Rule, Tensor, alias

cdef enum:
    OWN_SLOTS = 5


@cython.final
@cython.internal
cdef class Forgotten:
    cdef Rule rule
    cdef object context
    cdef tuple form
    cdef dict device_sums
    cdef object recall
    cdef Py_ssize_t place


cdef list holders(Node node):
    """An operation written in Python keeps each tensor in a node of its own."""
    return [held for held in node.context if isinstance(held, Node)] if isinstance(node.context, list) else []


cdef list saved_tensors(Node node):
    # Beside an input, a context is its statistics. Those stay: they are small, and may have gaps that were never set.
    context = node.context if isinstance(node.context, Tensor) and node.saved_first is None else None
    return [
        node.saved_first, node.saved_second, node.saved_third, node.saved_result, context,
        *[(<Node>held).saved_first for held in holders(node)],
    ]


cdef int put_saved(Node node, list tensors, object context) except -1:
    node.saved_first, node.saved_second, node.saved_third, node.saved_result = tensors[:OWN_SLOTS - 1]
    node.context = context if tensors[OWN_SLOTS - 1] is None else tensors[OWN_SLOTS - 1]
    for place, held in enumerate(holders(node), OWN_SLOTS):
        (<Node>held).saved_first = tensors[place]
    return 0


cdef bint has_saved(Node node) except -1:
    return node.rule == recalling_rule and not node.spent or any([kept is not None for kept in saved_tensors(node)])


cdef int recalling_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Forgotten forgotten = <Forgotten?>node.saved_context()
    saved = forgotten
    # Where checkpoints nest, the outer one's second run has forgotten in its turn.
    while isinstance(saved, Forgotten):
        saved = (<Forgotten>saved).recall(node, (<Forgotten>saved).place)
    if node.context is forgotten:
        put_saved(node, saved, forgotten.context)
        node.rule = forgotten.rule
    return node.rule(node, grad, inputs)


cdef int add_form(vector[int64_t]& words, int dtype, Backend* backend, const Shape* shape) except -1:
    words.push_back(dtype)
    words.push_back(<int64_t>backend)
    words.push_back(shape.ndim)
    for d in range(shape.ndim):
        words.push_back(shape.sizes[d])
    return 0


cdef bytes geometry(Node node, list tensors):
    """All that a rule may take for granted about what it saved."""
    cdef vector[int64_t] words
    cdef Tensor tensor
    cdef Node source
    if node is not None:
        add_form(words, node.dtype, node.backend, &node.shape)
        for index in range(node.arity):
            if (source := node.input(index)) is not None:
                add_form(words, source.dtype, source.backend, &source.shape)
    for tensor in tensors:
        words.push_back(tensor is None)
        if tensor is not None:
            add_form(words, tensor.view.dtype, tensor.view.backend, &tensor.view.layout.shape)
            for d in range(tensor.view.layout.shape.ndim):
                words.push_back(tensor.view.layout.strides[d] if tensor.view.layout.shape.sizes[d] > 1 else 0)
    return (<char*>words.data())[:words.size() * sizeof(int64_t)]


cdef Tensor packed(Tensor tensor):
    """Each element once, without gaps, in an order that depends on the strides alone. It is rarely a copy."""
    cdef Tensor result = alias(tensor)
    for d in range(result.view.layout.shape.ndim):
        if result.view.layout.strides[d] == 0:
            result.view.layout.shape.sizes[d] = min(result.view.layout.shape.sizes[d], 1)
    settle(&result.view.layout)
    low, high = extent(&result.view.layout)
    if high - low != result.view.layout.count or overlapping_dim(&result.view.layout) >= 0:
        return copied(result, result.view.dtype)
    cdef Shape length = vector_shape(high - low)
    result.view.data += low * itemsize(result.view.dtype)
    set_dense(&result.view.layout, &length)
    return result


cdef Tensor set_apart(Tensor kept):
    """A copy of a saved tensor that is as stale as the original."""
    cdef Tensor result = copied(kept, kept.view.dtype)
    result.storage.version, result.storage.changed_by = kept.storage.version, kept.storage.changed_by
    result.seen_version = kept.seen_version
    return result


@cython.final
cdef class Segment:
    """The nodes that lead to `results`, are newer than number `start` and saved something; oldest first."""

    cdef list nodes
    cdef readonly list forms  # of each node: its name, its geometry, and the checksums of its tensors on the CPU
    cdef readonly dict device_sums  # one checksum for each other device

    def __init__(self, results, uint64_t start):
        cdef list pending = [tensor.grad_fn for tensor in results]
        cdef dict found = {}
        cdef Node node
        while pending:
            node = pending.pop()
            if node is not None and node.number > start and node.number not in found:
                found[node.number] = node
                for index in range(node.arity):
                    pending.append(node.input(index))
        self.nodes = [found[number] for number in sorted(found) if has_saved(found[number])]

    def describe(self, host_checksum, device_checksum):
        """Fill in `forms` and `device_sums`. The functions take a buffer, and some tensors; None skips values."""
        cdef dict known = {}, on_devices = {}, inner = {}
        cdef Node node
        cdef Tensor tensor
        self.forms = []
        for node in self.nodes:
            if node.rule == recalling_rule:
                self.forms.append((<Forgotten?>node.context).form)
                inner[id((<Forgotten>node.context).device_sums)] = (<Forgotten>node.context).device_sums
                continue
            tensors, sums = saved_tensors(node), []
            for tensor in tensors if host_checksum is not None else ():
                if tensor is None or tensor.view.layout.count == 0:
                    continue
                # One node's result is often the next one's input.
                key = <size_t>tensor.view.data, geometry(None, [tensor])
                if tensor.view.backend != &cpu:
                    on_devices.setdefault(tensor.device, {})[key] = tensor
                    continue
                if key not in known:
                    tensor = packed(tensor)
                    size = tensor.view.layout.count * itemsize(tensor.view.dtype)
                    known[key] = host_checksum(PyMemoryView_FromMemory(tensor.view.data, size, PyBUF_READ))
                sums.append(known[key])
            self.forms.append((node.name, geometry(node, tensors), sums))
        for device_sums in inner.values() if host_checksum is not None else ():
            for device, tensor in device_sums.items():
                on_devices.setdefault(device, {})[tensor.storage] = tensor
        self.device_sums = {
            device: device_checksum(map(packed, each.values())) for device, each in on_devices.items()
        }

    def names(self):
        return [node._name() for node in self.nodes]

    def forget(self, recall):
        """Drop what the nodes saved. `recall(node, place)` is to return that entry of a second run's `saved`."""
        cdef Forgotten forgotten
        cdef Node node
        for place, node in enumerate(self.nodes):
            if node.rule == recalling_rule:
                forgotten = <Forgotten?>node.context
            else:
                forgotten = Forgotten.__new__(Forgotten)
                forgotten.rule = node.rule
                tensors = saved_tensors(node)
                forgotten.context = node.context if tensors[OWN_SLOTS - 1] is None else None
                put_saved(node, [None] * len(tensors), forgotten.context)
                node.context, node.rule = forgotten, recalling_rule
            forgotten.form, forgotten.device_sums = self.forms[place], self.device_sums
            forgotten.recall, forgotten.place = recall, place

    def saved(self, will_change):
        """What each node saved, with copies of the tensors for which `will_change(tensor)`."""
        cdef Node node
        return [
            node.context if node.rule == recalling_rule
            else [set_apart(kept) if kept is not None and will_change(kept) else kept for kept in saved_tensors(node)]
            for node in self.nodes
        ]


def release(Node node not None):
    """Free what the node saved, as backward does."""
    node.release()
