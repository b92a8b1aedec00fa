#include "arithmetic.h"

PyMODINIT_FUNC PyInit_portable_arithmetic() { return create_module("portable_arithmetic", (InstallLoops)install); }
