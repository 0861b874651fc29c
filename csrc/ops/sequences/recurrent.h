// RNN, GRU and LSTM. Each layer of a stack, with all its steps and both its directions, is one node on the tape.
#pragma once

#include <vector>

#include "autograd/tensor.h"
#include "kernels/recurrent/recurrent.h"

namespace pn {

struct RecurrentStack {
  Cell cell;
  // For each layer and direction: weight_ih, weight_hh, bias_ih and bias_hh. The biases may be "none", and the matrices
  // are fastest as transposes of contiguous ones.
  std::vector<Tensor> weights;
  bool is_bidirectional, is_batch_first;
  double dropout;  // between layers. That of a module that is not training is 0
};

struct RecurrentResult {
  Tensor output, h, c;  // only an LSTM has c
};

// The first states and the lengths may be "none". An input of two dimensions is one sequence.
RecurrentResult recurrent(const RecurrentStack& stack, const Tensor& x, const Tensor& h, const Tensor& c,
                          const Tensor& lengths);

// One step of one layer. The input is (batch, features) and the states (batch, hidden), or all lack the batch.
RecurrentResult recurrent_step(Cell cell, std::vector<Tensor> weights, const Tensor& x, const Tensor& h,
                               const Tensor& c);

}  // namespace pn
