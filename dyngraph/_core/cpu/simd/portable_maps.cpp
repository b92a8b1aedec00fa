#include "maps.h"

PyMODINIT_FUNC PyInit_portable_maps() { return create_maps("portable_maps"); }
