#include "maps.h"

PyMODINIT_FUNC PyInit_avx2_maps() { return create_maps("avx2_maps"); }
