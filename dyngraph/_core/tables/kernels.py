"""The kernel table: all that operations know of a device, and the only way to a tensor's memory.

A row is an entry of `Backend` (backend.pxd, which has the structs). A parameter without a type is a view; a struct goes
by pointer, and an array is `type name[length]`. `writes` and `reads` name every view, the main result first. A view
that is in both is updated, `if` makes an access depend on a plain argument, and a slice stands for several views.

Kernels are called with the GIL, and trust their caller to have checked shapes and dtypes. "Dense" means contiguous and
of one compute dtype; where a back end `multiplies_halves`, a layer's operands may be 16-bit instead, though not a
norm's weight and bias, cross-entropy's losses or attention's bias. A view that a kernel can do without may be NULL.
"""

from typing import NamedTuple


class Kernel(NamedTuple):
    name: str
    parameters: str
    writes: str = ""
    reads: str = ""
    returns: str = "int"  # -1 stands for an exception
    backend: str = ""  # whose entry is called, if not that of the first view among the parameters
    # A file of cuda/kernels. Its kernel of this name gets the views' addresses, the count and the length of the rows of
    # `x`, and the plain arguments, with a block of threads for each row. It needs no launcher written by hand.
    cuda_rows: str = ""
    # `vmap` makes one call for a whole batch, instead of one for each example, if only these dense views differ between
    # the examples. Those of `stacks` take one more leading dimension; the first dimension of those of `folds` grows.
    stacks: str = ""
    folds: str = ""
    # Or leading dimensions broadcast to those of the dense results, and each view has so many of its own, in order.
    ranks: tuple[int, ...] = ()


# fmt: off
KERNELS = (
    # The way out.

    # The address of the first element, for code that is not a kernel: at once, or `lasting` and perhaps to write. On a
    # GPU it is one of that device. It raises where there are no values to be had.
    Kernel("read", "str op, x, bint lasting", reads="x", returns="int64_t"),
    # Calls `function(xp, inputs, outputs)` with NumPy or CuPy and two lists of its arrays. That fills the outputs, or
    # returns a list of arrays to be copied there.
    Kernel(
        "foreign", "str op, object function, outputs[written], int written, inputs[count], int count",
        "outputs[:written]", "inputs[:count]", backend="outputs[0].backend",
    ),
    # Raises `error(message)` if a 0-d bool is false: at once, or at the device's next wait.
    Kernel("require", "valid, object error, str message", reads="valid"),
    # Between contiguous views of one dtype and size on two devices; the CPU has none. `pinned` keeps the host's side
    # alive if that is page-locked, and then `non_blocking` lets the call return before the copy is done.
    Kernel(
        "transfer", "out, source, object pinned, bint non_blocking", "out", "source",
        backend="(source if out.backend == &cpu else out).backend",
    ),

    # Elements and products.

    Kernel("map", "Map job", "job.out", "job.inputs[:job.count]", backend="job.out.backend"),
    # Broadcasts and casts.
    Kernel("copy", "out, source", "out", "source"),
    Kernel("fill", "out, Scalar value", "out"),
    # Contiguous, of any dtype: out[i] = start + (first + i) * step, in float64 if `start` is a float, else in int64.
    Kernel("count_up", "out, int64_t first, Scalar start, Scalar step", "out"),
    # Reduces the dimensions in `mask`, none of them empty. Totals are divided, and a sum of squares gives its root if
    # `root`. `out` has one element for each kept position, in order, and any dtype.
    Kernel("reduce", "Reduction kind, out, source, int mask, double divisor, bint root", "out", "source"),
    # out (+)= a @ b + bias. Leading dimensions broadcast to those of `out`, which is contiguous, as is a bias. All
    # have one dtype, which may be a narrow one: then each element is rounded once.
    Kernel("multiply", "out, a, b, bias, bint accumulate", "out", "a, b, bias, out if accumulate"),

    # The zeros of a gradient add nothing to a product, even against an infinity. A back end has the first of these, or
    # the other two.

    # Recomputes the NaNs of `out = a @ b` as `Chained` says.
    Kernel("mend_product", "out, a, b, Chained chained", "out", "a, b, out"),
    # `out` is any product of `grad` and `factor`. If the factor has spoilt it, it becomes `repair(out, grad, factor)`,
    # a function of tensors.
    Kernel("mend", "out, grad, factor, object repair", "out", "grad, factor, out"),
    # out += a @ b for matrices, with the product mended as above.
    Kernel("add_product", "out, a, b, Chained chained, object repair", "out", "a, b, out"),

    # Images are (batch, channels, three axes); weights are (groups, out, in, three axes). `x` and `grad` are dense.

    Kernel("convolve", "out, x, weight, bias, Sliding window", "out", "x, weight, bias", folds="out, x"),
    Kernel("convolve_weight_gradient", "out, x, grad, Sliding window", "out", "x, grad"),
    # Dense (planes, three axes). Positions count within a plane.
    Kernel("max_pool", "out, positions, x, Pooling pooling", "out, positions", "x", folds="out, positions, x"),
    # Its gradient, for windows that are not dilated. A back end without it scatters.
    Kernel(
        "max_unpool", "out, pooled, positions, Pooling pooling", "out", "pooled, positions",
        folds="out, pooled, positions",
    ),
    Kernel(
        "average_pool", "pooled, unpooled, Pooling pooling, bint backward",
        "pooled if not backward, unpooled if backward", "pooled if backward, unpooled if not backward",
        folds="pooled, unpooled",
    ),

    # Along the last dimension of dense views. `stats` has two float64 numbers a row, for the gradient.

    Kernel("softmax", "out, x, bint logarithm", "out", "x", stacks="out, x"),
    Kernel("softmax_gradient", "out, grad, y, bint logarithm", "out", "grad, y", stacks="out, grad, y"),
    Kernel(
        "cross_entropy", "out, stats, x, target, int64_t ignored", "out, stats", "x, target",
        stacks="out, stats, x, target",
    ),
    Kernel(
        "cross_entropy_gradient", "out, grad, stats, x, target, int64_t ignored", "out", "grad, stats, x, target",
        stacks="out, grad, stats, x, target",
    ),
    # Layer norm of dense (rows, features), or batch norm of dense (batch, channels, rest). `stats` has the mean and the
    # biased variance of each row or channel; `affine` gets the weight's gradient and then the bias's.
    Kernel(
        "normalize", "out, stats, x, weight, bias, double eps", "out, stats", "x, weight, bias", folds="out, stats, x",
    ),
    Kernel(
        "normalize_gradient", "out, affine, grad, stats, x, weight, double eps", "out, affine", "grad, stats, x, weight"
    ),
    Kernel("find_extreme", "out, x, bint largest", "out", "x", cuda_rows="order", stacks="out, x"),
    # A shorter `out` gets the first part of the order.
    Kernel("argsort", "out, x, bint descending", "out", "x", stacks="out, x"),
    Kernel("search", "out, sorted, values, bint right", "out", "sorted, values", stacks="out, sorted, values"),

    # Along the middle of dense (outer, length, inner).

    # `out` may be `x`.
    Kernel("cumsum", "out, x, bint reverse", "out", "x", folds="out, x"),
    # For each element, the maximum or minimum up to it, and where that was last seen. A NaN beats all before it.
    Kernel("running_extreme", "out, positions, x, bint largest", "out, positions", "x", folds="out, positions, x"),

    # `picked` is contiguous (outer, count, inner). The int64 index has that shape, or strides of 0 where it repeats.
    # An index that is out of range raises an IndexError that names `op`: at once, or at the device's next wait.

    # The table has any strides. With `back`, it copies the other way, and the last write to a place wins.
    Kernel(
        "gather", "str op, picked, table, Span span, index, bint back",
        "picked if not back, table if back", "table, picked if back, index",
    ),
    # The table is dense (outer, length, inner). With `clear` it holds nothing yet, and counts as zeros.
    Kernel("scatter_add", "str op, table, picked, index, bint clear", "table", "picked, index, table if not clear"),
    # Dense int64. Negative indices count from the end; one that is out of range is an error too, and becomes -1.
    # `earlier` has positions in the dimensions before this one, and `out` those in all of them, merged.
    Kernel(
        "wrap_indices", "str op, out, index, earlier, int64_t length", "out", "index, earlier",
        stacks="out, index, earlier",
    ),

    # Products with a sparse matrix. All views are dense, and the indices are int64.

    # out = matrix @ x. Row i of the matrix has the `columns` and `values` from `starts[i]` to `starts[i + 1]`.
    Kernel("sparse_multiply", "out, starts, columns, values, x", "out", "starts, columns, values, x"),
    # out[k] is the dot product of row `indices[0, k]` of `a` and row `indices[1, k]` of `b`.
    Kernel("sampled_multiply", "out, indices, a, b", "out", "indices, a, b"),

    # Linear algebra, which a back end may lack. Results are dense, and the operands' leading dimensions broadcast to
    # theirs. Pivots and `info` are LAPACK's, in int32, and a row of pivots is contiguous. A failure that is not
    # reported otherwise raises a LinAlgError that names `op`.

    # Of the lower triangle of `a`. `info` may be NULL.
    Kernel("cholesky", "str op, out, info, a", "out, info", "a", ranks=(2, 0, 2)),
    Kernel("factor_lu", "out, pivots, info, a, bint pivot", "out, pivots, info", "a", ranks=(2, 1, 0, 2)),
    # out = a^-1 b, for one triangle of `a`, whose diagonal counts as ones if `unit`.
    Kernel("substitute", "str op, out, a, b, bint upper, bint unit", "out", "a, b", ranks=(2, 2, 2)),
    # A `b` of NULL is the identity. Unless `strict`, a singular matrix gives zeros.
    Kernel(
        "solve_lu", "str op, out, factors, pivots, b, bint transposed, bint strict", "out", "factors, pivots, b",
        ranks=(2, 2, 1, 2),
    ),
    # With a `logarithm`, `out` gets the sign.
    Kernel("determinant", "out, logarithm, factors, pivots", "out, logarithm", "factors, pivots", ranks=(0, 0, 2, 1)),
    # The int64 order in which the exchanges leave the rows.
    Kernel("order_rows", "out, pivots", "out", "pivots", ranks=(1, 1)),
    # Of the lower triangle of `a`. Negative pivots come in equal pairs.
    Kernel("factor_ldl", "out, pivots, info, a, bint hermitian", "out, pivots, info", "a", ranks=(2, 1, 0, 2)),
    Kernel(
        "solve_ldl", "out, info, factors, pivots, b, bint hermitian", "out, info", "factors, pivots, b",
        ranks=(2, 0, 2, 1, 2),
    ),
    # R, with the vectors of Q's reflections below it.
    Kernel("factor_qr", "out, tau, a", "out, tau", "a", ranks=(2, 1, 2)),
    # The first columns of Q: at least as many as there are reflections.
    Kernel("form_q", "out, factors, tau", "out", "factors, tau", ranks=(2, 2, 1)),
    # Any dtype. The rows of `x` are contiguous, and the diagonal that `offset` names is at most one step outside.
    Kernel("copy_triangle", "out, x, int64_t offset, bint upper", "out", "x", ranks=(2, 2)),
    # Along the last dimension, in one compute dtype. Here `out` has any strides.
    Kernel("cross", "out, a, b", "out", "a, b", ranks=(1, 1, 1)),

    # Draws and optimizers.

    # `out` is contiguous, and of any dtype.
    Kernel("draw", "Distribution kind, out, Draw draw", "out"),
    # A draw of a `Sampler` for each element of its dense parameters. An impossible one gives NaN or, with a message,
    # raises as `require` does.
    Kernel("sample", "out, first, second, int sampler, Draw draw, object error, str message", "out", "first, second"),
    Kernel("dropout", "out, x, Draw draw", "out", "x"),
    # One rule of updates.py, for at least one parameter.
    Kernel(
        "update", "int rule, Step steps[count], int64_t count, double coefficients[MAX_COEFFICIENTS]",
        "steps[:count].arrays[0], steps[:count].arrays[2:MAX_ARRAYS]",
        "steps[:count].arrays[0], steps[:count].arrays[1], steps[:count].arrays[2:MAX_ARRAYS]",
        backend="steps[0].arrays[0].backend",
    ),

    # Shortcuts for compositions, which a back end may lack. No operand is empty.

    Kernel("attend", "out, Attention job", "out", "job.query, job.key, job.value, job.bias"),
    # Three dense gradients, with the batch dimensions of `grad`.
    Kernel(
        "attend_gradient", "out[3], grad, Attention job", "out[:3]", "grad, job.query, job.key, job.value, job.bias"
    ),
    # Over packed rows, `sizes[t]` of them at step t.
    Kernel(
        "recur", "Recurrence job, int64_t sizes[job.steps], bint backward",
        "job.outputs if not backward, job.gates_gradient if backward, job.memory_gradient if backward, "
        "job.gates if not backward, job.previous if not backward, job.memory if not backward, job.hidden, job.cell",
        "job.outputs if backward, job.gates, job.previous if backward, job.memory if backward, job.weight, job.bias, "
        "job.hidden, job.cell",
        backend="job.weight.backend",
    ),
    # `reduce`, of what a `map` would give. All its inputs that are views, the first among them, have one shape.
    Kernel(
        "reduce_map", "Reduction kind, Map job, int mask, double divisor, bint root", "job.out",
        "job.inputs[:job.count]", backend="job.out.backend",
    ),
    # Along the middle of dense (outer, length, inner). With `grad`, the gradient, and `x` is the result.
    Kernel("softmax_across", "out, grad, x, bint logarithm", "out", "grad, x", folds="out, grad, x"),
    # Along the middle of dense (outer, length, inner). A signal's length has no prime factor above 7. If the signal is
    # real, its length is even, and the other view is half of its spectrum.
    Kernel("fourier", "out, x, bint inverse, double scale", "out", "x", folds="out, x"),
    # Along the middle of dense (outer, length, inner): running products, or with `logarithm` running log-sum-exps.
    # With `grad`, the gradient.
    Kernel("scan", "out, grad, x, bint logarithm", "out", "grad, x", folds="out, grad, x"),
    # Like `scatter_add`, for any `Merging` but the first. A place that gets no term stays as it is.
    Kernel(
        "scatter_reduce", "str op, table, picked, index, int how, bint include_self", "table", "table, picked, index"
    ),
    # `by_table` comes as the result's gradient, and `table` is as it was before. `LAST_TERM` needs no operands.
    Kernel(
        "scatter_gradient", "by_table, by_picked, table, picked, index, int how, bint include_self",
        "by_table, by_picked", "by_table, table, picked, index",
    ),
    # Where a `Statistic` lies in each row of a dense view. Equal elements keep their order.
    Kernel("find_rank", "out, x, int statistic, int64_t rank", "out", "x", stacks="out, x"),
    # Merges the equal neighbours among the rows of a dense matrix, sorted first if `sort`. The views are dense int64:
    # how many are left, the first row and the size of each group, and the group of each row.
    Kernel("find_distinct", "found, firsts, counts, inverse, x, bint sort", "found, firsts, counts, inverse", "x"),
    # How often each integer from `low` on occurs (int64), or the sum of its weights (float64). Others are left out.
    # `x` and `weights` are contiguous vectors of any dtype.
    Kernel("count_bins", "out, x, weights, int64_t low", "out", "x, weights"),
    # `histc` of such a vector, in int64.
    Kernel("count_equal_bins", "out, x, double low, double high", "out", "x"),
    # For each of a row's float64 `points` in [0, 1), which of the row's weights has that place in their running sum.
    # All views are dense. It raises `error` as `require` does unless the weights are those of a distribution.
    Kernel(
        "choose", "out, weights, points, object error, str message", "out", "weights, points",
        stacks="out, weights, points",
    ),
    # Resizes the dimension of a dense view, perhaps of bytes, that has so many `after` it: element j is the filter's
    # sum around (j + offset) * step - offset. A `stretch` above 0 widens the filter.
    Kernel(
        "resample", "out, x, int after, int filter, double step, double offset, double stretch, bint adjoint", "out",
        "x", stacks="out, x",
    ),
    # `grid_sample` of dense views, with its modes by number.
    Kernel(
        "sample_grid", "out, x, grid, int mode, int padding, bint align_corners", "out", "x, grid", folds="out, x, grid"
    ),
    Kernel(
        "sample_grid_gradient", "by_x, by_grid, grad, x, grid, int mode, int padding, bint align_corners",
        "by_x, by_grid", "grad, x, grid", backend="x.backend", folds="by_x, by_grid, grad, x, grid",
    ),
    # `unfold` or `fold`, between dense (planes, two axes) and (planes, a window's area, windows along both axes).
    Kernel(
        "move_patches", "columns, image, Sliding window, bint fold", "columns if not fold, image if fold",
        "columns if fold, image if not fold", folds="columns, image",
    ),
    # Counts the true elements of contiguous bools. A vector `out` gets their positions, a matrix their coordinates.
    Kernel("list_true", "out, mask", "out", "mask", returns="int64_t", backend="mask.backend"),
    # Whether contiguous float32 or float64 elements are all finite. It only opens a shortcut, so no is always safe.
    Kernel("all_finite", "x", reads="x", returns="bint"),
    # Mixes all bits of a contiguous view, and a number, into dense int64 sums: a checksum that needs no wait.
    Kernel("checksum", "sums, x, int64_t number", "sums", "x, sums"),
    # The p-norm of the difference between each row of `a` and each row of `b`, for a p of 1, 2 or infinity. All have
    # one compute dtype, and leading dimensions that broadcast to those of `out`, which alone is dense.
    Kernel("distance", "out, a, b, double p", "out", "a, b", ranks=(2, 2, 2)),
    # Its gradient for `a`. Ties for the largest difference share it.
    Kernel(
        "distance_gradient", "out, a, b, grad, distances, double p", "out", "a, b, grad, distances",
        ranks=(2, 2, 2, 2, 2),
    ),
    # `argsort` of dense int64 keys that are drawn evenly from all values.
    Kernel("order_random_keys", "out, x", "out", "x", stacks="out, x"),
    # The rows, and below them the columns, of a triangle's elements. `out` is dense int64, of just that length.
    Kernel("list_triangle", "out, int64_t columns, int64_t offset, bint upper", "out"),
)
# fmt: on
