// The few things that Cython cannot say about an extension type.
#pragma once
#include <Python.h>

// Cython would make an instance dictionary with every object. With this, Python makes it on first use.
static traverseproc dg_plain_traverse;

static inline int dg_traverse_with_dict(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(*(PyObject**)((char*)self + Py_TYPE(self)->tp_dictoffset));
    return dg_plain_traverse(self, visit, arg);
}

static inline int dg_use_lazy_dict(PyObject* instance, PyObject** slot) {
    static PyGetSetDef access = {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr};
    PyTypeObject* type = Py_TYPE(instance);
    type->tp_dictoffset = (char*)slot - (char*)instance;
    dg_plain_traverse = type->tp_traverse;
    type->tp_traverse = dg_traverse_with_dict;
    PyObject* descriptor = PyDescr_NewGetSet(type, &access);
    int status = descriptor ? PyDict_SetItemString(type->tp_dict, "__dict__", descriptor) : -1;
    Py_XDECREF(descriptor);
    PyType_Modified(type);
    return status;
}

// Unlike a write to the type's dictionary, this also fills the slots of special methods.
static inline int dg_set_type_attribute(PyObject* type, PyObject* name, PyObject* value) {
    ((PyTypeObject*)type)->tp_flags &= ~Py_TPFLAGS_IMMUTABLETYPE;
    // Cython's shortcut for calling the type would skip an `__init__` that is installed here.
    ((PyTypeObject*)type)->tp_vectorcall = nullptr;
    // A `__new__` that is installed here serves subclasses only: every operation makes a tensor.
    newfunc plain_new = ((PyTypeObject*)type)->tp_new;
    int status = PyObject_SetAttr(type, name, value);
    ((PyTypeObject*)type)->tp_new = plain_new;
    ((PyTypeObject*)type)->tp_flags |= Py_TPFLAGS_IMMUTABLETYPE;
    return status;
}

// Instances are called through the function in `slot`, and as methods without a bound object in between.
static inline void dg_use_vectorcall(PyObject* instance, vectorcallfunc* slot) {
    PyTypeObject* type = Py_TYPE(instance);
    type->tp_vectorcall_offset = (char*)slot - (char*)instance;
    type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR;
    PyType_Modified(type);
}

// Cython sets the pending exception aside around each `__dealloc__`. Looking first is quicker, and there seldom is one.
#undef __Pyx_PyErr_FetchException
#undef __Pyx_PyErr_RestoreException
#define __Pyx_PyErr_FetchException(type, value, trace) \
    (PyErr_Occurred() ? PyErr_Fetch(type, value, trace) : void(*(type) = *(value) = *(trace) = nullptr))
#define __Pyx_PyErr_RestoreException(type, value, trace) ((type) ? PyErr_Restore(type, value, trace) : void())
