#include "module.h"

PyMODINIT_FUNC PyInit_avx512() { return create_module("avx512", install); }
