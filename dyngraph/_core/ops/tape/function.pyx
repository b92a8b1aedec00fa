"""Lets an operation that is written in Python bring its own gradient."""

from ...backend cimport cpu
from ...buffers cimport coincide, filled
from ...dtypes cimport FLOAT32, is_float
from ...layout cimport Shape, as_tuple, broadcasts_to, vector_shape
from ...tensor cimport (
    RESULT, Gradients, Node, Scope, Tensor, alias, expect_cycles, new_node, node_of, protect, records, refuse_argument,
    state_of,
)
from .history cimport begin_write, end_write

from ...tables.symbols import argument_names


cdef int send(Node node, Gradients inputs, int index, object result) except -1:
    """Pass on a gradient that Python code made, and may still have."""
    cdef Scope scope
    protect(&scope, result, None, None)
    if not isinstance(result, Tensor):
        refuse_argument(f"{node.name}.backward", result)
    cdef Tensor grad = result
    if not broadcasts_to(&node.input(index).shape, &grad.view.layout.shape):
        raise RuntimeError(
            f"{node.name}.backward: the gradient for input {index} has shape {tuple(grad.shape)}, "
            f"which does not fit {as_tuple(&node.input(index).shape)}"
        )
    return inputs.add(index, grad)


cdef int python_rule(Node node, Tensor grad, Gradients inputs) except -1:
    rule, names = node.constants
    saved = {name: node.saved(0 if name == "x" else RESULT) for name in names}
    return send(node, inputs, 0, rule(grad, **saved))


def with_gradient(str op, Tensor result not None, Tensor input not None, rule):
    """Record that `result` came from `input`. The gradient is `rule(g)`, which may ask for `x` and the result `y`."""
    cdef Scope scope
    protect(&scope, result, input, None)
    if not records(input, None, None):
        return result
    cdef Node node = node_of(op, python_rule, input)
    names = argument_names(rule)[1:]
    node.constants = rule, names
    node.save(0, input if "x" in names else None)
    # The result is new, even if it was made as a view of something else that is.
    result.base = None
    node.save(RESULT, result if "y" in names else None)
    return node.attach(result)


# An operation with any number of inputs and outputs is a hub, which has the inputs' edges, and a tap for each output.
# A tap leaves its gradient in the walk's notes, and sends the hub an empty token so that the hub gets its turn.

cdef Shape EMPTY = vector_shape(0)


cdef struct CallState:
    Py_ssize_t output_count
    bint has_saved


cdef struct OutputState:
    Py_ssize_t output  # its place among the call's; -1 for a saved tensor that is no output


cdef Node new_tap(Node hub, int output):
    cdef Node tap = new_node(hub.name, tap_rule)
    tap.connect_node(hub)
    state_of[OutputState](tap).output = output
    return tap


cdef int tap_rule(Node node, Tensor grad, Gradients inputs) except -1:
    if inputs.notes is None:
        inputs.notes = {}
    gradients = inputs.notes.get(node.first)
    if gradients is None:
        gradients = inputs.notes[node.first] = [None] * state_of[CallState](node.first).output_count
    output = state_of[OutputState](node).output
    earlier = gradients[output]
    gradients[output] = grad if earlier is None else earlier + grad
    return inputs.add(0, filled(&EMPTY, FLOAT32, &cpu, 0))


cdef Node holder(Node hub, object tensor, dict places):
    """Keeps a saved tensor. An output is kept without its node, which would make a cycle."""
    if tensor is None:
        return None
    cdef Node held = new_node(hub.name, NULL)
    state_of[OutputState](held).output = places.get(id(tensor), -1)
    # A tensor made inside the operation, such as a view of an output, has no history of its own.
    held.connect(None if id(tensor) in places else tensor)
    held.save(0, tensor)
    return held


cdef Tensor restored(Node hub, Node held):
    if held is None:
        return None
    # It has its place in the graph in any grad mode, since a `backward` may differentiate with respect to it.
    cdef Tensor tensor = alias(held.saved(0))
    output = state_of[OutputState](held).output
    if output >= 0:
        return new_tap(hub, output).attach(tensor)
    cdef Tensor leaf = held.first.variable if held.first is not None and held.first.rule == NULL else None
    if leaf is not None and leaf.storage is tensor.storage and coincide(&leaf.view, &tensor.view):
        return leaf
    tensor.node = held.first
    tensor.tracked = held.first is not None
    return tensor


cdef int hub_rule(Node node, Tensor token, Gradients inputs) except -1:
    saved = [restored(node, held) for held in node.saved_context()] if state_of[CallState](node).has_saved else []
    results = node.constants(inputs.notes.pop(node), saved)
    for index in range(node.arity):
        if results[index] is not None and inputs.wants(index):
            send(node, inputs, index, results[index])
    return 0


def record_function(str op, tuple arguments, list outputs, list changed, list saved, backward):
    """Record a call whose `outputs` are differentiable (None for the others) and, unless `changed`, new tensor objects.

    `backward(gradients, saved)` gets a gradient or None for each output, and returns one for each argument.
    """
    cdef Scope scope
    protect(&scope, arguments, outputs, saved)
    cdef Node hub = new_node(op, hub_rule)
    cdef Tensor output, token = filled(&EMPTY, FLOAT32, &cpu, 0)
    for output in changed:
        begin_write(op, output, True)
    for argument in arguments:
        hub.connect(argument if isinstance(argument, Tensor) else None)
    expect_cycles()
    hub.constants = backward
    state_of[CallState](hub)[0] = CallState(output_count=len(outputs), has_saved=len(saved) > 0)
    hub.describe(&token.view)
    places = {id(output): index for index, output in enumerate(outputs)}
    dirty = {id(output) for output in changed}
    for index, output in enumerate(outputs):
        if output is None or places[id(output)] != index:
            continue
        if id(output) in dirty:
            end_write(op, output, new_tap(hub, index))
        elif is_float(output.view.dtype):
            new_tap(hub, index).attach(output)
    hub.context = [holder(hub, tensor, places) for tensor in saved]
