#pragma once

#include "ir/statement.h"

namespace pyad::ir {

/// Throws InternalError unless the statement itself is well formed.
void verify(const Statement& statement);

/// Checks every statement, and that counters and inputs are used only where they exist.
/// An error names `author`, the pass that made the function.
void verify(const Function& function, std::string_view author);

/// Checks that the function holds only what its Phase allows. This costs as much as a pass, so it
/// runs only on request.
void verify_phase(const Function& function, std::string_view author);

}  // namespace pyad::ir
