"""The pass that resolves CPU kernel calls to their loops, so that a replay does none of their set-up.

A loop's results do not depend on how its elements are cut into calls, so no bit changes.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..backend cimport LEFT, MAX_INPUTS, Map, Reduction, View, cpu
from ..cpu.loops cimport LOOPS, Loops, MapLoop, Tile
from ..cpu.products cimport BY_DOTS, BY_SWEEP, LoneTile, as_lone_tile, panel_bytes
from ..cpu.reduction cimport plan_lines
from ..dtypes cimport FLOAT32, FLOAT64, UINT8, Scalar, itemsize
from ..interpose.calls cimport (
    ADD_PRODUCT_KERNEL, COPY_KERNEL, FILL_KERNEL, MAP_KERNEL, MEND_KERNEL, MULTIPLY_KERNEL, REDUCE_KERNEL,
    REDUCE_MAP_KERNEL, Call,
)
from ..layout cimport Shape, broadcast_stride, extent, vector_shape
from ..streams cimport scalar_source
from ..tensor cimport Tensor, new_tensor
from .loops cimport (
    CHECK_FINITE, DOTS, FOLD, MAP, PACK, PART_BYTES, SWEEP, TILES, Lane, LoopCall, LoopStep, Parameters,
)
from .steps cimport CONSTANT, FRESH, Access, KernelStep, Region, Step, new_region

from .arithmetic import COPY
from .steps import Apply

cdef enum:
    SHORT_ROW = 16  # many rows shorter than this are better gathered, as the kernel does
    FEW_ROWS = 8
    MAX_STEP = 1 << 30
    MAX_CHECKED = 1 << 14  # elements


cdef void copy_floats(char* out, const char** inputs, const double* unused, int64_t n) noexcept nogil:
    if out != inputs[0]:
        memcpy(out, inputs[0], 4 * n)


cdef void copy_doubles(char* out, const char** inputs, const double* unused, int64_t n) noexcept nogil:
    copy_floats(out, inputs, unused, 2 * n)


cdef inline bint is_real(int dtype) noexcept:
    return dtype == FLOAT32 or dtype == FLOAT64


cdef inline int64_t stride_in(const View* view, const Shape* shape, int d) noexcept:
    return broadcast_stride(&view.layout, d, shape.ndim)


cdef bint is_even(const View* view, const Shape* shape, int first, int end, int64_t* step) noexcept:
    """Whether these dimensions are one with a stride, which `step` gets; 0 if they have a single element."""
    cdef int64_t count = 1
    cdef int d
    step[0] = 0
    for d in range(end - 1, first - 1, -1):
        if shape.sizes[d] != 1:
            if count == 1:
                step[0] = stride_in(view, shape, d)
            elif stride_in(view, shape, d) != count * step[0]:
                return False
            count *= shape.sizes[d]
    return True


cdef inline LoopCall new_call(int action, int dtype, int count) noexcept:
    cdef LoopCall call
    call.action, call.dtype, call.count = action, dtype, count
    call.single = call.repeated = call.constant = call.is_dense = call.length = call.detail = call.rows = 0
    return call


cdef inline Lane lane_of(const Access* access) noexcept:
    return Lane(access.region, 0, access.offset)


@cython.final
cdef class Lowering:
    cdef list regions
    cdef dict constants  # the region of each filled block
    cdef dict packed  # for a region: that of each packed matrix from it, until it is written
    cdef KernelStep source  # the step at hand

    cdef const Access* access_of(self, const View* view) noexcept:
        for index in range(self.source.accesses.size()):
            if self.source.accesses[index].view == view:
                return &self.source.accesses[index]
        return NULL

    cdef Lane filled_block(self, const Scalar* scalar, int dtype) except *:
        cdef double value = 0
        cdef Loops* loops = LOOPS[dtype]
        data, given = scalar_source(scalar)
        loops.load[given](<char*>&value, 1, data, 0, 1)
        cdef tuple key = (dtype, (<char*>&value)[:8])
        cdef Shape shape = vector_shape(PART_BYTES)
        cdef Tensor block
        cdef Region region = self.constants.get(key)
        if region is None:
            block = new_tensor(&shape, UINT8, &cpu)
            loops.load[dtype](block.view.data, 1, <char*>&value, 0, PART_BYTES // loops.itemsize)
            region = self.constants[key] = new_region(self.regions, CONSTANT, &cpu, <size_t>block.view.data, PART_BYTES)
            region.owner = block
        return Lane(region.number, 0, 0)

    cdef bint lay_out(self, LoopCall* call, const View** views, const Shape* shape, int split) noexcept:
        """Take the dimensions from `split` on as a row, in the lanes that are views."""
        cdef int64_t length = 1, rows = 1, inner, step, size = itemsize(call.dtype)
        cdef int i, d
        for d in range(shape.ndim):
            rows, length = (rows * shape.sizes[d], length) if d < split else (rows, length * shape.sizes[d])
        call.rows, call.length, call.repeated, call.is_dense = rows, length, 0, True
        for i in range(call.count):
            if views[i] == NULL:
                continue
            if not (is_even(views[i], shape, split, shape.ndim, &inner) and is_even(views[i], shape, 0, split, &step)):
                return False
            if inner < 0 or inner > 1 or not -MAX_STEP < step * size < MAX_STEP or length * size > MAX_STEP:
                return False
            call.lanes[i] = lane_of(self.access_of(views[i]))
            call.lanes[i].step = step * size
            call.repeated |= (inner == 0 and length > 1) << i
            call.is_dense &= rows == 1
        return True

    cdef bint add_scalars(self, LoopStep step, LoopCall* call, const View** views, const Scalar* scalars) except -1:
        cdef int i
        for i in range(1, call.count):
            if views[i] == NULL:
                call.lanes[i] = self.filled_block(&scalars[i - 1], call.dtype)
                call.constant |= 1 << i
                step.accesses.push_back(Access(call.lanes[i].region, 0, True, False, NULL))
            elif views[i].dtype != call.dtype:
                return False
        return True

    cdef bint map(self, LoopStep step, const Map* job, MapLoop loop, MapLoop by_value) except -1:
        cdef LoopCall call = new_call(MAP, job.dtype, job.count + 1)
        cdef const View* views[MAX_INPUTS + 1]
        cdef const Shape* shape = &job.out.layout.shape
        cdef Parameters parameters
        cdef int i, split = 0
        views[0] = job.out
        for i in range(job.count):
            views[i + 1] = job.inputs[i]
        while split < max(shape.ndim, 1) and not self.lay_out(&call, views, shape, split):
            split += 1
        if split == max(shape.ndim, 1) or (call.length < SHORT_ROW and call.rows > FEW_ROWS):
            return False
        if job.out.dtype != job.dtype or not self.add_scalars(step, &call, views, job.scalars):
            return False
        call.loop, call.single = loop, call.repeated | call.constant
        if by_value != NULL and call.count == 3 and call.single == 1 << 2:
            call.loop, call.repeated, call.constant = by_value, 0, 0
        memcpy(parameters.values, job.params, sizeof(parameters.values))
        parameters.kernel = job.kernel
        step.parameters.push_back(parameters)
        step.calls.push_back(call)
        return True

    cdef bint copy(self, LoopStep step, const View* out, const View* source, const Scalar* value) except -1:
        cdef Map job
        job.kernel, job.dtype, job.count, job.out, job.inputs[0] = COPY, out.dtype, 1, out, source
        if value != NULL:
            job.scalars[0] = value[0]
        return self.map(step, &job, <MapLoop>copy_floats if out.dtype == FLOAT32 else <MapLoop>copy_doubles, NULL)

    cdef bint fold(self, LoopStep step, int kind, const Map* job, int mask, double divisor, bint root) except -1:
        """A kernel of -1 takes the one input's elements."""
        cdef LoopCall call = new_call(FOLD, job.dtype, job.count + 1)
        cdef const View* views[MAX_INPUTS + 1]
        cdef const Shape* shape = &job.inputs[0].layout.shape
        cdef int i, split = shape.ndim
        while split and mask >> (split - 1) & 1:
            split -= 1
        views[0] = NULL
        for i in range(job.count):
            views[i + 1] = job.inputs[i]
            if views[i + 1] != NULL and not (views[i + 1].layout.contiguous and views[i + 1].dtype == job.dtype):
                return False
        if job.out.dtype != job.dtype or not job.out.layout.contiguous or not self.lay_out(&call, views, shape, split):
            return False
        cdef bytearray folding = plan_lines(<Reduction>kind, job, call.length, divisor, root)
        if call.rows != job.out.layout.count or folding is None:
            return False
        call.lanes[0] = lane_of(self.access_of(job.out))
        call.lanes[0].step, call.is_dense = itemsize(job.dtype), False
        for i in range(1, call.count):
            if views[i] == NULL:
                call.lanes[i] = Lane(0, 0, 0)
        step.foldings.push_back(<char*>folding)
        step.calls.push_back(call)
        step.kept.append(folding)
        return True

    cdef bint multiply(
        self, list steps, LoopStep step, const View* out, const View* a, const View* b, const View* bias,
        bint accumulate,
    ) except -1:
        cdef LoneTile lone
        if not as_lone_tile(&lone, out, a, b, bias, accumulate):
            return False
        cdef int action = DOTS if lone.method == BY_DOTS else SWEEP if lone.method == BY_SWEEP else TILES
        cdef LoopCall call = new_call(action, out.dtype, 4 if accumulate or bias != NULL else 3)
        if lone.is_swapped:
            a, b = b, a
        call.lanes[0], call.lanes[1] = lane_of(self.access_of(out)), lane_of(self.access_of(b))
        call.lanes[2] = lane_of(self.access_of(a))
        if call.count == 4:
            call.lanes[3] = lane_of(self.access_of(out if accumulate else bias))
        if lone.packs:
            call.lanes[1] = self.pack(steps, call.lanes[1], out.dtype, &lone)
            step.accesses.push_back(Access(call.lanes[1].region, 0, True, False, NULL))
        step.tiles.push_back(lone.tile)
        step.calls.push_back(call)
        return True

    cdef Lane pack(self, list steps, Lane source, int dtype, const LoneTile* lone) except *:
        """A weight is packed once for all the products that read it."""
        cdef dict known = self.packed.setdefault(source.region, {})
        cdef tuple key = (source.offset, dtype, lone.b_depth, lone.b_column, lone.tile.depth, lone.tile.columns)
        if key in known:
            return Lane(known[key], 0, 0)
        size = panel_bytes(LOOPS[dtype], lone.tile.depth, lone.tile.columns)
        cdef Region region = new_region(self.regions, FRESH, &cpu, 0, size)
        cdef LoopStep step = LoopStep()
        cdef LoopCall call = new_call(PACK, dtype, 2)
        cdef Tile tile = lone.tile
        tile.b_step, tile.b_panel = lone.b_depth, lone.b_column
        call.lanes[0], call.lanes[1] = Lane(region.number, 0, 0), source
        step.accesses.push_back(Access(region.number, 0, False, True, NULL))
        step.accesses.push_back(Access(source.region, source.offset, True, False, NULL))
        step.tiles.push_back(tile)
        step.calls.push_back(call)
        steps.append(step)
        known[key] = region.number
        return call.lanes[0]

    cdef bint check_finite(self, LoopStep step, const View* view, int guarded) except -1:
        """The calls that it guards run if all is finite, and otherwise the kernel itself."""
        low, high = extent(&view.layout)
        if high - low != view.layout.count or view.layout.count > MAX_CHECKED or not is_real(view.dtype):
            return False
        cdef LoopCall call = new_call(CHECK_FINITE, view.dtype, 1)
        call.length, call.detail, call.lanes[0] = view.layout.count, guarded, lane_of(self.access_of(view))
        call.lanes[0].offset += low * itemsize(view.dtype)
        step.calls.push_back(call)
        step.fallbacks.append(self.source)
        return True

    cdef bint lower(self, list steps, LoopStep step) except -1:
        cdef Call call = self.source.call
        cdef Map job
        if call.backend != &cpu or not is_real(call.operands[0].view.dtype):
            return False
        for index in range(call.operands.size()):
            call.operands[index].place[0] = &call.operands[index].view
            if call.operands[index].view.layout.count == 0:
                return False
        given = &call.arguments
        if call.kernel == MAP_KERNEL:
            job = given.map.job
            if job.predicate or not is_real(job.dtype):
                return False
            return self.map(step, &job, LOOPS[job.dtype].map[job.kernel], LOOPS[job.dtype].map_by_value[job.kernel])
        if call.kernel == COPY_KERNEL:
            return self.copy(step, given.copy.out, given.copy.source, NULL)
        if call.kernel == FILL_KERNEL:
            return self.copy(step, given.fill.out, NULL, &given.fill.value)
        if call.kernel == REDUCE_KERNEL:
            job.kernel, job.dtype, job.count, job.predicate = -1, given.reduce.out.dtype, 1, False
            job.out, job.inputs[0] = given.reduce.out, given.reduce.source
            return self.fold(step, given.reduce.kind, &job, given.reduce.mask, given.reduce.divisor, given.reduce.root)
        if call.kernel == REDUCE_MAP_KERNEL:
            terms = &given.reduce_map
            if terms.job.predicate or terms.job.dtype != terms.job.out.dtype:
                return False
            return self.fold(step, terms.kind, &terms.job, terms.mask, terms.divisor, terms.root)
        if call.kernel == MULTIPLY_KERNEL:
            factors = &given.multiply
            return self.multiply(steps, step, factors.out, factors.a, factors.b, factors.bias, factors.accumulate)
        if call.kernel == MEND_KERNEL:
            mend = &given.mend
            is_smaller = mend.factor.layout.count < mend.out.layout.count
            return self.check_finite(step, mend.factor if is_smaller else mend.out, 0)
        if call.kernel == ADD_PRODUCT_KERNEL:
            term = &given.add_product
            if not self.check_finite(step, term.b if term.chained == LEFT else term.a, 1):
                return False
            return self.multiply(steps, step, term.out, term.a, term.b, NULL, True)
        return False


def lowered(list steps, list regions):
    """Each `LoopStep` has the kernel step that it stands for as its `source`."""
    cdef Lowering lowering = Lowering()
    cdef list result = []
    cdef LoopStep loops
    cdef Step step
    lowering.regions, lowering.constants, lowering.packed = regions, {}, {}
    for step in steps:
        if type(step) is not KernelStep:
            if type(step) is Apply:  # It may be an optimizer's step, which writes unseen.
                lowering.packed.clear()
            result.append(step)
            continue
        loops, lowering.source = LoopStep(), step
        loops.accesses, loops.source = step.accesses, step
        result.append(loops if lowering.lower(result, loops) else step)
        for access in step.accesses:
            if access.writes:
                lowering.packed.pop(access.region, None)
    return result
