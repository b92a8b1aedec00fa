cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t, uintptr_t

from .backend cimport Backend, View
from .layout cimport Shape, same_shape
from .upcalls cimport upward

cdef extern from "Python.h":
    Py_ssize_t references "Py_REFCNT"(PyObject*)

# A scope guard: as a local variable, it ends `protect`'s hold on the operands when the function returns or raises.
cdef extern from *:
    """
    struct DgScope {
        uintptr_t* thread = nullptr;
        ~DgScope() { if (thread) *thread = 0; }
    };
    """
    cdef cppclass Scope "DgScope":
        uintptr_t* thread

cdef class Tensor
cdef class Node
cdef class Gradients

ctypedef int (*Rule)(Node node, Tensor grad, Gradients inputs) except -1

cdef enum:
    RESULT = 3  # the slot of a saved result; slots 0 to 2 are the inputs'


@cython.final
@cython.no_gc
cdef class Storage:
    cdef char* data
    cdef int64_t size
    cdef Backend* backend
    cdef object owner  # of borrowed memory; None if it came from the back end
    cdef uint64_t version
    cdef PyObject* changed_by  # the interned name of the last operation that wrote here
    cdef bint read_only


cdef class Tensor:
    cdef Storage storage
    cdef Node node  # its grad_fn or, for a leaf, its gradient accumulator
    cdef Tensor base  # for a view
    cdef uint64_t seen_version  # the storage's version when a view's node was made, or the tensor was saved
    cdef bint tracked  # it requires a gradient or has a tangent, unless this is stale: ask `needs_grad`
    cdef bint unrecorded_view  # made under no_grad, so it takes no part in its base's history
    cdef PyObject* attributes
    cdef object __weakref__
    cdef View view  # last, since a new tensor is cleared only up to its sizes


@cython.final
cdef class Node:
    cdef Rule rule  # NULL for a leaf
    cdef list tangents  # of its result, one for each level (ops/tape/tangents.pyx); never None if `forward_only`
    cdef str name
    cdef uint64_t number
    cdef int arity
    cdef Node first, second, third  # None where no gradient is needed; a leaf's `first` is its previous accumulator
    cdef list rest
    cdef Tensor saved_first, saved_second, saved_third, saved_result
    cdef object context  # anything else that the rule reads, and that users cannot change
    cdef object constants  # like `context`, but small, so it outlives backward
    cdef bint released  # backward has freed what it saved or, for a leaf, another accumulator has replaced it
    cdef bint keeps_grad
    cdef bint forward_only  # it only holds tangents, and is no part of the tape
    cdef bint is_output  # of a call with several, whose node is `first`
    cdef Tensor grad
    cdef dict hooks
    cdef dict post_accumulate_hooks  # of a leaf
    cdef tuple rule_hooks  # two dictionaries, of the functions to call before and after the rule
    # Valid while one backward call explores the graph, which no other code interrupts.
    cdef uint64_t walk
    cdef int place  # in that call's array of nodes
    # The list of nodes that the cycle collector does not track yet.
    cdef PyObject* next_untracked
    cdef PyObject** link_to_self
    # The result's metadata, which its gradient must match.
    cdef int dtype
    cdef Backend* backend
    cdef Shape shape  # a new node is cleared only up to these sizes
    cdef int64_t state[8]  # room for a struct of the rule's own: see `state_of`

    cdef Node input(self, int index)
    cdef int connect(self, Tensor input) except -1
    cdef int connect_node(self, Node input) except -1
    cdef int save(self, int slot, Tensor tensor) except -1
    cdef Tensor saved(self, int slot)
    cdef object saved_context(self)
    cdef void release(self) noexcept
    cdef void set_metadata(self, const View* result) noexcept
    cdef int finish(self, const View* result, bint is_view) except -1
    cdef Tensor attach(self, Tensor result)


# Where a rule sends the gradients of its node's inputs. The engine implements it.
cdef class Gradients:
    cdef bint recording  # the rule's own operations make nodes, for create_graph or for their tangents
    cdef dict notes  # what one rule leaves for a later one of the same walk
    cdef bint may_overwrite  # the incoming gradient is contiguous, and nothing else refers to it

    cdef bint wants(self, int index) noexcept
    cdef int add(self, int index, Tensor grad) except -1
    cdef Tensor buffer(self, int index, bint create)
    cdef tuple shared_by(self, int index)
    cdef int add_sum(self, int index, Tensor grad) except -1


# `state_of[State](node)` is the node's room, as the struct that its rule declares. It starts uninitialised.
cdef extern from *:
    """
    template <class State, class Node> static inline State* dg_state_of(Node* node) {
        static_assert(sizeof(State) <= sizeof(node->state), "the rule's state does not fit in a node");
        static_assert(alignof(State) <= alignof(int64_t), "the rule's state is aligned more strictly than a node");
        return reinterpret_cast<State*>(node->state);
    }
    """
    State* state_of "dg_state_of"[State](Node node)


cdef bint recording() noexcept
cdef bint grad_mode() noexcept
cdef bint set_grad_mode(bint enabled) noexcept
cdef void set_carrying(bint enabled) noexcept
cdef Tensor new_tensor(const Shape* shape, int dtype, Backend* backend)
cdef Tensor alias(Tensor source)
cdef Tensor snapshot(Tensor source)
cdef int protect(Scope* scope, object a, object b, object c) except -1
cdef int wait_until_unused(str op, Tensor tensor) except -1
cdef Storage borrow_storage(char* data, int64_t size, Backend* backend, object owner)
cdef Node new_node(str name, Rule rule)
cdef void expect_cycles() noexcept
cdef int refuse_argument(str op, object value) except -1
cdef int refuse_devices(str op, const Backend* first, const Backend* second) except -1


cdef inline bint is_differentiated(PyObject* tensor) except -1:
    """By either mode. This takes no reference, since each change to a count would wait for the last one."""
    if (<Tensor>tensor).base is not None and (<Tensor>tensor).seen_version != (<Tensor>tensor).storage.version:
        upward.refresh_view(<Tensor>tensor)
    if (<Tensor>tensor).tracked and (<Tensor>tensor).node.tangents is not None:
        upward.drop_dead_tangents(<Tensor>tensor)
    return (<Tensor>tensor).tracked


cdef inline bint needs_grad(Tensor tensor) except -1:
    return is_differentiated(<PyObject*>tensor)


cdef inline bint on_tape(Tensor tensor) except -1:
    """`requires_grad`."""
    return needs_grad(tensor) and not tensor.node.forward_only


cdef inline bint records(Tensor a, Tensor b, Tensor c) except -1:
    """Whether an operation on these tensors, of which the last two may be None, makes a node."""
    return (needs_grad(a) or (b is not None and needs_grad(b)) or (c is not None and needs_grad(c))) and recording()


cdef inline Node node_of(str name, Rule rule, Tensor input):
    cdef Node node = new_node(name, rule)
    node.connect(input)
    return node


cdef inline bint has_metadata(Tensor tensor, const Shape* shape, int dtype, const Backend* backend) noexcept:
    return (
        tensor.view.dtype == dtype and tensor.view.backend == backend and same_shape(&tensor.view.layout.shape, shape)
    )


ctypedef fused TensorOrNode:
    Tensor
    Node


cdef inline bint same_metadata(Tensor tensor, TensorOrNode other) noexcept:
    """Whether the tensor has the shape, dtype and device of another, or of a node's result."""
    if TensorOrNode is Node:
        return has_metadata(tensor, &other.shape, other.dtype, other.backend)
    else:
        return has_metadata(tensor, &other.view.layout.shape, other.view.dtype, other.view.backend)


cdef inline Tensor as_operand(str op, object value):
    if not isinstance(value, Tensor):
        refuse_argument(op, value)
    return <Tensor>value


cdef inline int check_devices(str op, Tensor first, Tensor second) except -1:
    """The second may be None."""
    if second is not None and first.view.backend != second.view.backend:
        refuse_devices(op, first.view.backend, second.view.backend)
    return 0


cdef inline Tensor optional_operand(str op, object value):
    return None if value is None else as_operand(op, value)


cdef inline Tensor new_like(Tensor model):
    return new_tensor(&model.view.layout.shape, model.view.dtype, model.view.backend)


cdef inline const View* view_or_null(Tensor tensor) noexcept:
    return <View*>NULL if tensor is None else &tensor.view
