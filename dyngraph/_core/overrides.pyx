"""Hands a call to the `__torch_function__` of a mode or of an argument.

Nothing here runs until the bit OVERRIDES is set: by an open mode, or for good by the first object that overrides. A
handler calls the function again with itself out of the way, which is also what hides an operation's parts from it.
"""

cimport cython
from cpython.object cimport Py_TYPE, PyTypeObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE as length_of, PySequence_Fast_ITEMS as items_of

from threading import local

cdef extern from "Python.h":
    PyObject* type_attribute "_PyType_Lookup"(PyTypeObject* owner, object name)
    ctypedef struct PyGetSetDef:
        const char* name
        object (*get)(PyObject* instance, void* closure)
        int (*set)(PyObject* instance, PyObject* value, void* closure) except -1
        void* closure
    ctypedef struct TypeWithProperties "PyTypeObject":
        PyGetSetDef* tp_getset

cdef extern from *:
    """
    static thread_local int dg_disabled = 0;
    static thread_local Py_ssize_t dg_mode_count = 0;
    """
    int disabled "dg_disabled"
    Py_ssize_t mode_count "dg_mode_count"

cdef enum:
    SUBCLASSES = 1  # the bits of `disabled`
    MODES = 2
    NESTING = 2  # an index may be a tuple of lists of tensors

cdef object tensor_class = None
cdef object disabled_hook = None
cdef bint overrider_exists = False
cdef Py_ssize_t open_modes = 0  # on all threads
cdef object threads_own = local()


cdef int set_tensor_class(object cls) except -1:
    global tensor_class
    tensor_class = cls
    return 0


cdef int update_switch() except -1:
    if not (overrider_exists or open_modes):
        upward.interceptions &= ~OVERRIDES
        return 0
    if not properties:
        intercept_properties()
    upward.interceptions |= OVERRIDES
    return 0


cdef inline bint class_overrides(PyTypeObject* cls) noexcept:
    if cls == <PyTypeObject*>tensor_class:
        return False
    cdef PyObject* hook = type_attribute(cls, "__torch_function__")
    if hook == NULL or hook == <PyObject*>disabled_hook or hook == <PyObject*>None:
        return False
    # PyTorch's own tensors are data here: their handler would only call us back. This attribute gives them away.
    hook = type_attribute(cls, "__torch_dispatch__")
    return hook == NULL or hook == <PyObject*>None


cdef int note_class(object cls) except -1:
    """An instance of this class is about to exist."""
    global overrider_exists
    if type_attribute(<PyTypeObject*>cls, "__torch_dispatch__") != NULL and cls.__torch_dispatch__ is not None:
        raise NotImplementedError(f"{cls.__name__}: no operation calls __torch_dispatch__; use __torch_function__")
    if not overrider_exists and class_overrides(<PyTypeObject*>cls):
        overrider_exists = True
        update_switch()
    return 0


cdef bint holds_overrider(PyObject* const* values, Py_ssize_t count, int depth) noexcept:
    cdef Py_ssize_t index
    cdef PyObject* value
    for index in range(count):
        value = values[index]
        if value == <PyObject*>None or value.ob_type == <PyTypeObject*>tensor_class:
            continue
        if class_overrides(value.ob_type):
            return True
        if depth and isinstance(<object>value, (tuple, list)):
            if holds_overrider(items_of(<object>value), length_of(<object>value), depth - 1):
                return True
    return False


cdef inline bint has_mode() noexcept:
    return open_modes and mode_count and not disabled & MODES


cdef bint any_overrides(PyObject* const* values, Py_ssize_t count) noexcept:
    return has_mode() or (holds_overrider(values, count, NESTING) and not disabled & SUBCLASSES)


cdef list overriders(object values, list found, int depth):
    """One value of each class that overrides: from left to right, but a subclass before its bases."""
    for value in values:
        if class_overrides(Py_TYPE(value)):
            if not any([type(each) is type(value) for each in found]):
                bases = [place for place, each in enumerate(found) if isinstance(value, type(each))]
                found.insert(bases[0] if bases else len(found), value)
        elif depth and isinstance(value, (tuple, list)):
            overriders(value, found, depth - 1)
    return found


cdef bint discovers(object values) except -1:
    """Whether one of the values overrides. A class that is no tensor stays unknown until a call has failed on it."""
    cdef list found = [] if disabled & SUBCLASSES else overriders(values, [], NESTING)
    if found and not overrider_exists:
        note_class(type(found[0]))
    return len(found) > 0


cdef list modes():
    return threads_own.__dict__.setdefault("modes", [])


cdef object offer(object function, object relevant, tuple args, dict kwargs):
    """The answer of the first handler that has one, or NotImplemented."""
    global mode_count
    cdef list stack, found = [] if disabled & SUBCLASSES else overriders(relevant, [], NESTING)
    cdef tuple types = tuple([type(each) for each in found])
    if has_mode():
        stack = modes()
        mode = stack.pop()
        mode_count -= 1
        try:
            result = mode.__torch_function__(function, types, args, kwargs)
        finally:
            stack.append(mode)
            mode_count += 1
        if result is not NotImplemented:
            return result
    for each in found:
        result = each.__torch_function__(function, types, args, kwargs)
        if result is not NotImplemented:
            return result
    return NotImplemented


cdef object dispatch(object function, tuple args, dict kwargs):
    return handled(function, (*args, *kwargs.values()) if kwargs else args, args, {} if kwargs is None else kwargs)


cdef object handled(object function, object relevant, tuple args, dict kwargs):
    result = offer(function, relevant, args, kwargs)
    if result is not NotImplemented or function.__name__ in OPERATORS:
        return result
    asked = ", ".join([type(each).__name__ for each in (*modes()[-1:], *overriders(relevant, [], NESTING))])
    owner = getattr(function, "__self__", None)
    raise TypeError(
        f"no implementation found for '{getattr(owner, '__name__', function.__name__)}' on types that implement "
        f"__torch_function__: [{asked}]"
    )


# Python goes on to the other operand when one of these declines.
cdef frozenset OPERATORS = frozenset([
    f"__{form}{name}__"
    for name in "eq pow floordiv mod sub truediv matmul and or xor lshift rshift".split() for form in ("", "r", "i")
])


cdef object call_natively(object function, object args, object kwargs):
    """The call, with no argument's `__torch_function__` taking part."""
    global disabled
    cdef int before = disabled
    disabled |= SUBCLASSES
    try:
        return function(*args, **kwargs) if kwargs else function(*args)
    finally:
        disabled = before


@cython.final
@cython.internal
cdef class Property:
    """A compiled property of `Tensor`, and its own accessors."""

    cdef object descriptor
    cdef PyGetSetDef own


cdef list properties = []


cdef object get_property(PyObject* instance, void* closure):
    if is_overridden(<object>instance):
        return dispatch((<Property>closure).descriptor.__get__, (<object>instance,), None)
    return (<Property>closure).own.get(instance, NULL)


cdef int set_property(PyObject* instance, PyObject* value, void* closure) except -1:
    if not is_overridden(<object>instance):
        return (<Property>closure).own.set(instance, value, NULL)
    if value == NULL:
        dispatch((<Property>closure).descriptor.__delete__, (<object>instance,), None)
    else:
        handled((<Property>closure).descriptor.__set__, (<object>instance,), (<object>instance, <object>value), {})
    return 0


cdef int intercept_properties() except -1:
    """The accessors change behind the descriptors, which handlers compare and which so must stay the same objects."""
    cdef PyGetSetDef* entry = (<TypeWithProperties*>tensor_class).tp_getset
    cdef Property kept
    while entry.name != NULL:
        kept = Property()
        kept.descriptor, kept.own = vars(tensor_class)[entry.name.decode()], entry[0]
        properties.append(kept)
        entry.get, entry.closure = get_property, <void*>kept
        if entry.set != NULL:
            entry.set = set_property
        entry += 1
    return 0


# Being no method, it is the same object whether it is read from a class or from an instance.
@cython.binding(False)
def _disabled_torch_function_impl(func, types, args=(), kwargs=None):
    """The `__torch_function__` of a class that takes no part: operations treat it as a plain tensor."""
    return call_natively(func, args, kwargs)


disabled_hook = _disabled_torch_function_impl


def has_torch_function(relevant_args, /):
    """Whether a mode is open, or one of the values has a `__torch_function__` that is to be called."""
    cdef tuple values = tuple(relevant_args)
    if has_mode():
        return len(values) > 0
    return holds_overrider(items_of(values), len(values), 0) and discovers(values)


def handle_torch_function(public_api, relevant_args, /, *args, **kwargs):
    """Hand `public_api(*args, **kwargs)` to the innermost mode, or to those of `relevant_args` that override."""
    return handled(public_api, tuple(relevant_args), args, kwargs)


def overrides_operations(cls):
    """Whether operations call the `__torch_function__` of this class. If so, they look for it from now on."""
    if not isinstance(cls, type):
        raise TypeError(f"expected a class, got {cls!r}")
    note_class(cls)
    return class_overrides(<PyTypeObject*>cls)


def get_disabled():
    """What this thread does not call, as bits: 1 for the handlers of arguments, and 2 for modes."""
    return disabled


def set_disabled(int bits):
    global disabled
    disabled = bits


def current_modes():
    """This thread's open modes, the innermost last."""
    return list(modes())


class TorchFunctionMode:
    """Inside `with mode:`, every operation on this thread goes to the mode's `__torch_function__`, factories included.

    While that method runs, the mode is out of the way: `func(*args, **kwargs)` goes on to the next outer one.
    """

    def __torch_function__(self, func, types, args=(), kwargs=None):
        raise NotImplementedError(f"{type(self).__name__}: a mode needs a method __torch_function__")

    # As in a `Switch`, these two are compiled, so Ctrl-C cannot land between them and their block.
    def __enter__(self):
        global mode_count, open_modes
        modes().append(self)
        mode_count += 1
        open_modes += 1
        update_switch()
        return self

    def __exit__(self, exc_type=None, exc_val=None, exc_tb=None):
        global mode_count, open_modes
        cdef list stack = modes()
        # A generator's block may end out of turn, or on another thread.
        for place in reversed(range(len(stack))):
            if stack[place] is self:
                del stack[place]
                mode_count -= 1
                open_modes -= 1
                update_switch()
                return
