"""`op`, the one way to declare an operation."""

cimport cython
from cpython.exc cimport PyErr_ExceptionMatches, PyErr_Fetch, PyErr_Restore
from cpython.ref cimport Py_XDECREF, PyObject

from ...overrides cimport any_overrides, discovers, dispatch
from ...upcalls cimport AUTOCAST, OVERRIDES, WATCHING, upward
from .autocast cimport call_casting
from .forms cimport deliver, in_place_form, on_a_copy, operator_form

import sys
from inspect import Parameter, signature
from types import MethodType

from ...signatures import TensorLayout
from ...tensor import Tensor, install
from .autocast import RULES
from .complex_gate import ComplexGate
from .forms import SEEN_BY_NAME

cdef extern from "python_api.h":
    ctypedef PyObject* (*Vectorcall "vectorcallfunc")(PyObject*, PyObject* const*, size_t, PyObject*) noexcept
    PyObject* PyObject_Vectorcall(PyObject* callable, PyObject* const* args, size_t count, PyObject* names) noexcept
    Vectorcall PyVectorcall_Function(object callable)
    object PyVectorcall_Call(object callable, tuple args, dict kwargs)
    Py_ssize_t PyTuple_GET_SIZE(PyObject* items)
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    void dg_use_vectorcall(object instance, Vectorcall* slot)

cdef dict NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
# These are rare, so they are looked for only once a call has failed or is on the slow path anyway.
cdef dict NUMPY_OPERANDS = {"a": "input", "x": "input", "x1": "input", "x2": "other"}
# For each namespace, its operations by name. "Tensor" has the methods and properties.
NAMESPACES = {}
cdef set OPERATION_CODES = set()
# These families make and move elements, whatever their dtype.
cdef tuple TAKE_ANY_DTYPE = tuple([f"dyngraph._core.ops.{name}." for name in ("create", "exchange", "index", "shape")])


@cython.final
cdef class Op:
    """A declared operation. A call that needs nothing of it goes straight to its function."""

    cdef Vectorcall vectorcall
    cdef Vectorcall call_function  # the function's own entry point
    cdef int interceptions
    cdef dict keywords  # those that the function does not know, each with the name that it stands for
    cdef dict positions  # for each of those that is only a second name, the position of its parameter
    cdef tuple inherited  # keywords that default to attributes of `out`
    cdef bint is_property
    cdef readonly object function
    cdef readonly object autocast
    cdef dict __dict__
    cdef object __weakref__

    def __cinit__(self):
        self.vectorcall, self.call_function = call, PyObject_Vectorcall

    def __init__(self, *args, **kwargs):
        raise TypeError("operations are made by the decorator `op`")

    def __get__(self, instance, owner):
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)

    def __repr__(self):
        return f"<operation {self.__module__}.{self.__qualname__}>"

    def __reduce__(self):
        return self.__qualname__

    @property
    def __signature__(self):
        own = signature(self.__wrapped__)
        parameters = dict(own.parameters)
        for name, meaning in (self.keywords or {}).items():
            default = False if name == "keepdims" else None
            annotation = parameters[meaning].annotation if meaning in parameters else Parameter.empty
            parameters[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        return own.replace(parameters=sorted(parameters.values(), key=lambda each: each.kind))

    cdef inline bint renames_any(self, tuple names) noexcept:
        if self.keywords is None:
            return False
        for name in names:
            if name in self.keywords:
                return True
        return False

    cdef tuple own_names(self, tuple names, PyObject* const* args, Py_ssize_t given):
        """The function's names for the keywords of a call, if it needs nothing else from `compute`."""
        cdef list own = []
        for index in range(len(names)):
            name = names[index]
            meaning = self.keywords.get(name)
            if meaning is None:
                if name in NUMPY_OPERANDS:
                    return None
                meaning = name
            elif <object>args[given + index] is None or <Py_ssize_t>self.positions.get(name, -1) < given:
                return None
            if meaning in own:
                return None
            own.append(meaning)
        return tuple(own)

    cpdef object run(self, tuple args, dict kwargs):
        """The call, once no `__torch_function__` has taken it over."""
        if upward.interceptions & WATCHING:
            return upward.watch_operation(self, args, kwargs)
        return self.compute(args, kwargs)

    cpdef object compute(self, tuple args, dict kwargs):
        """The call itself, with its keywords, autocast and `out=`."""
        if self.function is None:
            raise TypeError("this operation was never declared")
        out = None
        if kwargs and self.has_numpy_operands(kwargs):
            kwargs = self.with_own_operands(kwargs)
        if self.keywords is not None and kwargs:
            kwargs = self.renamed(args, kwargs)
            out = kwargs.pop("out", None) if "out" in self.keywords else None
            if "layout" in self.keywords and (layout := kwargs.pop("layout", None)) not in (None, TensorLayout.strided):
                raise NotImplementedError(f"{self.__name__}: the layout must be strided, got {layout!r}")
        if out is not None:
            for name in self.inherited:
                if kwargs.get(name) is None:
                    kwargs[name] = getattr(out, name, None)
        if upward.interceptions & self.interceptions & AUTOCAST:
            result = call_casting(self.autocast, self.function, args, kwargs)
        else:
            result = self.function(*args, **kwargs)
        return result if out is None else deliver(self.__name__, result, out)

    cdef bint has_numpy_operands(self, object names) except -1:
        for name in names:
            if name in NUMPY_OPERANDS:
                parameters = signature(self.__wrapped__).parameters
                if name not in parameters and name not in (self.keywords or ()) and NUMPY_OPERANDS[name] in parameters:
                    return True
        return False

    cdef dict with_own_operands(self, dict given):
        cdef dict kwargs = {NUMPY_OPERANDS.get(name, name): value for name, value in given.items()}
        if len(kwargs) < len(given):
            raise TypeError(f"{self.__name__}: got several names for one operand among {', '.join(given)}")
        return kwargs

    cdef dict renamed(self, tuple args, dict given):
        cdef dict kwargs = {name: value for name, value in given.items() if name not in self.keywords}
        cdef tuple names = ()
        for name, value in given.items():
            meaning = self.keywords.get(name)
            if meaning is None or value is None or (name == "keepdims" and value is False):
                continue
            if name != meaning and args and not names:
                code = self.__wrapped__.__code__
                names = code.co_varnames[:min(len(args), code.co_argcount)]
            if meaning in kwargs or (name != meaning and meaning in names):
                earlier = kwargs[meaning] if meaning in kwargs else args[names.index(meaning)]
                raise TypeError(f"{self.__name__}: give either {meaning}={earlier} or {name}={value}")
            kwargs[meaning] = value
        return kwargs


# These pass errors as C does, since a `try` would cost every call something.
cdef PyObject* call(PyObject* operation, PyObject* const* args, size_t count, PyObject* names) noexcept:
    cdef int active = upward.interceptions & (<Op>operation).interceptions
    cdef PyObject* result
    if active & OVERRIDES:
        if any_overrides(args, PyVectorcall_NARGS(count) + (0 if names == NULL else PyTuple_GET_SIZE(names))):
            return call_unpacked(operation, args, count, names, True)
    if active & ~OVERRIDES:
        result = call_unpacked(operation, args, count, names, False)
    elif names != NULL and (<Op>operation).renames_any(<tuple>names):
        result = call_renamed(operation, args, count, names, False)
    else:
        result = (<Op>operation).call_function(<PyObject*>(<Op>operation).function, args, count, names)
        if result == NULL and names != NULL and clears_keyword_error(operation, names):
            result = call_unpacked(operation, args, count, names, False)
    if result == NULL and PyVectorcall_NARGS(count) and clears_binding_error(operation, args[0]):
        return call(operation, args + 1, PyVectorcall_NARGS(count) - 1, names)
    if result == NULL and (<Op>operation).interceptions & ~active & OVERRIDES and PyErr_ExceptionMatches(Exception):
        return call_after_error(operation, args, count, names)
    return result


cdef object unpack_call(PyObject* operation, PyObject* const* args, size_t count, PyObject* names, bint overridden):
    cdef Op op = <Op>operation
    cdef Py_ssize_t index, given = PyVectorcall_NARGS(count)
    cdef tuple positional = tuple([<object>args[index] for index in range(given)])
    cdef dict kwargs = {}
    if names != NULL:
        for index in range(len(<tuple>names)):
            kwargs[(<tuple>names)[index]] = <object>args[given + index]
    if not overridden:
        return op.run(positional, kwargs)
    # A property is looked up now, since giving it a setter makes another object.
    return dispatch(getattr(Tensor, op.__name__).__get__ if op.is_property else op, positional, kwargs)


cdef object rename_call(PyObject* operation, PyObject* const* args, size_t count, PyObject* names, bint overridden):
    cdef Op op = <Op>operation
    cdef tuple own = op.own_names(<tuple>names, args, PyVectorcall_NARGS(count))
    if own is None:
        return unpack_call(operation, args, count, names, overridden)
    return (<Checked>op.call_function)(<PyObject*>op.function, args, count, <PyObject*>own)


ctypedef object (*Checked)(PyObject*, PyObject* const*, size_t, PyObject*)
ctypedef PyObject* (*Unchecked)(PyObject*, PyObject* const*, size_t, PyObject*, bint) noexcept
cdef Unchecked call_unpacked = <Unchecked>unpack_call, call_renamed = <Unchecked>rename_call


cdef bint clears_keyword_error(PyObject* operation, PyObject* names) noexcept:
    cdef PyObject* error[3]
    PyErr_Fetch(&error[0], &error[1], &error[2])
    if not takes_numpy_operands(<Op>operation, <tuple>names):
        PyErr_Restore(error[0], error[1], error[2])
        return False
    for index in range(3):
        Py_XDECREF(error[index])
    return True


cdef bint clears_binding_error(PyObject* operation, PyObject* first) noexcept:
    """As an attribute of a class that is no tensor, `relu` is called with the instance, which PyTorch's is not."""
    cdef PyObject* error[3]
    if not PyErr_ExceptionMatches(Exception):
        return False
    PyErr_Fetch(&error[0], &error[1], &error[2])
    if not is_attribute(<Op>operation, type(<object>first)):
        PyErr_Restore(error[0], error[1], error[2])
        return False
    for index in range(3):
        Py_XDECREF(error[index])
    return True


cdef bint is_attribute(Op op, object kind) noexcept:
    if not op.interceptions & OVERRIDES:
        return False  # A function that is only `named` may be a true method.
    return not issubclass(kind, Tensor) and any([op is each for base in kind.__mro__ for each in vars(base).values()])


cdef bint takes_numpy_operands(Op op, tuple names) noexcept:
    return op.has_numpy_operands(names)


cdef PyObject* call_after_error(PyObject* operation, PyObject* const* args, size_t count, PyObject* names) noexcept:
    """An argument that the function has refused may be of a class that overrides it."""
    cdef PyObject* error[3]
    PyErr_Fetch(&error[0], &error[1], &error[2])
    if not meets_overrider(args, PyVectorcall_NARGS(count) + (0 if names == NULL else PyTuple_GET_SIZE(names))):
        PyErr_Restore(error[0], error[1], error[2])
        return NULL
    for index in range(3):
        Py_XDECREF(error[index])
    return call_unpacked(operation, args, count, names, True)


cdef bint meets_overrider(PyObject* const* args, Py_ssize_t count) noexcept:
    if not discovers([<object>args[index] for index in range(count)]):
        return False
    # A part of another operation lets the error go on, so that the handler sees the whole.
    frame = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("dyngraph."):
        if frame.f_code in OPERATION_CODES:
            return False
        frame = frame.f_back
    return True


cdef Op new_op(object function, object model, str name, list places, dict keywords):
    """`model` has the signature and the docstring."""
    cdef Op made = Op.__new__(Op)
    made.function, made.keywords, made.inherited = function, keywords or None, ()
    if keywords:
        code = model.__code__
        positional = code.co_varnames[:code.co_argcount]
        made.positions = {
            alias: positional.index(own) if own in positional else sys.maxsize
            for alias, own in keywords.items() if alias != own
        }
    if PyVectorcall_Function(function) != NULL:
        made.call_function = PyVectorcall_Function(function)
    made.interceptions = WATCHING | OVERRIDES
    made.__name__ = made.__qualname__ = name
    made.__doc__, made.__wrapped__ = model.__doc__, model
    # Pickles name the public place, which outlasts any change of files.
    if not places:
        made.__module__ = model.__module__
    elif places[0] == "Tensor":
        made.__module__, made.__qualname__ = "dyngraph", f"Tensor.{name}"
    else:
        made.__module__ = "dyngraph" if places[0] == "dyngraph" else f"dyngraph.{places[0]}"
    return made


class Attribute(property):
    """An operation that is read as a property. Handlers ask for its name, which a `property` has from Python 3.13."""

    @property
    def __name__(self):
        return self.fget.__name__


cdef int publish(object value, list names, list places) except -1:
    for name in names:
        for place in ["Tensor"] if name.startswith("__") else places:
            if NAMESPACES.setdefault(place, {}).setdefault(name, value) is not value:
                raise ValueError(f"op: {place}.{name} is declared twice")
            if place == "Tensor":
                install(name, value)
    return 0


def op(
    function=None, /, *, name=None, at="dyngraph Tensor", aliases="", operators="", in_place=False, out=False,
    keywords=None, autocast=None, attribute=False, complex=None,
):
    """Decorator: declare an operation. docs/architecture.md says what each option gives."""
    if function is None:
        options = dict(
            name=name, at=at, aliases=aliases, operators=operators, in_place=in_place, out=out, keywords=keywords,
            autocast=autocast, attribute=attribute, complex=complex,
        )
        return lambda function: op(function, **options)
    if autocast is not None and autocast not in RULES:
        raise ValueError(f"op: autocast must be one of {list(RULES)}, got {autocast!r}")
    name = name or function.__name__
    cdef list places = at.split(), names = [name, *aliases.split()]
    code = function.__code__
    parameters = code.co_varnames[:code.co_argcount + code.co_kwonlyargcount]
    renames = {alias: own for alias, own in NUMPY_KEYWORDS.items() if own in parameters and alias not in parameters}
    renames.update(keywords or ())
    # A factory takes `layout`. One that can make a sparse tensor has the parameter itself.
    if "device" in parameters and "requires_grad" in parameters and "layout" not in parameters and name != "tensor":
        renames["layout"] = "layout"

    gated = function
    if not (complex is True or (complex is None and function.__module__.startswith(TAKE_ANY_DTYPE))):
        gated = ComplexGate(name, function, complex or None)
    body = on_a_copy(name, gated) if in_place == "writes" else gated
    cdef Op made = new_op(body, function, name, places, renames | {"out": "out"} if out else renames)
    cdef Op operator, changing
    if out == "like":
        made.inherited = "dtype", "device"
    if autocast is not None:
        made.autocast = autocast
        made.interceptions |= AUTOCAST
    made.is_property = attribute
    publish(Attribute(made) if attribute else made, names, places)
    OPERATION_CODES.add(code)
    for special in operators.split():
        form = operator_form(special, made)
        operator = new_op(form, form, special, ["Tensor"], None)
        if special in SEEN_BY_NAME:
            operator.interceptions &= ~OVERRIDES
        publish(operator, [special], places)
    if in_place:
        changing = new_op(in_place_form(in_place, name, gated), function, name + "_", ["Tensor"], renames)
        changing.__doc__ = f"`{name}`, in place."
        if in_place == "layout":
            changing.__doc__ += " Views and saved copies of the tensor keep their shapes."
        publish(changing, [each + "_" for each in names if not each.startswith("__")], ["Tensor"])
    return made


def named(function, /):
    """Decorator: have the profiler and anomaly detection see a function as one operation, and change nothing else."""
    cdef Op made = new_op(function, function, function.__name__, [], None)
    made.interceptions, made.__qualname__ = WATCHING, function.__qualname__
    return made


def watch_operations(watcher):
    """Have every operation and layer called through `watcher(op or layer, args, kwargs)`. None ends that."""
    upward.watch_operation = watcher
    upward.interceptions = upward.interceptions & ~WATCHING | (0 if watcher is None else WATCHING)


cdef Op probe = Op.__new__(Op)
dg_use_vectorcall(probe, &probe.vectorcall)
