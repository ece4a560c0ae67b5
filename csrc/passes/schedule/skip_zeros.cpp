#include "passes/schedule/skip_zeros.h"

#include <cmath>

#include "ir/access.h"
#include "ir/walk.h"
#include "passes/normalise/extrema.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// The points of `domain` that differ along `axes`.
double points_along(const Domain& domain, uint64_t axes) {
  double points = 1;
  for (size_t k = 0; k < domain.size(); ++k) {
    if (axes >> k & 1) points *= static_cast<double>(domain[k].bound);
  }
  return points;
}

/// Estimates of the share of each cotangent that is not zero, as a walk reaches each statement.
class Densities {
 public:
  /// Of each node of a statement's values.
  [[nodiscard]] ExprMap<double> of_nodes(const Assign& assign) const {
    ExprMap<double> found;
    for (const Expr& node : post_order(values_of(assign.stores), false))
      found[node] = std::min(of_node(node, assign.domain, found), 1.0);
    return found;
  }

  void note(const Assign& assign, const ExprMap<double>& nodes) {
    for (const Store& store : assign.stores) {
      const Buffer& buffer = store.buffer();
      if (defines(store, assign.domain)) buffers_[buffer] = 0;
      if (const auto known = buffers_.find(buffer); known != buffers_.end()) {
        known->second += nodes.at(store.value) * static_cast<double>(point_count(assign.domain)) /
                         static_cast<double>(std::max<int64_t>(buffer->size(), 1));
      }
    }
  }

  void forget_writes_of(const Statement& statement) {
    for_each_nested_write(statement, [&](const Buffer& buffer) { buffers_.erase(buffer); });
  }

 private:
  [[nodiscard]] double of_node(const Expr& node, const Domain& domain,
                               const ExprMap<double>& found) const {
    auto operand = [&](size_t k) { return found.at(node[k]); };
    if (is_tie_test(node)) return 1 / points_along(domain, node->axes & ~node[0][1]->axes);
    switch (node->op) {
      case Op::Constant:
        return !is_constant(node, 0);
      case Op::Load:
        return buffers_.contains(node->buffer) ? buffers_.at(node->buffer) : 1;
      case Op::Negative:
      case Op::Cast:
        return operand(0);
      case Op::Multiply:
      case Op::Mul0:
        return std::min(operand(0), operand(1));
      case Op::Add:
      case Op::Subtract:
        return operand(0) + operand(1);
      case Op::Select:
        return std::min(operand(0), operand(1)) + operand(2);
      default:
        return 1;
    }
  }

  BufferMap<double> buffers_;
};

/// Whether all of `values` are zero wherever `factor` is, whatever else they read.
bool vanish_with(const Exprs& values, const Expr& factor) {
  ExprMap<bool> is_zero;
  auto vanishes = [&](const Expr& node) {
    auto operand = [&](size_t k) { return is_zero.at(node[k]); };
    auto is_finite = [&](size_t k) {
      return std::isfinite(constant_value<double>(node[k]).value_or(NAN));
    };
    switch (node->op) {
      case Op::Negative:
      case Op::Cast:
        return operand(0);
      case Op::Mul0:
        return operand(0) || operand(1);
      case Op::Multiply:
        return (operand(0) && is_finite(1)) || (operand(1) && is_finite(0));
      case Op::Add:
      case Op::Subtract:
        return operand(0) && operand(1);
      case Op::Select:
        return operand(1) && operand(2);
      default:
        return is_constant(node, 0);
    }
  };
  for (const Expr& node : post_order(values, false))
    is_zero[node] = node == factor || vanishes(node);
  return std::ranges::all_of(values, [&](const Expr& value) { return is_zero.at(value); });
}

/// Whether the kernel only adds to cotangents, so that its points may run one at a time.
bool only_sums_cotangents(const Assign& kernel) {
  BufferSet read;
  for (const Store& store : kernel.stores) {
    for (const Node* load : store.value->loads) read.insert(load->buffer);
  }
  return std::ranges::all_of(kernel.stores, [&](const Store& store) {
    // A kernel keeps a sum along its last axis in double precision.
    const bool keeps_digits =
        store.value->dtype == DType::F64 || store.target->axes >> (kernel.domain.size() - 1);
    return store.mode == Mode::Add && store.buffer()->relaxed && !store.target->guarded &&
           keeps_digits && !read.contains(store.buffer());
  });
}

/// The factor of all the kernel's terms that it pays to test, or null.
Expr factor_to_test(const Assign& kernel, const ExprMap<double>& densities, int threads) {
  constexpr double kSparse = 1.0 / 8, kLanes = 8, kLoopCost = 2, kMispredictionCost = 30;
  constexpr int kMostTries = 4;
  const Exprs values = values_of(kernel.stores);
  const auto work = static_cast<double>(cost(values) + 2 * std::ssize(values));
  int tries = 0;
  for (const Expr& node : post_order(values, false)) {
    const double density = densities.at(node);
    if (!node->relaxed || !is_float(node->dtype) || !node->axes || node->has_edges) continue;
    if (density > kSparse) continue;
    if (++tries > kMostTries) break;
    // The costs for each value of the factor. The tests are scalar code, on one thread.
    const double inner = points_along(kernel.domain, ~node->axes);
    const double visit = kMispredictionCost + work * std::ceil(inner / kLanes);
    const double testing = kLoopCost + static_cast<double>(cost({node})) + density * visit;
    if (testing < work * inner / kLanes / threads && vanish_with(values, node)) return node;
  }
  return {};
}

/// Loops over the axes of `factor`, around the rest of the kernel.
Statement where_not_zero(const Assign& kernel, const Expr& factor, const SourceLine& source) {
  std::vector<Loop> loops;
  Assign rest{.fused_lines = kernel.fused_lines};
  Exprs axes;
  for (const Extent& extent : kernel.domain) {
    if (factor->axes >> axes.size() & 1) {
      loops.push_back({.index = loop_index(extent.bound), .count = length_of(extent)});
      axes.push_back(load(loops.back().index));
    } else {
      axes.push_back(axis(rest.domain.size()));
      rest.domain.push_back(extent);
    }
  }
  Block visit;
  for (const auto& [target, mode, value] : kernel.stores) {
    rest.stores.push_back({substitute_axes(target, axes), mode, substitute_axes(value, axes)});
    // A scalar statement has one store.
    if (rest.domain.empty()) visit.push_back({Assign{{}, std::exchange(rest.stores, {})}, source});
  }
  if (!rest.domain.empty()) visit.push_back({std::move(rest), source});
  const Expr is_live = ~equal(substitute_axes(factor, axes), zero(factor->dtype));
  Statement nest{If{is_live, std::move(visit), {}}, source};
  for (; !loops.empty(); loops.pop_back()) {
    loops.back().body.push_back(std::move(nest));
    nest = {std::move(loops.back()), source};
  }
  return nest;
}

void skip_zeros_in(Block& block, Densities& densities, int threads) {
  for (Statement& statement : block) {
    const auto* kernel = statement.as<Assign>();
    auto is_cotangent = [](const Store& store) { return store.buffer()->relaxed; };
    if (!kernel || kernel->domain.empty() || std::ranges::none_of(kernel->stores, is_cotangent)) {
      densities.forget_writes_of(statement);
      for_each_block(statement, [&](Block& inner) { skip_zeros_in(inner, densities, threads); });
      if (is_compound(statement)) densities.forget_writes_of(statement);
      continue;
    }
    const ExprMap<double> nodes = densities.of_nodes(*kernel);
    densities.note(*kernel, nodes);
    if (!only_sums_cotangents(*kernel)) continue;
    if (const Expr factor = factor_to_test(*kernel, nodes, threads))
      statement = where_not_zero(*kernel, factor, statement.source);
  }
}

}  // namespace

void skip_zero_cotangents(Function& function, int threads) {
  Densities densities;
  for (Block& entry : function.entries) skip_zeros_in(entry, densities, std::max(threads, 1));
}

}  // namespace pyad::passes
