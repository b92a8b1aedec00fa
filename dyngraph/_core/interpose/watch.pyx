"""Lets Python watch the kernels of all threads."""

from libc.stdint cimport int64_t

from ..backend cimport SUM, Backend, Map, Step, cpu, parse_device
from ..buffers cimport tensor_on
from .calls cimport (
    AVERAGE_POOL_KERNEL, FIND_EXTREME_KERNEL, GATHER_KERNEL, MAP_KERNEL, NORMALIZE_GRADIENT_KERNEL, NORMALIZE_KERNEL,
    REDUCE_MAP_KERNEL,
    REDUCE_KERNEL, SOFTMAX_ACROSS_KERNEL, SOFTMAX_GRADIENT_KERNEL, SOFTMAX_KERNEL, UPDATE_KERNEL, Arguments, Call,
    Interposer, observe,
)

from ..tables.formulas import ROWS

cdef tuple REDUCTIONS = ("sum", "norm", "norm", "prod", "max", "min")
cdef dict FORMULAS = {
    row.kernel + number: f"{name} gradient" if number else name
    for name, row in ROWS.items() for number in range(1 + len(row.gradients))
}
# What users call a kernel, where that is not its name in the table.
cdef dict LABELS = {
    "add_product": "matmul", "argsort": "sort", "attend": "attention", "attend_gradient": "attention gradient",
    "convolve": "convolution", "convolve_weight_gradient": "convolution gradient",
    "cross_entropy_gradient": "cross_entropy gradient", "draw": "random", "multiply": "matmul",
    "search": "searchsorted", "update": "optimizer step",
}

cdef dict watchers = {}  # by device


cdef str formula_label(const Map* job):
    for index in range(job.count):
        if job.inputs[index] == NULL and job.scalars[index].real != job.scalars[index].real:
            return f"{FORMULAS[job.kernel]} of NaN"
    return FORMULAS[job.kernel]


cdef str softmax_label(bint logarithm, bint backward):
    return "log_" * logarithm + "softmax" + " gradient" * backward


cdef str label(Call call):
    cdef const Arguments* given = &call.arguments
    if call.kernel == MAP_KERNEL:
        return formula_label(&given.map.job)
    if call.kernel == REDUCE_KERNEL:
        return "mean" if given.reduce.kind == SUM and given.reduce.divisor != 1 else REDUCTIONS[given.reduce.kind]
    if call.kernel == REDUCE_MAP_KERNEL:
        return f"{REDUCTIONS[given.reduce_map.kind]} of {formula_label(&given.reduce_map.job)}"
    if call.kernel == AVERAGE_POOL_KERNEL:
        return "avg_pool gradient" if given.average_pool.backward else "avg_pool"
    if call.kernel == SOFTMAX_KERNEL:
        return softmax_label(given.softmax.logarithm, False)
    if call.kernel == SOFTMAX_GRADIENT_KERNEL:
        return softmax_label(given.softmax_gradient.logarithm, True)
    if call.kernel == SOFTMAX_ACROSS_KERNEL:
        return softmax_label(given.softmax_across.logarithm, given.softmax_across.grad != NULL)
    if call.kernel == NORMALIZE_KERNEL:
        return "layer_norm" if given.normalize.x.layout.shape.ndim == 2 else "batch_norm"
    if call.kernel == NORMALIZE_GRADIENT_KERNEL:
        return "layer_norm gradient" if given.normalize_gradient.x.layout.shape.ndim == 2 else "batch_norm gradient"
    if call.kernel == GATHER_KERNEL:
        return <str>given.gather.op
    if call.kernel == FIND_EXTREME_KERNEL:
        return "argmax" if given.find_extreme.largest else "argmin"
    if call.name == "recur":
        return "recurrence gradient" if given.recur.backward else "recurrence"
    return LABELS.get(call.name, call.name)


cdef int report_steps(object watcher, Call call) except -1:
    """One parameter at a time, so that what is said of one does not hide another."""
    cdef Step* steps = call.arguments.update.steps
    cdef int64_t count = call.arguments.update.count
    try:
        for index in range(count):
            call.arguments.update.steps, call.arguments.update.count = steps + index, 1
            parameter = tensor_on(steps[index].arrays[0])
            watcher(label(call), (<object>call).forward, parameter, [parameter, tensor_on(steps[index].arrays[1])])
    finally:
        call.arguments.update.steps, call.arguments.update.count = steps, count
    return 0


cdef class Watch(Interposer):
    cpdef int64_t handle(self, Call call) except -1:
        watcher = watchers.get(<object>call.backend.device)
        if watcher is None:
            return call.forward()
        if call.kernel == UPDATE_KERNEL:
            return report_steps(watcher, call)
        cdef list results = [], inputs = [], updated = []
        for index in range(call.operands.size()):
            operand = &call.operands[index]
            tensor = tensor_on(&operand.view)
            if operand.writes:
                results.append(tensor)
            # Statistics may have gaps that were never set.
            if operand.reads and <bytes>operand.role != b"stats":
                (updated if operand.writes else inputs).append(tensor)
        if not results:
            return call.forward()
        watcher(label(call), (<object>call).forward, results[0], inputs + updated)
        return call.result


def watch_kernels(device, watcher):
    """Have each kernel of a device that writes run through `watcher(name, run, result, inputs)`, which calls `run()`.

    The tensors show the kernel's own memory: they must not be kept, and the result may be one of the inputs. What a
    kernel calls in turn, and what the watcher does, goes unreported. A watcher of None ends the watch.
    """
    cdef Backend* backend = parse_device("watch_kernels", device, &cpu)
    if watcher is None:
        watchers.pop(<object>backend.device, None)
    else:
        watchers[<object>backend.device] = watcher
    observe(Watch() if watchers else None)
