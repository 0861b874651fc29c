#pragma once

#include "kernels/gemm/gemm.h"

namespace pn {

// rows[i] = table[ids[i]]
template <class T>
struct Embedding {
  Index count, width;
  const Index* ids;
  Matrix<const T> table;
  T* rows;
};

// table[id] = the sum, in order, of the rows that have that id; zeros for the id `skipped`.
template <class T>
struct EmbeddingGradient {
  Index count, table_rows, width, skipped;
  const Index* ids;
  const T* rows;
  T* table;
};

}  // namespace pn
