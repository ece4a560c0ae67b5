#pragma once

#include "ir/statement.h"

namespace pyad::ir {

/// The same hazard-free Assign with its short last axes spelt out as further stores, if vectors
/// across its rows then beat a vector for each row: `over [n, 3] y[i, j] = w[i] * x[i, j]` becomes
/// three stores over `[n]`. What it reads from tables along those axes becomes constants.
[[nodiscard]] std::optional<Assign> unroll_short_rows(const Assign& assign);

}  // namespace pyad::ir
