#include "python/bind.h"

void pn::bind_recorder(py::module_&) {}
