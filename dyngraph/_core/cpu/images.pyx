"""Resizing images, reading them at a grid's points, and moving their patches into columns."""

from libc.math cimport ceil
from libc.stdint cimport int64_t

from ..backend cimport Sliding, View, cpu
from ..layout cimport ceil_div, product
from .memory cimport Scratch, new_scratch
from .threads cimport parallel

cdef extern from "cpu/plain/resample.h" nogil:
    cdef enum:
        NEAREST, TENT, LANCZOS

    cdef struct Resampling:
        char* out
        const char* x
        int64_t* firsts
        int64_t* counts
        double* weights
        int64_t outer, old_size, new_size, inner, reach
        int dtype
        bint adjoint

    void plan_taps(Resampling* job, int filter, double step, double offset, double stretch)
    void resample_slabs(void*, int64_t, int64_t, char*) noexcept

cdef extern from "cpu/plain/grid.h" nogil:
    cdef enum:
        GRID_BLOCK

    cdef struct Grid:
        char* out
        char* by_x
        char* by_grid
        const char* x
        const char* grid
        int64_t channels, points, area
        int64_t sizes[3]
        int dtype, rank, mode, padding
        bint align_corners

    void sample_units(void*, int64_t, int64_t, char*) noexcept

cdef extern from "cpu/plain/patches.h" nogil:
    cdef struct Patches:
        char* columns
        char* image
        int64_t sizes[2]
        int64_t counts[2]
        int64_t window[2]
        int64_t stride[2]
        int64_t padding[2]
        int64_t dilation[2]
        int dtype
        bint fold

    void move_planes(void*, int64_t, int64_t, char*) noexcept


cdef int resample(
    const View* out, const View* x, int after, int filter, double step, double offset, double stretch, bint adjoint
) except -1:
    if out.layout.count == 0:
        return 0
    cdef Resampling job
    cdef int dim = x.layout.shape.ndim - 1 - after
    cdef double radius = 1 if filter == NEAREST or filter == TENT else 3 if filter == LANCZOS else 2
    job.out, job.x, job.dtype, job.adjoint = out.data, x.data, x.dtype, adjoint
    job.outer, job.inner = product(&x.layout.shape, 0, dim), product(&x.layout.shape, dim + 1, x.layout.shape.ndim)
    job.old_size = (out if adjoint else x).layout.shape.sizes[dim]
    job.new_size = (x if adjoint else out).layout.shape.sizes[dim]
    job.reach = <int64_t>ceil(radius * max(stretch, 1.0))
    cdef Scratch table = new_scratch(16 * job.new_size * (1 + job.reach))
    job.firsts = <int64_t*>table.data
    job.counts = job.firsts + job.new_size
    job.weights = <double*>(job.counts + job.new_size)
    plan_taps(&job, filter, step, offset, stretch)
    return parallel(resample_slabs, &job, job.outer, 1.0 * job.outer * job.new_size * job.inner * job.reach, 0)


cdef int sample_grid_gradient(
    const View* by_x, const View* by_grid, const View* grad, const View* x, const View* grid, int mode, int padding,
    bint align_corners,
) except -1:
    """With neither gradient, it writes the result to `grad`."""
    cdef Grid job
    cdef int ndim = x.layout.shape.ndim
    job.out, job.x, job.grid, job.dtype, job.rank = grad.data, x.data, grid.data, x.dtype, ndim - 2
    job.by_x = <char*>NULL if by_x == NULL else by_x.data
    job.by_grid = <char*>NULL if by_grid == NULL else by_grid.data
    job.mode, job.padding, job.align_corners = mode, padding, align_corners
    job.channels, job.area = x.layout.shape.sizes[1], product(&x.layout.shape, 2, ndim)
    job.points = product(&grid.layout.shape, 1, ndim - 1)
    for d in range(job.rank):
        job.sizes[d] = x.layout.shape.sizes[ndim - 1 - d]
    cdef int64_t each = 1 if by_x or by_grid else ceil_div(job.points, GRID_BLOCK)
    cdef double cost = 4.0 * grad.layout.count + 10.0 * grid.layout.count
    return parallel(sample_units, &job, x.layout.shape.sizes[0] * each, cost, 0)


cdef int sample_grid(
    const View* out, const View* x, const View* grid, int mode, int padding, bint align_corners
) except -1:
    return sample_grid_gradient(NULL, NULL, out, x, grid, mode, padding, align_corners)


cdef int move_patches(const View* columns, const View* image, const Sliding* window, bint fold) except -1:
    cdef Patches job
    job.columns, job.image, job.dtype, job.fold = columns.data, image.data, image.dtype, fold
    for axis in range(2):
        job.sizes[axis], job.counts[axis] = image.layout.shape.sizes[1 + axis], columns.layout.shape.sizes[2 + axis]
        job.window[axis], job.stride[axis] = window.size[1 + axis], window.stride[1 + axis]
        job.padding[axis], job.dilation[axis] = window.padding[1 + axis], window.dilation[1 + axis]
    return parallel(move_planes, &job, image.layout.shape.sizes[0], 0.5 * columns.layout.count, 0)


cpu.resample = resample
cpu.sample_grid = sample_grid
cpu.sample_grid_gradient = sample_grid_gradient
cpu.move_patches = move_patches
