"""Lets Python watch a device's kernels, by swapping the entries of its table. Unwatched, nothing of this runs."""

from libc.stdint cimport int64_t

from ..backend cimport (
    Attention, Backend, Distribution, Draw, Map, Pooling, Recurrence, Reduction, Sliding, Span, Step, View, cpu,
    parse_device,
)
from ..dtypes cimport itemsize
from ..layout cimport extent, matrix_shape, set_dense
from ..tensor cimport Tensor, borrow_storage

from threading import local

from ..tables.formulas import ROWS

cdef tuple REDUCTIONS = ("sum", "norm", "norm", "prod", "max", "min")
cdef dict KERNEL_NAMES = {
    row.kernel + number: f"{name} gradient" if number else name
    for name, row in ROWS.items() for number in range(1 + len(row.gradients))
}


cdef class Watch:
    cdef Backend plain
    cdef object watcher


cdef dict watches = {}  # by device; an entry stays, since another thread may be inside one of its kernels
cdef object threads_own = local()


cdef inline Backend* plain(const Backend* backend) except NULL:
    return &(<Watch>watches[<object>backend.device]).plain


cdef Tensor lent(const View* view):
    if view == NULL:
        return None
    cdef Tensor tensor = Tensor.__new__(Tensor)
    low, high = extent(&view.layout)
    size = itemsize(view.dtype)
    tensor.storage = borrow_storage(view.data + low * size, (high - low) * size, view.backend, watches)
    tensor.view = view[0]
    return tensor


cdef int report(
    str name, object run, const View* out, const View* a=NULL, const View* b=NULL, const View* c=NULL,
    const View* d=NULL,
) except -1:
    """What a kernel calls in turn, and what the watcher does, goes unreported."""
    watcher = (<Watch>watches[<object>out.backend.device]).watcher
    if watcher is None or getattr(threads_own, "inside", False):
        return run()
    threads_own.inside = True
    try:
        watcher(name, run, lent(out), [each for each in (lent(a), lent(b), lent(c), lent(d)) if each is not None])
    finally:
        threads_own.inside = False
    return 0


cdef int map_elements(const Map* job) except -1:
    cdef const View* inputs[4]
    for index in range(4):
        inputs[index] = job.inputs[index] if index < job.count else <View*>NULL

    def run():
        return plain(job.out.backend).map(job)

    name = KERNEL_NAMES[job.kernel]
    for index in range(job.count):
        if job.inputs[index] == NULL and job.scalars[index].real != job.scalars[index].real:
            name = f"{KERNEL_NAMES[job.kernel]} of NaN"
    return report(name, run, job.out, inputs[0], inputs[1], inputs[2], inputs[3])


cdef int copy(const View* out, const View* x) except -1:
    return report("copy", lambda: plain(out.backend).copy(out, x), out, x)


cdef int reduce(Reduction kind, const View* out, const View* x, int mask, double divisor, bint root) except -1:
    name = "mean" if kind == 0 and divisor != 1 else REDUCTIONS[kind]
    return report(name, lambda: plain(out.backend).reduce(kind, out, x, mask, divisor, root), out, x)


cdef int multiply(const View* out, const View* a, const View* b, const View* bias, bint adds) except -1:
    def run():
        return plain(out.backend).multiply(out, a, b, bias, adds)

    return report("matmul", run, out, a, b, bias, out if adds else <View*>NULL)


cdef int convolve(const View* out, const View* x, const View* w, const View* bias, const Sliding* window) except -1:
    return report("convolution", lambda: plain(out.backend).convolve(out, x, w, bias, window), out, x, w, bias)


cdef int convolve_weight_gradient(const View* out, const View* x, const View* g, const Sliding* window) except -1:
    def run():
        return plain(out.backend).convolve_weight_gradient(out, x, g, window)

    return report("convolution gradient", run, out, x, g)


cdef int max_pool(const View* out, const View* places, const View* x, const Pooling* pooling) except -1:
    return report("max_pool", lambda: plain(out.backend).max_pool(out, places, x, pooling), out, x)


cdef int average_pool(const View* small, const View* large, const Pooling* pooling, bint back) except -1:
    def run():
        return plain(small.backend).average_pool(small, large, pooling, back)

    return report("avg_pool gradient", run, large, small) if back else report("avg_pool", run, small, large)


cdef int softmax(const View* out, const View* x, bint log) except -1:
    return report("log_softmax" if log else "softmax", lambda: plain(out.backend).softmax(out, x, log), out, x)


cdef int softmax_gradient(const View* out, const View* g, const View* y, bint log) except -1:
    def run():
        return plain(out.backend).softmax_gradient(out, g, y, log)

    return report("log_softmax gradient" if log else "softmax gradient", run, out, g, y)


cdef int softmax_across(const View* out, const View* g, const View* x, bint log) except -1:
    name = ("log_softmax" if log else "softmax") + ("" if g == NULL else " gradient")
    return report(name, lambda: plain(out.backend).softmax_across(out, g, x, log), out, g, x)


cdef int cross_entropy(const View* out, const View* stats, const View* x, const View* y, int64_t ignored) except -1:
    return report("cross_entropy", lambda: plain(out.backend).cross_entropy(out, stats, x, y, ignored), out, x, y)


cdef int cross_entropy_gradient(
    const View* out, const View* g, const View* stats, const View* x, const View* y, int64_t ignored
) except -1:
    def run():
        return plain(out.backend).cross_entropy_gradient(out, g, stats, x, y, ignored)

    return report("cross_entropy gradient", run, out, g, x, y)


cdef str norm_name(const View* x):
    return "layer_norm" if x.layout.shape.ndim == 2 else "batch_norm"


cdef int normalize(
    const View* out, const View* stats, const View* x, const View* w, const View* bias, double eps
) except -1:
    return report(norm_name(x), lambda: plain(out.backend).normalize(out, stats, x, w, bias, eps), out, x, w, bias)


cdef int normalize_gradient(
    const View* out, const View* affine, const View* g, const View* stats, const View* x, const View* w, double eps
) except -1:
    def run():
        return plain(out.backend).normalize_gradient(out, affine, g, stats, x, w, eps)

    return report(f"{norm_name(x)} gradient", run, out, g, x, w)


cdef int gather(str op, const View* picked, const View* table, Span span, const View* index, bint back) except -1:
    def run():
        return plain(table.backend).gather(op, picked, table, span, index, back)

    return report(op, run, table, table, picked) if back else report(op, run, picked, table)


cdef int scatter_add(str op, const View* table, const View* picked, const View* index, bint clear) except -1:
    def run():
        return plain(table.backend).scatter_add(op, table, picked, index, clear)

    return report("scatter_add", run, table, picked) if clear else report("scatter_add", run, table, table, picked)


cdef int find_extreme(const View* out, const View* x, bint largest) except -1:
    return report("argmax" if largest else "argmin", lambda: plain(x.backend).find_extreme(out, x, largest), out, x)


cdef int argsort(const View* out, const View* x, bint descending) except -1:
    return report("sort", lambda: plain(x.backend).argsort(out, x, descending), out, x)


cdef int cumsum(const View* out, const View* x) except -1:
    return report("cumsum", lambda: plain(x.backend).cumsum(out, x), out, x)


cdef int search(const View* out, const View* table, const View* x, bint right) except -1:
    return report("searchsorted", lambda: plain(x.backend).search(out, table, x, right), out, table, x)


cdef int draw(Distribution kind, const View* out, const Draw* given) except -1:
    return report("random", lambda: plain(out.backend).draw(kind, out, given), out)


cdef int dropout(const View* out, const View* x, const Draw* given) except -1:
    return report("dropout", lambda: plain(out.backend).dropout(out, x, given), out, x)


cdef View array_view(Backend* backend, char* data, int dtype, int64_t rows, int64_t columns) noexcept:
    cdef View view
    view.data, view.backend, view.dtype = data, backend, dtype
    view.layout.shape = matrix_shape(rows, columns)
    set_dense(&view.layout, &view.layout.shape)
    return view


cdef int update_one(Backend* backend, int kernel, const Step* step, const double* coefficients) except -1:
    cdef View parameter = array_view(backend, step.arrays[0], step.dtype, 1, step.count)
    cdef View grad = array_view(backend, step.arrays[1], step.dtype, 1, step.count)

    def run():
        return plain(backend).update(backend, kernel, step, 1, coefficients)

    return report("optimizer step", run, &parameter, &parameter, &grad)


cdef int update(Backend* backend, int kernel, const Step* steps, int64_t count, const double* coefficients) except -1:
    for index in range(count):
        update_one(backend, kernel, steps + index, coefficients)
    return 0


cdef int attend(const View* out, const Attention* job) except -1:
    def run():
        return plain(out.backend).attend(out, job)

    return report("attention", run, out, job.query, job.key, job.value, job.bias)


cdef int attend_gradient(const View** out, const View* g, const Attention* job) except -1:
    def run():
        return plain(g.backend).attend_gradient(out, g, job)

    return report("attention gradient", run, out[0], g, job.query, job.key, job.value)


cdef int recur(const Recurrence* job, bint back) except -1:
    cdef const View* w = job.weight
    cdef int64_t rows = sum([job.sizes[step] for step in range(job.steps)])
    cdef View gates = array_view(w.backend, job.gates, w.dtype, rows, w.layout.shape.sizes[0]), d_gates = gates
    cdef View outputs = array_view(w.backend, job.outputs, w.dtype, rows, w.layout.shape.sizes[1])
    cdef View state = array_view(w.backend, job.hidden, w.dtype, job.sizes[0], w.layout.shape.sizes[1])
    d_gates.data = job.gates_gradient

    def run():
        return plain(w.backend).recur(job, back)

    if back:
        return report("recurrence gradient", run, &d_gates, &outputs, &gates, w, &state)
    return report("recurrence", run, &outputs, &gates, w, &state)


def watch_kernels(device, watcher):
    """Have a device's kernels run through `watcher(name, run, result, inputs)`, which calls `run()` once.

    The tensors show the kernel's own memory: they must not be kept, and the result may be one of the inputs. Fills are
    not reported. A watcher of None ends the watch.
    """
    cdef Backend* backend = parse_device("watch_kernels", device, &cpu)
    cdef Watch watch = watches.get(<object>backend.device)
    if watch is None:
        watch = watches[<object>backend.device] = Watch()
        watch.plain = backend[0]
    watch.watcher = watcher
    backend[0] = watch.plain
    if watcher is None:
        return
    backend.map, backend.copy, backend.reduce, backend.multiply = map_elements, copy, reduce, multiply
    backend.convolve, backend.convolve_weight_gradient = convolve, convolve_weight_gradient
    backend.max_pool, backend.average_pool = max_pool, average_pool
    backend.softmax, backend.softmax_gradient = softmax, softmax_gradient
    backend.cross_entropy, backend.cross_entropy_gradient = cross_entropy, cross_entropy_gradient
    backend.normalize, backend.normalize_gradient = normalize, normalize_gradient
    backend.gather, backend.scatter_add, backend.search = gather, scatter_add, search
    backend.find_extreme, backend.argsort, backend.cumsum = find_extreme, argsort, cumsum
    backend.draw, backend.dropout, backend.update = draw, dropout, update
    if backend.attend != NULL:
        backend.attend, backend.attend_gradient = attend, attend_gradient
    if backend.recur != NULL:
        backend.recur = recur
    if backend.softmax_across != NULL:
        backend.softmax_across = softmax_across
