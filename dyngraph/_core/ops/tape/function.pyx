"""Lets an operation that is written in Python bring its own gradient."""

from ...backend cimport cpu
from ...batches cimport Batch, open_batches
from ...buffers cimport coincide, filled
from ...dtypes cimport FLOAT32, is_inexact
from ...layout cimport Shape, as_tuple, broadcasts_to, vector_shape
from ...tensor cimport (
    RESULT, Gradients, Scope, Tensor, alias, expect_cycles, new_node, node_of, protect, records, refuse_argument,
    set_grad_mode, state_of,
)
from ...upcalls cimport DUALS, upward
from .history cimport begin_write, end_write
from .tangents cimport active_level, declare_tangent

from ...tables.symbols import argument_names
from .examples import is_example


cdef int add_python_gradient(Node node, Gradients inputs, int index, object result) except -1:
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


cdef object apply_rule(Node node, object rule, object names, object derivative):
    return rule(derivative, **{name: node.saved(0 if name == "x" else RESULT) for name in names})


cdef int python_rule(Node node, Tensor grad, Gradients inputs) except -1:
    rule, names, _ = node.constants
    return add_python_gradient(node, inputs, 0, apply_rule(node, rule, names, grad))


cdef object python_tangent(Node node, list tangents):
    rule = node.constants[2]
    return NotImplemented if rule is None else apply_rule(node, rule, argument_names(rule)[1:], tangents[0])


def with_gradient(str op, Tensor result not None, Tensor input not None, rule, tangent=None):
    """Record that `result` came from `input`. The gradient is `rule(g)`, which may ask for `x` and the result `y`.

    Forward mode transposes the rule. One that is not the true derivative, or has effects, needs a `tangent(t)`,
    which may ask for what the rule asks for.
    """
    cdef Scope scope
    protect(&scope, result, input, None)
    if not records(input, None, None):
        return result
    cdef Node node = node_of(op, python_rule, input)
    names = argument_names(rule)[1:]
    node.constants = rule, names, tangent
    node.save(0, input if "x" in names else None)
    # The result is new, even if it was made as a view of something else that is.
    result.base = None
    node.save(RESULT, result if "y" in names else None)
    return node.attach(result)


# A call with several outputs has a multi-output node, with the edges to its inputs, and one node for each output.
# An output's node leaves its gradient in the walk's notes, and sends on an empty placeholder so that the call's runs.

cdef Shape EMPTY = vector_shape(0)


cdef struct CallState:
    Py_ssize_t output_count
    bint has_saved


cdef struct OutputState:
    Py_ssize_t output  # its place among the call's; -1 for a saved tensor that is no output


cdef Node new_call_node(str op, Rule rule, Py_ssize_t output_count):
    """Its rule finds a list with a gradient or None for each output in the walk's notes, under the node."""
    cdef Node call = new_node(op, rule)
    state_of[CallState](call)[0] = CallState(output_count=output_count, has_saved=False)
    return call


cdef int finish_call(Node call, object tensors) except -1:
    """`tensors` are those that the call reads or gives."""
    cdef Tensor placeholder = filled(&EMPTY, FLOAT32, &cpu, 0)
    cdef Batch batch
    call.set_metadata(&placeholder.view)
    for batch in open_batches():
        if not batch.has_node(call.number) and any([is_example(each, batch) for each in tensors]):
            batch.nodes.push_back(call.number)
    return upward.carry_tangents(call, False) if upward.interceptions & DUALS else 0


cdef Node new_output_node(Node call, int output):
    cdef Node node = new_node(call.name, output_rule)
    node.connect_node(call)
    node.is_output = True
    state_of[OutputState](node).output = output
    return node


cdef int output_rule(Node node, Tensor grad, Gradients inputs) except -1:
    if inputs.notes is None:
        inputs.notes = {}
    gradients = inputs.notes.get(node.first)
    if gradients is None:
        gradients = inputs.notes[node.first] = [None] * state_of[CallState](node.first).output_count
    output = state_of[OutputState](node).output
    earlier = gradients[output]
    gradients[output] = grad if earlier is None else earlier + grad
    return inputs.add(0, filled(&EMPTY, FLOAT32, &cpu, 0))


cdef object output_tangent(Node node, list tangents):
    return tangents[0][state_of[OutputState](node).output]


cdef Node pack_saved(Node call, object tensor, dict places):
    """A node that holds a saved tensor. An output is kept without its node, which would make a cycle."""
    if tensor is None:
        return None
    cdef Node held = new_node(call.name, NULL)
    state_of[OutputState](held).output = places.get(id(tensor), -1)
    # A tensor made inside the operation, such as a view of an output, has no history of its own.
    held.connect(None if id(tensor) in places else tensor)
    held.save(0, tensor)
    return held


cdef Tensor unpack_saved(Node call, Node held):
    if held is None:
        return None
    # It has its place in the graph in any grad mode, since a `backward` may differentiate with respect to it.
    cdef Tensor tensor = alias(held.saved(0))
    output = state_of[OutputState](held).output
    cdef bint grad_enabled
    if output >= 0:
        grad_enabled = set_grad_mode(True)
        try:
            return new_output_node(call, output).attach(tensor)
        finally:
            set_grad_mode(grad_enabled)
    cdef Tensor leaf = held.first.variable if held.first is not None and held.first.rule == NULL else None
    if leaf is not None and leaf.storage is tensor.storage and coincide(&leaf.view, &tensor.view):
        return leaf
    tensor.node = held.first
    tensor.tracked = held.first is not None
    return tensor


cdef list saved_by(Node call):
    return [unpack_saved(call, held) for held in call.saved_context()] if state_of[CallState](call).has_saved else []


cdef int call_rule(Node node, Tensor placeholder, Gradients inputs) except -1:
    saved = saved_by(node)
    results = node.constants[0](inputs.notes.pop(node), saved)
    for index in range(node.arity):
        if results[index] is not None and inputs.wants(index):
            add_python_gradient(node, inputs, index, results[index])
    return 0


cdef object call_tangent(Node node, list tangents):
    jvp = node.constants[1]
    return NotImplemented if jvp is None else list(jvp(tangents, saved_by(node)))


def as_linear_map(Node node not None):
    """Of a call in a dual level: a function from its outputs' gradients to its inputs', and the outputs' forms."""
    if node.rule != call_rule:
        return None
    backward, _, forms = node.constants
    return lambda gradients: backward(list(gradients), saved_by(node)), forms


def record_function(str op, tuple arguments, list outputs, list changed, list saved, backward, jvp=None):
    """Record a call whose `outputs` are differentiable (None for the others) and, unless `changed`, new tensor objects.

    `backward(gradients, saved)` gets a gradient or None for each output, and returns one for each argument.
    `jvp(tangents, saved)` goes the other way. Without one, `backward` has to be linear and differentiable.
    """
    cdef Scope scope
    protect(&scope, arguments, outputs, saved)
    cdef Node call = new_call_node(op, call_rule, len(outputs))
    cdef Tensor output
    for output in changed:
        begin_write(op, output, True)
    for argument in arguments:
        call.connect(argument if isinstance(argument, Tensor) else None)
    expect_cycles()
    call.constants = backward, jvp, None
    state_of[CallState](call).has_saved = len(saved) > 0
    places = {id(output): index for index, output in enumerate(outputs)}
    if active_level() is not None:
        forms = [None if each is None else (each.shape, each.dtype, each.device) for each in outputs]
        call.constants = backward, jvp, forms
        # For the tangents. The changes that are counted below make these stale.
        call.context = [pack_saved(call, tensor, places) for tensor in saved]
    finish_call(call, (*arguments, *outputs, *saved))
    dirty = {id(output) for output in changed}
    for index, output in enumerate(outputs):
        if output is None or places[id(output)] != index:
            continue
        if id(output) in dirty:
            end_write(op, output, new_output_node(call, index))
        elif is_inexact(output.view.dtype):
            new_output_node(call, index).attach(output)
    if not call.forward_only:
        call.context = [pack_saved(call, tensor, places) for tensor in saved]


declare_tangent(python_rule, python_tangent)
declare_tangent(output_rule, output_tangent)
declare_tangent(call_rule, call_tangent)
