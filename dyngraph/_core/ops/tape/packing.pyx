"""Each thread's packer, which decides what its nodes keep in place of the tensors that they save."""

from ...tensor cimport Tensor, grad_mode
from ...upcalls cimport PACKING, upward

from threading import local

cdef object thread_state = local()
cdef int threads_packing = 0


def current_packer():
    return thread_state.__dict__.get("packer")


def set_packer(packer):
    """`packer(tensor)` gives an instance of a subclass of Tensor, whose `unpack()` gives a plain tensor back."""
    global threads_packing
    threads_packing += <int>(packer is not None) - <int>(current_packer() is not None)
    thread_state.packer = packer
    upward.interceptions = upward.interceptions & ~PACKING | (PACKING if threads_packing else 0)


def shares_storage(Tensor first not None, Tensor second not None):
    """Whether the two count their changes together."""
    return first.storage is second.storage


def pack_saved(tensor):
    packer = current_packer()
    return packer(tensor) if packer is not None and grad_mode() else None


upward.pack_saved = pack_saved
