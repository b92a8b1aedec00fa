"""Lets nodes give up the tensors that they saved, and take those of a second run when backward gets there.

A node keeps its rule, its edges and its constants. So if the tensors have the same bits, its gradient is the same.
"""

cimport cython
from cpython.buffer cimport PyBUF_READ
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from ...backend cimport Backend, cpu, meta, read
from ...buffers cimport copied, overlapping_dim
from ...dtypes cimport itemsize
from ...layout cimport Shape, extent, set_dense, settle, vector_shape
from ...tensor cimport Gradients, Node, Rule, Tensor, alias

cdef enum:
    OWN_SLOTS = 4


@cython.final
@cython.internal
cdef class Discarded:
    cdef Rule rule
    cdef object context
    cdef tuple form
    cdef dict device_sums
    cdef object recompute
    cdef Py_ssize_t place


cdef list saved_tensor_nodes(Node node):
    """An operation written in Python keeps each tensor in a node of its own."""
    return [held for held in node.context if isinstance(held, Node)] if isinstance(node.context, list) else []


cdef list saved_tensors(Node node):
    # An input's statistics stay in the context: they are small, and may have gaps that were never set.
    return [
        node.saved_first, node.saved_second, node.saved_third, node.saved_result,
        *[(<Node>held).saved_first for held in saved_tensor_nodes(node)],
    ]


cdef int put_saved(Node node, list tensors, object context) except -1:
    node.saved_first, node.saved_second, node.saved_third, node.saved_result = tensors[:OWN_SLOTS]
    node.context = context
    for place, held in enumerate(saved_tensor_nodes(node), OWN_SLOTS):
        (<Node>held).saved_first = tensors[place]
    return 0


cdef bint has_saved(Node node) except -1:
    """What `saved_tensors_hooks` have packed is no plain tensor, and stays with them."""
    return node.rule == recompute_rule and not node.released or any([
        type(kept) is Tensor for kept in saved_tensors(node)
    ])


cdef int recompute_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Discarded discarded = <Discarded?>node.saved_context()
    saved = discarded
    # Where checkpoints nest, the outer one's second run has discarded its saved tensors too.
    while isinstance(saved, Discarded):
        saved = (<Discarded>saved).recompute(node, (<Discarded>saved).place)
    if node.context is discarded:
        put_saved(node, saved, discarded.context)
        node.rule = discarded.rule
    return node.rule(node, grad, inputs)


cdef int append_metadata(vector[int64_t]& words, int dtype, Backend* backend, const Shape* shape) except -1:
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
        append_metadata(words, node.dtype, node.backend, &node.shape)
        for index in range(node.arity):
            if (source := node.input(index)) is not None:
                append_metadata(words, source.dtype, source.backend, &source.shape)
    for tensor in tensors:
        words.push_back(tensor is None)
        if tensor is not None:
            append_metadata(words, tensor.view.dtype, tensor.view.backend, &tensor.view.layout.shape)
            for d in range(tensor.view.layout.shape.ndim):
                words.push_back(tensor.view.layout.strides[d] if tensor.view.layout.shape.sizes[d] > 1 else 0)
    return (<char*>words.data())[:words.size() * sizeof(int64_t)]


cdef Tensor compact(Tensor tensor):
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


cdef Tensor copy_saved(Tensor kept):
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
            if node.rule == recompute_rule:
                self.forms.append((<Discarded?>node.context).form)
                inner[id((<Discarded>node.context).device_sums)] = (<Discarded>node.context).device_sums
                continue
            tensors, sums = saved_tensors(node), []
            for tensor in tensors if host_checksum is not None else ():
                if tensor is None or tensor.view.layout.count == 0 or tensor.view.backend == &meta:
                    continue
                # One node's result is often the next one's input.
                key = <size_t>tensor.view.data, geometry(None, [tensor])
                if tensor.view.backend != &cpu:
                    on_devices.setdefault(tensor.device, {})[key] = tensor
                    continue
                if key not in known:
                    tensor = compact(tensor)
                    size = tensor.view.layout.count * itemsize(tensor.view.dtype)
                    data = read("checkpoint", &tensor.view, False)
                    known[key] = host_checksum(PyMemoryView_FromMemory(data, size, PyBUF_READ))
                sums.append(known[key])
            self.forms.append((node.name, geometry(node, tensors), sums))
        for device_sums in inner.values() if host_checksum is not None else ():
            for device, tensor in device_sums.items():
                on_devices.setdefault(device, {})[tensor.storage] = tensor
        self.device_sums = {
            device: device_checksum(map(compact, each.values())) for device, each in on_devices.items()
        }

    def names(self):
        return [node._name() for node in self.nodes]

    def forget(self, recompute):
        """Drop what the nodes saved. `recompute(node, place)` is to return that entry of a second run's `saved`."""
        cdef Discarded discarded
        cdef Node node
        for place, node in enumerate(self.nodes):
            if node.rule == recompute_rule:
                discarded = <Discarded?>node.context
            else:
                discarded = Discarded.__new__(Discarded)
                discarded.rule = node.rule
                tensors = saved_tensors(node)
                discarded.context = node.context
                put_saved(node, [None] * len(tensors), discarded.context)
                node.context, node.rule = discarded, recompute_rule
            discarded.form, discarded.device_sums = self.forms[place], self.device_sums
            discarded.recompute, discarded.place = recompute, place

    def saved(self, will_change):
        """What each node saved, with copies of the tensors for which `will_change(tensor)`."""
        cdef Node node
        return [
            node.context if node.rule == recompute_rule
            else [copy_saved(kept) if kept is not None and will_change(kept) else kept for kept in saved_tensors(node)]
            for node in self.nodes
        ]


def release_saved(Node node not None):
    """Free what the node saved, as backward does."""
    node.release()
