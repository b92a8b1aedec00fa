"""The tables of a module's parameters, buffers and children.

`__getattr__` finds a member in its table. That is slow, and slows every other attribute of the class. So a class that
does not override it goes without it, and its instances have each member as an ordinary attribute too.
"""

cimport cython
from cpython.dict cimport PyDict_DelItem, PyDict_SetItem
from cpython.object cimport PyObject_GenericGetDict

from weakref import ref

cdef extern from *:
    """
    static inline bool dg_skips_getattr(PyObject* instance) {
        return Py_TYPE(instance)->tp_getattro == PyObject_GenericGetAttr;
    }
    static inline void dg_skip_getattr(PyObject* type) {
        ((PyTypeObject*)type)->tp_getattro = PyObject_GenericGetAttr;
        PyType_Modified((PyTypeObject*)type);
    }
    static inline bool dg_is_property(PyObject* instance, PyObject* name) {
        PyObject* found = PyUnicode_Check(name) ? _PyType_Lookup(Py_TYPE(instance), name) : nullptr;
        return found && PyObject_TypeCheck(found, &PyProperty_Type);
    }
    """
    bint is_property "dg_is_property"(object instance, object name)
    bint skips_getattr "dg_skips_getattr"(object instance)
    void dg_skip_getattr(object kind)

PARAMETERS, BUFFERS, MODULES = MEMBER_KINDS = "_parameters", "_buffers", "_modules"
NOT_PERSISTENT = "_non_persistent_buffers_set"
cdef tuple KINDS = MEMBER_KINDS
# Older pickles have the members as attributes only, and under these names {name: whether a state dict holds it}.
cdef tuple FORMER_LISTS = ("_parameter_names", "_buffer_names", "_module_names")
cdef object ABSENT = object()


def skip_getattr(kind):
    """Have reading an attribute of this class never call `__getattr__`, which `super()` still finds."""
    if not isinstance(kind, type):
        raise TypeError(f"skip_getattr: expected a class, got {kind!r}")
    dg_skip_getattr(kind)


cdef inline dict attributes_of(object module):
    return <dict>PyObject_GenericGetDict(module, NULL)


cdef int mirror(object module, object name, object value) except -1:
    if skips_getattr(module) and is_property(module, name):
        # A property that raises AttributeError gives way to the member. Assigning has Python use `__getattr__` again.
        type(module).__getattr__ = type(module).__getattr__
    if skips_getattr(module):
        attributes_of(module)[name] = value
    else:
        attributes_of(module).pop(name, None)
    return 0


cdef int unmirror(object module, object name, object value) except -1:
    """An attribute that was put in front of the member stays."""
    cdef dict attributes = attributes_of(module)
    if attributes.get(name, ABSENT) is value:
        del attributes[name]
        for kind in KINDS:
            if name in attributes.get(kind, ()):
                return mirror(module, name, attributes[kind][name])
    return 0


@cython.final
cdef class Members(dict):
    """One kind of members by name. A change to it reaches the attributes of the modules that have it."""

    cdef list owners  # weak references, or else every module would be a reference cycle
    cdef list names  # the first keys, as far as `positions` has looked
    cdef Py_ssize_t numbered

    def __cinit__(self):
        self.owners, self.names = [], []

    cdef bint serves(self, object module) except -1:
        for owner in self.owners:
            if owner() is module:
                return True
        return False

    def __setitem__(self, name, value):
        PyDict_SetItem(self, name, value)
        for owner in self.owners:
            if (module := owner()) is not None:
                mirror(module, name, value)

    def __delitem__(self, name):
        value = self[name]
        PyDict_DelItem(self, name)
        self.names, self.numbered = [], 0
        self.withdraw(name, value)

    cdef int withdraw(self, object name, object value) except -1:
        for owner in self.owners:
            if (module := owner()) is not None:
                unmirror(module, name, value)
        return 0

    def pop(self, name, default=ABSENT, /):
        value = self[name] if default is ABSENT else self.get(name, default)
        if name in self:
            del self[name]
        return value

    def popitem(self):
        name, value = dict.popitem(self)
        del self.names[len(self):]
        self.numbered = min(self.numbered, len(self))
        self.withdraw(name, value)
        return name, value

    def clear(self):
        while self:
            self.popitem()

    def setdefault(self, name, default=None, /):
        if name not in self:
            self[name] = default
        return self[name]

    def update(self, given=(), /, **named):
        for name, value in dict(given, **named).items():
            self[name] = value

    def __ior__(self, given):
        self.update(given)
        return self

    def __reduce__(self):
        return dict, (), None, None, iter(self.items())

    def positions(self):
        """The names as a list, and how many of the first are "0", "1" and so on. Only newer ones are looked at."""
        cdef Py_ssize_t count = len(self.names)
        if count < len(self):
            newer = reversed(self)
            self.names[count:] = [next(newer) for _ in range(len(self) - count)][::-1]
            while self.numbered < len(self.names) and self.names[self.numbered] == str(self.numbered):
                self.numbered += 1
        return self.names, self.numbered


@cython.final
cdef class MemberTable:
    """The attribute in which a module has one kind of members. Whatever mapping is put there becomes `Members`."""

    cdef str kind

    def __init__(self, str kind not None):
        self.kind = kind

    def __get__(self, module, owner):
        if module is None:
            return self
        table = attributes_of(module).get(self.kind)
        if type(table) is Members and (<Members>table).serves(module):
            return table
        # The instance dictionary was filled directly, as by a subclass's `__setstate__`.
        adopt_members(module)
        if self.kind not in attributes_of(module):
            raise AttributeError(f"{type(module).__name__}: call super().__init__() before using or adding members")
        return attributes_of(module)[self.kind]

    def __set__(self, module, given):
        cdef dict attributes = attributes_of(module)
        cdef Members table = given if type(given) is Members else Members(given)
        former, attributes[self.kind] = attributes.get(self.kind), table
        if former is not None and former is not table:
            if type(former) is Members:
                (<Members>former).owners = [each for each in (<Members>former).owners if each() is not module]
            for name, value in former.items():
                unmirror(module, name, value)
        if not table.serves(module):
            table.owners = [*[each for each in table.owners if each() is not None], ref(module)]
        for name, value in table.items():
            mirror(module, name, value)


cdef tuple TABLES = tuple([MemberTable(kind) for kind in KINDS])


cdef int upgrade(dict attributes) except -1:
    """Give the attributes from an older pickle their tables."""
    if all([former in attributes for former in FORMER_LISTS]):
        attributes[NOT_PERSISTENT] = {name for name, kept in attributes["_buffer_names"].items() if not kept}
        for kind, former in zip(KINDS, FORMER_LISTS):
            attributes[kind] = {name: attributes[name] for name in attributes.pop(former) if name in attributes}
    return 0


def adopt_members(module):
    """Bring a module's attributes in step with the tables in its instance dictionary, and with its class."""
    cdef dict attributes = attributes_of(module)
    upgrade(attributes)
    for kind, table in zip(KINDS[::-1], TABLES[::-1]):
        if kind in attributes:
            table.__set__(module, attributes[kind])
