"""The names that classes go by. Where dyngraph stands for PyTorch, they go by PyTorch's."""

from cpython.object cimport Py_TPFLAGS_HEAPTYPE, PyTypeObject
from cpython.ref cimport Py_INCREF

from .upcalls cimport upward

cdef extern from "Python.h":
    void Py_SET_TYPE(object instance, PyTypeObject* kind)

# For each renamed class, the module and the name that it was defined with. Files and pickles keep to those.
RENAMED = {}


def home_of(definition):
    """The module that defines a class or function, whatever its `__module__` says by now."""
    return path_of(definition)[0]


def path_of(definition):
    """`home_of`, and the qualified name there."""
    if isinstance(definition, type) and definition in RENAMED:
        return RENAMED[definition]
    return str(getattr(definition, "__module__", "")), getattr(definition, "__qualname__", "")


def rename(cls, str module, str name):
    """Have a class report this `__module__` and `__name__`, even a compiled one."""
    if not isinstance(cls, type):
        raise TypeError(f"rename: expected a class, got {cls!r}")
    RENAMED.setdefault(cls, path_of(cls))
    if (<PyTypeObject*>cls).tp_flags & Py_TPFLAGS_HEAPTYPE:
        cls.__module__, cls.__name__, cls.__qualname__ = module, name, name
        return
    cdef bytes text = f"{module}.{name}".encode()
    Py_INCREF(text)
    (<PyTypeObject*>cls).tp_name = text


def set_metaclass(cls, metaclass):
    """For a compiled class, which cannot be declared with one."""
    if type(cls) is not type or metaclass.__base__ is not type:
        raise TypeError(f"set_metaclass: {metaclass} cannot replace {type(cls)}")
    Py_INCREF(metaclass)
    Py_SET_TYPE(cls, <PyTypeObject*>metaclass)


def call_with_classes(tuple call, dict classes):
    """Stored pickles name this function. It calls `call[0]` on the rest, with classes put in place by their paths."""
    function, *arguments = [
        getattr(upward.find_module(classes[place][0]), classes[place][1]) if place in classes else each
        for place, each in enumerate(call)
    ]
    return function(*arguments)


call_with_classes.__module__ = "dyngraph._core"
