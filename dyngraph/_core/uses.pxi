# Which tensors the running operations use. This is compiled as a part of tensor.pyx.
#
# An operation checks its operands' layouts and then relies on them. In between, other code can run: another thread
# while a kernel has let go of the GIL, a finalizer, an argument's `__index__`. So an operation protects its operands,
# and a `.data` assignment is deferred while an operation uses the tensor. The GIL guards all of this.

from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport calloc
from posix.unistd cimport usleep

import os
import sys
import time

cdef extern from "<pthread.h>":
    uintptr_t this_thread "(uintptr_t)pthread_self"()

cdef enum:
    NESTING = 2  # an optimizer passes a list of rows
    POLL_MICROSECONDS = 50
    # A finalizer inside the operation may want a lock that the waiting thread has.
    TIMEOUT_SECONDS = 60


cdef struct Use:
    uintptr_t thread  # 0 while the entry is free
    bint is_assignment  # not an operation, but a deferred `.data` assignment
    PyObject* operands[3]
    Use* next


# Entries are never freed or moved, so a scope ends with one store: that is safe even as a daemon thread is unwound.
cdef Use first_use
cdef int deferred_assignments = 0


cdef inline Use* register_use(Scope* scope, object a, object b, object c) except NULL:
    cdef Use* use = &first_use
    while use.thread:
        if use.next == NULL:
            use.next = <Use*>calloc(1, sizeof(Use))
            if use.next == NULL:
                raise MemoryError
        use = use.next
    use.thread, use.is_assignment = this_thread(), False
    use.operands[0], use.operands[1], use.operands[2] = <PyObject*>a, <PyObject*>b, <PyObject*>c
    scope.thread = &use.thread
    return use


cdef int protect(Scope* scope, object a, object b, object c) except -1:
    """Keep the layouts and memory of these tensors, or lists of them, until the calling function returns.

    Pass the function's own arguments, which outlive it, before reading them.
    """
    # A busy thread lets go of the GIL mostly inside operations, so an assignment would starve unless they gave way.
    while deferred_assignments and not is_in_operation():
        if not (has_deferred_assignment(a) or has_deferred_assignment(b) or has_deferred_assignment(c)) or not pause():
            break
    register_use(scope, a, b, c)
    return 0


cdef int wait_until_unused(str op, Tensor tensor) except -1:
    """Wait until no operation uses the tensor. The caller changes it before it allocates or frees any object."""
    global deferred_assignments
    cdef Scope scope
    if journals:
        for journal in tuple(journals):
            journal.note_rebinding(tensor)
    if not is_used(tensor, False):
        return 0
    if is_used(tensor, True):
        raise RuntimeError(f"{op}: a {summarize(tensor)} cannot be replaced in the middle of an operation that uses it")
    register_use(&scope, tensor, None, None).is_assignment = True
    deferred_assignments += 1
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while is_used(tensor, False):
            if time.monotonic() > deadline or not pause():
                raise RuntimeError(f"{op}: gave up waiting for another thread's operation on a {summarize(tensor)}")
    finally:
        deferred_assignments -= 1
    return 0


cdef bint pause() except -1:
    """Let other threads run. False if they never will again."""
    with nogil:
        usleep(POLL_MICROSECONDS)
    PyErr_CheckSignals()
    return not sys.is_finalizing()


cdef bint refers_to(object operand, Tensor tensor, int nesting) noexcept:
    """A view refers to its base, whose history a write through the view rewrites."""
    if isinstance(operand, Tensor):
        return operand is tensor or (<Tensor>operand).base is tensor
    if nesting and (type(operand) is list or type(operand) is tuple):
        for item in operand:
            if refers_to(item, tensor, nesting - 1):
                return True
    return False


cdef bint is_used(Tensor tensor, bint by_this_thread) noexcept:
    cdef Use* use = &first_use
    while use != NULL:
        if use.thread and not use.is_assignment and (use.thread == this_thread() or not by_this_thread):
            for index in range(3):
                if refers_to(<object>use.operands[index], tensor, NESTING):
                    return True
        use = use.next
    return False


cdef bint has_deferred_assignment(object operand) noexcept:
    cdef Use* use = &first_use
    while use != NULL:
        if use.thread and use.is_assignment and refers_to(operand, <Tensor>use.operands[0], NESTING):
            return True
        use = use.next
    return False


cdef bint is_in_operation() noexcept:
    """A thread inside an operation must not give way, since the assignment may be waiting for that operation."""
    cdef Use* use = &first_use
    while use != NULL and use.thread != this_thread():
        use = use.next
    return use != NULL


cdef object forget_other_threads():
    cdef Use* use = &first_use
    global deferred_assignments
    while use != NULL:
        if use.thread and use.thread != this_thread():
            use.thread = 0
            deferred_assignments -= use.is_assignment
        use = use.next


os.register_at_fork(after_in_child=forget_other_threads)
