#pragma once

#include "ops/indexing.h"
#include "python/bind.h"

namespace pn {

// Reads the key of x[key], for an x of this shape.
Subscripts load_subscripts(py::handle key, const Shape& shape);

}  // namespace pn
