#pragma once

#include "ir/statement.h"

namespace pyad::ir {

/// Readable text that is the same on every run. Axes print as i, j, k, ...; a guarded load has a
/// `?`; and a subexpression that a statement uses twice is named once, as `$n`.
[[nodiscard]] std::string print(const Function& function);
[[nodiscard]] std::string print(const Statement& statement);
[[nodiscard]] std::string print(const Expr& e);

}  // namespace pyad::ir
