#include "python/bind.h"

void pn::bind_recurrent(py::module_&) {}
