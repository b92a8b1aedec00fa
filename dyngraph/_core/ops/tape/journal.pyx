"""Notes what a thread overwrites and draws during a block, so that the block can run again from the same state."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport uint64_t
from libcpp.unordered_set cimport unordered_set

from ...buffers cimport coincide, copied
from ...tensor cimport Gradients, Node, Storage, Tensor, alias, new_node, snapshot, wait_until_unused

from weakref import ref

from ...members import MEMBER_KINDS
from ...tensor import newest_node_number, open_journals
from ..create.random import Philox

cdef list journals = open_journals


cdef inline size_t memory_id(Storage storage) noexcept:
    """The same for a storage and for what `.data` borrows from it."""
    return <size_t><void*>storage.owner if isinstance(storage.owner, Storage) else <size_t><void*>storage


cdef int no_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return 0


cdef object without_history(object value):
    """A module may keep a result of each step. With its graph, every step's journal would keep the last one's."""
    cdef Tensor tensor
    if type(value) is tuple:
        return tuple([without_history(item) for item in <tuple>value])
    if type(value) is not Tensor or (<Tensor>value).node is None or (<Tensor>value).node.rule == NULL:
        return value
    tensor = alias(value)
    return new_node("journal", no_rule).attach(tensor)


cdef list tables_of(object owner):
    """Where an object has its attributes."""
    attributes = vars(owner)
    return [*[attributes[kind] for kind in MEMBER_KINDS if kind in attributes], attributes]


@cython.final
cdef class Journal:
    """What was there before this thread, between `open` and `close`, first changed it.

    That is the elements of older memory, the data and history of older tensors, and the attributes of given objects.
    A journal that `repeats` another has every generator give what it gave then, and leaves the generators alone.
    """

    cdef long thread
    cdef uint64_t start
    # Only newer memory can take the address of one that has been freed, so none is ever taken out.
    cdef unordered_set[size_t] allocated
    cdef unordered_set[size_t] written
    cdef dict regions, versions, tensors, attributes
    cdef Tensor last_base
    cdef uint64_t last_version
    cdef list streams
    cdef object script
    cdef readonly Py_ssize_t changes

    def __init__(self, Journal repeats=None):
        self.regions, self.versions, self.tensors, self.attributes, self.streams = {}, {}, {}, {}, []
        self.script = None if repeats is None else iter(repeats.streams)

    def open(self):
        self.thread, self.start = PyThread_get_thread_ident(), newest_node_number()
        journals.append(self)

    def close(self):
        if self in journals:
            journals.remove(self)
        self.allocated.clear()
        self.last_base = None
        self.tensors = {key: entry for key, entry in self.tensors.items() if entry[0]() is not None}

    cdef inline bint is_mine(self) noexcept:
        return self.thread == PyThread_get_thread_ident()

    cdef inline bint is_older(self, Tensor tensor) noexcept:
        return self.is_mine() and not self.allocated.count(memory_id(tensor.storage))

    def note_allocation(self, Storage storage not None):
        if self.is_mine():
            self.allocated.insert(memory_id(storage))

    def note_write(self, Tensor target not None):
        """The elements are about to change, and perhaps the history."""
        # A write through a view has its base checked too.
        if not self.is_older(target) or (target is self.last_base and target.storage.version == self.last_version):
            return
        self.changes += 1
        self.last_base, self.last_version = target.base, target.storage.version
        self.keep_elements(target)
        self.keep_tensor(target)
        if target.base is not None:
            self.keep_tensor(target.base)

    def note_rebinding(self, Tensor tensor not None):
        """The tensor is about to get other memory or another layout."""
        if self.is_older(tensor):
            self.changes += 1
            self.keep_tensor(tensor)

    def note_attributes(self, owner):
        if self.is_mine() and id(owner) not in self.attributes:
            self.attributes[id(owner)] = owner, [
                (table, {name: without_history(value) for name, value in table.items()}) for table in tables_of(owner)
            ]

    def repeats_hook(self, Node node not None):
        """Whether the first run has already given this node the hook that it is about to get."""
        if self.script is None or not self.is_mine():
            return False
        if node.rule != NULL:
            return node.number <= self.start
        leaf = node.constants()
        return leaf is not None and self.is_older(leaf)

    cdef int keep_elements(self, Tensor target) except -1:
        cdef Storage storage = target.storage
        key = <size_t>target.view.data, target.shape, target.stride(), target.dtype, target.device
        if key not in self.regions:
            self.regions[key] = alias(target), copied(target, target.view.dtype)
            self.written.insert(memory_id(storage))
        self.versions.setdefault(storage, storage.version)
        return 0

    cdef int keep_tensor(self, Tensor tensor) except -1:
        entry = self.tensors.get(id(tensor))
        if entry is None or entry[0]() is not tensor:
            self.tensors[id(tensor)] = ref(tensor), snapshot(tensor)
        return 0

    def has_written(self, Tensor tensor not None):
        """Whether `rewind` may change the tensor's elements."""
        return self.written.count(memory_id(tensor.storage)) != 0

    @property
    def is_empty(self):
        return not (self.changes or self.attributes)

    def cover(self, Journal other not None):
        """Note the present state of all that the other journal would rewind."""
        cdef Storage storage
        for region, _ in other.regions.values():
            self.keep_elements(region)
        for storage in other.versions:
            self.versions.setdefault(storage, storage.version)
        for reference, _ in other.tensors.values():
            if (tensor := reference()) is not None:
                self.keep_tensor(tensor)
        for key, (owner, _) in other.attributes.items():
            self.attributes[key] = owner, [(table, table.copy()) for table in tables_of(owner)]

    def rewind(self):
        """Put back all that was noted. No version counts this as a change."""
        cdef Tensor region, elements, tensor, former
        cdef Storage storage
        for region, elements in reversed(self.regions.values()):
            region.view.backend.copy(&region.view, &elements.view)
        for storage, version in self.versions.items():
            storage.version = version
        for reference, former in self.tensors.values():
            tensor = reference()
            if tensor is None:
                continue
            if tensor.storage is not former.storage or not coincide(&tensor.view, &former.view):
                wait_until_unused("checkpoint", tensor)
            replaced = tensor.storage, tensor.base, tensor.node  # no finalizer runs half-way
            tensor.storage, tensor.view, tensor.base = former.storage, former.view, former.base
            tensor.node, tensor.tracked, tensor.seen_version = former.node, former.tracked, former.seen_version
            tensor.unrecorded_view = former.unrecorded_view
            del replaced
        for _, tables in self.attributes.values():
            for present, values in tables:
                present.update(values)
                for name in present.keys() - values.keys():
                    del present[name]


cdef list own_journals():
    """This thread's, from the innermost to the first that repeats another."""
    cdef Journal journal
    cdef list found = []
    for journal in reversed(journals):
        if journal.is_mine():
            found.append(journal)
            if journal.script is not None:
                break
    return found


@cython.final
cdef class JournaledStream:
    """The attribute in which a generator has its stream. Journals note each reading of it."""

    cdef str name

    def __init__(self, str name not None):
        self.name = name

    def __get__(self, generator, kind):
        if generator is None:
            return self
        stream = generator.__dict__[self.name]
        cdef list own
        cdef Journal journal
        if journals and (own := own_journals()):
            journal = own[len(own) - 1]
            if journal.script is not None:
                state, stream = (stream.key, stream.counter), Philox()
                stream.key, stream.counter = next(journal.script, state)
                own.pop()
            for journal in own:
                journal.streams.append((stream.key, stream.counter))
        return stream

    def __set__(self, generator, stream):
        cdef Journal journal
        for journal in own_journals():
            if journal.script is not None and self.name in generator.__dict__:
                return
        generator.__dict__[self.name] = stream
