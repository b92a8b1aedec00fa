"""How views and in-place changes enter the graph.

A window is an offset, sizes and strides over a contiguous tensor, as in `as_strided`. Every view is a window on its
base, so a change through a view rewrites the base's history, and each older view then rebuilds its own from the base's.
A window may be real on a complex tensor, or the other way round, so its offset counts bytes.
"""

from cpython.bytes cimport PyBytes_AS_STRING
from cpython.list cimport PyList_GET_ITEM
from cpython.ref cimport PyObject

from ...backend cimport View
from ...buffers cimport add_into, check_writable, filled, mark_changed, overlapping_dim
from ...dtypes cimport itemsize, real_dtype
from ...layout cimport Shape, extent, set_dense, settle, vector_shape
from ...tensor cimport (
    Scope, alias, grad_mode, needs_grad, new_node, node_of, on_tape, protect, recording, references, state_of,
    wait_until_unused,
)
from ...upcalls cimport upward
from .tangents cimport Level, Tangent, declare_tangent, first_tangent, newest_level, restore_modes, switch_modes

from weakref import ref

cdef enum:
    MAX_VIEWS_OF_VIEWS = 32  # that are searched for a hook
    INLINE_STRIDES = 7

cdef str HOOKED = "hooked_view"


cdef Tensor view_of(Tensor source):
    """An alias whose changes reach the source's history. The caller sets its layout, and its node if it records."""
    cdef Tensor view = alias(source)
    view.base = source if source.base is None else source.base
    view.unrecorded_view = (source.base is not None and source.unrecorded_view) or not grad_mode()
    return view


cdef int pass_through(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, grad)


cdef int stand_in_rule(Node node, Tensor grad, Gradients inputs) except -1:
    """Marks an alias of a tensor that is differentiated too, whose history a change to the alias would not reach."""
    return inputs.add(0, grad)


cdef struct WindowState:
    int64_t offset
    int64_t strides[INLINE_STRIDES]  # a window with more has them all in the node's `constants`, as bytes


cdef inline int keep_window(Node node, const Layout* window, int64_t offset) except -1:
    cdef WindowState* state = state_of[WindowState](node)
    state.offset = offset
    if window.shape.ndim > INLINE_STRIDES:
        node.constants = (<const char*>window.strides)[:window.shape.ndim * sizeof(int64_t)]
    else:
        for d in range(window.shape.ndim):
            state.strides[d] = window.strides[d]
    return 0


cdef inline void place_window(View* view, Node node, Node content) noexcept:
    """The node has the offset and the strides, and `content` the shape and the dtype."""
    cdef const Shape* shape = &content.shape
    cdef WindowState* state = state_of[WindowState](node)
    cdef const int64_t* strides = state.strides
    if shape.ndim > INLINE_STRIDES:
        strides = <const int64_t*>PyBytes_AS_STRING(node.constants)
    view.data += state.offset
    view.dtype = content.dtype
    view.layout.shape = shape[0]
    for d in range(shape.ndim):
        view.layout.strides[d] = strides[d]
    settle(&view.layout)


cdef Tensor window_view(Tensor whole, Node node, Node content):
    """The node's window, on a contiguous tensor."""
    cdef Tensor view = view_of(whole)
    place_window(&view.view, node, content)
    if needs_grad(whole) and recording():
        window_node("window", whole.node, &view.view.layout, state_of[WindowState](node).offset).attach(view)
    return view


cdef Node window_node(str name, Node input, const Layout* window, int64_t offset):
    cdef Node node = new_node(name, window_rule)
    node.connect_node(input)
    keep_window(node, window, offset)
    return node


cdef int window_rule(Node node, Tensor grad, Gradients inputs) except -1:
    # Adding straight into the input's gradient keeps n slices of one tensor linear in n, at any order.
    cdef Tensor whole = inputs.buffer(0, True)
    cdef View part = whole.view
    place_window(&part, node, node)
    if overlapping_dim(&part.layout) >= 0:
        add_to_window(window_view(alias(whole), node, node), alias(grad))
    else:
        add_into(&part, &part, &grad.view)
    cdef Node addition
    if inputs.recording and needs_grad(grad):
        addition = node_of(node.name, window_addition_rule, whole)
        addition.connect(grad)
        keep_window(addition, &part.layout, state_of[WindowState](node).offset)
        addition.attach(whole)
    return 0


cdef object window_tangent(Node node, list tangents):
    cdef Tensor given = tangents[0], whole = given if given.view.layout.contiguous else given.contiguous()
    cdef Tangent held
    if whole is not given and not needs_grad(given):
        # The copy serves the next slice too.
        for held in node.first.tangents or ():
            if held.value is given:
                held.value = whole
    return window_view(whole, node, node)


cdef int window_addition_rule(Node node, Tensor grad, Gradients inputs) except -1:
    """The inputs are a tensor as it was, and what was added to a window on it."""
    grad = grad.contiguous()
    # A view would keep all of the gradient alive.
    inputs.add(1, window_view(grad, node, node.second).clone())
    return inputs.add(0, grad)


cdef int add_to_window(Tensor window, Tensor grad) except -1:
    """A window whose elements overlap, as those of `unfold` do, is added to in slices that do not."""
    cdef int dim = overlapping_dim(&window.view.layout)
    if dim < 0:
        window.add_(grad)
        return 0
    for index in range(window.view.layout.shape.sizes[dim]):
        add_to_window(window.select(dim, index), grad.select(dim, index))
    return 0


cdef int overwrite_rule(Node node, Tensor grad, Gradients inputs) except -1:
    """The inputs are a tensor as it was, and the new content of a window on it."""
    cdef Tensor whole = grad if inputs.may_overwrite else grad.clone()
    cdef Tensor part = window_view(whole, node, node.second)
    inputs.add(1, part.clone())
    if inputs.wants(0):
        part.zero_()
        inputs.add(0, whole)
    return 0


cdef object overwrite_tangent(Node node, list tangents):
    cdef Tensor whole
    if tangents[0] is None:
        whole = filled(&node.shape, node.dtype, node.backend, 0)
    elif node.forward_only and is_spent(<PyObject*>node.first, PyList_GET_ITEM(tangents, 0)):
        # This keeps n writes to one tensor linear in n.
        whole, tangents[0] = tangents[0], None
    else:
        whole = tangents[0].clone()
    window_view(whole, node, node.second).copy_(0 if tangents[1] is None else tangents[1])
    return whole


cdef bint is_spent(PyObject* former, PyObject* tangent) noexcept:
    """Whether only the tensor that is being changed has this node, and only the node has this tangent's memory."""
    return (
        # The new node also refers to the former one, and the rule's list to the tangent.
        (<Node>former).forward_only and references(former) <= 2 and references(tangent) == 2
        and references(<PyObject*>(<Tensor>tangent).storage) == 1 and (<Tensor>tangent).storage.owner is None
        and (<Tensor>tangent).view.layout.contiguous and (<Tensor>tangent).base is None
        and not (<Tensor>tangent).tracked
    )


cdef int spread_rule(Node node, Tensor grad, Gradients inputs) except -1:
    return inputs.add(0, window_view(grad.contiguous(), node, node.first))


cdef View memory_of(Tensor base):
    """The base itself if it is contiguous; else all the memory that it spans, as one dimension."""
    cdef View memory = base.view
    cdef Shape length
    if not memory.layout.contiguous:
        low, high = extent(&memory.layout)
        length = vector_shape(high - low)
        memory.data += low * itemsize(memory.dtype)
        set_dense(&memory.layout, &length)
    return memory


cdef inline int64_t offset_in(const View* memory, Tensor tensor) noexcept:
    return tensor.view.data - memory.data


cdef Node memory_node(Tensor base, const View* memory):
    if not needs_grad(base) or base.view.layout.contiguous:
        return base.node if base.tracked else None
    check_writable("a view of a changed tensor", base)
    cdef Node node = new_node("spread", spread_rule)
    node.connect(base)
    keep_window(node, &base.view.layout, offset_in(memory, base))
    node.finish(memory, True)
    return node


cdef bint lies_within(Tensor view, Tensor base) noexcept:
    if view.storage is not base.storage or real_dtype(view.view.dtype) != real_dtype(base.view.dtype):
        return False
    low, high = extent(&view.view.layout)
    base_low, base_high = extent(&base.view.layout)
    cdef int64_t offset = offset_in(&base.view, view)
    cdef int64_t size = itemsize(view.view.dtype), base_size = itemsize(base.view.dtype)
    return view.view.layout.count == 0 or (
        base_low * base_size <= offset + low * size and offset + high * size <= base_high * base_size
    )


cdef bint still_a_view(Tensor view) noexcept:
    """Giving the base other memory ends the relation."""
    if view.base is not None and not lies_within(view, view.base):
        view.base = None
    return view.base is not None


def opaque_view(Tensor output not None, Tensor base not None):
    """For a Function's output on the memory of `base`. Its history cannot be rebuilt from the base's."""
    cdef Tensor view = alias(output)
    view.base, view.unrecorded_view = base, True
    return view


def hooked_view(Tensor output not None, Tensor base not None):
    """A view of `base` with the layout and history of `output`, which is only a hook point for its gradient.

    That history joins the base's at the first write through the view.
    """
    cdef Tensor view = alias(output)
    cdef View memory = memory_of(base)
    cdef Node hook = node_of(HOOKED, pass_through, output)
    view.base = base
    hook.constants = ref(base), window_node(HOOKED, None, &view.view.layout, offset_in(&memory, view))
    return hook.attach(view)


cdef Node find_hook_point(Tensor view):
    """The hook point of this view or of one that it was made from, unless the base's history has that already."""
    cdef Node node = view.node
    for _ in range(MAX_VIEWS_OF_VIEWS):
        if node is None or node.arity != 1:
            break
        if node.name is HOOKED:
            return node if node.constants is not None and node.constants[0]() is view.base else None
        node = node.first
    return None


cdef int lost_history_rule(Node node, Tensor grad, Gradients inputs) except -1:
    raise RuntimeError(
        "backward: a Function returned a view of an input or of another output, which was then changed in place "
        "before the view was used; clone the Function's result"
    )


cdef int refresh_view(object stale) except -1:
    cdef Tensor view = <Tensor>stale
    cdef Scope scope
    protect(&scope, view, None, None)
    view.seen_version = view.storage.version
    if not still_a_view(view) or not needs_grad(view.base):
        return 0
    cdef bint outdated = view.tracked and view.base.node.number > view.node.number
    if not (view.unrecorded_view or outdated) and find_hook_point(view) is not None:
        return 0
    cdef Level level = newest_level(view.base.node)
    # The view follows its base in the modes that it was made in, whatever the present ones.
    modes = switch_modes(None, True)
    try:
        if view.unrecorded_view and outdated and on_tape(view) and on_tape(view.base):
            node_of("view", lost_history_rule, view.base).attach(view)
        if level is not None or not view.unrecorded_view:
            switch_modes(level, not view.unrecorded_view)
            rebuild_from_base(view)
    finally:
        restore_modes(modes)
    return 0


cdef int rebuild_from_base(Tensor view) except -1:
    cdef View memory = memory_of(view.base), window = view.view
    # Along an expanded dimension the window holds one element, and the engine sums the gradient down to it.
    for d in range(window.layout.shape.ndim):
        if window.layout.strides[d] == 0:
            window.layout.shape.sizes[d] = min(window.layout.shape.sizes[d], 1)
    cdef Node node = window_node("view", memory_node(view.base, &memory), &window.layout, offset_in(&memory, view))
    node.finish(&window, True)
    cdef Node expansion = new_node("view", pass_through)
    expansion.connect_node(node)
    expansion.attach(view)
    return 0


cdef Tensor free_view(str op, Tensor input, Tensor laid_out):
    """Make an alias with any layout a view of the input's base."""
    cdef Tensor base = input.base if still_a_view(input) else input, view = view_of(input)
    view.view = laid_out.view
    if not lies_within(view, base):
        if needs_grad(input) and (grad_mode() or (recording() and input.node.tangents)):
            raise RuntimeError(f"{op}: the view reaches outside the tensor that it is to be differentiated by")
        return laid_out
    refresh_view(view)
    return view


cdef bint begin_write(str op, Tensor target, bint source_needs_grad) except -1:
    """Check that the target may be changed, and say whether the change makes a node."""
    check_writable(op, target)
    cdef bint is_view = still_a_view(target)
    cdef Tensor root = target.base if is_view else target
    if not (needs_grad(target) or needs_grad(root) or source_needs_grad) or not recording():
        return False
    if needs_grad(root) and root.node.rule == stand_in_rule and (grad_mode() or root.node.tangents):
        raise RuntimeError(
            f"{op}: a dual tensor or a transform's argument cannot be changed in place if the tensor that it stands "
            "for is differentiated too; clone it first"
        )
    cdef bint is_taped = on_tape(root) and grad_mode()
    if is_taped and root.node.rule == NULL:
        raise RuntimeError(
            f"{op}: {'a view of ' if is_view else ''}a leaf that requires a gradient cannot be changed in place; "
            "do it under no_grad()"
        )
    if is_view:
        if target.unrecorded_view and is_taped:
            raise RuntimeError(f"{op}: a view made under no_grad() cannot be changed in place outside it")
        check_writable(op, root)
        target.unrecorded_view &= not grad_mode()
    return True


cdef int end_write(str op, Tensor target, Node node) except -1:
    """Count the change. `node` describes the new content, or is None if the change is not recorded."""
    mark_changed(op, target)
    return 0 if node is None else record_write(op, target, node)


cdef int record_write(str op, Tensor target, Node node) except -1:
    """The second half of `end_write`, for a node that saves the new content."""
    cdef Tensor base = target.base
    cdef Node hook = None if base is None else find_hook_point(target)
    cdef View window
    if hook is not None:
        placement, hook.constants = hook.constants[1], None
        if hook is not target.node:
            # The rest of the hooked view has to pass the hook too.
            window = memory_of(base)
            place_window(&window, placement, hook)
            if overlapping_dim(&window.layout) < 0:
                overwrite_window(op, base, &window, hook)
    node.attach(target)
    return 0 if base is None else overwrite_window(op, base, &target.view, node)


cdef int overwrite_window(str op, Tensor base, const View* window, Node content) except -1:
    cdef View memory = memory_of(base)
    cdef Node whole = new_node(op, overwrite_rule)
    whole.connect_node(memory_node(base, &memory))
    whole.connect_node(content)
    keep_window(whole, &window.layout, window.data - memory.data)
    if not base.view.layout.contiguous:
        whole.finish(&memory, False)
        whole = window_node(op, whole, &base.view.layout, offset_in(&memory, base))
    whole.attach(base)
    return 0


def adopt_layout(str op, Tensor tensor not None, Tensor view not None):
    """Give a tensor that is no tracked leaf the layout and history of a view on its memory. Its base stays."""
    wait_until_unused(op, tensor)
    if view.storage is not tensor.storage:
        raise RuntimeError(f"{op}: the tensor's data was replaced during the call")
    tensor.view = view.view
    if needs_grad(view):
        view.node.attach(tensor)
    else:
        tensor.tracked, tensor.node = False, None


upward.refresh_view = refresh_view
declare_tangent(pass_through, first_tangent)
declare_tangent(stand_in_rule, first_tangent)
declare_tangent(window_rule, window_tangent)
declare_tangent(overwrite_rule, overwrite_tangent)
