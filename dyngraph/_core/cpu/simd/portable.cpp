#include "module.h"

PyMODINIT_FUNC PyInit_portable() { return create_module("portable", install); }
