#include "python/bind.h"

void pn::bind_training(py::module_&) {}
