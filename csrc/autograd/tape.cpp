#include "autograd/tape.h"

#include "array/copy.h"

namespace pn {
namespace {

std::atomic<std::uint64_t> node_count{0};

struct Destruction {
  int depth = 0;
  std::vector<Node*>* postponed = nullptr;
};
thread_local constinit Destruction destruction;

// Weights are trusted under a NumPy view, or looking at them would slow every step.
bool may_change_unseen(const Tensor& tensor) {
  const Storage& storage = tensor.array().storage();
  return storage.is_exposed() && !(storage.owner == Storage::Owner::pool && tensor.requires_grad());
}

// Another library's memory can change unseen, so the tape keeps a copy.
Tensor snapshot_of(const Tensor& tensor) {
  return record({"clone", kAnyOrder}, copy_of(tensor.array()), {tensor},
                [](Backward& pass) { pass.give(0, pass.gradient()); });
}

}  // namespace

// A node frees those before it, so a long chain is unwound in a loop and not on the stack.
void Node::destroy(Node* node) {
  constexpr int kDeepest = 64;
  Destruction& own = destruction;
  if (own.depth == kDeepest) return own.postponed->push_back(node);
  Scoped deeper(own.depth, own.depth + 1);
  if (own.depth > 1) return delete node;
  std::vector<Node*> postponed;
  own.postponed = &postponed;
  for (delete node; !postponed.empty(); delete node) {
    node = postponed.back();
    postponed.pop_back();
  }
}

bool Node::announce(const Op& op, std::span<Tensor> outputs, Inputs inputs) {
  bool is_loose = !inputs.empty(), requires_grad = false;
  for (Input input : inputs) {
    if (!*input.tensor) continue;
    is_loose = is_loose && input.tensor->is_loose();
    requires_grad = requires_grad || input.tensor->requires_grad();
  }
  for (Tensor& output : outputs) output.state_->is_loose = is_loose;
  const Mode& own = mode;
  if (own.recorder) own.recorder->on_op(op, inputs, outputs);
  return requires_grad && own.records_gradients;
}

void Node::connect(Node* adopted, const Op& op, std::span<Tensor> outputs, Inputs inputs) {
  const Ref<Node> node(adopted);
  node->name_ = op.name;
  node->flags_ = op.flags;
  node->output_count_ = static_cast<int>(outputs.size());
  node->sequence_ = node_count.fetch_add(1, std::memory_order_relaxed);
  node->edges_.resize(inputs.size());
  Edge* edge = node->edges_.data();
  for (const auto [tensor, is_kept] : inputs) {
    if (*tensor) {
      const Tensor::State& state = *tensor->state_;
      edge->node = state.node;
      edge->output = state.output;
      if (state.requires_grad && !state.node) edge->leaf = *tensor;
      if (is_kept) {
        edge->kept = may_change_unseen(*tensor) ? snapshot_of(*tensor) : *tensor;
        edge->kept_version = edge->kept.version();
      }
    }
    ++edge;
  }
  for (int index = 0; Tensor& output : outputs) {
    output.state_->node = node;
    output.state_->output = index++;
    output.state_->requires_grad = true;
    if (op.flags & kKeepsOutput) node->outputs_.push_back({output.array(), output.version()});
  }
}

void Node::check_is_intact() const {
  if (is_released_) {
    fail<RuntimeError>("backward: what '", name_, "' saved was freed by an earlier backward pass; ",
                       "pass retain_graph=True to that one, or compute the result again");
  }
  const auto check = [&](const Array& array, std::uint64_t version) {
    if (array.storage().version == version) return;
    fail<RuntimeError>("backward: '", name_, "' needs a tensor of shape ", array.shape(),
                       " that has been changed in place since the forward pass");
  };
  for (const Edge& edge : edges_) {
    if (edge.kept) check(edge.kept.array(), edge.kept_version);
  }
  for (const KeptOutput& output : outputs_) check(output.array, output.version);
}

// A node that saved nothing can run again, as in PyTorch.
void Node::release() {
  const auto is_kept = [](const Edge& edge) { return bool(edge.kept); };
  if (!(flags_ & (kKeepsOutput | kKeepsState)) && std::ranges::none_of(edges_, is_kept)) return;
  is_released_ = true;
  for (Edge& edge : edges_) edge.kept = {};
  outputs_.clear();
  drop_closure();
}

}  // namespace pn
