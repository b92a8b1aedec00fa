"""Views with any strides."""

from ...layout cimport Shape, as_tuple, parse_int, parse_ints, parse_shape
from ...tensor cimport Scope, as_operand, protect
from ..tape.history cimport free_view

from .. import define
from ..exchange.arrays import strided_view


@define.op(in_place="layout")
def as_strided(input, size, stride, storage_offset=None):
    """A view of the input's storage with these sizes and strides, which may overlap. The offset defaults to its own."""
    cdef Scope scope
    protect(&scope, input, None, None)
    cdef Shape sizes, strides
    parse_shape("as_strided", size, &sizes)
    parse_ints("as_strided", stride, &strides)
    if sizes.ndim != strides.ndim:
        raise RuntimeError(f"as_strided: sizes {as_tuple(&sizes)} and strides {as_tuple(&strides)} differ in length")
    own = as_operand("as_strided", input).storage_offset()
    shift = 0 if storage_offset is None else parse_int("as_strided", "storage_offset", storage_offset) - own
    return free_view(
        "as_strided", input, strided_view(input, shift, as_tuple(&sizes), as_tuple(&strides), "as_strided")
    )
