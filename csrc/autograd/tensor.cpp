#include "autograd/tensor.h"

#include <mutex>

#include "array/copy.h"
#include "autograd/tape.h"

namespace pn {

Tensor::State::State(Array&& values) : array(std::move(values)) { ++array.storage().tensors; }
Tensor::State::~State() { --array.storage().tensors; }
// A gradient may have one of its own, so a long chain is unwound in a loop and not on the stack.
void Tensor::State::destroy(State* state) {
  Tensor next = std::move(state->grad);
  delete state;
  while (next && next.state_.is_unique()) next = Tensor(std::move(next.state_->grad));
}

Tensor::Tensor(Array array) : state_(new State(std::move(array))) {}

Tensor Tensor::loose(Array array) {
  Tensor tensor(std::move(array));
  tensor.state_->is_loose = true;
  return tensor;
}

void Tensor::set_requires_grad(bool required) const {
  if (node() && !required) {
    fail<RuntimeError>("requires_grad can only be turned off on a leaf; for a result of '", node()->name(),
                       "' use detach()");
  }
  state_->requires_grad = required;
  if (required) state_->is_loose = false;
}

Tensor Tensor::detached() const {
  Tensor result = is_loose() ? loose(array()) : Tensor(array());
  if (mode.recorder) mode.recorder->on_op({"detach"}, {*this}, {&result, 1});
  return result;
}

Tensor Tensor::grad() const {
  std::lock_guard guard(state_->grad_lock);
  return state_->grad;
}

void Tensor::set_grad(Tensor gradient) const {
  if (gradient && (!(gradient.shape() == shape()) || gradient.dtype() != dtype())) {
    fail("grad: the tensor is ", dtype(), " ", shape(), " but the gradient is ", gradient.dtype(), " ",
         gradient.shape());
  }
  std::lock_guard guard(state_->grad_lock);
  std::swap(state_->grad, gradient);  // the old one is freed outside the lock
}

void Tensor::clear_grad() const {
  Tensor old;
  std::lock_guard guard(state_->grad_lock);
  std::swap(state_->grad, old);
  if (old && !old.node() && old.state_.is_unique() && old.array().is_exclusive()) std::swap(state_->spare_grad, old);
}

void Tensor::replace_array(Array array) const {
  if (node()) fail<RuntimeError>("only a leaf's data can be replaced, not that of a result of '", node()->name(), "'");
  const Tensor old_grad = grad();
  array.storage().version = std::max(array.storage().version.load(), version()) + 1;
  ++array.storage().tensors;
  --state_->array.storage().tensors;
  state_->array = std::move(array);
  state_->is_loose = false;
  state_->spare_grad = {};
  set_grad(old_grad && old_grad.shape() == shape() ? Tensor(laid_out_like(old_grad.array(), state_->array)) : Tensor());
}

}  // namespace pn
