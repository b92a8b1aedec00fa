"""Notes which lines of Python a call runs, and which attributes it asks for by a computed name.

The trace function is in C, since one in Python would copy each frame's variables, and so keep tensors alive.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_XDECREF, Py_XINCREF, PyObject

import builtins
import gc
import sys

cdef extern from "Python.h":
    ctypedef struct PyFrameObject:
        pass
    ctypedef int (*Tracer "Py_tracefunc")(PyObject*, PyFrameObject*, int, PyObject*) except -1
    ctypedef struct PyThreadState:
        Tracer c_tracefunc
        PyObject* c_traceobj
    enum:
        PyTrace_CALL, PyTrace_LINE
    PyThreadState* PyThreadState_Get()
    void PyEval_SetTrace(Tracer function, PyObject* argument)
    object PyFrame_GetCode "(PyObject*)PyFrame_GetCode"(PyFrameObject* frame)
    object PyFrame_GetGlobals(PyFrameObject* frame)
    int PyFrame_GetLineNumber(PyFrameObject* frame)

# No event tells their arguments, so while a trace runs, `builtins` has a `Spy` in the place of each.
SPIED = {name: vars(builtins)[name] for name in ("getattr", "hasattr", "setattr", "delattr")}


@cython.final
cdef class Trace:
    """One may run at a time. `lines` gets {(id(code), id(globals)): (code, globals, lines)}, unless it is None."""

    cdef public dict lines
    cdef readonly set named  # (key of `lines`, name)
    cdef readonly set stored
    cdef readonly bint is_whole  # nothing took the trace function away
    cdef long thread

    def __init__(self):
        self.lines, self.named, self.stored = {}, set(), set()

    def run(self, function, /, *arguments):
        cdef PyThreadState* state = PyThreadState_Get()
        cdef Tracer tracer = state.c_tracefunc
        cdef PyObject* argument = state.c_traceobj
        # The collector would run finalizers and callbacks that are no part of the call.
        collects = gc.isenabled()
        namespace = vars(builtins)
        spies = {name: Spy(self, name) for name in SPIED if namespace.get(name) is SPIED[name]}
        self.thread = PyThread_get_thread_ident()
        gc.disable()
        namespace.update(spies)
        Py_XINCREF(argument)
        PyEval_SetTrace(note_event, <PyObject*>self)
        try:
            return function(*arguments)
        finally:
            self.is_whole = state.c_traceobj == <PyObject*>self
            if self.is_whole:
                PyEval_SetTrace(tracer, argument)
            Py_XDECREF(argument)
            namespace.update({name: SPIED[name] for name in spies if namespace.get(name) is spies[name]})
            self.thread = 0
            if collects:
                gc.enable()


cdef int note_event(PyObject* trace, PyFrameObject* frame, int event, PyObject* argument) except -1:
    cdef dict lines = (<Trace>trace).lines
    if lines is None or (event != PyTrace_LINE and event != PyTrace_CALL):
        return 0
    code, namespace = PyFrame_GetCode(frame), PyFrame_GetGlobals(frame)
    key = <size_t><PyObject*>code, <size_t><PyObject*>namespace
    cdef tuple entry = lines.get(key)
    if entry is None:
        entry = lines[key] = code, namespace, set()
    (<set>entry[2]).add(PyFrame_GetLineNumber(frame))
    return 0


@cython.final
cdef class Spy:
    cdef Trace trace
    cdef str name

    def __init__(self, Trace trace not None, str name not None):
        self.trace, self.name = trace, name

    def __call__(self, *arguments, **keywords):
        if self.trace.thread == PyThread_get_thread_ident() and self.trace.lines is not None:
            if len(arguments) > 1 and isinstance(arguments[1], str):
                frame = sys._getframe()
                self.trace.named.add(((id(frame.f_code), id(frame.f_globals)), arguments[1]))
                if self.name in ("setattr", "delattr"):
                    self.trace.stored.add(arguments[1])
        return SPIED[self.name](*arguments, **keywords)
