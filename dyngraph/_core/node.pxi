# The nodes of the tape. This is compiled as a part of tensor.pyx, so that calls between the two are direct.

import gc

cdef extern from "Python.h":
    void track "PyObject_GC_Track"(void*)
    void untrack "PyObject_GC_UnTrack"(void*)

cdef uint64_t nodes_made = 0
# Going through a long tape again and again costs the collector several times what recording it did. So nodes start
# untracked, and are tracked before a full collection, or before any once a cycle has become likely.
cdef PyObject* untracked_nodes = NULL
cdef bint cycles_expected = False


@cython.binding(False)
@cython.final
@cython.trashcan(True)
cdef class Node:
    """One recorded operation: the rule for its gradient, the nodes of its inputs, and what the rule reads."""

    def __init__(self):
        raise TypeError("nodes are made by operations")

    def __dealloc__(self):
        unlink(self)

    def __repr__(self):
        return f"<{self.name} backward>"

    # stub: def name(self) -> str
    def _name(self):
        """What the node does, such as "MulBackward". A leaf's node is "AccumulateGrad"."""
        if self.rule == NULL:
            return "AccumulateGrad"
        return "".join([word[:1].upper() + word[1:] for word in self.name.split("_")]) + "Backward"

    def _sequence_nr(self) -> int:
        return self.number

    @property
    def variable(self) -> Tensor | None:
        """The leaf whose gradient this node keeps; None once that is gone."""
        if self.rule != NULL:
            raise AttributeError(f"variable: the node of {self.name} belongs to no leaf")
        return self.constants()

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        inputs = [self.input(index) for index in range(self.arity)]
        return tuple([(None if each is None or (<Node>each).forward_only else each, 0) for each in inputs])

    def register_prehook(self, hook: Any) -> Any:
        """Call `hook(grad_outputs)` before the node's rule. A tuple that it returns replaces those."""
        return add_rule_hook("register_prehook", self, 0, hook)

    def register_hook(self, hook: Any) -> Any:
        """Call `hook(grad_inputs, grad_outputs)` after the node's rule. A tuple that it returns replaces the first."""
        return add_rule_hook("register_hook", self, 1, hook)

    cdef Node input(self, int index):
        if index < 3:
            return self.first if index == 0 else self.second if index == 1 else self.third
        return self.rest[index - 3]

    cdef int connect(self, Tensor input) except -1:
        """Add the next input, which may be None."""
        return self.connect_node(input.node if input is not None and needs_grad(input) else None)

    cdef int connect_node(self, Node input) except -1:
        if self.arity == 0:
            self.first = input
        elif self.arity == 1:
            self.second = input
        elif self.arity == 2:
            self.third = input
        elif self.arity == 3:
            self.rest = [input]
        else:
            self.rest.append(input)
        self.arity += 1
        return 0

    cdef int save(self, int slot, Tensor tensor) except -1:
        # An alias has no node, so no cycle can form, and a later `.data =` cannot change its shape.
        cdef Tensor kept = None
        if upward.interceptions & PACKING and tensor is not None:
            kept = packed(self, slot, tensor)
        if kept is None and tensor is not None:
            kept = alias(tensor)
            untrack(<void*>kept)
        if slot == 0:
            self.saved_first = kept
        elif slot == 1:
            self.saved_second = kept
        elif slot == 2:
            self.saved_third = kept
        else:
            self.saved_result = kept
        return 0

    cdef Tensor saved(self, int slot):
        """The tensor saved in a slot, or None. Under create_graph it has its place in the graph again."""
        cdef Tensor kept
        if slot < 2:
            kept = self.saved_first if slot == 0 else self.saved_second
        else:
            kept = self.saved_third if slot == 2 else self.saved_result
        if kept is None:
            self.saved_context()
            return None
        if kept.seen_version != kept.storage.version and type(kept) is not Tensor:
            kept = kept.unpack()
        if kept.seen_version != kept.storage.version:
            raise RuntimeError(
                f"backward: {self.name} saved its {'result' if slot == RESULT else 'input'}, which "
                f"{<object>kept.storage.changed_by} has changed in place since "
                f"(version {kept.seen_version}, now {kept.storage.version}); clone it before the change"
            )
        if not dg_recording:
            return kept
        kept = alias(kept)
        kept.node = self if slot == RESULT else self.input(slot)
        kept.tracked = kept.node is not None
        return kept

    cdef object saved_context(self):
        if self.released:
            raise RuntimeError(
                f"backward: what {self.name} saved was freed by an earlier backward; "
                "pass retain_graph=True to go through a graph a second time"
            )
        return self.context

    cdef void release(self) noexcept:
        self.released = True
        self.saved_first = self.saved_second = self.saved_third = self.saved_result = None
        self.context = None

    cdef void set_metadata(self, const View* result) noexcept:
        """The node takes its number last, so it is younger than the nodes of all its inputs."""
        global nodes_made
        nodes_made += 1
        self.number = nodes_made
        self.dtype = result.dtype
        self.backend = result.backend
        self.shape = result.layout.shape
        if batches.open_count:
            join_batches(self, result)

    cdef int finish(self, const View* result, bint is_view) except -1:
        """All that the rule reads must be there by now, since forward mode runs it at once."""
        cdef bint is_new = self.number == 0
        self.set_metadata(result)
        return upward.carry_tangents(self, is_view) if upward.interceptions & DUALS and is_new else 0

    cdef Tensor attach(self, Tensor result):
        """Finish the node, and make it the history of `result`."""
        self.finish(&result.view, result.base is not None)
        if self.forward_only and keeps_its_node(result):
            result.node.tangents = list(self.tangents)
            result.node.forward_only |= not result.tracked
            result.tracked = True
            return result
        if result.node is not None and result.node.keeps_grad and result.node.rule != NULL:
            result.node.keeps_grad = False
            self.keeps_grad = True
        result.node = self
        result.tracked = True
        return result


cdef void join_batches(Node node, const View* result) noexcept:
    """Under `vmap`, a node belongs to the examples' graph if its result differs between them, or an input's does."""
    cdef Batch batch
    cdef bint differs
    for batch in open_batches():
        differs = twin_in(block_of(result), batch) is not None
        for index in range(node.arity):
            differs = differs or (node.input(index) is not None and batch.has_node(node.input(index).number))
        if differs:
            batch.nodes.push_back(node.number)


cdef bint keeps_its_node(Tensor target) noexcept:
    """A change that stays off the tape gives a leaf, or a tensor with a history, new tangents and no more."""
    return target.node is not None and (target.node.rule == NULL or not (target.node.forward_only or dg_grad_mode))


cdef Tensor packed(Node node, int slot, Tensor tensor):
    """What `saved_tensors_hooks` keep in a tensor's place, or None. It looks stale, so `saved` needs no other test."""
    # A hook that kept a result with its history would make a cycle.
    is_result = slot == RESULT or (tensor.tracked and node.input(slot) is None)
    cdef Tensor kept = upward.pack_saved(alias(tensor) if is_result else tensor)
    if kept is not None:
        kept.seen_version = kept.storage.version - 1
        expect_cycles()
    return kept


cdef object add_rule_hook(str op, Node node, int after, object hook):
    if not callable(hook):
        raise TypeError(f"{op}: expected a function, got {hook!r}")
    node = node.first if node.is_output else node
    for journal in journals:
        if journal.repeats_hook(node):
            return add_hook({}, hook)
    expect_cycles()
    if node.rule_hooks is None:
        node.rule_hooks = {}, {}
    return add_hook(node.rule_hooks[after], hook)


cdef Node new_node(str name, Rule rule):
    global untracked_nodes
    cdef Node node = Node.__new__(Node)
    node.name = name
    node.rule = rule
    untrack(<void*>node)
    node.next_untracked, node.link_to_self = untracked_nodes, &untracked_nodes
    if untracked_nodes != NULL:
        (<Node>untracked_nodes).link_to_self = &node.next_untracked
    untracked_nodes = <PyObject*>node
    return node


cdef inline void unlink(Node node) noexcept:
    if node.link_to_self != NULL:
        node.link_to_self[0] = node.next_untracked
        if node.next_untracked != NULL:
            (<Node>node.next_untracked).link_to_self = node.link_to_self
        node.link_to_self = NULL


cdef void expect_cycles() noexcept:
    global cycles_expected
    cycles_expected = True


cdef object before_collection(str phase, dict details):
    global cycles_expected
    cdef PyObject* node
    if phase == "start" and (cycles_expected or details["generation"] == 2):
        cycles_expected = False
        while untracked_nodes != NULL:
            node = untracked_nodes
            unlink(<Node>node)
            # One with no references is waiting to be freed.
            if references(node):
                track(node)


cdef class Gradients:
    cdef bint wants(self, int index) noexcept:
        """Whether anyone asked for this input's gradient."""
        return False

    cdef int add(self, int index, Tensor grad) except -1:
        """Send a gradient, if it is wanted. The engine undoes broadcasting and promotion."""
        raise NotImplementedError

    cdef Tensor buffer(self, int index, bint create):
        """The input's gradient so far, contiguous, to add to in place. While recording, the rule records that.

        With `create` there always is one; without, only if that costs nothing.
        """
        raise NotImplementedError

    cdef tuple shared_by(self, int index):
        """The batches of `vmap`, innermost first, of whose examples' gradients for this input only the sum is needed.

        A rule that can compute that sum without each term sends it to `add_sum`.
        """
        return ()

    cdef int add_sum(self, int index, Tensor grad) except -1:
        raise NotImplementedError


def newest_node_number() -> int:
    """A node that is recorded from now on has a higher `_sequence_nr()`."""
    return nodes_made


use_node_freelist(Node.__new__(Node))
dg_set_type_attribute(Node, "name", Node._name)
gc.callbacks.append(before_collection)
