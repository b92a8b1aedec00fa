#include "matrix/module.h"

PyMODINIT_FUNC PyInit_avx512_matrix() { return create_module("avx512_matrix", (InstallLoops)install); }
