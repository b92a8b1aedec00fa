"""The native part of `nn.Module`: a call that costs no Python frame."""

from cpython.object cimport PyTypeObject

from .upcalls cimport WATCHING, upward

from .tensor import open_journals

cdef extern from *:
    """
    static int dg_inherit_new(PyTypeObject* type) {
        type->tp_new = PyBaseObject_Type.tp_new;
        PyType_Modified(type);
        return PyDict_DelItemString(type->tp_dict, "__new__");
    }
    """
    int inherit_new "dg_inherit_new"(PyTypeObject* kind) except -1

cdef list journals = open_journals


cdef class Caller:
    """Calling an instance calls its `forward`. It has no state, so subclasses copy and pickle as plain objects."""

    def __call__(self, *args, **kwargs):
        for journal in journals:
            journal.note_attributes(self)
        if upward.interceptions & WATCHING:
            return upward.watch_operation(self, args, kwargs)
        return self.forward(*args, **kwargs)


# Python refuses a `__new__` other than that of a class's first base, which for a module may be `ABC` or `Generic`.
inherit_new(<PyTypeObject*>Caller)
