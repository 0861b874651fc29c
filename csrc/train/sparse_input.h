// A first Linear layer that reads a sparse matrix, at a cost that follows its entries and not its width.
#pragma once

#include "ops/step.h"

namespace pn {

// In compressed sparse row form.
struct SparseMatrix {
  Array offsets, columns, values;
  Index width;
};

// The step's input is a vector of the matrix's row numbers.
StepPtr sparse_linear_step(const SparseMatrix& matrix, const Tensor& weight, const Tensor& bias);

}  // namespace pn
