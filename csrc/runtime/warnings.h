#pragma once

#include <optional>

#include "ir/statement.h"

namespace pyad::runtime {

struct Warning {
  std::string text;
  ir::SourceLine source;
  bool operator==(const Warning&) const = default;
};

/// The warnings that sweeps have drawn.
///
/// One matters only if the data that it is about reaches a result. To find that out, the caller
/// runs again with `perturbed` set, and the program then changes that data a little.
class Warnings {
 public:
  std::vector<Warning> drawn;
  bool has_drawn = false;  ///< for a caller that must look without allocating
  std::optional<Warning> perturbed;

  /// Called as a forward sweep begins.
  void restart();

  /// What a routine with a warning does. Returns whether its data is to be perturbed.
  bool visit(const Warning& warning, bool holds);

 private:
  int64_t visits_ = 0;
};

}  // namespace pyad::runtime
