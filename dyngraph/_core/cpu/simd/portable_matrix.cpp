#include "matrix/module.h"

PyMODINIT_FUNC PyInit_portable_matrix() { return create_module("portable_matrix", (InstallLoops)install); }
