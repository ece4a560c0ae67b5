#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// A statement that may be where a NaN or an infinity begins.
struct FiniteCheckSite {
  ir::SourceLine source;
  size_t entry;
  ir::Buffer target;
  std::vector<ir::SourceLine> loops;  ///< around it, as the user wrote them, outermost first
};

/// Adds a result that says where the first NaN or infinity that reaches one of `results` began.
///
/// Each float gets a shadow that names the origin of its value, if that is not finite. A NaN that
/// `where` discards, or an infinity that starts a search for a minimum, is thus never blamed.
///
/// The result is int64: the number of the site, or -1 if all is finite; the flat index in its
/// target; whether the value was read from an input; and the trip of each loop, outermost first.
[[nodiscard]] std::vector<FiniteCheckSite> check_finite(ir::Function& function,
                                                        const std::vector<size_t>& results);

}  // namespace pyad::passes
