#include "maps.h"

PyMODINIT_FUNC PyInit_avx512_maps() { return create_maps("avx512_maps"); }
