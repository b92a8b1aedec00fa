"""The native part of `nn.Module`: a call that costs no Python frame."""

from .upcalls cimport WATCHING, upward

from .tensor import open_journals

cdef list journals = open_journals


cdef class Caller:
    """Calling an instance calls its `forward`. It has no state, so subclasses copy and pickle as plain objects."""

    def __call__(self, *args, **kwargs):
        for journal in journals:
            journal.note_attributes(self)
        if upward.interceptions & WATCHING:
            return upward.watch_operation(self, args, kwargs)
        return self.forward(*args, **kwargs)
