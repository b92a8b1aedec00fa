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
        return tuple([(self.input(index), 0) for index in range(self.arity)])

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
        cdef Tensor kept = None if tensor is None else alias(tensor)
        if kept is not None:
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
        """Finish the node. It takes its number last, so it is younger than the nodes of all its inputs."""
        global nodes_made
        nodes_made += 1
        self.number = nodes_made
        self.dtype = result.dtype
        self.backend = result.backend
        self.shape = result.layout.shape

    cdef Tensor attach(self, Tensor result):
        """Finish the node, and make it the history of `result`."""
        self.set_metadata(&result.view)
        if result.node is not None and result.node.keeps_grad and result.node.rule != NULL:
            result.node.keeps_grad = False
            self.keeps_grad = True
        result.node = self
        result.tracked = True
        return result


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


def newest_node_number() -> int:
    """A node that is recorded from now on has a higher `_sequence_nr()`."""
    return nodes_made


use_node_freelist(Node.__new__(Node))
dg_set_type_attribute(Node, "name", Node._name)
gc.callbacks.append(before_collection)
