# What `Tensor` does for the classes that override its operations. This is compiled as a part of tensor.pyx.

# The functions whose results keep the class that they have.
unwrapped_functions: set[Any] = {Tensor._base.__get__, Tensor.grad.__get__}
# In the order of `Operator`.
cdef tuple OPERATOR_NAMES = ("add", "sub", "mul", "div", "neg")


cdef inline object operate(Operator operator, object a, object b, bint in_place):
    if not is_overridden(a, b):
        result = upward.operate(operator, a, b, in_place)
        if result is not NotImplemented or not discovers((a, b)):
            return result
    name = OPERATOR_NAMES[<int>operator]
    if operator == NEGATE:
        return dispatch(Tensor.neg, (a,), None)
    if operator == SUBTRACT or operator == DIVIDE:
        return offer_operator(name + "_" * in_place, "__rsub__" if operator == SUBTRACT else "__rtruediv__", a, b)
    return offer_operator(name + "_" * in_place, name, a, b)


cdef inline object multiply_matrices(object a, object b):
    if not is_overridden(a, b):
        result = upward.matmul(a, b)
        if result is not NotImplemented or not discovers((a, b)):
            return result
    return offer_operator("matmul", "__rmatmul__", a, b)


cdef object offer_operator(str name, str reflected, object a, object b):
    """Handlers see an operator as the method `name` of its left operand, if that is a tensor."""
    cdef Scalar scalar
    if not isinstance(a, Tensor):
        name, a, b = reflected, b, a
    if isinstance(b, (Tensor, ndarray)) or read_scalar(b, &scalar) or discovers((b,)):
        return offer(getattr(Tensor, name), (a, b), (a, b), {})
    return NotImplemented


cdef object default_handler(object cls, object function, object types, object args, object kwargs):
    for each in types:
        if not issubclass(cls, each):
            return NotImplemented
    result = call_natively(function, args, kwargs)
    if cls is Tensor or function in unwrapped_functions:
        return result
    return in_class(cls, result, references(<PyObject*>result) == 1)


cdef object in_class(object cls, object result, bint is_new):
    """The result with its tensors as instances of `cls`. One that nothing else refers to needs no view, and no node."""
    cdef Tensor tensor
    if isinstance(result, (tuple, list)) and any([isinstance(each, (Tensor, tuple, list)) for each in result]):
        # The container and the loop have a reference each.
        parts = [in_class(cls, each, is_new and references(<PyObject*>each) == 2) for each in result]
        return getattr(result, "_make", type(result))(parts)
    if not isinstance(result, Tensor) or isinstance(result, cls):
        return result
    if type(result) is not Tensor and result.layout is not TensorLayout.strided:
        return result
    tensor = <Tensor>result
    if not is_new:
        return tensor.as_subclass(cls)
    tensor = copy_fields(Tensor.__new__(cls), tensor)
    if tensor.node is not None and tensor.node.rule == NULL:
        tensor.node.constants = PyWeakref_NewRef(tensor, None)
    return tensor
