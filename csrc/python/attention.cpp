#include "python/bind.h"

void pn::bind_attention(py::module_&) {}
