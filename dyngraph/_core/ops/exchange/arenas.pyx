"""Memory that other processes can map, and moving a storage there with every tensor that lies on it.

A large block of the pool has whole pages, so shared pages take their place and no address changes. Any other storage is
copied, and its tensors, which it keeps no list of, are looked for among the collector's objects.
"""

cimport cython
from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_INCREF, PyObject
from libc.errno cimport errno
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from posix.mman cimport MAP_ANON, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap
from posix.unistd cimport close

from ...backend cimport cpu, read
from ...tensor cimport Node, Storage, Tensor, borrow_storage, expect_cycles, references, wait_until_unused

import gc
import os
from collections import Counter

# The pool aligns blocks of this size to pages.
cdef int64_t WHOLE_PAGES_FROM = 1 << 20
cdef size_t PAGE = os.sysconf("SC_PAGE_SIZE")
cdef int ACCESS = PROT_READ | PROT_WRITE


@cython.final
@cython.no_gc
cdef class Arena:
    """A mapped file, whose descriptor it takes over. `name` is the same in every process."""

    cdef readonly int descriptor
    cdef readonly int64_t size
    cdef readonly size_t address
    cdef readonly bytes name
    cdef Storage covered  # the block of the pool whose pages it stands in for
    cdef object __weakref__

    def __cinit__(self, int descriptor, int64_t size, bytes name):
        self.descriptor, self.size, self.name = descriptor, size, name
        self.address = map_file(NULL, self, 0)

    def __dealloc__(self):
        cdef void* pages = <void*>self.address
        if self.covered is not None:
            if mmap(pages, self.size, ACCESS, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) == MAP_FAILED:
                Py_INCREF(self.covered)  # The pool must never hand out shared pages.
        elif pages != NULL:
            munmap(pages, self.size)
        if self.size:
            close(self.descriptor)


cdef size_t map_file(void* address, Arena arena, int flags) except 0:
    address = mmap(address, arena.size, ACCESS, MAP_SHARED | flags, arena.descriptor, 0)
    cdef int code = errno
    if address == MAP_FAILED:
        raise OSError(code, f"share_memory_: cannot map {arena.size:,} bytes: {os.strerror(code)}")
    return <size_t>address


cdef Storage root_of(Storage storage):
    """`.data` borrows from another storage."""
    while type(storage.owner) is Storage:
        storage = <Storage>storage.owner
    return storage


cdef char* root_address(Tensor tensor) except? NULL:
    return read("share_memory_", &tensor.view, True) - (tensor.view.data - root_of(tensor.storage).data)


cdef tuple memory_key(Tensor tensor):
    cdef Storage root = root_of(tensor.storage)
    return id(root if root.owner is None else root.owner), <size_t>root.data, root.size


def memory_of(Tensor tensor not None):
    """The lender, address and size of all the memory that the tensor is a part of. The pool's has no lender."""
    cdef Storage root = root_of(tensor.storage)
    return root.owner, <size_t>root_address(tensor), root.size


def has_whole_pages(Tensor tensor not None):
    cdef Storage root = root_of(tensor.storage)
    return root.owner is None and root.size >= WHOLE_PAGES_FROM and <size_t>root.data % PAGE == 0


def cover(Tensor tensor not None, Arena arena not None, lender not None):
    """Put a new arena of the memory's size in the place of its pages."""
    wait_until_unused("share_memory_", tensor)
    cdef Storage root = root_of(tensor.storage)
    if not has_whole_pages(tensor) or arena.size != root.size or arena.covered is not None:
        raise RuntimeError("share_memory_: another thread has given the tensor other memory")
    cdef char* data = root_address(tensor)
    memcpy(<void*>arena.address, data, root.size)
    map_file(data, arena, MAP_FIXED)
    munmap(<void*>arena.address, arena.size)
    arena.address, arena.covered = <size_t>data, borrow_storage(root.data, root.size, &cpu, None)
    root.owner = lender


@cython.final
cdef class Census:
    """Finds the tensors on one memory, among ever older objects until each reference to it is explained.

    It remembers what it has seen, so that a message of many tensors takes one search.
    """

    cdef dict tensors
    cdef set seen
    cdef int generation
    cdef object __weakref__

    def __cinit__(self):
        self.tensors, self.seen = {}, set()

    def find(self, Tensor tensor not None):
        """The tensors, and whether something else shows the memory of their storages, such as an exported array."""
        self.note(tensor)
        self.note(tensor.base)
        key = memory_key(tensor)
        while True:
            found = [each for each in self.tensors.get(key, ()) if memory_key(each) == key]
            storages, lender = unexplained(found)
            if not (storages or lender) or self.generation == 3:
                return found, storages
            if self.generation == 0:
                # A collection that expects cycles is shown the nodes, which are hidden until then.
                expect_cycles()
                gc.collect(0)
            self.search(gc.get_objects(self.generation))
            self.generation += 1

    cdef int note(self, Tensor tensor) except -1:
        if tensor is not None and id(tensor) not in self.seen:
            self.seen.add(id(tensor))
            self.tensors.setdefault(memory_key(tensor), []).append(tensor)
        return 0

    cdef int search(self, list objects) except -1:
        cdef Node node
        for each in objects:
            # Not `isinstance`, which would ask a proxy for its class.
            if PyObject_TypeCheck(each, <PyTypeObject*>Tensor):
                self.note(<Tensor>each)
            elif type(each) is Node:
                # What a node saved is hidden from the collector.
                node = each
                for saved in (node.saved_first, node.saved_second, node.saved_third, node.saved_result):
                    self.note(saved)
        return 0


cdef tuple unexplained(list tensors):
    """Whether their storages, and whether those storages' lender, have references that do not come from them."""
    cdef Tensor tensor
    cdef PyObject* held
    storages, lenders = Counter(), Counter()
    for tensor in tensors:
        held = <PyObject*>tensor.storage
        while held != <PyObject*>None:
            counts = storages if type(<object>held) is Storage else lenders
            counts[<size_t>held] += 1
            if counts is lenders or counts[<size_t>held] > 1:
                break
            held = <PyObject*>(<Storage>held).owner
    return has_more_references(storages), has_more_references(lenders)


cdef bint has_more_references(object counts) except -1:
    cdef size_t address
    for address, count in counts.items():
        if references(<PyObject*>address) > count:
            return True
    return False


def move(list tensors not None, size_t address, int64_t size, lender not None):
    """Copy the memory that these tensors lie on to an address, and point them there."""
    cdef Tensor tensor
    cdef Storage old, new
    for tensor in tensors:
        wait_until_unused("share_memory_", tensor)
    cdef Storage root = root_of((<Tensor?>tensors[0]).storage)
    if root.size != size or len({memory_key(each) for each in tensors}) > 1:
        raise RuntimeError("share_memory_: another thread has given the tensor other memory")
    cdef int64_t shift = <char*>address - root.data
    cdef list olds = [(<Tensor>each).storage for each in tensors]
    cdef dict news = {old: borrow_storage(old.data + shift, old.size, &cpu, lender) for old in olds}
    memcpy(<void*>address, root_address(tensors[0]), size)
    for index in range(len(tensors)):
        tensor, old = tensors[index], olds[index]
        new = news[old]
        new.version, new.changed_by = old.version, old.changed_by
        tensor.storage = new
        tensor.view.data += shift
