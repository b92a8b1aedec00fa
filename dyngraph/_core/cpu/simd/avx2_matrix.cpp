#include "matrix/module.h"

PyMODINIT_FUNC PyInit_avx2_matrix() { return create_module("avx2_matrix", (InstallLoops)install); }
