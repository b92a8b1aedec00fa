#include "arithmetic.h"

PyMODINIT_FUNC PyInit_avx512_arithmetic() { return create_module("avx512_arithmetic", (InstallLoops)install); }
