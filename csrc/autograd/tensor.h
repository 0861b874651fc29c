#pragma once

#include "array/array.h"
#include "base/spin_lock.h"

namespace pn {

class Node;

// An array and its place on the tape. Copying one copies the handle. A default one stands for "none".
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(Array array);
  // For a value that came as a NumPy array or a number: it takes the dtype of the tensors that it meets.
  static Tensor loose(Array array);
  static Tensor number(double value) { return loose(Array::scalar(value, DType::float64)); }

  explicit operator bool() const { return bool(state_); }
  bool is(const Tensor& other) const { return identity() == other.identity(); }
  const void* identity() const { return state_.get(); }

  const Array& array() const;
  const Shape& shape() const { return array().shape(); }
  int rank() const { return array().rank(); }
  Index size() const { return array().size(); }
  DType dtype() const { return array().dtype(); }
  template <class T>
  T* data() const {
    return array().data<T>();
  }
  bool is_loose() const;

  // False for "none" too.
  bool requires_grad() const;
  void set_requires_grad(bool required) const;
  // Null for a leaf.
  Node* node() const;
  Tensor detached() const;

  Tensor grad() const;
  void set_grad(Tensor gradient) const;
  // Sets it to none, and keeps its memory for the next backward pass.
  void clear_grad() const;

  // Gives a leaf other values, of any shape and dtype, behind every handle to it.
  void replace_array(Array array) const;
  // Call after each write in place: a backward pass that needs the old values is then refused.
  void mark_changed() const { array().storage().version.fetch_add(1, std::memory_order_relaxed); }
  std::uint64_t version() const { return array().storage().version.load(std::memory_order_relaxed); }

 private:
  friend class Node;
  friend class Backward;
  friend class BackwardPass;
  struct State;

  Ref<State> state_;
};

struct Tensor::State : Counted {
  explicit State(Array&& values);
  ~State();
  static void destroy(State* state);

  bool requires_grad = false, is_loose = false;
  SpinLock grad_lock;  // another thread may read the gradient while one trains
  SpinLock sum_lock;   // several threads may add to it
  int output = 0;      // which of the node's
  Array array;
  Ref<Node> node;
  Tensor grad, spare_grad;
};

inline const Array& Tensor::array() const { return state_->array; }
inline bool Tensor::is_loose() const { return state_->is_loose; }
inline bool Tensor::requires_grad() const { return state_ && state_->requires_grad; }
inline Node* Tensor::node() const { return state_->node.get(); }

}  // namespace pn
