#pragma once

#include <stdexcept>
#include <unordered_set>

#include "ir/statement.h"

namespace pyad::autodiff {

/// Data with a derivative reaches something that has no rule for it.
class NoDerivative : public std::runtime_error {
 public:
  NoDerivative(const std::string& what, ir::SourceLine source)
      : std::runtime_error(what), source(std::move(source)) {}

  ir::SourceLine source;
};

enum class Direction { Forward, Reverse };

/// The buffers that both depend on an input in `wrt` and reach a result in `of`, differentiably.
class Activity {
 public:
  /// Throws NoDerivative rather than let a derivative vanish into a call with no rule.
  Activity(const ir::Function& function, const std::vector<size_t>& wrt,
           const std::vector<size_t>& of, Direction direction);

  [[nodiscard]] bool operator()(const ir::Buffer& buffer) const { return active_.contains(buffer); }

  /// A flag for each of the call's float inputs.
  [[nodiscard]] std::vector<bool> of_inputs(const ir::Call& call) const;

 private:
  std::unordered_set<ir::Buffer, ir::BufferHash> active_;
};

/// The nodes of `value` through which a derivative can pass, each after its operands.
[[nodiscard]] ir::Exprs differentiable_nodes(const ir::Expr& value);

}  // namespace pyad::autodiff
