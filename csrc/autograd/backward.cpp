#include "autograd/backward.h"

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "array/copy.h"
#include "array/map.h"
#include "autograd/tape.h"

namespace pn {

// Runs nodes from the latest to the earliest. When a node's turn comes, all that read it have run, so the pass needs no
// count of dependencies and leaves no state on the nodes.
class BackwardPass {
 public:
  explicit BackwardPass(BackwardOptions options) : options_(options) {}

  // From now on only these receive gradients, and only nodes that lead to them run.
  void aim_at(std::span<const Tensor> roots, std::span<const Tensor> targets) {
    aim_.emplace();
    std::uint64_t earliest = UINT64_MAX;
    for (const Tensor& target : targets) {
      if (!target.requires_grad())
        fail<RuntimeError>("grad: an input of shape ", target.shape(), " does not require grad");
      aim_->gradients[key_of(edge_to(target))];
      earliest = std::min(earliest, target.node() ? target.node()->sequence_ : 0);
    }
    std::vector<const Node*> reached;
    std::unordered_set<const Node*> seen;
    const auto reach = [&](const Node* node) {
      if (node && node->sequence_ >= earliest && seen.insert(node).second) reached.push_back(node);
    };
    for (const Tensor& root : roots) reach(root.node());
    for (std::size_t next = 0; next < reached.size(); ++next) {
      for (const Node::Edge& edge : reached[next]->edges_) reach(edge.node.get());
    }
    std::ranges::sort(reached, {}, &Node::sequence_);
    for (const Node* node : reached) {
      if (std::ranges::any_of(node->edges_, [&](const Node::Edge& edge) { return wants(edge); }))
        aim_->on_the_way.insert(node);
    }
  }

  Tensor gradient_of(const Tensor& target) const {
    const Tensor& gradient = aim_->gradients.at(key_of(edge_to(target)));
    // A gradient may be a view of another, or of the caller's seed.
    const bool is_own = !gradient || gradient.node() || (is_exclusive(gradient) && gradient.array().is_dense());
    return is_own ? gradient : Tensor(copy_of(gradient.array()));
  }

  void run(std::span<const Tensor> roots, std::span<const Tensor> seeds) {
    if (seeds.size() != roots.size()) fail("backward: got ", seeds.size(), " gradients for ", roots.size(), " outputs");
    Scoped graph(mode.records_gradients, options_.create_graph);
    Scoped unheard(mode.recorder, nullptr);
    for (std::size_t i = 0; i < roots.size(); ++i) send(edge_to(roots[i]), checked_seed(roots[i], seeds[i]));
    SmallVector<Tensor, 2> gradients;
    while (!pending_.empty()) {
      const Ref<Node> node = pending_.front().node;
      gradients.resize(node->output_count_);
      for (; !pending_.empty() && pending_.front().node.get() == node.get(); pending_.pop_back()) {
        std::ranges::pop_heap(pending_, {}, &Pending::priority);
        add_to(gradients[pending_.back().output], std::move(pending_.back().gradient));
      }
      visit(node, gradients);
      gradients.clear();
    }
  }

  bool wants(const Node::Edge& edge) const {
    if (!aim_) return edge.node || edge.leaf;
    return aim_->on_the_way.contains(edge.node.get()) || aim_->gradients.contains(key_of(edge));
  }

  void send(const Node::Edge& edge, Tensor gradient) {
    if (!gradient || !wants(edge)) return;
    if (edge.node) {
      pending_.push_back({{edge.node->sequence_, --arrivals_}, edge.node, edge.output, std::move(gradient)});
      std::ranges::push_heap(pending_, {}, &Pending::priority);
    } else if (aim_) {
      add_to(aim_->gradients[key_of(edge)], std::move(gradient));
    } else {
      accumulate(edge.leaf, std::move(gradient));
    }
  }

  static Tensor take_spare(const Tensor& leaf) {
    std::lock_guard guard(leaf.state_->grad_lock);
    return std::move(leaf.state_->spare_grad);
  }

 private:
  struct Pending {
    std::pair<std::uint64_t, Index> priority;  // the latest node first, and its gradients in the order of arrival
    Ref<Node> node;
    int output;
    Tensor gradient;
  };
  // A user's Function may start another pass inside its own.
  struct Visit {
    const Node* node;
    const Visit* outer;
  };
  static inline thread_local constinit const Visit* innermost_ = nullptr;
  using Key = std::pair<const void*, int>;
  struct KeyHash {
    std::size_t operator()(Key key) const { return std::hash<const void*>()(key.first) + key.second; }
  };
  struct Aim {
    std::unordered_map<Key, Tensor, KeyHash> gradients;
    std::unordered_set<const Node*> on_the_way;
  };

  static Node::Edge edge_to(const Tensor& tensor) {
    return {tensor.state_->node, tensor.state_->output, tensor.node() ? Tensor() : tensor};
  }
  static Key key_of(const Node::Edge& edge) {
    return {edge.node ? edge.node.get() : edge.leaf.identity(), edge.output};
  }
  static bool is_exclusive(const Tensor& tensor) { return tensor.state_.is_unique() && tensor.array().is_exclusive(); }

  static Tensor checked_seed(const Tensor& root, const Tensor& seed) {
    if (!root.requires_grad()) {
      fail<RuntimeError>(
          "backward: the tensor does not require grad: it was made under no_grad(), or from no tensor that does");
    }
    if (!seed) {
      if (root.size() != 1)
        fail<RuntimeError>("backward: a tensor of shape ", root.shape(), " needs a gradient, or a sum() first");
      return Tensor(Array::scalar(1, root.dtype()).expanded(root.shape()));
    }
    if (!(seed.shape() == root.shape()))
      fail("backward: the gradient has shape ", seed.shape(), " but the tensor ", root.shape());
    if (seed.dtype() == root.dtype()) return seed;
    if (!seed.is_loose())
      fail<TypeError>("backward: the gradient is ", seed.dtype(), " but the tensor is ", root.dtype());
    return Tensor(converted(seed.array(), root.dtype()));
  }

  static void add_to(Tensor& total, Tensor term) {
    static const Pointwise& plus = pointwise("add").value;
    if (!total) {
      total = std::move(term);
      return;
    }
    const auto is_free = [](const Tensor& tensor) { return is_exclusive(tensor) && tensor.array().is_dense(); };
    if (!mode.records_gradients && (is_free(total) || is_free(term))) {
      if (!is_free(total)) std::swap(total, term);
      return map_into(total.array(), plus, {total.array(), term.array()});
    }
    total = record({"add", kAnyOrder}, map(plus, {total.array(), term.array()}), {total, term}, [](Backward& pass) {
      pass.give(0, pass.gradient());
      pass.give(1, pass.gradient());
    });
  }

  // A leaf's gradient has the leaf's layout, so that the optimizer can sweep the two side by side.
  static void accumulate(const Tensor& leaf, Tensor gradient) {
    static const Pointwise& plus = pointwise("add").value;
    if (!(gradient.shape() == leaf.shape()) || gradient.dtype() != leaf.dtype()) {
      fail<RuntimeError>("backward: a leaf that was ", gradient.dtype(), " ", gradient.shape(),
                         " in the forward pass is now ", leaf.dtype(), " ", leaf.shape());
    }
    std::lock_guard guard(leaf.state_->sum_lock);
    Tensor total = leaf.grad();
    if (mode.records_gradients && gradient.requires_grad()) {
      add_to(total, std::move(gradient));
    } else if (!total) {
      const bool fits =
          is_exclusive(gradient) && !gradient.requires_grad() && gradient.array().has_layout_of(leaf.array());
      total = fits ? std::move(gradient) : Tensor(Array::empty_like(leaf.array()));
      if (!fits) copy_into(total.array(), gradient.array());
      total.state_->is_loose = false;
    } else if (total.array().is_dense() && total.array().storage().owner == Storage::Owner::pool &&
               !total.requires_grad()) {
      map_into(total.array(), plus, {total.array(), gradient.array()});
      return total.mark_changed();
    } else {
      add_to(total, std::move(gradient));
    }
    leaf.set_grad(std::move(total));
  }

  void visit(const Ref<Node>& node, std::span<const Tensor> gradients) {
    if (aim_) {
      for (int output = 0; output < node->output_count_; ++output) {
        const auto target = aim_->gradients.find({node.get(), output});
        if (target != aim_->gradients.end()) target->second = gradients[output];
      }
      if (!aim_->on_the_way.contains(node.get())) return;
    }
    for (const Visit* outer = innermost_; outer; outer = outer->outer) {
      if (outer->node == node.get()) fail<RuntimeError>("backward: the gradient of '", node->name_, "' needs itself");
    }
    const Visit own{node.get(), innermost_};
    const Scoped visiting(innermost_, &own);
    const std::lock_guard guard(node->turn_);
    node->check_is_intact();
    if (options_.create_graph && !(node->flags_ & kAnyOrder)) {
      fail<RuntimeError>("create_graph=True: '", node->name_, "' has first derivatives only");
    }
    Backward pass(*this, *node, node, gradients.data());
    node->differentiate(pass);
    if (!options_.retain_graph) node->release();
  }

  BackwardOptions options_;
  SmallVector<Pending, 8> pending_;
  Index arrivals_ = 0;
  std::optional<Aim> aim_;
};

Tensor Backward::output(int index) const {
  Tensor tensor(output_array(index));
  tensor.state_->node = owner_;
  tensor.state_->output = index;
  tensor.state_->requires_grad = true;
  return tensor;
}

bool Backward::wants(int index) const { return pass_.wants(node_.edges_[index]); }

Tensor Backward::buffer_for(int index) const {
  const Node::Edge& edge = node_.edges_[index];
  const Array& pattern = (edge.kept ? edge.kept : edge.leaf).array();
  Tensor spare = edge.leaf ? BackwardPass::take_spare(edge.leaf) : Tensor();
  const bool fits = spare && spare.array().has_layout_of(pattern) && spare.array().is_dense() && !spare.requires_grad();
  return fits ? spare : Tensor(Array::empty_like(pattern));
}

void Backward::give(int index, Tensor gradient) const { pass_.send(node_.edges_[index], std::move(gradient)); }

void backward(std::span<const Tensor> roots, std::span<const Tensor> seeds, BackwardOptions options) {
  BackwardPass(options).run(roots, seeds);
}

std::vector<Tensor> gradients(std::span<const Tensor> roots, std::span<const Tensor> seeds,
                              std::span<const Tensor> targets, BackwardOptions options) {
  BackwardPass pass(options);
  pass.aim_at(roots, targets);
  pass.run(roots, seeds);
  std::vector<Tensor> results;
  for (const Tensor& target : targets) results.push_back(pass.gradient_of(target));
  return results;
}

}  // namespace pn
