cimport cython

cdef enum Operator:
    ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATE

cdef enum Interception:
    AUTOCAST = 1  # some thread has it on
    WATCHING = 2
    OVERRIDES = 4  # a `__torch_function__` may be in play
    DUALS = 8  # some thread is in a dual level
    PACKING = 16  # some thread has hooks on saved tensors


# Every call from a layer to one above it. Each upper layer fills in its entries as it is imported.
@cython.final
cdef class Upcalls:
    # A tensor's operators, and the history of a view whose base has changed.
    cdef object (*operate)(Operator operator, object a, object b, bint in_place)
    cdef object (*matmul)(object a, object b)
    cdef object (*get_item)(object tensor, object index)
    cdef int (*set_item)(object tensor, object index, object value) except -1
    cdef int (*refresh_view)(object view) except -1
    # Forward mode: the tangents of a node that has just been finished, and of a tensor that is about to be used.
    cdef int (*carry_tangents)(object node, bint is_view) except -1
    cdef int (*drop_dead_tangents)(object tensor) except -1
    # Gives what a node saves in a tensor's place, which has a method `unpack`; or None.
    cdef public object pack_saved
    # Indices that hold tensors, lists or masks.
    cdef public object read_advanced
    cdef public object write_advanced
    cdef public object nuclear_norm
    # For files, which name the classes of any layer.
    cdef public object find_module
    # For `with device:`.
    cdef public object get_default_device
    cdef public object set_default_device
    # The CUDA back end. `open_cuda` gives a `Backend*`; an index of None means the current device.
    cdef void* (*open_cuda)(str op, object index) except NULL
    cdef public object cuda_device_ids
    # Has a back end that was just opened follow the interposers.
    cdef int (*update_tables)() except -1
    # What an operation's call has to look at, as bits of `Interception`. While it is 0, a call goes straight through.
    cdef public int interceptions
    cdef public object watch_operation


cdef Upcalls upward
