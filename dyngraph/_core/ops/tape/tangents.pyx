"""The state of forward mode: levels, the tangents that nodes hold, and the rules that have a formula for theirs.

Each `jvp` has a level of its own, so nested ones never confuse their perturbations. A thread carries the tangents of
its active level and of those outside it.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libcpp.unordered_map cimport unordered_map

from ...dtypes cimport DTYPES, is_complex
from ...layout cimport as_tuple, same_shape
from ...tensor cimport expect_cycles, same_metadata, set_carrying, set_grad_mode
from ...upcalls cimport DUALS, upward

cdef extern from *:
    """
    static thread_local PyObject* dg_active_level = nullptr;
    """
    PyObject* dg_active_level

cdef uint64_t levels_made = 0
cdef int levels_open = 0
cdef unordered_map[void*, void*] tangent_rules


@cython.final
cdef class Level:
    """One forward-mode derivative, inside those that are active as it is made."""

    def __cinit__(self):
        global levels_made
        levels_made += 1
        self.number, self.outer, self.thread = levels_made, active_level(), PyThread_get_thread_ident()

    def open(self):
        global levels_open
        if not self.is_open:
            self.is_open = True
            levels_open += 1
            upward.interceptions |= DUALS
        activate(self)

    def close(self):
        """Free the level's tangents. A tensor finds out that it is dual no more when it is next used."""
        global levels_open
        if not self.is_open:
            return
        self.is_open = False
        levels_open -= 1
        if not levels_open:
            upward.interceptions &= ~DUALS
        activate(active_level())
        cdef Tangent tangent
        for tangent in [<Tangent>member for member in self.members]:
            tangent.value = None


@cython.final
@cython.no_gc_clear
@cython.freelist(64)
cdef class Tangent:
    def __dealloc__(self):
        if self.level is not None:
            self.level.members.erase(<void*>self)


cpdef Level active_level():
    """The innermost level whose tangents this thread carries, or None."""
    return None if dg_active_level == NULL else <Level>dg_active_level


cpdef activate(Level level):
    """Carry the tangents of this level and of those outside it. With None, carry none."""
    global dg_active_level
    cdef PyObject* before = dg_active_level
    while level is not None and not level.is_open:
        level = level.outer
    dg_active_level = NULL
    if level is not None:
        Py_INCREF(level)
        dg_active_level = <PyObject*>level
    set_carrying(level is not None)
    Py_XDECREF(before)


cdef tuple switch_modes(Level level, bint grad_enabled):
    """Set both modes, and return what `restore_modes` takes."""
    cdef Level before = active_level()
    activate(level)
    return before, set_grad_mode(grad_enabled)


cdef int restore_modes(tuple modes) except -1:
    activate(modes[0])
    set_grad_mode(modes[1])
    return 0


cdef Level newest_level(Node node):
    """Of those at which the node has a tangent; None if there are none."""
    cdef Level newest = None
    cdef Tangent tangent
    for tangent in node.tangents or ():
        if tangent.level.is_open and (newest is None or tangent.level.number > newest.number):
            newest = tangent.level
    return newest


cdef object tangent_at(Node node, Level level):
    """None if there is no node, or it has no tangent there."""
    cdef Tangent tangent
    if node is None or node.tangents is None:
        return None
    for tangent in node.tangents:
        if tangent.level is level:
            if isinstance(tangent.value, Tensor) and not same_metadata(<Tensor>tangent.value, node):
                raise RuntimeError("forward mode: a tangent was given another shape, dtype or device than its tensor's")
            return tangent.value
    return None


cdef int add_tangent(Node node, Level level, object value) except -1:
    cdef Tangent tangent = Tangent.__new__(Tangent)
    tangent.level, tangent.value = level, value
    level.members.insert(<void*>tangent)
    if node.tangents is None:
        node.tangents = []
    node.tangents.append(tangent)
    if not node.forward_only:
        # The tangent's history may lead back to the node.
        expect_cycles()
    return 0


cdef int drop_dead_tangents(object dual) except -1:
    """Before each use of a tensor whose node has had tangents."""
    cdef Tensor tensor = <Tensor>dual
    cdef Node node = tensor.node
    cdef Tangent tangent
    cdef bint lives = False
    for tangent in node.tangents:
        if tangent.level.is_open:
            lives = True
            if tangent.level.thread != <unsigned long>PyThread_get_thread_ident():
                raise RuntimeError("forward mode: a dual tensor can be used only on the thread that opened its level")
    if lives:
        return 0
    if not node.forward_only:
        node.tangents = None
        return 0
    tensor.tracked = False
    if node.rule != NULL:
        tensor.node = None
    return 0


cdef Tensor conform(Tensor tangent, Node node):
    """The tangent, broadcast and cast to the form of the node's result."""
    if is_complex(tangent.view.dtype) and not is_complex(node.dtype):
        tangent = tangent.real
    if tangent.view.dtype != node.dtype or tangent.view.backend != node.backend:
        tangent = tangent.to(<object>node.backend.device, DTYPES[node.dtype])
    return tangent if same_shape(&tangent.view.layout.shape, &node.shape) else tangent.expand(as_tuple(&node.shape))


cdef int declare_tangent(Rule rule, TangentRule tangent_rule) except -1:
    """Give the nodes of a gradient rule a formula that is quicker than the rule's transpose."""
    tangent_rules[<void*>rule] = <void*>tangent_rule
    return 0


cdef TangentRule tangent_rule_of(Rule rule) noexcept:
    return <TangentRule>tangent_rules[<void*>rule] if tangent_rules.count(<void*>rule) else <TangentRule>NULL


cdef object first_tangent(Node node, list tangents):
    return tangents[0]


upward.drop_dead_tangents = drop_dead_tangents
