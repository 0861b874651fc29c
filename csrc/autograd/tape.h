// How an op puts itself on the tape. It computes its result on arrays, and ends with
//
//   return record({"exp", kKeepsOutput | kAnyOrder}, result, {x}, [](Backward& pass) {
//     pass.give(0, pass.gradient() * pass.output());
//   });
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "autograd/mode.h"
#include "autograd/tensor.h"
#include "base/small_vector.h"
#include "base/spin_lock.h"

namespace pn {

enum OpFlags : unsigned {
  kKeepsOutput = 1,  // the gradient reads pass.output()
  kKeepsState = 2,   // the gradient's closure holds arrays, to be freed once it has run
  kAnyOrder = 4,     // when pass.creates_graph(), the gradient is made of other ops
  kMovesValues = 8,  // the output holds the first input's values, or some of them
};

struct Attribute {
  const char* name;
  std::variant<Index, double, const char*, const Shape*, const Array*> value;
};

struct Op {
  const char* name;
  unsigned flags = 0;
  std::initializer_list<Attribute> attributes = {};  // for a Recorder
};

// An op's input, which may be "none". Wrap it in keep() if the gradient reads it.
struct Input {
  Input(const Tensor& value, bool kept = false) : tensor(&value), is_kept(kept) {}
  const Tensor* tensor;
  bool is_kept;
};
inline Input keep(const Tensor& tensor, bool is_needed = true) { return {tensor, is_needed}; }

struct Inputs : std::span<const Input> {
  Inputs(const std::vector<Input>& list) : span(list) {}
  Inputs(const Input* first, std::size_t count) : span(first, count) {}
  Inputs(std::initializer_list<Input> list) : span(list.begin(), list.size()) {}
};

// Hears of each op that its thread runs, while mode.recorder points to it.
class Recorder {
 public:
  virtual void on_op(const Op& op, Inputs inputs, std::span<const Tensor> outputs) = 0;

 protected:
  ~Recorder() = default;
};

class Backward;

// One op on the tape.
class Node : public Counted {
 public:
  virtual ~Node() = default;
  static void destroy(Node* node);
  const char* name() const { return name_; }
  // The node that computed this one's values, past those that only moved them. Null if they are a leaf's.
  const Node* origin() const {
    const Node* node = this;
    while (node && node->flags_ & kMovesValues) node = node->edges_[0].node.get();
    return node;
  }

  template <class Gradient>
  static void record(const Op& op, std::span<Tensor> outputs, Inputs inputs, Gradient&& gradient);

 private:
  friend class Backward;
  friend class BackwardPass;

  struct Edge {
    Ref<Node> node;  // that made the input
    int output = 0;
    Tensor leaf;  // or the input itself, if it is a leaf that takes a gradient
    Tensor kept;
    std::uint64_t kept_version = 0;
  };
  struct KeptOutput {
    Array array;
    std::uint64_t version;
  };
  template <class Gradient>
  class With;

  virtual void differentiate(Backward& pass) = 0;
  virtual void drop_closure() = 0;
  static bool announce(const Op& op, std::span<Tensor> outputs, Inputs inputs);
  static void connect(Node* adopted, const Op& op, std::span<Tensor> outputs, Inputs inputs);
  void check_is_intact() const;
  void release();

  const char* name_;
  unsigned flags_;
  int output_count_;
  bool is_released_ = false;
  SpinLock turn_;           // threads may differentiate one graph at once
  std::uint64_t sequence_;  // a node comes after all that it reads
  SmallVector<Edge, 3> edges_;
  SmallVector<KeptOutput, 1> outputs_;
};

class BackwardPass;

// What an op's gradient sees of the backward pass. Inputs are numbered as they were given to record().
class Backward {
 public:
  // Of an output, in any layout. With several outputs, "none" for those that were not used.
  const Tensor& gradient(int output = 0) const { return gradients_[output]; }
  const Tensor& input(int index) const { return node_.edges_[index].kept; }
  Tensor output(int index = 0) const;
  const Array& output_array(int index = 0) const { return node_.outputs_[index].array; }

  int input_count() const { return static_cast<int>(node_.edges_.size()); }
  bool wants(int index) const;
  bool creates_graph() const { return mode.records_gradients; }
  // Memory for the gradient of a kept input or a leaf, in its layout. For a leaf it is the same from step to step,
  // and so stays in the same core's cache.
  Tensor buffer_for(int index) const;
  // The gradient must have the input's shape and dtype. One that is not wanted is dropped.
  void give(int index, Tensor gradient) const;
  void give(int index, Array gradient) const { give(index, Tensor(std::move(gradient))); }

 private:
  friend class BackwardPass;
  Backward(BackwardPass& pass, Node& node, const Ref<Node>& owner, const Tensor* gradients)
      : pass_(pass), node_(node), owner_(owner), gradients_(gradients) {}

  BackwardPass& pass_;
  Node& node_;
  const Ref<Node>& owner_;
  const Tensor* gradients_;
};

// Whether an op on these inputs will be differentiated.
inline bool needs_gradient(Inputs inputs) {
  return std::ranges::any_of(inputs, [](Input input) { return input.tensor->requires_grad(); }) &&
         mode.records_gradients;
}

template <class Gradient>
class Node::With final : public Node {
 public:
  explicit With(Gradient gradient) : gradient_(std::move(gradient)) {}

 private:
  void differentiate(Backward& pass) override { (*gradient_)(pass); }
  void drop_closure() override { gradient_.reset(); }

  std::optional<Gradient> gradient_;
};

template <class Gradient>
void Node::record(const Op& op, std::span<Tensor> outputs, Inputs inputs, Gradient&& gradient) {
  if (!announce(op, outputs, inputs)) return;
  connect(new With<std::decay_t<Gradient>>(std::forward<Gradient>(gradient)), op, outputs, inputs);
}

// `gradient` is a function of (Backward&). It must not capture a Tensor: keep() those, so that changes are noticed.
// An op with several outputs makes their Tensors and calls Node::record.
template <class Gradient>
Tensor record(const Op& op, Array result, Inputs inputs, Gradient&& gradient) {
  Tensor output(std::move(result));
  Node::record(op, {&output, 1}, inputs, std::forward<Gradient>(gradient));
  return output;
}

}  // namespace pn
