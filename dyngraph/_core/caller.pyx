"""The native part of `nn.Module`: a call that costs no Python frame."""


cdef class Caller:
    """Calling an instance calls its `forward`. It has no state, so subclasses copy and pickle as plain objects."""

    def __call__(self, *args, **kwargs):
        return self.forward(*args, **kwargs)
