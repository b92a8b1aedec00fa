"""Forward mode. In a dual level operations make their nodes as ever, and each node gets its tangents as it is finished.

A node that backward will not need then lets go of its inputs and of what it saved, so no tape grows. A gradient rule is
linear in its incoming gradient, and differentiable, so its transpose gives the tangent: no operation needs a formula.
"""

from libc.stdint cimport uint64_t

from .buffers cimport filled
from .ops.create.copy cimport duplicate
from .ops.define.autocast cimport swap_targets
from .ops.tape.tangents cimport (
    Level, TangentRule, active_level, add_tangent, conform, restore_modes, switch_modes, tangent_at, tangent_rule_of,
)
from .tensor cimport Node, Tensor, grad_mode, on_tape, set_grad_mode
from .upcalls cimport AUTOCAST, upward

from .engine import pull_through, run_backward
from .ops.create.constructors import make_filled
from .ops.tape.function import as_linear_map
from .ops.tape.variables import reaches_outside, variable
from .tensor import newest_node_number


cdef int carry_tangents(object finished, bint is_view) except -1:
    cdef Node node = <Node>finished, source
    cdef Level level = active_level()
    cdef bint is_dual = False, is_taped = False, may_tape = level is None or grad_mode()
    for index in range(node.arity):
        source = node.input(index)
        if source is not None:
            is_dual |= source.tangents is not None
            is_taped |= not source.forward_only
    if may_tape and not is_dual:
        return 0
    if not (may_tape and is_taped):
        node.forward_only, node.tangents = True, []
    if is_dual and level is not None:
        carry_at(node, level, is_view)
    if node.forward_only:
        node.release()
        node.first = node.second = node.third = node.rest = node.constants = None
        node.arity = 0
    return 0


cdef int carry_at(Node node, Level level, bint is_view) except -1:
    # A tangent is itself dual at the outer levels, and may be computed from the result. So those come first.
    if level.outer is not None:
        carry_at(node, level.outer, is_view)
    cdef list tangents = [tangent_at(node.input(index), level) for index in range(node.arity)]
    if not has_any(tangents):
        return 0
    # If nobody else differentiates the tangent, nothing is recorded, and the fused kernels serve.
    cdef bint is_followed = level.outer is not None or not node.forward_only or any_on_tape(tangents)
    modes = switch_modes(level.outer, grad_mode() and is_followed)
    try:
        tangent = push_through(node, tangents, is_view)
    finally:
        restore_modes(modes)
    return add_tangent(node, level, tangent)


cdef bint has_any(list tangents) noexcept:
    for each in tangents:
        if each is not None:
            return True
    return False


cdef bint any_on_tape(list tangents) except -1:
    for each in tangents:
        if each is not None and (not isinstance(each, Tensor) or on_tape(each)):
            return True
    return False


cdef object push_through(Node node, list tangents, bint is_view):
    """The tangent of a node's result. Like the result, it has memory of its own unless it is a view."""
    cdef TangentRule rule = tangent_rule_of(node.rule)
    cdef dict casts = swap_targets({}) if upward.interceptions & AUTOCAST else None
    try:
        found = NotImplemented if rule == NULL else rule(node, tangents)
        if found is NotImplemented:
            found = transpose_rule(node, tangents)
    finally:
        if casts is not None:
            swap_targets(casts)
    if found is None:
        return filled(&node.shape, node.dtype, node.backend, 0)
    if not isinstance(found, Tensor):
        return found
    cdef Tensor tangent = conform(found, node)
    if not is_view and (not tangent.view.layout.contiguous or shares_memory(tangent, tangents)):
        return duplicate(tangent, node.dtype)
    return tangent


cdef bint shares_memory(Tensor tensor, list others) noexcept:
    for each in others:
        if isinstance(each, Tensor) and (<Tensor>each).storage is tensor.storage:
            return True
    return False


cdef object transpose_rule(Node node, list tangents):
    call = as_linear_map(node)
    if call is not None:
        pull, forms = call
        points = [None if form is None else make_filled(node.name, form[0], 1, *form[1:], False) for form in forms]
        return transpose_linear(node.name, pull, points, tangents)
    wanted = [each is not None for each in tangents]
    ones = filled(&node.shape, node.dtype, node.backend, 1)
    return transpose_linear(node.name, lambda given: pull_through(node, given[0], wanted), [ones], tangents)[0]


cdef list transpose_linear(str op, pull, list points, list tangents):
    """The tangents of some results, if `pull` takes a list of their gradients to those of the inputs.

    `pull` is linear, so its derivative is the same at any `points`. Those are ones, since a rule may take a
    gradient of zero for a result that nobody uses. In the lists, None stands for what has no tangent.
    """
    cdef uint64_t start = newest_node_number()
    cdef bint grad_enabled = set_grad_mode(True)
    try:
        given = [None if point is None else variable(point) for point in points]
        sources = [each.grad_fn for each in given if each is not None]
        gradients = pull(given)
    finally:
        set_grad_mode(grad_enabled)
    roots, seeds = [], []
    for gradient, tangent in zip(gradients, tangents):
        if tangent is not None and gradient is not None and on_tape(gradient):
            roots.append(gradient)
            seeds.append(conform(tangent, (<Tensor>gradient).node))
    is_followed = grad_enabled and reaches_outside(roots + seeds, start)
    found = iter(run_backward(op, roots, seeds, sources, is_followed, is_followed, True))
    return [None if point is None else next(found) for point in points]


def push_along_tape(list sources, list tangents, list roots, uint64_t start):
    """The tangent or None of each root, from those of the sources, through the recorded nodes newer than `start`."""
    cdef dict known = dict(zip(sources, tangents)), between = {}
    cdef list pending = list(roots), given
    cdef Node node
    for node in sources:
        if known[node] is not None:
            known[node] = conform(known[node], node)
    while pending:
        node = pending.pop()
        if node is not None and node.number > start and node not in known and node.number not in between:
            between[node.number] = node
            pending += [node.input(index) for index in range(node.arity)]
    for number in sorted(between):
        node = between[number]
        given = [known.get(node.input(index)) for index in range(node.arity)]
        if has_any(given):
            known[node] = push_through(node, given, True)
    return [known.get(root) for root in roots]


upward.carry_tangents = carry_tangents
