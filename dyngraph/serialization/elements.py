"""The types of elements in files, by their codes in the safetensors format."""

from typing import Any

import numpy as np

from .._core import ALL_DTYPES, DType, as_dtype

DTYPES = {dtype.element.safetensors: dtype for dtype in ALL_DTYPES}
CODES = {dtype.name: code for code, dtype in DTYPES.items()}
# Types that other writers use and tensors lack: their width, NumPy's name, and a dtype of ours that holds their values.
WIDENED = {
    "U16": (2, "uint16", as_dtype("int32")),
    "U32": (4, "uint32", as_dtype("int64")),
    "U64": (8, "uint64", as_dtype("int64")),
    "F8_E4M3": (1, "float8_e4m3fn", as_dtype("float16")),
    "F8_E5M2": (1, "float8_e5m2", as_dtype("float16")),
    "F8_E4M3FNUZ": (1, "float8_e4m3fnuz", as_dtype("float16")),
    "F8_E5M2FNUZ": (1, "float8_e5m2fnuz", as_dtype("float16")),
    "F8_E8M0": (1, "float8_e8m0fnu", as_dtype("float32")),
}
WIDTHS = {code: dtype.itemsize for code, dtype in DTYPES.items()} | {code: row[0] for code, row in WIDENED.items()}


def dtype_of(code: str) -> DType:
    """The dtype that elements of this type load as."""
    return WIDENED[code][2] if code in WIDENED else DTYPES[code]


def foreign_dtype(code: str) -> np.dtype[Any]:
    """NumPy's dtype for a type that is widened."""
    import ml_dtypes

    name = WIDENED[code][1]
    return np.dtype(getattr(ml_dtypes, name) if name.startswith("float8") else name)
