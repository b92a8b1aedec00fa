#include "arithmetic.h"

PyMODINIT_FUNC PyInit_avx2_arithmetic() { return create_module("avx2_arithmetic", (InstallLoops)install); }
