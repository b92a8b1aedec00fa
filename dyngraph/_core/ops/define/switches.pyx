"""Blocks that change a setting and put it back, wherever Ctrl-C lands.

Python raises a signal's exception between its own instructions, also at the top of an `__exit__` that is written in
Python. It raises none between a `with` statement's block and compiled methods such as these.
"""

cimport cython

from ...tensor cimport grad_mode, set_grad_mode
from ..tape.tangents cimport activate, active_level, restore_modes

from threading import local

cdef extern from *:
    """
    struct DgUndo {
        int (*set)(int) = nullptr;
        int before;
        ~DgUndo() { if (set && PyErr_Occurred()) set(before); }
    };
    """
    # Unlike `__dealloc__`, a destructor sees whether an exception is on its way.
    cdef cppclass Undo "DgUndo":
        bint (*set)(bint) noexcept
        bint before

cdef object thread_state = local()


cdef list open_blocks():
    """This thread's, each with what it will restore. So a switch may be entered twice, or by two threads."""
    cdef dict own = thread_state.__dict__
    blocks = own.get("blocks")
    return own.setdefault("blocks", []) if blocks is None else blocks


def open_switches():
    """Those whose blocks this thread is in, the innermost last."""
    return [switch for switch, _ in open_blocks()]


@cython.auto_pickle(False)
cdef class Switch:
    """A subclass has `_save()`, which changes nothing, `_apply(saved)` and `_restore(saved)`.

    They may be written in Python: `_restore` also follows an `_apply` or a `_restore` that was cut short.
    """

    def __enter__(self):
        saved = self._save()
        try:
            self._apply(saved)
        except BaseException:
            self._restore(saved)
            raise
        open_blocks().append((self, saved))
        return self

    def __exit__(self, kind=None, error=None, traceback=None):
        cdef list blocks = open_blocks()
        cdef Py_ssize_t place = len(blocks) - 1
        # A generator's block may end out of turn, or on another thread.
        while place >= 0 and (<tuple>blocks[place])[0] is not self:
            place -= 1
        if place < 0:
            return
        saved = blocks.pop(place)[1]
        try:
            self._restore(saved)
        except BaseException:
            self._restore(saved)
            raise


class Setting(Switch):
    """Inside the block, what `read()` gives and `write` takes is `value`."""

    def __init__(self, read, write, value):
        self._save, self._restore, self._value = read, write, value

    def _apply(self, saved):
        self._restore(self._value)


class GradMode(Switch):
    """Inside the block, this thread records operations or does not."""

    def __init__(self, mode):
        if mode is not True and mode is not False:
            raise TypeError(f"{type(self).__name__}: expected True or False, got {mode!r}")
        self._enabled = mode

    def _save(self):
        return grad_mode()

    def _apply(self, saved):
        set_grad_mode(self._enabled)

    def _restore(self, saved):
        set_grad_mode(saved)


class Undifferentiated(GradMode):
    """Inside the block, this thread neither records operations nor carries tangents."""

    def __init__(self):
        GradMode.__init__(self, False)

    def _save(self):
        return active_level(), grad_mode()

    def _apply(self, saved):
        activate(None)
        set_grad_mode(False)

    def _restore(self, saved):
        restore_modes(saved)


@cython.final
@cython.internal
cdef class Call:
    cdef Undo undo

    def __reduce__(self):
        return type(None), ()


class ImmediateGradMode(GradMode):
    """Switches as it is made. If an exception drops it before its block begins, it switches back."""

    _call = None

    def __init__(self, mode):
        GradMode.__init__(self, mode)
        cdef Call call = Call()
        self._call = call
        call.undo.set, call.undo.before = set_grad_mode, set_grad_mode(mode)

    def _undo_call(self):
        cdef Call call = self._call
        if call is not None:
            call.undo.set = NULL
            self._call = None
            set_grad_mode(call.undo.before)

    def _save(self):
        ImmediateGradMode._undo_call(self)
        return grad_mode()


RECORDING, NOT_RECORDING = GradMode(True), Undifferentiated()
