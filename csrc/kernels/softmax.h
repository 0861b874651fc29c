// Softmax and its relatives, over the rows of a contiguous matrix.
#pragma once

#include "base/index.h"
#include "kernels/launch.h"

namespace pn {

template <class T>
struct Softmax {
  Index rows, columns;
  bool is_log;
  const T* x;
  T* y;
};

template <class T>
struct SoftmaxGradient {
  Index rows, columns;
  bool is_log;
  const T *y, *dy;
  T* dx;
};

// losses[row] = weights[row] * -log softmax(logits[row])[labels[row]], and the gradient of their sum.
// A row with a negative label is ignored: both are 0.
template <class T>
struct CrossEntropy {
  Index rows, columns;
  const T* logits;
  const Index* labels;
  const T* weights;
  T* losses;
  T* gradient;  // may be null
};

}  // namespace pn
