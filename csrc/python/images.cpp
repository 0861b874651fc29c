#include "python/bind.h"

void pn::bind_images(py::module_&) {}
