"""Checks that all that a function can read is as it was, and finds the tensors that are now in the old ones' places.

A guard is a list of instructions over numbered slots. Each loads a part of one slot's object into others, or tests it.
Objects are known by where they are and by what they hold, so a guard keeps none of the program's data alive.
"""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError, PyDict_Next
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.object cimport PyObject_GenericGetDict, PyTypeObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.string cimport memcmp
from libcpp.algorithm cimport sort

from ..layout cimport same_shape
from ..tensor cimport Node, Tensor, needs_grad

from numpy import generic

from ..backend import Device

cdef extern from *:
    """
    static inline Py_ssize_t dg_class_version(PyObject* kind) { return ((PyTypeObject*)kind)->tp_version_tag; }
    """
    Py_ssize_t class_version "dg_class_version"(PyObject* kind)
    PyObject* look_up "_PyType_Lookup"(PyTypeObject* kind, object name)
    PyObject* PyCell_GET(PyObject* cell)
    PyObject* PyFunction_GET_CODE(PyObject* function)
    PyObject* PyFunction_GET_GLOBALS(PyObject* function)
    PyObject* PyFunction_GET_DEFAULTS(PyObject* function)
    PyObject* PyFunction_GET_KW_DEFAULTS(PyObject* function)
    PyObject* PyFunction_GET_CLOSURE(PyObject* function)
    bint PyFunction_Check(PyObject* function)
    Py_ssize_t PyDict_GET_SIZE(PyObject* mapping)

cdef enum:
    EQUAL, ALIAS, INSTANCE, CLASS, LENGTH, ITEM, ITEM_IS, ENTRIES, ELEMENTS, CELL, ATTRIBUTES, FUNCTION, TENSOR, APPLY

cdef enum:
    LOADS_VALUE = 1
    LOADS_KEY = 2

cdef enum:
    TRACKED = 1
    IS_LEAF = 2
    KEEPS_GRAD = 4
    IS_VIEW = 8
    BASE_IS_TRACKED = 16
    UNRECORDED_VIEW = 32
    READ_ONLY = 64
    HAS_ATTRIBUTES = 128
    HAS_TANGENTS = 256
    HAS_GRAD = 512
    HAS_HOOKS = 1024

cdef object absent = object(), scalar_class = generic, device_class = Device
ABSENT = absent  # the value of a missing item or an empty cell


cpdef bint same_value(object a, object b) except -1:
    """Whether they are one object, or immutable and alike in type and bits."""
    cdef double first, second
    if a is b:
        return True
    kind = type(a)
    if kind is not type(b):
        return False
    if kind is float:
        first, second = PyFloat_AS_DOUBLE(a), PyFloat_AS_DOUBLE(b)
        return memcmp(&first, &second, sizeof(double)) == 0
    if kind is int or kind is str or kind is bytes or kind is device_class:
        return a == b
    if isinstance(a, tuple):
        if PySequence_Fast_GET_SIZE(a) != PySequence_Fast_GET_SIZE(b):
            return False
        for index in range(PySequence_Fast_GET_SIZE(a)):
            if not same_value(<object>PySequence_Fast_ITEMS(a)[index], <object>PySequence_Fast_ITEMS(b)[index]):
                return False
        return True
    if kind is complex:
        return same_value((a.real, a.imag), (b.real, b.imag))
    if kind is slice or kind is range:
        return same_value((a.start, a.stop, a.step), (b.start, b.stop, b.step))
    return isinstance(a, scalar_class) and a.dtype == b.dtype and a.tobytes() == b.tobytes()


cdef inline void put(list values, int slot, PyObject* value) noexcept:
    """Into a slot that holds None."""
    if value != NULL:
        Py_INCREF(<object>value)
        PySequence_Fast_ITEMS(values)[slot] = value
        Py_DECREF(None)


cdef inline bint has_hooks(Node node) noexcept:
    if node.hooks or node.post_accumulate_hooks:
        return True
    return node.rule_hooks is not None and (<dict>node.rule_hooks[0] or <dict>node.rule_hooks[1])


cdef int flags_of(Tensor tensor, bint with_gradient) except -1:
    cdef int flags = TRACKED if needs_grad(tensor) else 0
    if flags:
        flags |= IS_LEAF * (tensor.node.rule == NULL) | KEEPS_GRAD * tensor.node.keeps_grad
        flags |= HAS_TANGENTS * (tensor.node.forward_only or bool(tensor.node.tangents))
    if tensor.base is not None:
        flags |= IS_VIEW | BASE_IS_TRACKED * tensor.base.tracked | UNRECORDED_VIEW * tensor.unrecorded_view
    if with_gradient and tensor.node is not None:
        flags |= HAS_GRAD * (tensor.node.grad is not None) | HAS_HOOKS * has_hooks(tensor.node)
    if tensor.attributes != NULL and PyDict_GET_SIZE(tensor.attributes):
        flags |= HAS_ATTRIBUTES
    return flags | READ_ONLY * tensor.storage.read_only


cdef bint has_form(Tensor tensor, const Form* form) except -1:
    cdef const View* view = &tensor.view
    if flags_of(tensor, form.has_gradient_guard) != form.flags:
        return False
    if view.dtype != form.view.dtype or view.backend != form.view.backend:
        return False
    if not same_shape(&view.layout.shape, &form.view.layout.shape):
        return False
    for d in range(view.layout.shape.ndim):
        if view.layout.strides[d] != form.view.layout.strides[d]:
            return False
    return form.offset < 0 or form.offset == view.data - tensor.storage.data


cdef bint load_entries(PyObject* mapping, tuple keys, const char* loads, list values, int target) except -1:
    cdef Py_ssize_t position = 0, index = 0
    cdef PyObject* key
    cdef PyObject* value
    cdef PyObject** expected = PySequence_Fast_ITEMS(keys)
    if PyDict_GET_SIZE(mapping) != len(keys):
        return False
    while index < len(keys) and PyDict_Next(<object>mapping, &position, &key, &value):
        if loads[index] & LOADS_KEY:
            put(values, target, key)
            target += 1
        elif key != expected[index] and not same_value(<object>expected[index], <object>key):
            return False
        if loads[index] & LOADS_VALUE:
            put(values, target, value)
            target += 1
        index += 1
    return index == len(keys)


cdef inline PyObject* find_item(PyObject* mapping, PyObject* key, Py_ssize_t position) except NULL:
    """The entry is nearly always where it was, which spares the search."""
    cdef PyObject* found
    cdef PyObject* value
    if position >= 0 and PyDict_Next(<object>mapping, &position, &found, &value) and found == key:
        return value
    value = PyDict_GetItemWithError(<object>mapping, <object>key)
    return <PyObject*>absent if value == NULL else value


cdef tuple locate(object mapping, object key):
    """The dictionary's own object for a string key, and where `PyDict_Next` finds it; or -1."""
    cdef Py_ssize_t position = 0
    cdef PyObject* found
    while PyDict_Next(mapping, &position, &found, NULL):
        if found == <PyObject*>key:
            return <object>found, position - 1
    return key, -1


@cython.final
cdef class Guard:
    """Slots 0 to 2 have the function, its arguments and its keywords.

    Each method adds an instruction and runs it at once on `values`. One that loads returns the first slot that it
    fills. Its source must have been tested to be of the kind that it expects.
    """

    def __init__(self, function, tuple args not None, dict kwargs not None):
        self.initial, self.values, self.operands, self.tensors = [None] * 3, [function, args, kwargs], [], []

    def slot(self, value, bint is_constant=False):
        """A new slot. Unless it is constant, a step of the program has to fill it."""
        self.values.append(value)
        self.initial.append(value if is_constant else None)
        return len(self.values) - 1

    def seal(self):
        """Let go of the recorded call's objects."""
        self.values = self.tensors = None

    cdef int add(self, int op, int source, object operand, Py_ssize_t number, int loads) except -1:
        cdef int target = len(self.values)
        self.operands.append(operand)
        self.values += [None] * loads
        self.initial += [None] * loads
        self.instructions.push_back(Instruction(op, source, target, number, <PyObject*>operand))
        if not 0 <= source < target or not self.holds(&self.instructions.back(), self.values):
            raise LookupError("compile: an object changed while its guard was made")
        return target

    def equal(self, int source):
        """By `same_value`."""
        self.add(EQUAL, source, self.values[source], 0, 0)

    def alias(self, int source, int other):
        self.add(ALIAS, source, None, other, 0)

    def unique(self, int source):
        """It is none of the other objects for which this is asked."""
        self.distinct.push_back(source)
        self.identities.push_back(<PyObject*>self.values[source])

    def instance(self, int source):
        """It has the same class."""
        self.add(INSTANCE, source, type(self.values[source]), 0, 0)

    def unchanged_class(self, int source):
        """No attribute of it or of its bases is set or deleted. False if Python does not keep track of that."""
        kind = self.values[source]
        if not isinstance(kind, type):
            raise TypeError(f"expected a class, got {kind!r}")
        look_up(<PyTypeObject*><PyObject*>kind, "__doc__")  # This gives it a version.
        self.add(CLASS, source, kind, class_version(<PyObject*>kind), 0)
        return class_version(<PyObject*>kind) != 0

    def length(self, int source):
        """Of a dictionary."""
        self.add(LENGTH, source, None, PyDict_GET_SIZE(<PyObject*>self.values[source]), 0)

    def item(self, int source, key):
        key, position = locate(self.values[source], key)
        return self.add(ITEM, source, key, position, 1)

    def same_item(self, int source, key, value):
        """`item` and `equal` in one. The slot that it returns stays empty."""
        key, position = locate(self.values[source], key)
        return self.add(ITEM_IS, source, (key, value), position, 1)

    def entries(self, int source, list keys, list loads):
        """A dictionary has these keys, in order. For each, 1 loads its value, and 3 whatever key is there and that."""
        operand = tuple([None if load & LOADS_KEY else key for key, load in zip(keys, loads)]), bytes(loads)
        return self.add(ENTRIES, source, operand, 0, sum([load.bit_count() for load in loads]))

    def elements(self, int source):
        """A list or a tuple has the same length."""
        cdef int count = PySequence_Fast_GET_SIZE(self.values[source])
        return self.add(ELEMENTS, source, None, count, count)

    def cell(self, int source):
        return self.add(CELL, source, None, 0, 1)

    def attributes(self, int source):
        """The instance dictionary."""
        return self.add(ATTRIBUTES, source, None, 0, 1)

    def function(self, int source):
        """It has the same code and globals. Loads its defaults, its keywords' defaults and its closure."""
        function = self.values[source]
        return self.add(FUNCTION, source, (function.__code__, function.__globals__), 0, 3)

    def tensor(self, int source, bint with_gradient, bint with_offset):
        """It has the same class and `Form`. Loads its storage, node, base, attributes and `.grad`, or None."""
        cdef Tensor tensor = self.values[source]
        cdef Form form
        form.flags, form.has_gradient_guard, form.view = flags_of(tensor, with_gradient), with_gradient, tensor.view
        form.offset = tensor.view.data - tensor.storage.data if with_offset else -1
        self.forms.push_back(form)
        self.addresses.push_back(NULL)
        self.tensors.append(tensor)
        return self.add(TENSOR, source, type(tensor), self.forms.size() - 1, 5)

    def apply(self, int source, function):
        """Loads `function(value)`."""
        return self.add(APPLY, source, function, 0, 1)

    cdef inline bint holds(self, const Instruction* instruction, list values) except -1:
        cdef PyObject* value = PySequence_Fast_ITEMS(values)[instruction.source]
        cdef PyObject* operand = instruction.operand
        cdef PyObject** pair
        cdef int op = instruction.op, target = instruction.target, flags
        if op == EQUAL:
            return value == operand or same_value(<object>operand, <object>value)
        elif op == ALIAS:
            return value == PySequence_Fast_ITEMS(values)[instruction.number]
        elif op == INSTANCE:
            return <PyObject*>value.ob_type == operand
        elif op == CLASS:
            return class_version(operand) == instruction.number
        elif op == LENGTH:
            return PyDict_GET_SIZE(value) == instruction.number
        elif op == ITEM:
            put(values, target, find_item(value, operand, instruction.number))
        elif op == ITEM_IS:
            pair = PySequence_Fast_ITEMS(<object>operand)
            value = find_item(value, pair[0], instruction.number)
            return value == pair[1] or same_value(<object>pair[1], <object>value)
        elif op == ENTRIES:
            pair = PySequence_Fast_ITEMS(<object>operand)
            return load_entries(value, <tuple>pair[0], <bytes>pair[1], values, target)
        elif op == ELEMENTS:
            if PySequence_Fast_GET_SIZE(<object>value) != instruction.number:
                return False
            for index in range(instruction.number):
                put(values, target + index, PySequence_Fast_ITEMS(<object>value)[index])
        elif op == CELL:
            put(values, target, <PyObject*>absent if PyCell_GET(value) == NULL else PyCell_GET(value))
        elif op == ATTRIBUTES:
            values[target] = PyObject_GenericGetDict(<object>value, NULL)
        elif op == FUNCTION:
            pair = PySequence_Fast_ITEMS(<object>operand)
            if not PyFunction_Check(value) or PyFunction_GET_CODE(value) != pair[0]:
                return False
            put(values, target, PyFunction_GET_DEFAULTS(value))
            put(values, target + 1, PyFunction_GET_KW_DEFAULTS(value))
            put(values, target + 2, PyFunction_GET_CLOSURE(value))
            return PyFunction_GET_GLOBALS(value) == pair[1]
        elif op == TENSOR:
            if <PyObject*>value.ob_type != operand or not has_form(<Tensor>value, &self.forms[instruction.number]):
                return False
            flags = self.forms[instruction.number].flags
            self.addresses[instruction.number] = (<Tensor>value).view.data
            put(values, target, <PyObject*>(<Tensor>value).storage)
            if flags & TRACKED:
                put(values, target + 1, <PyObject*>(<Tensor>value).node)
            if flags & IS_VIEW:
                put(values, target + 2, <PyObject*>(<Tensor>value).base)
            if flags & HAS_ATTRIBUTES:
                put(values, target + 3, (<Tensor>value).attributes)
            if flags & HAS_GRAD:
                put(values, target + 4, <PyObject*>(<Tensor>value).node.grad)
        else:
            values[target] = (<object>operand)(<object>value)
        return True

    cdef bint are_distinct(self, list values) except -1:
        cdef PyObject** items = PySequence_Fast_ITEMS(values)
        cdef vector[PyObject*] fresh
        cdef size_t index, count = self.distinct.size()
        # Objects that are where they were still differ from each other.
        for index in range(count):
            if items[self.distinct[index]] != self.identities[index]:
                self.failed = self.distinct[index]
                fresh.push_back(items[self.failed])
        if fresh.empty():
            return True
        if self.pins_identities:
            return False
        sort(fresh.begin(), fresh.end())
        for index in range(1, fresh.size()):
            if fresh[index] == fresh[index - 1]:
                return False
        for index in range(count):
            if items[self.distinct[index]] == self.identities[index] and contains(fresh, self.identities[index]):
                return False
        for index in range(count):
            self.identities[index] = items[self.distinct[index]]
        return True

    cdef list check(self, object function, tuple args, dict kwargs):
        """The slots; or None, with the slot that was not as it should be in `failed`."""
        cdef list values = self.initial[:]
        cdef const Instruction* instruction
        values[0], values[1], values[2] = function, args, kwargs
        for index in range(self.instructions.size()):
            instruction = &self.instructions[index]
            if not self.holds(instruction, values):
                self.failed = instruction.target if instruction.op == ITEM_IS else instruction.source
                return None
        return values if self.are_distinct(values) else None


cdef inline bint contains(vector[PyObject*]& ordered, PyObject* value) noexcept:
    cdef size_t first = 0, count = ordered.size(), half
    while count > 1:
        half = count // 2
        first += half if ordered[first + half] <= value else 0
        count -= half
    return ordered[first] == value


def gradient_hooks_of(Tensor tensor not None):
    """The dictionaries of all that backward calls for this leaf."""
    if tensor.node is None or not has_hooks(tensor.node):
        return None
    return tensor.node.hooks, tensor.node.post_accumulate_hooks, tensor.node.rule_hooks


def gradient_state(Tensor tensor not None):
    return tensor.tracked and not tensor.node.forward_only, None if tensor.node is None else tensor.node.grad


def version_of_class(kind):
    return class_version(<PyObject*>kind) if isinstance(kind, type) else None


def has_tangents(Tensor tensor not None):
    return bool(flags_of(tensor, False) & HAS_TANGENTS)


def state_of_tensor(Tensor tensor not None):
    """All that a call can change in a tensor but its elements, its `.grad`, and whether a leaf requires one."""
    cdef Node node = tensor.node
    history = None
    if needs_grad(tensor) and tensor.node.rule != NULL:
        history = id(tensor.node), tensor.node.keeps_grad, tensor.node.walk
    hooks = None if node is None or not has_hooks(node) else repr(gradient_hooks_of(tensor))
    attributes = [] if tensor.attributes == NULL else [id(each) for each in (<dict>tensor.attributes).values()]
    view = <size_t>tensor.view.data, tensor.view.dtype, tensor.shape, tensor.stride()
    return id(tensor.storage), <size_t>tensor.storage.data, view, id(tensor.base), history, hooks, attributes


cpdef bint holds_only_data(frozenset classes, object value, int depth=12) except -1:
    """Whether only numbers, strings, tensors, containers and instances of these classes can be reached from it."""
    kind = type(value)
    if value is None or kind is float or kind is bool or kind is str or isinstance(value, (int, Tensor)):
        return True
    if depth == 0:
        return False
    if isinstance(value, dict):
        items = dict.values(value)
    elif kind is list or kind is tuple or kind is set:
        items = value
    elif kind in classes:
        items = vars(value).values()
    else:
        return isinstance(value, scalar_class)
    for item in items:
        if not holds_only_data(classes, item, depth - 1):
            return False
    return True
