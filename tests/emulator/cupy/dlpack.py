"""DLPack capsules, from the layout that its specification gives."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object

import ml_dtypes
import numpy

CUDA = 2
KINDS = {"i": 0, "u": 1, "f": 2, "b": 6}
BFLOAT = 4
Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Managed(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", Deleter),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
rename_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))

# A capsule keeps a pointer to its name, not a copy.
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"

_lent = {}
_give_back = Deleter(lambda address, lent=_lent: lent.pop(address))
# A consumer may call the deleter while the interpreter shuts down.
ctypes.pythonapi.Py_IncRef(py_object(_give_back))


def export(array):
    """A capsule that nobody takes keeps its array for good."""
    width = array.dtype.itemsize
    shape = (c_int64 * array.ndim)(*array.shape)
    strides = (c_int64 * array.ndim)(*(stride // width for stride in array.strides))
    element = (KINDS.get(array.dtype.kind, BFLOAT), 8 * width, 1)
    tensor = Tensor(array.data.ptr, *array.__dlpack_device__(), array.ndim, *element, shape, strides, 0)
    managed = Managed(1, 0, None, _give_back, 0, tensor)
    _lent[ctypes.addressof(managed)] = managed, array
    return new_capsule(ctypes.addressof(managed), FRESH, None)


class Loan:
    """What a capsule describes. The producer gets it back when this goes."""

    _managed = None

    def __init__(self, capsule):
        self._place = capsule_pointer(capsule, FRESH)
        self._managed = Managed.from_address(self._place)
        rename_capsule(capsule, USED)
        tensor = self._managed.tensor
        kind = {code: kind for kind, code in KINDS.items()}.get(tensor.code)
        self.dtype = numpy.dtype(ml_dtypes.bfloat16 if tensor.code == BFLOAT else f"{kind}{tensor.bits // 8}")
        self.address = (tensor.data or 0) + tensor.byte_offset
        self.shape = tensor.shape[: tensor.ndim]
        self.strides = [stride * self.dtype.itemsize for stride in tensor.strides[: tensor.ndim]]

    def __del__(self):
        if self._managed is not None:
            self._managed.deleter(self._place)
