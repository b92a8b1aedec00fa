"""Hands a kernel's work to cuDNN, if it has a plan and that plan has once agreed with our own kernel."""

from libcpp.vector cimport vector

from ..backend cimport INTEGER, SUM_OF_SQUARES, UNIFORM, Draw, Map, cpu
from ..buffers cimport reshaped
from ..dtypes cimport DTYPES, FLOAT64, UINT8, compute_dtype
from ..layout cimport as_tuple, vector_shape
from . cimport launching
from .launching cimport at, card_of, table
from .memory cimport Temporary, temporary

import warnings

from ..tables.formulas import ROWS
from .availability import require_driver
from .settings import cuda_convolution_settings

cdef enum:
    MOST_PLANS = 1024

# Of the difference's norm, relative to the result's.
cdef dict TOLERANCES = {"float64": 1e-11, "float32": 1e-4, "float16": 5e-3, "bfloat16": 3e-2}
cdef double TF32_TOLERANCE = 5e-3
cdef int SUBTRACT = ROWS["sub"].kernel

cdef object cudnn = None
cdef dict plans = {}  # None where our kernel does the work

uses_cudnn = False


def switch_cudnn(bint enabled):
    global cudnn, uses_cudnn
    if enabled:
        require_driver("set_cudnn")
        from . import cudnn as module

        module.frontend()
        cudnn = module
    uses_cudnn = enabled
    plans.clear()


def is_cudnn_on():
    return uses_cudnn


cdef Temporary like(const View* view):
    return temporary(view.backend, view.dtype, view.layout.shape)


cdef int run(object plan, const View** views, int written, int count) except -1:
    cdef Temporary dense, workspace = temporary(views[0].backend, UINT8, vector_shape(plan.workspace))
    cdef dict staged = {}
    cdef list addresses = []
    cdef int index
    for index in range(count):
        if views[index].layout.contiguous and at(views[index]) % cudnn.ALIGNMENT == 0:
            addresses.append(at(views[index]))
            continue
        dense = staged[index] = like(views[index])
        addresses.append(at(&dense.view))
        if index >= written:
            table.copy(&dense.view, views[index])
    plan.run(addresses, at(&workspace.view))
    for index, dense in staged.items():
        if index < written:
            table.copy(views[index], &dense.view)
    return 0


cdef double norm(const View* dense) except -1:
    cdef double found
    cdef Temporary total = temporary(dense.backend, FLOAT64, vector_shape(1))
    cdef View flat = reshaped(dense, vector_shape(dense.layout.count)), host = total.view
    table.reduce(SUM_OF_SQUARES, &total.view, &flat, 1, 1, True)
    host.data, host.backend = <char*>&found, &cpu
    table.transfer(&host, &total.view, None, False)
    return found


cdef bint is_near(const View* found, const View* expected, double tolerance) except -1:
    cdef Temporary difference = temporary(found.backend, compute_dtype(found.dtype), found.layout.shape)
    cdef Map job
    job.kernel, job.dtype, job.predicate, job.count = SUBTRACT, difference.view.dtype, False, 2
    job.out, job.inputs[0], job.inputs[1] = &difference.view, found, expected
    table.map(&job)
    return norm(&difference.view) <= tolerance * norm(expected)


cdef bint agrees(
    str kind, object plan, const View** views, int written, int count, Own own, const void* context
) except -1:
    """On operands of its own, since the caller's may be zeros or NaNs. Integers meet an activation's kinks."""
    cdef list theirs = [like(views[i]) for i in range(count)]
    cdef list ours = [like(views[i]) for i in range(written)] + theirs[written:]
    cdef vector[const View*] their_views, our_views
    cdef Draw draw
    cdef int index
    draw.seed, draw.reals[0], draw.reals[1], draw.low, draw.range = 0, -1, 1, -8, 17
    for index in range(count):
        their_views.push_back(&(<Temporary>theirs[index]).view)
        our_views.push_back(&(<Temporary>ours[index]).view)
        if index >= written:
            draw.number = index
            table.draw(INTEGER if kind == "activation" else UNIFORM, their_views[index], &draw)
    run(plan, their_views.data(), written, count)
    own(our_views.data(), context)
    cdef double tolerance = TOLERANCES[DTYPES[views[0].dtype].name]
    if DTYPES[views[0].dtype].name == "float32" and cuda_convolution_settings.allow_tf32:
        tolerance = TF32_TOLERANCE
    return all([is_near(their_views[i], our_views[i], tolerance) for i in range(written)])


cdef bint offload(
    str kind, tuple options, const View** views, int written, int count, Own own, const void* context
) except -1:
    """Return whether cuDNN did the work. `kind` is a function of cudnn.py. The results are the first views."""
    index, dtype = card_of(views[0].backend).index, DTYPES[views[0].dtype].name
    shapes = tuple([as_tuple(&views[i].layout.shape) for i in range(count)])
    key = (kind, index, dtype, shapes, options)
    with launching.seam.on_device(index):
        plan = plans.get(key, False)
        if plan is False:
            try:
                plan = getattr(cudnn, kind)(dtype, shapes, *options)
                if not agrees(kind, plan, views, written, count, own, context):
                    plan = None
                    what = f"cuDNN's {kind} {options} of {dtype} {shapes}"
                    warnings.warn(f"{what} differs from dyngraph's kernel, so it is not used", RuntimeWarning)
            except cudnn.Unsupported:
                plan = None
            if len(plans) >= MOST_PLANS:
                del plans[next(iter(plans))]
            plans[key] = plan
        if plan is None:
            return False
        run(plan, views, written, count)
    cudnn.runs[kind] += 1
    return True
