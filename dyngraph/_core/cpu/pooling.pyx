"""Max and average pooling. A table for each axis says what every window covers, so the loops test no bounds."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..backend cimport Pooling, Sliding, View, cpu
from ..layout cimport product
from .loops cimport LOOPS, Loops, Plane, Span
from .memory cimport Scratch, new_scratch
from .threads cimport Task, parallel

cdef extern from "scalar/spans.h":
    Span adaptive_span(int64_t index, int64_t inputs, int64_t outputs)
    Span sliding_span(int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, bint)


cdef struct Planes:
    Loops* loops
    Plane plane
    char* pooled
    char* unpooled
    int64_t* positions
    int64_t inputs, outputs  # elements of a plane
    bint backward


cdef Span span_of(const Pooling* pooling, int axis, int64_t index, int64_t inputs, int64_t outputs) noexcept:
    cdef const Sliding* window = &pooling.window
    if pooling.adaptive:
        return adaptive_span(index, inputs, outputs)
    return sliding_span(
        index, inputs, window.size[axis], window.stride[axis], window.padding[axis], window.dilation[axis],
        pooling.count_padding,
    )


cdef int launch(Task task, Planes* job, const View* pooled, const View* unpooled, const Pooling* pooling) except -1:
    cdef const int64_t* outputs = &pooled.layout.shape.sizes[1]
    cdef Scratch table = new_scratch(sizeof(Span) * (outputs[0] + outputs[1] + outputs[2]))
    cdef Span* spans = <Span*>table.data
    cdef int64_t index
    cdef int axis
    for axis in range(3):
        job.plane.spans[axis] = spans
        job.plane.input[axis] = unpooled.layout.shape.sizes[1 + axis]
        job.plane.output[axis] = outputs[axis]
        job.plane.dilation[axis] = 1 if pooling.adaptive else pooling.window.dilation[axis]
        for index in range(outputs[axis]):
            spans[index] = span_of(pooling, axis, index, job.plane.input[axis], outputs[axis])
        spans += outputs[axis]
    job.plane.size, job.plane.padding = pooling.window.size[2], pooling.window.padding[2]
    job.plane.stride = 0 if pooling.adaptive else pooling.window.stride[2]
    job.plane.divisor = pooling.divisor
    job.loops = LOOPS[pooled.dtype]
    job.pooled = pooled.data
    job.unpooled = unpooled.data
    job.inputs = product(&unpooled.layout.shape, 1, 4)
    job.outputs = product(&pooled.layout.shape, 1, 4)
    return parallel(task, job, pooled.layout.shape.sizes[0], unpooled.layout.count + 2.0 * pooled.layout.count, 0)


cdef void max_planes(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Planes* job = <Planes*>data
    cdef int64_t width = job.loops.itemsize
    job.loops.max_pool(
        job.pooled + begin * job.outputs * width, job.positions + begin * job.outputs,
        job.unpooled + begin * job.inputs * width, &job.plane, end - begin,
    )


cdef void average_planes(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Planes* job = <Planes*>data
    cdef int64_t width = job.loops.itemsize
    cdef char* unpooled = job.unpooled + begin * job.inputs * width
    if job.backward:
        memset(unpooled, 0, (end - begin) * job.inputs * width)
    job.loops.average_pool(job.pooled + begin * job.outputs * width, unpooled, &job.plane, end - begin, job.backward)


cdef int max_pool(const View* out, const View* positions, const View* x, const Pooling* pooling) except -1:
    cdef Planes job
    if product(&x.layout.shape, 1, 4) >= 1LL << 31:
        raise RuntimeError(
            f"max_pool: a plane of {product(&x.layout.shape, 1, 4)} elements is too large; the limit is 2^31"
        )
    job.positions = <int64_t*>positions.data
    return launch(max_planes, &job, out, x, pooling)


cdef int average_pool(const View* pooled, const View* unpooled, const Pooling* pooling, bint backward) except -1:
    cdef Planes job
    job.backward = backward
    return launch(average_planes, &job, pooled, unpooled, pooling)


cpu.max_pool = max_pool
cpu.average_pool = average_pool
