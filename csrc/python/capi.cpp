#include "python/bind.h"

void pn::bind_capi(py::module_&) {}
