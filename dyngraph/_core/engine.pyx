"""The backward walk: one loop on the calling thread, newest node first, with no recursion."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport uint64_t
from libcpp.pair cimport pair
from libcpp.queue cimport priority_queue
from libcpp.vector cimport vector

from .buffers cimport add_into, apart_from, check_writable, filled, mark_changed
from .dtypes cimport DTYPES, is_complex
from .layout cimport as_tuple, product, same_shape
from .ops.create.copy cimport cast, copy_to, duplicate
from .ops.define.autocast cimport swap_targets
from .ops.reduce.sum cimport sum_to
from .tensor cimport (
    Gradients, Node, Scope, Tensor, as_operand, same_metadata, expect_cycles, needs_grad, new_like, on_tape,
    protect, recording, references, refuse_devices, set_grad_mode,
)
from .upcalls cimport AUTOCAST, upward

import os
from collections import deque
from threading import RLock, local

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*)

cdef size_t CACHED_NODES = 16384
cdef uint64_t walks_begun = 0
# Kernels release the GIL, and walks on several threads may add to one `.grad`.
cdef object grad_lock = RLock()
os.register_at_fork(after_in_child=grad_lock._at_fork_reinit)
cdef object thread_state = local()  # `walk` is the innermost one that is running
cdef object rule_watcher = None
cdef object order_streams = None


# What one walk knows of one node.
cdef struct Visit:
    PyObject* node  # borrowed: the roots keep the graph alive
    PyObject* grad  # owned; NULL until a contribution arrives
    int edges  # where its inputs' places begin in `Walk.edges`
    int dependencies  # contributions still to come
    bint target  # its gradient was asked for
    bint propagates  # its rule has to run, since a target lies among its inputs or theirs


# An empty array that an earlier walk left, which saves faulting in fresh pages for a long tape.
cdef vector[Visit] cached_visits
cdef size_t MAX_CACHED_VISITS = 1 << 18


cdef inline void prefetch_object(PyObject* target) noexcept:
    cdef Py_ssize_t line
    if target != <PyObject*>None:
        for line in range(target.ob_type.tp_basicsize // 64 + 1):
            prefetch(<char*>target + 64 * line)


cdef inline bint is_uniquely_owned(PyObject* grad, bint records) except -1:
    """Whether the walk's own reference is the only way to this contiguous memory, and it may be changed in place."""
    if references(grad) != 1 or (needs_grad(<Tensor>grad) and not (records and (<Tensor>grad).node.rule != NULL)):
        return False
    # Nobody can see that this was a view, and its base may be all that shares the memory.
    (<Tensor>grad).base = None
    return (
        references(<PyObject*>(<Tensor>grad).storage) == 1
        and (<Tensor>grad).storage.owner is None
        and (<Tensor>grad).view.layout.contiguous
    )


@cython.final
@cython.internal
cdef class Walk(Gradients):
    cdef vector[Visit] visits
    cdef vector[int] edges  # places in `visits`; -1 for an input without a gradient
    cdef vector[int] order  # of the nodes that are not leaves, newest first
    cdef priority_queue[pair[uint64_t, int]] frontier
    cdef uint64_t number
    cdef int current_edges
    cdef PyObject* current_storage
    cdef dict captured  # the targets' gradients by `capture_key`; None when they go to `.grad`
    cdef object callbacks
    cdef bint frees_graph
    # In the graph of a `vmap`: for each of the first places, the batches that share its node, and its summed gradient.
    cdef list sharing
    cdef dict sums

    def __dealloc__(self):
        for place in range(self.visits.size()):
            Py_XDECREF(self.visits[place].grad)
        self.visits.clear()
        if cached_visits.capacity() < self.visits.capacity() <= MAX_CACHED_VISITS:
            self.visits.swap(cached_visits)

    cdef int find(self, Node node) except -2:
        if node is None:
            return -1
        if node.walk != self.number:
            node.walk = self.number
            node.place = self.visits.size()
            self.visits.push_back(Visit(<PyObject*>node, NULL, 0, 0, False, False))
            if node.rule != NULL:
                self.frontier.push(pair[uint64_t, int](node.number, node.place))
        return node.place

    cdef vector[int] explore(self, list roots, list targets, list stops=None) except *:
        """Sort the graph, and return the roots' places. No Python code runs here, so `node.place` stays valid.

        The `stops` take the first places, and what lies behind them is left out.
        """
        global walks_begun
        cdef vector[int] places
        cdef uint64_t oldest = 0 if targets is None else <uint64_t>-1
        cdef Node node
        cdef int place, index
        walks_begun += 1
        self.number = walks_begun
        self.visits.swap(cached_visits)
        if stops is not None:
            for node in stops:
                self.find(node)
            self.frontier = priority_queue[pair[uint64_t, int]]()
        for node in roots:
            places.push_back(self.find(node))
        if targets is not None:
            for node in targets:
                place = self.find(node)
                self.visits[place].target = True
                oldest = min(oldest, node.number)
        # Newest first is a topological order, because a node is always younger than its inputs.
        while not self.frontier.empty() and self.frontier.top().first >= oldest:
            place = self.frontier.top().second
            self.frontier.pop()
            self.order.push_back(place)
            self.visits[place].edges = self.edges.size()
            node = <Node>self.visits[place].node
            for index in range(node.arity):
                self.edges.push_back(self.find(node.input(index)))
        for place in range(<int>self.visits.size()):
            node = current_node(<Node>self.visits[place].node)
            if targets is None:
                self.visits[place].target = node.keeps_grad
            elif node.walk == self.number:
                self.visits[place].target = self.visits[node.place].target
        return places

    cdef void prune(self) noexcept:
        """Cut the edges that lead to no target, and count what each node has to wait for."""
        cdef Visit* visit
        cdef int step, edge, place
        for step in range(<int>self.order.size() - 1, -1, -1):
            visit = &self.visits[self.order[step]]
            for edge in range(visit.edges, visit.edges + (<Node>visit.node).arity):
                place = self.edges[edge]
                if place >= 0 and (self.visits[place].target or self.visits[place].propagates):
                    visit.propagates = True
                    self.visits[place].dependencies += 1
                else:
                    self.edges[edge] = -1
            # `retain_grad` keeps what passes through anyway.
            visit.target |= visit.propagates and self.captured is None and (<Node>visit.node).keeps_grad

    cdef int run(self) except -1:
        cdef Visit* visit
        cdef Visit* below
        cdef Node node
        cdef int edge
        for step in range(self.order.size()):
            self.prefetch_ahead(step)
            visit = &self.visits[self.order[step]]
            node = <Node>visit.node
            self.complete(visit)
            if not visit.propagates:
                continue
            if visit.grad != NULL:
                if node.rule_hooks is None:
                    self.run_rule(node, visit)
                else:
                    self.run_hooked(node, visit)
                self.hold(visit, None)
            if self.frees_graph:
                node.release()
            # A leaf is finished as soon as its last contribution arrives.
            for edge in range(visit.edges, visit.edges + node.arity):
                if self.edges[edge] >= 0:
                    below = &self.visits[self.edges[edge]]
                    below.dependencies -= 1
                    if below.dependencies == 0 and (<Node>below.node).rule == NULL:
                        self.complete(below)
            PyErr_CheckSignals()
        return 0

    cdef inline void prefetch_ahead(self, size_t step) noexcept:
        """A long tape has left the cache. Prefetch a node first, and a little later the tensors that it saved."""
        if self.order.size() < CACHED_NODES or step + 8 >= self.order.size():
            return
        prefetch_object(self.visits[self.order[step + 8]].node)
        cdef PyObject* nearer = self.visits[self.order[step + 4]].node
        prefetch_object(<PyObject*>(<Node>nearer).saved_first)
        prefetch_object(<PyObject*>(<Node>nearer).saved_second)
        prefetch_object(<PyObject*>(<Node>nearer).saved_result)

    cdef inline int run_rule(self, Node node, Visit* visit) except -1:
        cdef Scope scope
        protect(&scope, <Tensor>visit.grad, None, None)
        check_gradient(<Tensor>visit.grad, node)
        self.may_overwrite = is_uniquely_owned(visit.grad, self.recording)
        self.current_edges = visit.edges
        self.current_storage = <PyObject*>(<Tensor>visit.grad).storage
        if rule_watcher is None:
            return node.rule(node, <Tensor>visit.grad, self)
        return self.run_watched(node, <Tensor>visit.grad)

    cdef int run_watched(self, Node node, Tensor grad) except -1:
        rule_watcher(node, lambda: node.rule(node, grad, self))
        return 0

    cdef int run_hooked(self, Node node, Visit* visit) except -1:
        """The rule runs in a walk of its own, so that the hooks see its gradients before they join any others."""
        if self.notes is None:
            self.notes = {}
        # A call with several outputs has their gradients in the notes.
        cdef bint is_call = node in self.notes
        before, after = node.rule_hooks
        grad_outputs = call_rule_hooks(before, tuple(self.notes[node]) if is_call else (<Tensor>visit.grad,), ())
        if is_call:
            self.notes[node] = list(grad_outputs)
        elif grad_outputs[0] is None:
            return 0
        wanted = [self.edges[visit.edges + index] >= 0 for index in range(node.arity)]
        found = pull_through(node, <Tensor>visit.grad if is_call else grad_outputs[0], wanted, self.notes)
        for index, grad in enumerate(call_rule_hooks(after, tuple(found), (grad_outputs,))):
            if grad is not None:
                self.accumulate(&self.visits[self.edges[visit.edges + index]], check_gradient(grad, node.input(index)))
        return 0

    cdef inline void hold(self, Visit* visit, Tensor grad) noexcept:
        cdef PyObject* old = visit.grad
        visit.grad = NULL
        if grad is not None:
            Py_INCREF(grad)
            visit.grad = <PyObject*>grad
        Py_XDECREF(old)

    cdef inline int complete(self, Visit* visit) except -1:
        """Run the hooks on a node's complete gradient, and capture or accumulate it if the node is a target."""
        if visit.grad == NULL or not (visit.target or visit.propagates):
            return 0
        cdef Node node = current_node(<Node>visit.node)
        if node.hooks is not None:
            for hook in list(node.hooks.values()):
                self.hold(visit, call_hook(<Node>visit.node, <Tensor>visit.grad, hook))
            node = current_node(<Node>visit.node)
        if visit.target:
            if self.captured is not None:
                self.capture(node, <Tensor>visit.grad)
            else:
                self.deliver(node, visit)
        if not visit.propagates:
            self.hold(visit, None)
        return 0

    cdef inline int deliver(self, Node node, Visit* visit) except -1:
        """Add to `.grad`, which is the rule of a leaf's node."""
        cdef tuple grad_outputs = None
        if node.rule_hooks is not None and node.rule == NULL:
            grad_outputs = call_rule_hooks(node.rule_hooks[0], (<Tensor>visit.grad,), ())
            self.hold(visit, grad_outputs[0])
            if visit.grad == NULL:
                return 0
        with grad_lock:
            self.accumulate_grad(node, visit)
        if node.post_accumulate_hooks:
            for hook in list(node.post_accumulate_hooks.values()):
                hook()
        if grad_outputs is not None:
            call_rule_hooks(node.rule_hooks[1], (), (grad_outputs,))
        return 0

    cdef int capture(self, Node node, Tensor grad) except -1:
        earlier = self.captured.get(capture_key(node))
        if earlier is not None:
            if earlier.shape != grad.shape:
                raise RuntimeError(
                    f"grad: an input was used as {summarize(earlier)} and as {summarize(grad)}, in one graph"
                )
            grad = earlier + grad.to(earlier)
        self.captured[capture_key(node)] = grad
        return 0

    cdef int accumulate_grad(self, Node accumulator, Visit* visit) except -1:
        cdef Node node = <Node>visit.node
        # The gradient follows a leaf to another dtype or device, unless the `.grad` has stayed behind.
        if accumulator is not node and same_shape(&accumulator.shape, &node.shape):
            if accumulator.grad is None or not same_metadata(accumulator.grad, node):
                node = accumulator
                self.hold(visit, copy_to(<Tensor>visit.grad, node.dtype, node.backend, False))
        cdef bint reusable = not visit.propagates and is_uniquely_owned(visit.grad, False)
        cdef Tensor grad = <Tensor>visit.grad, kept = accumulator.grad
        if self.recording:
            expect_cycles()
        if kept is None:
            accumulator.grad = check_gradient(grad if reusable else grad.clone(), node)
        else:
            total = self.add_to_grad(node, kept, grad)
            if total is not kept:
                accumulator.grad = total
        return 0

    cdef Tensor add_to_grad(self, Node node, Tensor kept, Tensor grad):
        cdef Scope scope
        protect(&scope, kept, grad, None)
        check_gradient(grad, node)
        if not same_metadata(kept, node):
            raise RuntimeError(
                f"backward: a .grad that is {summarize(kept)} no longer fits its tensor, which is {summarize(grad)}"
            )
        if self.recording or needs_grad(kept):
            return kept + grad
        check_writable("backward", kept)
        grad = apart_from(grad, kept)
        add_into(&kept.view, &kept.view, &grad.view)
        mark_changed("backward", kept)
        return kept

    cdef int accumulate(self, Visit* visit, Tensor grad) except -1:
        cdef bint reusable
        if visit.grad == NULL:
            self.hold(visit, grad)
        else:
            reusable = not self.recording and is_uniquely_owned(visit.grad, False)
            self.hold(visit, self.add_gradients(<Tensor>visit.grad, grad, <Node>visit.node, reusable))
        return 0

    cdef Tensor add_gradients(self, Tensor a, Tensor b, Node node, bint in_place):
        cdef Scope scope
        protect(&scope, a, b, None)
        check_gradient(a, node)
        check_gradient(b, node)
        if self.recording:
            return a + b
        cdef Tensor total = a if in_place else new_like(b)
        add_into(&total.view, &a.view, &b.view)
        return total

    cdef bint wants(self, int index) noexcept:
        return self.edges[self.current_edges + index] >= 0

    cdef int add(self, int index, Tensor grad) except -1:
        if not self.wants(index):
            return 0
        cdef Visit* visit = &self.visits[self.edges[self.current_edges + index]]
        grad = fitted(grad, <Node>visit.node)
        if <PyObject*>grad.storage == self.current_storage:
            self.may_overwrite = False
        return self.accumulate(visit, grad)

    cdef Tensor buffer(self, int index, bint create):
        cdef Visit* visit = &self.visits[self.edges[self.current_edges + index]]
        cdef Node node = <Node>visit.node
        if visit.grad == NULL or not is_uniquely_owned(visit.grad, self.recording):
            if not create:
                return None
            if visit.grad == NULL:
                self.hold(visit, filled(&node.shape, node.dtype, node.backend, 0))
            else:
                self.hold(visit, duplicate(<Tensor>visit.grad, node.dtype))
        return check_gradient(<Tensor>visit.grad, node)

    cdef tuple shared_by(self, int index):
        cdef int place = self.edges[self.current_edges + index]
        return self.sharing[place] if self.sharing is not None and 0 <= place < len(self.sharing) else ()

    cdef int add_sum(self, int index, Tensor grad) except -1:
        cdef int place = self.edges[self.current_edges + index]
        cdef Node node = <Node>self.visits[place].node
        grad = fitted(grad, node)
        if place in self.sums:
            grad = self.add_gradients(self.sums[place], grad, node, False)
        self.sums[place] = grad
        return 0


cdef inline Tensor fitted(Tensor grad, Node node):
    """Undo broadcasting, promotion and a move between devices."""
    if not same_shape(&grad.view.layout.shape, &node.shape):
        grad = sum_to(grad, &node.shape)
    return grad if same_metadata(grad, node) else copy_to(grad, node.dtype, node.backend, False)


cdef inline Tensor check_gradient(Tensor grad, Node node):
    """Hooks, a `Function` and the caller may keep a gradient, and assign to its `.data` at any time."""
    if not same_metadata(grad, node):
        refuse_gradient(grad, node)
    return grad


cdef int refuse_gradient(Tensor grad, Node node) except -1:
    raise RuntimeError(
        f"backward: a hook or an assignment to .data made the gradient {summarize(grad)}; "
        f"it must stay {DTYPES[node.dtype].name} of shape {as_tuple(&node.shape)} on {<object>node.backend.device}"
    )


cdef inline Node current_node(Node node):
    """The node with the hooks and the `.grad`: a newer one if a leaf's `.data` has changed its metadata since."""
    if node.rule != NULL or not node.released:
        return node
    cdef Tensor leaf = node.constants()
    return node if leaf is None or leaf.node is None or leaf.node.rule != NULL else leaf.node


cdef inline object capture_key(Node node):
    """A key that is the same for all accumulators of one leaf, which share their weak reference to it."""
    return id(node.constants) if node.rule == NULL else node


cdef str summarize(Tensor tensor):
    return f"{tensor.dtype.name} of shape {tuple(tensor.shape)} on {tensor.device}"


cdef Tensor call_hook(Node node, Tensor grad, object hook):
    result = hook(grad)
    return check_gradient(grad if result is None else as_operand("a gradient hook", result), node)


cdef tuple call_rule_hooks(dict hooks, tuple grads, tuple others):
    for hook in list(hooks.values()):
        result = hook(grads, *others)
        if result is None:
            continue
        if not isinstance(result, tuple):
            raise TypeError(f"backward: a node's hook must return None or a tuple, got {type(result).__name__}")
        if len(result) != len(grads):
            raise RuntimeError(f"backward: a node's hook returned {len(result)} gradients, not {len(grads)}")
        for old, new in zip(grads, result):
            if new is not None and (old is None or not same_metadata(as_operand("a node's hook", new), <Tensor>old)):
                raise RuntimeError(
                    f"backward: a node's hook cannot replace {'None' if old is None else summarize(old)} "
                    f"with {summarize(as_operand('a hook', new))}"
                )
        grads = tuple(result)
    return grads


def pull_through(Node node not None, Tensor grad not None, list wanted, dict notes=None):
    """Run one rule alone. It gives the gradient, or None, of each input that is `wanted`."""
    cdef Walk walk = Walk.__new__(Walk)
    cdef Node source
    cdef int index
    walk.recording, walk.notes = recording(), notes
    for index in range(node.arity):
        source = node.input(index)
        walk.edges.push_back(index if wanted[index] and source is not None else -1)
        walk.visits.push_back(Visit(<PyObject*>source, NULL, 0, 0, False, False))
    walk.visits.push_back(Visit(<PyObject*>node, NULL, 0, 0, False, True))
    walk.hold(&walk.visits.back(), grad)
    walk.run_rule(node, &walk.visits.back())
    return [None if walk.visits[index].grad == NULL else <Tensor>walk.visits[index].grad for index in range(node.arity)]


cdef Node source_node(str op, str role, object value):
    if isinstance(value, Node):
        return value
    cdef Tensor tensor = as_operand(op, value)
    if not on_tape(tensor):
        raise RuntimeError(f"{op}: an {role} ({summarize(tensor)}) does not require a gradient, so it is in no graph")
    return tensor.node


cdef Tensor root_gradient(str op, Node root, object given):
    if given is None:
        if product(&root.shape, 0, root.shape.ndim) != 1:
            raise RuntimeError(f"{op}: an output of shape {as_tuple(&root.shape)} is not a scalar; pass its gradient")
        if is_complex(root.dtype):
            raise RuntimeError(f"{op}: a {DTYPES[root.dtype].name} output is not real; pass its gradient")
        return filled(&root.shape, root.dtype, root.backend, 1)
    cdef Tensor grad = as_operand(op, given)
    if not same_shape(&grad.view.layout.shape, &root.shape):
        raise RuntimeError(
            f"{op}: an output of shape {as_tuple(&root.shape)} got a gradient of shape {tuple(grad.shape)}"
        )
    if is_complex(grad.view.dtype) != is_complex(root.dtype):
        raise RuntimeError(
            f"{op}: a {DTYPES[root.dtype].name} output got a {grad.dtype.name} gradient; only one is complex"
        )
    if grad.view.backend != root.backend:
        refuse_devices(op, root.backend, grad.view.backend)
    return cast(grad, root.dtype)


def run_backward(str op, outputs, gradients, inputs, bint retain_graph, bint create_graph, bint capture):
    """Walk back from the outputs, to `inputs` or, if that is None, to every leaf.

    With `capture`, return the inputs' gradients (None for an unused one); else add them to `.grad`.
    """
    if len(outputs) != len(gradients):
        raise RuntimeError(f"{op}: got {len(outputs)} outputs but {len(gradients)} gradients")
    cdef list roots = [source_node(op, "output", output) for output in outputs]
    cdef list targets = None if inputs is None else [source_node(op, "input", tensor) for tensor in inputs]
    cdef Walk walk = Walk.__new__(Walk)
    walk.captured, walk.frees_graph = {} if capture else None, not retain_graph
    cdef vector[int] places = walk.explore(roots, targets)
    cdef int index
    walk.prune()
    cdef bint grad_enabled = set_grad_mode(create_graph)
    walk.recording = recording()
    # A gradient is computed in the dtype that its forward operation ran in.
    cdef dict casts = swap_targets({}) if upward.interceptions & AUTOCAST else None
    outer, thread_state.walk = thread_state.__dict__.get("walk"), walk
    try:
        if order_streams is not None:
            order_streams(False)
        for index in range(len(roots)):
            walk.accumulate(&walk.visits[places[index]], root_gradient(op, roots[index], gradients[index]))
        walk.run()
        # An output that is a leaf has not been completed yet.
        for index in places:
            walk.complete(&walk.visits[index])
        while walk.callbacks:
            walk.callbacks.popleft()()
    finally:
        thread_state.walk = outer
        set_grad_mode(grad_enabled)
        if casts is not None:
            swap_targets(casts)
        if order_streams is not None:
            order_streams(True)
    return [walk.captured.get(capture_key(node)) for node in targets] if capture else None


def run_within(Walk outer not None, list seeds, list stops, list wanted, list sharing, bint is_reused):
    """For a rule that stands for a graph of its own: walk from (root, gradient) pairs to where that graph ends.

    It returns a gradient or None for each of the `stops`, whose hooks it leaves to the outer walk, and by their places
    the sums over the batches in `sharing`.
    """
    cdef Walk walk = Walk.__new__(Walk)
    walk.captured, walk.sums, walk.frees_graph = {}, {}, outer.frees_graph and not is_reused
    walk.recording = recording()
    walk.sharing = None if walk.recording else sharing
    targets = [node for node, wants in zip(stops, wanted) if wants]
    cdef vector[int] places = walk.explore([root for root, _ in seeds], targets, stops)
    walk.prune()
    cdef int place
    for place in range(len(stops)):
        walk.visits[place].target = False
    for place in range(len(seeds)):
        walk.accumulate(&walk.visits[places[place]], seeds[place][1])
    walk.run()
    found = [None] * len(stops)
    for place in range(len(stops)):
        if walk.visits[place].grad != NULL and wanted[place]:
            found[place] = <Tensor>walk.visits[place].grad
    return found, walk.sums


cdef Walk running_walk(str op):
    cdef Walk walk = thread_state.__dict__.get("walk")
    if walk is None:
        raise RuntimeError(f"{op}: no backward is running on this thread")
    return walk


def queue_callback(callback):
    """From a hook: have `callback()` run when this backward has finished."""
    cdef Walk walk = running_walk("queue_callback")
    if walk.callbacks is None:
        walk.callbacks = deque()
    walk.callbacks.append(callback)


def walk_notes():
    """From a hook: a dictionary that lives as long as this backward."""
    cdef Walk walk = running_walk("walk_notes")
    if walk.notes is None:
        walk.notes = {}
    return walk.notes


def count_awaited(nodes):
    """From a hook: for how many of these nodes this backward computes a gradient."""
    cdef Walk walk = running_walk("count_awaited")
    cdef set asked = set(nodes), found = set()
    for place in range(walk.visits.size()):
        if walk.visits[place].target or walk.visits[place].propagates:
            if <Node>walk.visits[place].node in asked:
                found.add(<Node>walk.visits[place].node)
    return sum([node in found for node in nodes])


def watch_rules(watcher):
    """Have every gradient rule run through `watcher(node, run)`, which calls `run()` once. None ends that."""
    global rule_watcher
    rule_watcher = watcher


def order_streams_with(function):
    """Have `function(is_over)` called before and after each backward, once a program has GPU streams of its own."""
    global order_streams
    order_streams = function


def is_accumulating():
    """Whether a backward is running on this thread, and the innermost one adds to `.grad`."""
    cdef Walk walk = thread_state.__dict__.get("walk")
    return walk is not None and walk.captured is None
