"""Runs the rows of the pointwise table: promotion, broadcasting, in-place forms and gradients."""

cimport cython
from cpython.object cimport PyTypeObject
from cpython.ref cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM

from ...backend cimport MAX_PARAMS, SUM, Backend, Map, View, cpu
from ...buffers cimport apart_from, copied, filled, mark_changed
from ... cimport dtypes
from ...dtypes cimport (
    BOOL, DTYPES, FLOAT32, INT64, NO_DTYPE, Scalar, category, check_fits, check_real, complex_dtype, compute_dtype,
    is_complex, is_float, is_inexact, natural_dtype, promote, read_scalar, real_dtype, real_scalar,
)
from ...layout cimport DimMask, Shape, as_tuple, broadcast_into, dim_bit, same_shape, set_dense
from ...tensor cimport (
    RESULT, Gradients, Node, Scope, Tensor, alias, as_operand, check_devices, is_differentiated, needs_grad, new_node,
    new_tensor, node_of, protect, recording, refuse_argument, state_of,
)
from ...upcalls cimport NEGATE, Operator, upward
from ..define.forms cimport is_operand
from ..create.constructors cimport from_data
from ..reduce.axes cimport reduced_shape, run_terms
from ..tape.history cimport begin_write, record_write
from ..tape.tangents cimport conform, declare_tangent, first_tangent, plus

from numpy import ndarray

from ...tables.complex import PREFIX
from ...tables.formulas import ROWS, SPECIAL_CASES
from ...tables.rows import Domain, Kind
from ...tables.symbols import Symbol, variables_in
from .. import define

# Like `is_differentiated`, this takes no reference.
cdef extern from "Python.h":
    bint is_instance "PyObject_TypeCheck"(PyObject*, PyTypeObject*)

cdef int FLOAT = Kind.FLOAT, SIGNED = Kind.SIGNED, INTEGER = Kind.INTEGER
cdef int PREDICATE = Kind.PREDICATE, SELECT = Kind.SELECT, CHOICE = Kind.CHOICE, ARITHMETIC = Kind.ARITHMETIC


@cython.final
cdef class Operation:
    """One row, ready to run."""

    cdef readonly object row
    cdef str name, name_in_place
    cdef tuple params
    cdef int param_slots[MAX_PARAMS]  # where each goes among the kernel's params
    cdef double constants[MAX_PARAMS]  # the kernel's other params
    cdef Operation for_bools  # a twin that gives the same results on bools, in faster loops
    cdef Operation for_complex  # the twin for complex operands, if they have a meaning; it may be this one
    cdef bint real_result  # of complex operands
    cdef int kernel, arity, kind
    cdef bint differentiable
    cdef bint composed  # it is differentiated through the operations of its value
    cdef int reads[3]  # for each operand's gradient, a bit for each slot that it reads
    cdef bint passes[3]  # its slope is 1
    cdef tuple flat  # see `flat_slots`

    def __init__(self, row, str name=None):
        """Errors speak of `name`, if it is given."""
        self.row = row
        self.name = name or row.name.removeprefix(PREFIX)
        self.real_result = row.domain == Domain.COMPLEX_TO_REAL
        if row.domain != Domain.REAL:
            self.for_complex = self
        elif PREFIX + row.name in ROWS:
            self.for_complex = Operation(ROWS[PREFIX + row.name], self.name)
        self.name_in_place = self.name + "_"
        self.params = tuple(row.params)
        for slot, given in enumerate(row.kernel_params.values()):
            if isinstance(given, str):
                self.param_slots[self.params.index(given)] = slot
            else:
                self.constants[slot] = given
        self.kernel = row.kernel
        self.arity = len(row.operands)
        self.kind = row.kind
        self.differentiable = len(row.gradients) > 0
        self.composed = row.composed
        for index, gradient in enumerate(row.gradients):
            self.reads[index] = sum([1 << slot_of(row, variable) for variable in gradient.reads])
            self.passes[index] = isinstance(gradient.expression, Symbol) and gradient.expression.name == "g"
        # Nodes point to their operation without a reference, so it must never be freed.
        all_operations.append(self)

    def run(self, a, b=None, c=None, tuple params=(), bint in_place=False, dtype=None):
        """The result for these operands; `in_place` writes it to the first. A `dtype` replaces promotion."""
        cdef double values[MAX_PARAMS]
        values = self.constants
        if len(params) != len(self.params):
            raise TypeError(f"{self.name}: expected values for {self.params}, got {params}")
        for index in range(len(params)):
            values[self.param_slots[index]] = parse_param(self.name, self.params[index], params[index])
        return apply(self, a, b, c, values, in_place, NO_DTYPE if dtype is None else dtype.code)

    def function(self, bint in_place):
        """A plain function for a row without params. As a method it is as fast as one that Cython compiled."""
        def unary(input):
            return apply(self, input, None, None, NULL, in_place, NO_DTYPE)

        def binary(input, other):
            return apply(self, input, other, None, NULL, in_place, NO_DTYPE)

        if self.row.kernel_params or self.arity > 2:
            raise TypeError(f"{self.name} has params or three operands; use run")
        return unary if self.arity == 1 else binary


cdef list all_operations = []
cdef int WORTH_FOLDING = 1 << 15  # elements; a smaller gradient is summed from the cache


cdef struct PointwiseState:
    PyObject* operation
    int read_slots  # a bit for each slot that the gradients read
    int scalar_slots  # a bit for each operand that is a Python number
    double scalars[3]
    double params[MAX_PARAMS]


cdef int slot_of(object row, str variable) except -1:
    return RESULT if variable == "y" else row.operands.index(variable)


cdef double parse_param(str op, str name, object value) except? -1:
    cdef Scalar scalar
    if isinstance(value, Tensor) and value.ndim == 0 and not needs_grad(value):
        value = value.item()
    if not read_scalar(value, &scalar):
        raise TypeError(f"{op}: {name} must be a number, got {type(value).__name__}")
    if scalar.imag != 0:
        raise TypeError(f"{op}: {name} must be real, got the complex number {value}")
    return scalar.real


cdef inline int promote_optional(int a, int b) noexcept:
    return b if a == NO_DTYPE or a == b else promote(a, b)


cdef inline int promote_weak(int strong, int weak) noexcept:
    """A weaker operand (0-d against dimensioned, number against tensor) counts only if it is of a higher kind."""
    if strong == NO_DTYPE or weak == NO_DTYPE:
        return weak if strong == NO_DTYPE else strong
    if category(weak) <= category(strong):
        return strong
    return complex_dtype(strong) if is_float(strong) else promote(strong, weak)


cdef inline int checked_dtype(Operation op, int dtype) except -1:
    if op.for_complex is op:
        return complex_dtype(dtype)
    if op.kind == FLOAT and not is_inexact(dtype):
        return dtypes.default_float
    if op.kind == ARITHMETIC and dtype == BOOL:
        return INT64
    if (op.kind == SIGNED and dtype == BOOL) or (op.kind == INTEGER and is_float(dtype)):
        raise RuntimeError(f"{op.name}: not defined for {DTYPES[dtype].name} tensors")
    return dtype


cdef Tensor apply(Operation op, object a, object b, object c, const double* params, bint in_place, int forced):
    """`forced`, unless it is NO_DTYPE, replaces promotion."""
    cdef Scope scope
    protect(&scope, a, b, c)
    cdef PyObject* operands[3]
    cdef Map job
    cdef Shape shape
    cdef Backend* backend = NULL
    cdef int index, dimensioned = NO_DTYPE, zero_dim = NO_DTYPE, scalar = NO_DTYPE
    cdef bint wanted = False, too_large = False
    cdef const View* view
    operands[0], operands[1], operands[2] = <PyObject*>a, <PyObject*>b, <PyObject*>c
    shape.ndim = 0
    for index in range(op.arity):
        if is_instance(operands[index], <PyTypeObject*>Tensor):
            view = job.inputs[index] = &(<Tensor>operands[index]).view
            wanted |= is_differentiated(operands[index])
            if backend == NULL:
                backend = view.backend
                shape = view.layout.shape
            elif view.backend != backend:
                a, b, c = on_one_device(op.name, (a, b, c), in_place)
                return apply(op, a, b, c, params, in_place, forced)
            elif not same_shape(&shape, &view.layout.shape):
                broadcast_into(op.name, &shape, &view.layout.shape)
            if index == 0 and op.kind == SELECT:
                continue
            if view.layout.shape.ndim:
                dimensioned = promote_optional(dimensioned, view.dtype)
            else:
                zero_dim = promote_optional(zero_dim, view.dtype)
        elif read_scalar(<object>operands[index], &job.scalars[index]):
            job.inputs[index] = NULL
            too_large |= job.scalars[index].too_large
            scalar = promote_optional(scalar, job.scalars[index].dtype)
        elif isinstance(<object>operands[index], ndarray):
            return apply(op, from_array(a), from_array(b), from_array(c), params, in_place, forced)
        else:
            refuse_argument(op.name, <object>operands[index])
    if (backend == NULL and forced == NO_DTYPE and op.arity == 1) or (in_place and job.inputs[0] == NULL):
        refuse_argument(op.name, a)

    cdef int dtype = forced
    if forced == NO_DTYPE:
        dtype = checked_dtype(op, promote_weak(dimensioned, promote_weak(zero_dim, natural_dtype(scalar))))
    if is_complex(dtype):
        if op.for_complex is None:
            check_real(op.name, dtype)
        op = op.for_complex
    if too_large and not is_inexact(dtype):
        raise OverflowError(f"{op.name}: an integer operand overflows int64")
    if scalar != NO_DTYPE and (op.kind == SELECT or op.kind == CHOICE):
        for index in range(op.arity):
            if job.inputs[index] == NULL:
                check_fits(op.name, <object>operands[index], &job.scalars[index], dtype)
    cdef Operation row = op.for_bools if dtype == BOOL and op.for_bools is not None else op
    job.kernel = row.kernel
    job.count = op.arity
    job.predicate = row.kind == PREDICATE
    job.dtype = FLOAT32 if dtype == BOOL and job.predicate else compute_dtype(dtype)
    if params != NULL:
        for index in range(MAX_PARAMS):
            job.params[index] = params[index]
    if job.predicate:
        is_half = is_float(dtype) and dtype != job.dtype
        if is_half and op.arity == 2 and not (has_dtype(a, dtype) and has_dtype(b, dtype)):
            # A half tensor that was filled with 0.1 has to equal 0.1.
            return apply(op, round_to(a, dtype), round_to(b, dtype), None, params, in_place, forced)
        dtype = BOOL
    elif op.real_result:
        if in_place:
            check_real(op.name_in_place, dtype)
        dtype = real_dtype(dtype)
    if op.composed and wanted and recording():
        return composition(op, (a, b, c), params, dtype)
    wanted &= op.differentiable
    if in_place:
        return apply_in_place(op, &job, operands, &shape, dtype, wanted)

    cdef Tensor result = new_tensor(&shape, dtype, &cpu if backend == NULL else backend)
    cdef Node node
    job.out = &result.view
    result.view.backend.map(&job)
    if wanted and recording():
        node = record(op, &job, operands, None)
        save_result(node, result)
        node.attach(result)
    return result


cdef Tensor composition(Operation op, tuple operands, const double* params, int dtype):
    """A new tensor, even where the fused kernel would have worked in place."""
    cdef dict variables = dict(zip(op.row.operands, operands))
    for slot, name in enumerate(op.row.kernel_params):
        variables[name] = params[slot]
    return evaluate(op.row.value, variables, dtype)


def evaluate_row(str name, tuple operands, *params):
    """A composite row of tensors, of which there may be four, as separate operations."""
    row = ROWS[name]
    variables = dict(zip((*row.operands, *row.params), (*operands, *params)))
    return evaluate(row.value, variables, as_operand(name, operands[0]).view.dtype)


cdef list on_one_device(str op, tuple operands, bint in_place):
    """A 0-d tensor on the CPU may join tensors on another device."""
    cdef Tensor tensor, anchor = None
    cdef list tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    for tensor in tensors:
        if tensor.view.backend != &cpu or tensor.view.layout.shape.ndim or (in_place and anchor is None):
            anchor = tensor if anchor is None else anchor
            check_devices(op, anchor, tensor)
    return [operand.to(anchor.device) if isinstance(operand, Tensor) else operand for operand in operands]


cdef object from_array(object operand):
    return from_data("arithmetic", operand, NO_DTYPE, &cpu) if isinstance(operand, ndarray) else operand


cdef inline bint has_dtype(object operand, int dtype) noexcept:
    return isinstance(operand, Tensor) and (<Tensor>operand).view.dtype == dtype


cdef Tensor round_to(object operand, int dtype):
    return operand.to(DTYPES[dtype]) if isinstance(operand, Tensor) else from_data("comparison", operand, dtype, &cpu)


cdef Tensor apply_in_place(Operation op, Map* job, PyObject** operands, const Shape* shape, int dtype, bint wanted):
    cdef Tensor source, target = <Tensor>operands[0]
    cdef str name = op.name_in_place
    if not same_shape(shape, &target.view.layout.shape):
        raise RuntimeError(f"{name}: a result of shape {as_tuple(shape)} does not fit shape {tuple(target.shape)}")
    if category(dtype) > category(target.view.dtype):
        raise RuntimeError(f"{name}: a {DTYPES[dtype].name} result cannot be stored in a {target.dtype.name} tensor")
    cdef Node node = None
    if begin_write(name, target, wanted):
        if not op.differentiable:
            return target.copy_(apply(op, target, <object>operands[1], None, NULL, False, NO_DTYPE))
        node = record(op, job, operands, target)
    cdef list copies = None
    for index in range(1, op.arity):
        if job.inputs[index] != NULL:
            source = apart_from(<Tensor>operands[index], target)
            if source is not <Tensor>operands[index]:
                copies = [source, copies]
                job.inputs[index] = &source.view
    job.out = &target.view
    target.view.backend.map(job)
    mark_changed(name, target)
    if node is not None:
        save_result(node, target)
        record_write(name, target, node)
    return target


cdef inline int save_result(Node node, Tensor result) except -1:
    return node.save(RESULT, result) if state_of[PointwiseState](node).read_slots >> RESULT & 1 else 0


cdef Node record(Operation op, const Map* job, PyObject** operands, Tensor overwritten):
    """A node with its operands saved."""
    cdef Node node = new_node(op.name, pointwise_rule)
    cdef PointwiseState* state = state_of[PointwiseState](node)
    cdef Tensor operand
    cdef int index, reads = 0, scalar_slots = 0
    for index in range(op.arity):
        operand = None if job.inputs[index] == NULL else <Tensor>operands[index]
        node.connect(operand)
        if operand is not None and operand.tracked:
            reads |= op.reads[index]
    for index in range(op.arity):
        if job.inputs[index] == NULL and job.scalars[index].imag != 0:
            if reads >> index & 1:
                node.save(index, number_as_tensor(&job.scalars[index], job))
        elif job.inputs[index] == NULL:
            scalar_slots |= 1 << index
            state.scalars[index] = job.scalars[index].real
        elif reads >> index & 1:
            operand = <Tensor>operands[index]
            if overwritten is not None and operand.storage is overwritten.storage:
                operand = copied(operand, operand.view.dtype)
            node.save(index, operand)
    for index in range(MAX_PARAMS):
        state.params[index] = job.params[index]
    state.operation, state.read_slots, state.scalar_slots = <PyObject*>op, reads, scalar_slots
    return node


cdef Tensor number_as_tensor(const Scalar* number, const Map* job):
    """A node has room for real numbers only."""
    cdef Shape shape
    shape.ndim = 0
    cdef int index = 0
    while job.inputs[index] == NULL:
        index += 1
    cdef Tensor result = new_tensor(&shape, job.dtype, job.inputs[index].backend)
    result.view.backend.fill(&result.view, number)
    return result


cdef int pointwise_rule(Node node, Tensor grad, Gradients inputs) except -1:
    cdef Operation op = <Operation>state_of[PointwiseState](node).operation
    cdef int index, last = op.arity - 1
    while not inputs.wants(last):
        last -= 1
    for index in range(last + 1):
        if not inputs.wants(index):
            continue
        if op.passes[index]:
            inputs.add(index, grad)
        elif inputs.recording:
            inputs.add(index, composed_gradient(op, node, index, grad))
        else:
            overwrite = inputs.may_overwrite and index == last
            inputs.add(index, fused_gradient(op, node, index, grad, overwrite, summed_dims(node, index, grad)))
    return 0


cdef inline DimMask summed_dims(Node node, int index, Tensor grad) except -1:
    """The dimensions that an operand was broadcast along, if its gradient is worth summing as it is made."""
    if grad.view.layout.count < WORTH_FOLDING or is_complex(grad.view.dtype):
        return 0
    cdef const Shape* own = &node.input(index).shape
    cdef DimMask mask = 0
    cdef int d, extra = grad.view.layout.shape.ndim - own.ndim
    for d in range(grad.view.layout.shape.ndim):
        if grad.view.layout.shape.sizes[d] != (1 if d < extra else own.sizes[d - extra]):
            mask |= dim_bit(d)
    return mask


cdef object pointwise_tangent(Node node, list tangents):
    """A real slope is its own transpose."""
    cdef Operation op = <Operation>state_of[PointwiseState](node).operation
    if op.for_complex is op:
        return NotImplemented
    total = None
    for index, term in enumerate(tangents):
        if term is not None and not op.passes[index]:
            term = conform(term, node)
            if recording():
                term = composed_gradient(op, node, index, term)
            else:
                term = fused_gradient(op, node, index, alias(term), False, 0)
        total = plus(total, term)
    return total


cdef Tensor fused_gradient(Operation op, Node node, int index, Tensor grad, bint overwrite, DimMask summed):
    cdef const PointwiseState* state = state_of[PointwiseState](node)
    cdef Tensor first = None, second = None, third = None
    cdef int dtype = complex_dtype(grad.view.dtype) if op.real_result else grad.view.dtype
    cdef Tensor result = grad
    cdef Shape kept
    if summed:
        reduced_shape(&grad.view.layout.shape, summed, True, &kept)
        result = new_tensor(&kept, dtype, grad.view.backend)
    elif op.real_result or not overwrite:
        result = new_tensor(&grad.view.layout.shape, dtype, grad.view.backend)
    cdef Map job
    cdef int slot
    job.kernel = op.kernel + 1 + index
    job.dtype = compute_dtype(dtype)
    job.predicate = False
    job.out = &result.view
    for slot in range(MAX_PARAMS):
        job.params[slot] = state.params[slot]
    job.inputs[0] = &grad.view
    job.count = 1
    for slot in range(RESULT + 1):
        if op.reads[index] >> slot & 1:
            if state.scalar_slots >> slot & 1:
                job.inputs[job.count] = NULL
                job.scalars[job.count] = real_scalar(state.scalars[slot])
            else:
                # Held here, since another thread's backward may release the node meanwhile.
                third, second, first = second, first, node.saved(slot)  # no-cython-lint
                job.inputs[job.count] = &first.view
            job.count += 1
    if summed:
        run_terms(SUM, &job, &grad.view.layout.shape, summed, 1, False)
        set_dense(&result.view.layout, &node.input(index).shape)
    else:
        grad.view.backend.map(&job)
    return result


cdef Tensor composed_gradient(Operation op, Node node, int index, Tensor grad):
    """The gradient's formula, run on tensors so that it is recorded in turn."""
    expression, reads = op.row.gradients[index]
    if not isinstance(expression, Symbol):
        return filled(&node.shape, node.dtype, node.backend, 0)
    cdef const PointwiseState* state = state_of[PointwiseState](node)
    cdef dict variables = {"g": grad}
    cdef int slot
    for slot, name in enumerate(op.row.kernel_params):
        variables[name] = state.params[slot]
    for name in reads:
        slot = slot_of(op.row, name)
        variables[name] = state.scalars[slot] if state.scalar_slots >> slot & 1 else node.saved(slot)
    cdef int dtype = complex_dtype(node.dtype) if op.real_result else node.dtype
    cdef Tensor result = evaluate(expression, variables, dtype), operand
    for slot in flat_slots(op)[index]:
        operand = None if state.scalar_slots >> slot & 1 else node.saved(slot)
        if operand is not None and operand.tracked:
            result = add_zero_dependency(result, operand)
    return result


cdef tuple flat_slots(Operation op):
    """For each gradient, the slots that it reads only to choose between constants."""
    if op.flat is None:
        op.flat = tuple([
            [slot_of(op.row, variable) for variable in reads if variable not in variables_in(expression)]
            for expression, reads in op.row.gradients
        ])
    return op.flat


cdef Tensor add_zero_dependency(Tensor result, Tensor operand):
    """A piecewise constant slope has a derivative, zero, which is not the same as having none."""
    cdef Node link = node_of("step", step_rule, result)
    link.connect(operand)
    return link.attach(alias(result))


cdef int step_rule(Node node, Tensor grad, Gradients inputs) except -1:
    if inputs.wants(1):
        inputs.add(1, filled(&node.second.shape, node.second.dtype, node.second.backend, 0))
    return inputs.add(0, grad)


cdef object evaluate(object expression, dict variables, int dtype):
    if type(expression) is not Symbol:
        return expression
    cdef tuple arguments = expression.arguments
    if not arguments:
        return variables[expression.name]
    a = evaluate(arguments[0], variables, dtype)
    b = evaluate(arguments[1], variables, dtype) if len(arguments) > 1 else None
    c = evaluate(arguments[2], variables, dtype) if len(arguments) > 2 else None
    return apply(operations[expression.name], a, b, c, NULL, False, dtype)


cdef dict operations = {
    name: Operation(row) for name, row in (ROWS | SPECIAL_CASES).items() if len(row.operands) <= 3
}
for connective, names in (
    ("and", "bitwise_and mul minimum"), ("or", "bitwise_or add maximum"), ("xor", "bitwise_xor ne"), ("equal", "eq"),
):
    for name in names.split():
        (<Operation>operations[name]).for_bools = operations[f"logical_{connective}"]
OPERATIONS = operations
# g * slope, but zero where g is zero.
chain = operations["chain"].function(False)
# In the order of `Operator`.
cdef tuple OPERATORS = tuple([operations[name] for name in ("add", "sub", "mul", "div", "neg")])


cdef Operation CONJUGATE = operations["conj_physical"]


@define.op(complex=True)
def conj(input):
    """The complex conjugate, as a copy. A real tensor is its own."""
    if not is_complex(as_operand("conj", input).view.dtype):
        return input
    return apply(CONJUGATE, input, None, None, NULL, False, NO_DTYPE)


def accepts(value):
    return is_operand(value)


cdef inline bint takes(object value) except -1:
    return type(value) is Tensor or type(value) is float or is_operand(value)


cdef object operate(Operator operator, object a, object b, bint in_place):
    if operator != NEGATE and not (takes(a) and takes(b)):
        return NotImplemented
    return apply(<Operation>PyTuple_GET_ITEM(OPERATORS, operator), a, b, None, NULL, in_place, NO_DTYPE)


upward.operate = operate
declare_tangent(pointwise_rule, pointwise_tangent)
declare_tangent(step_rule, first_tangent)
