"""The steps that make a call's tensors, storages and nodes again, and that change those which it was given.

A result that requires a gradient gets a copy of its tape, so the backward that follows is the eager one.
"""

cimport cython
from cpython.ref cimport Py_INCREF, Py_REFCNT, PyObject
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from ..backend cimport View
from ..buffers cimport filled
from ..dtypes cimport itemsize
from ..layout cimport set_dense
from ..tensor cimport (
    Gradients, Node, Rule, Storage, Tensor, borrow_storage, expect_cycles, needs_grad, new_node, set_grad_mode,
)
from .recording cimport Recorder
from .steps cimport DONE, FRESH, NOWHERE, Access, Region, Replay, Step, address_in

from ..engine import pull_through

STORAGE = Storage


@cython.final
cdef class MakeStorage(Step):
    """On a region of the call's own or, with the slot of an `owner`, as `.data` borrows one."""

    cdef int target, owner
    cdef uint64_t version
    cdef PyObject* changed_by

    cdef int run(self, Replay replay) except -1:
        cdef Storage storage, owner
        if self.owner < 0:
            storage = replay.storages[self.accesses[0].region]
        else:
            owner = replay.values[self.owner]
            lender = owner if owner.owner is None else owner.owner
            storage = borrow_storage(owner.data, owner.size, owner.backend, lender)
            storage.read_only = owner.read_only
        storage.version, storage.changed_by = self.version, self.changed_by
        replay.values[self.target] = storage
        return DONE


def lender_of(Storage storage not None):
    return storage.owner


def make_storage(Recorder recorder not None, Storage storage not None, int target, int owner):
    """None if its memory is not the call's."""
    cdef MakeStorage step = MakeStorage.__new__(MakeStorage)
    cdef Region region
    step.target, step.owner, step.version, step.changed_by = target, owner, storage.version, storage.changed_by
    if owner < 0:
        region = recorder.region_at(<size_t>storage.data, storage.size)
        if region is None or region.origin != FRESH or region.escapes:
            return None
        region.escapes, region.backend = True, storage.backend
        step.accesses.push_back(Access(region.number, 0, True, False, NULL))
    return step


@cython.final
cdef class MakeTensor(Step):
    cdef int target, storage
    cdef uint64_t lag  # of the version that it has seen
    cdef bint unrecorded_view
    cdef View view

    cdef int run(self, Replay replay) except -1:
        cdef Tensor tensor = Tensor.__new__(Tensor)
        tensor.storage, tensor.view = <Storage>replay.values[self.storage], self.view
        tensor.view.data = address_in(replay, &self.accesses[0]) if self.accesses.size() else tensor.storage.data
        tensor.seen_version, tensor.unrecorded_view = tensor.storage.version - self.lag, self.unrecorded_view
        replay.values[self.target] = tensor
        return DONE


def make_tensor(Recorder recorder not None, Tensor tensor not None, int target, int storage):
    """None if it lies outside all regions."""
    cdef MakeTensor step = MakeTensor.__new__(MakeTensor)
    cdef Region region = recorder.region_of(&tensor.view)
    if region is None:
        return None
    step.target, step.storage, step.view, step.unrecorded_view = target, storage, tensor.view, tensor.unrecorded_view
    step.lag = tensor.storage.version - tensor.seen_version
    if region.origin != NOWHERE:
        step.accesses.push_back(Access(region.number, <size_t>tensor.view.data - region.start, True, False, NULL))
    return step


cdef inline Node taped(Node node):
    """A node that only carried tangents has no use once their level is closed."""
    return None if node is None or node.forward_only else node


def parts_of_tensor(Tensor tensor not None):
    """Its storage; and then what `LinkTensor` takes."""
    needs_grad(tensor)
    attributes = <object>tensor.attributes if tensor.attributes != NULL and <object>tensor.attributes else None
    return tensor.storage, tensor.base, taped(tensor.node), attributes


@cython.final
cdef class LinkTensor(Step):
    cdef int target, base, node, attributes
    cdef bint tracked

    def __init__(self, Tensor model not None, int target, slots):
        self.target, self.tracked = target, model.tracked and taped(model.node) is not None
        self.base, self.node, self.attributes = slots

    cdef int run(self, Replay replay) except -1:
        cdef Tensor tensor = <Tensor>replay.values[self.target]
        tensor.base, tensor.node = replay.values[self.base], replay.values[self.node]
        tensor.tracked = self.tracked
        attributes = replay.values[self.attributes]
        if attributes is not None:
            Py_INCREF(attributes)
            tensor.attributes = <PyObject*>attributes
        return DONE


def is_spent(Node node not None):
    """Whether backward has been through the node, and would raise there now. Nothing gets past such a node."""
    if not node.released or node.rule == NULL:
        return False
    cdef bint enabled = set_grad_mode(False)
    try:
        pull_through(node, filled(&node.shape, node.dtype, node.backend, 0), [True] * node.arity)
    except Exception as error:
        return "was freed by an earlier backward" in str(error)
    finally:
        set_grad_mode(enabled)
    return False


cdef int spent_rule(Node node, Tensor grad, Gradients inputs) except -1:
    node.saved_context()
    return 0


def ends_below(Node node not None, known, uint64_t start):
    """The nodes at which the ways down from this one leave the call's tape, or meet a node whose id is `known`."""
    cdef list pending = [node], found = []
    cdef set seen = set()
    cdef Node below
    while pending:
        node = pending.pop()
        for index in range(node.arity):
            below = taped(node.input(index))
            if below is not None and below not in seen:
                seen.add(below)
                (found if below.number <= start or id(below) in known else pending).append(below)
    return found


def parts_of_node(Node node not None):
    """Its inputs, and the rest of what `LinkNode` takes."""
    saved = node.saved_first, node.saved_second, node.saved_third, node.saved_result
    hooks = node.hooks, node.post_accumulate_hooks, node.rule_hooks
    inputs = [taped(node.input(index)) for index in range(node.arity)]
    return inputs, (*saved, node.context, node.constants, node.grad, *hooks)


def state_of_node(Node node not None):
    return node.released, node.keeps_grad, [id(each) for each in parts_of_node(node)[1]]


def node_of_leaf(Tensor tensor not None):
    return tensor.node


@cython.final
cdef class MakeNode(Step):
    """Nodes are numbered as they are made, so these steps go in the order of `number`."""

    cdef readonly uint64_t number
    cdef int target
    cdef Rule rule
    cdef str name
    cdef bint released, keeps_grad, is_output
    cdef int64_t state[8]
    cdef View result

    def __init__(self, Node model not None, int target, bint spent):
        self.number, self.target, self.name = model.number, target, model.name
        self.rule = spent_rule if spent else model.rule
        self.released, self.keeps_grad, self.is_output = model.released, model.keeps_grad, model.is_output
        self.result.dtype, self.result.backend = model.dtype, model.backend
        set_dense(&self.result.layout, &model.shape)
        memcpy(self.state, model.state, sizeof(self.state))

    cdef int run(self, Replay replay) except -1:
        cdef Node node = new_node(self.name, self.rule)
        node.released, node.keeps_grad, node.is_output = self.released, self.keeps_grad, self.is_output
        memcpy(node.state, self.state, sizeof(self.state))
        node.set_metadata(&self.result)
        if self.number == 0:
            node.number = 0
        replay.values[self.target] = node
        return DONE


@cython.final
cdef class LinkNode(Step):
    cdef int target
    cdef vector[int] inputs
    cdef int slots[10]

    def __init__(self, int target, inputs, slots):
        self.target, self.inputs, self.slots = target, inputs, slots

    cdef int run(self, Replay replay) except -1:
        cdef list values = replay.values
        cdef Node node = <Node>values[self.target]
        cdef const int* slots = self.slots
        for slot in self.inputs:
            node.connect_node(values[slot])
        node.saved_first, node.saved_second, node.saved_third = values[slots[0]], values[slots[1]], values[slots[2]]
        node.saved_result, node.context, node.constants = values[slots[3]], values[slots[4]], values[slots[5]]
        node.grad, node.hooks, node.post_accumulate_hooks = values[slots[6]], values[slots[7]], values[slots[8]]
        node.rule_hooks = values[slots[9]]
        if node.hooks is not None or node.rule_hooks is not None or type(node.constants) is tuple:
            expect_cycles()
        return DONE


def version_of(Storage storage not None):
    return storage.version


def set_version(Storage storage not None, uint64_t version):
    storage.version = version


@cython.final
cdef class CountChanges(Step):
    """Advances the version of a storage that was written, so that older graphs notice."""

    cdef int target
    cdef uint64_t count
    cdef PyObject* changed_by

    def __init__(self, Storage model not None, int target, uint64_t count):
        self.target, self.count, self.changed_by = target, count, model.changed_by

    cdef int run(self, Replay replay) except -1:
        cdef Storage storage = <Storage>replay.values[self.target]
        if replay.undo is not None:
            replay.undo.append((set_version, storage, storage.version))
        storage.version += self.count
        storage.changed_by = self.changed_by
        return DONE


def storage_of(Tensor tensor not None):
    return tensor.storage


def swap_grad(Tensor tensor not None, key, Tensor grad):
    if tensor.node is None:
        tensor.grad = grad
        return None
    if grad is not None and grad.tracked:
        expect_cycles()
    former, tensor.node.grad = tensor.node.grad, grad
    return former


@cython.final
cdef class DropGradient(Step):
    """Lets go of a `.grad` that no kernel uses, and of its storage.

    If a later step may fail, the eager call that follows must be sure to drop it unread, so any values will do then.
    """

    cdef int owner, gradient, storage

    def __init__(self, int owner, int gradient, int storage):
        self.owner, self.gradient, self.storage = owner, gradient, storage

    cdef int run(self, Replay replay) except -1:
        cdef Tensor owner = <Tensor>replay.values[self.owner], gradient = owner.node.grad
        owner.node.grad = replay.values[self.gradient] = replay.values[self.storage] = None
        if replay.undo is None:
            return DONE
        if Py_REFCNT(gradient) > 1 or gradient.view.layout.count * itemsize(gradient.view.dtype) <= 4096:
            replay.undo.append((swap_grad, owner, None, gradient))
        else:
            replay.undo.append((give_blank_gradient, owner, gradient.stride()))
        return DONE


cdef object give_blank_gradient(Tensor owner, strides):
    owner.node.grad = owner.new_empty_strided(owner.shape, strides).zero_()
