// An extension module of loops for one instruction set. It is imported only on a CPU that has that set.
#pragma once
#include <Python.h>

#include "table.h"

namespace {

PyObject* create_module(const char* name, InstallLoops install) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, name, nullptr, -1};
    PyObject* module = PyModule_Create(&definition);
    PyObject* capsule = module ? PyCapsule_New((void*)install, "install", nullptr) : nullptr;
    if (!capsule || PyModule_AddObjectRef(module, "install", capsule) < 0) Py_CLEAR(module);
    Py_XDECREF(capsule);
    return module;
}

}  // namespace
