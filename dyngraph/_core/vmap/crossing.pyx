"""Takes tensors into and out of a `vmap`, with their history and their tangents.

Inside, nodes have one example's shapes. From outside that graph is one node, whose inputs are the stacks that went in
and the nodes that all examples share. Its rule is a backward in the same batch, so derivatives of any order follow.
"""

cimport cython

from ..batches cimport Batch, Twin
from .batching cimport Batching
from ..ops.tape.examples cimport example_of, link_versions, stack_of, twin_of
from ..ops.tape.function cimport finish_call, new_call_node, new_output_node
from ..ops.tape.history cimport pass_through, stand_in_rule, still_a_view
from ..ops.tape.tangents cimport Tangent, add_tangent, declare_tangent, restore_modes, switch_modes
from ..tensor cimport Gradients, Node, Scope, Tensor, grad_mode, needs_grad, new_node, node_of, on_tape, protect

from types import SimpleNamespace

from numpy import asarray, shares_memory

from ..engine import run_within
from ..forward import push_along_tape


cdef int entrance_rule(Node node, Tensor grad, Gradients inputs) except -1:
    raise RuntimeError(
        "backward: inside vmap, a gradient cannot go from an example to the batch that it came from; "
        "use func.grad inside, or call backward on vmap's result"
    )


cdef list open_tangents(Tensor tensor):
    if not needs_grad(tensor) or tensor.node.tangents is None:
        return []
    return [each for each in tensor.node.tangents if (<Tangent>each).level.is_open]


cdef int give_tangents(Tensor tensor, list tangents, object convert) except -1:
    """For a new tensor. `convert` turns the value of each of the tangents into its own."""
    cdef Tangent tangent
    if tangents and not tensor.tracked:
        tensor.node, tensor.tracked = new_node("vmap", pass_through), True
        tensor.node.forward_only, tensor.node.tangents = True, []
        tensor.node.set_metadata(&tensor.view)
    for tangent in tangents:
        add_tangent(tensor.node, tangent.level, convert(tangent.value))
    return 0


@cython.final
cdef class Crossing:
    """One stay in a batch. `enter` and `leave` are called outside the block of its `batching`."""

    cdef readonly Batching batching
    cdef Batch batch
    cdef list entered  # for each example: its stack, itself, and the node that it came with

    def __cinit__(self, Batching batching not None):
        self.batching, self.batch, self.entered = batching, batching.batch, []

    def enter(self, Tensor stack not None):
        """The example of a stack along the first dimension."""
        cdef Scope scope
        protect(&scope, stack, None, None)
        cdef Tensor example = example_of(stack, self.batch)
        cdef Tensor root = stack.base if still_a_view(stack) else stack
        if on_tape(stack) and grad_mode():
            self.attach(node_of("vmap", entrance_rule, stack), example)
            if on_tape(root) and root.node.rule == NULL:
                # A change in place has to be refused before it is made.
                self.attach(node_of("vmap", stand_in_rule, example), example)
        give_tangents(example, open_tangents(stack), self.enter)
        self.entered.append((stack, example, example.node))
        return example

    cdef int attach(self, Node node, Tensor example) except -1:
        node.set_metadata(&example.view)
        if not self.batch.has_node(node.number):
            self.batch.nodes.push_back(node.number)
        example.node, example.tracked = node, True
        return 0

    def differs(self, Tensor example not None):
        """Whether the tensor or its derivatives may differ between the examples."""
        if twin_of(example, self.batch) is not None or self.has_history(example):
            return True
        return any([self.differs((<Tangent>each).value) for each in open_tangents(example)])

    cdef bint has_history(self, Tensor example) except -1:
        return on_tape(example) and self.batch.has_node(example.node.number)

    def leave(self, list examples):
        """The stack of each tensor. What was changed in place inside is changed outside too."""
        cdef Tensor stack, example
        for example in examples:
            if example.base is not None and example.seen_version != example.storage.version:
                # A view of what has changed takes its new history inside.
                with self.batching:
                    needs_grad(example)
        cdef list changed = []
        for stack, example, node in self.entered:
            if example.view.layout.count and example.storage.version and example.tracked and example.node is not node:
                self.check_apart(stack, example)
                changed.append((stack, example))
        # A view of an argument, or of memory that another result is on too, stays a view.
        cdef dict roots = {id(each[1]): each[0] for each in self.entered}, parts = {}, sharers = {}
        for example in examples:
            sharers.setdefault(id(example.base if still_a_view(example) else example), set()).add(id(example))
        for example in examples + [each[1] for each in changed]:
            gather_parts(example, parts)
            key = id(example.base)
            if len(sharers.get(key, ())) > 1 and key not in roots:
                gather_parts(example.base, parts)
        cdef dict stacks = self.stack_parts(parts)
        for stack, example in changed:
            stack.copy_(stacks[id(example)])
            # The history has caught up with a change that was counted already.
            twin_of(example, self.batch).batch_version = stack.storage.version
        for example in examples:
            key = id(example if example.base is None else example.base)
            stack, base = stacks[id(example)], roots.get(key, stacks.get(key))
            if base is not None and base is not stack and (<Tensor>base).storage is stack.storage:
                stack.base = base if (<Tensor>base).base is None else (<Tensor>base).base
                stack.unrecorded_view = not grad_mode() or (example.base is not None and example.unrecorded_view)
                stack.seen_version = stack.storage.version
        return [stacks[id(example)] for example in examples]

    cdef int check_apart(self, Tensor stack, Tensor example) except -1:
        """Inside, each argument has a history of its own, which a change to another does not reach."""
        cdef Tensor other
        for other, its_example, _ in self.entered:
            if its_example is example or other.storage is not stack.storage:
                continue
            if shares_memory(footprint(stack), footprint(other)):
                raise RuntimeError(
                    "vmap: an argument that overlaps another cannot be changed in place and differentiated; clone it"
                )
        return 0

    cdef dict stack_parts(self, dict parts):
        cdef Tensor example, stack
        cdef Twin twin
        cdef dict stacks = {}
        cdef list taped = []
        modes = switch_modes(None, grad_mode())
        try:
            for key, example in parts.items():
                twin = twin_of(example, self.batch)
                stack = stack_of(example, self.batch)
                if twin is not None:
                    link_versions(example, twin)
                elif self.batching.made(&example.view):
                    # Whether a result depends on the examples should not decide whether it can be written to.
                    stack = stack.clone()
                stacks[key] = stack
                if on_tape(example) and grad_mode():
                    taped.append(key)
            if taped:
                record(self.batch, [(<Tensor>parts[key]).node for key in taped], [stacks[key] for key in taped])
        finally:
            restore_modes(modes)
        for key, example in parts.items():
            give_tangents(stacks[key], open_tangents(example), lambda value: stacks[id(value)])
        return stacks


cdef object footprint(Tensor tensor):
    """An array on the tensor's addresses, which must not be read."""
    width = tensor.element_size()
    interface = {
        "version": 3, "data": (<size_t>tensor.view.data, True), "typestr": f"|V{width}", "shape": tuple(tensor.shape),
        "strides": tuple([step * width for step in tensor.stride()]),
    }
    return asarray(SimpleNamespace(__array_interface__=interface))


cdef int gather_parts(Tensor example, dict parts) except -1:
    """The tensor and all its tangents, by their ids."""
    parts[id(example)] = example
    for tangent in open_tangents(example):
        gather_parts((<Tangent>tangent).value, parts)
    return 0


cdef tuple find_border(Batch batch, list roots):
    """The nodes at which the examples' graph ends: those that all share, and the entrances."""
    cdef list shared = [], entrances = [], pending = list(dict.fromkeys(roots))
    cdef set seen = set(roots)
    cdef Node node, source
    while pending:
        node = pending.pop()
        if node.rule == NULL or not batch.has_node(node.number):
            # A leaf that was made inside has no gradient that could be read outside.
            if node.rule != NULL or node.variable is None or twin_of(node.variable, batch) is None:
                shared.append(node)
        elif node.rule == entrance_rule:
            entrances.append(node)
        else:
            for index in range(node.arity):
                source = node.input(index)
                if source is not None and not source.forward_only and source not in seen:
                    seen.add(source)
                    pending.append(source)
    return shared, entrances


cdef int record(Batch batch, list roots, list stacks) except -1:
    cdef Node call = new_call_node("vmap", vmap_rule, len(roots)), node
    shared, entrances = find_border(batch, roots)
    for node in shared:
        call.connect_node(node)
    for node in entrances:
        call.connect_node(node.first)
    call.context = batch, roots, shared, entrances
    batch.exits += 1
    finish_call(call, stacks)
    for index, stack in enumerate(stacks):
        new_output_node(call, index).attach(stack)
    return 0


cdef int vmap_rule(Node node, Tensor placeholder, Gradients inputs) except -1:
    cdef Batch batch
    batch, roots, shared, entrances = node.saved_context()
    cdef list given = inputs.notes.pop(node), stops = shared + entrances
    cdef Crossing crossing = Crossing(Batching(batch))
    seeds = [(root, crossing.enter(grad)) for root, grad in zip(roots, given) if grad is not None]
    wanted = [inputs.wants(index) for index in range(len(stops))]
    sharing = [(batch, *inputs.shared_by(index)) if wanted[index] else () for index in range(len(shared))]
    with crossing.batching:
        found, sums = run_within(inputs, seeds, stops, wanted, sharing, batch.exits > 1)
    stacks = iter(crossing.leave([each for each in found if each is not None]))
    del seeds, given
    for index in range(len(stops)):
        if found[index] is not None:
            found[index] = None
            inputs.add(index, next(stacks).sum(0) if index < len(shared) else next(stacks))
    for index, total in sums.items():
        if len(sharing[index]) > 1:
            inputs.add_sum(index, total)
        else:
            inputs.add(index, total)
    return 0


cdef object vmap_tangent(Node node, list tangents):
    """For `linearize`, which follows the tape. A dual tensor's tangents cross with it instead."""
    batch, roots, shared, entrances = node.saved_context()
    cdef Crossing crossing = Crossing(Batching(batch))
    entering = [None if each is None else crossing.enter(each) for each in tangents[len(shared):]]
    with crossing.batching:
        found = push_along_tape(shared + entrances, tangents[:len(shared)] + entering, roots, 0)
    stacks = iter(crossing.leave([each for each in found if each is not None]))
    return [None if each is None else next(stacks) for each in found]


declare_tangent(vmap_rule, vmap_tangent)
