#include "module.h"

PyMODINIT_FUNC PyInit_avx2() { return create_module("avx2", install); }
