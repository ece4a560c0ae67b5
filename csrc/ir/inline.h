#pragma once

#include "ir/statement.h"

namespace pyad::ir {

/// Appends one run of every entry of `function` on `inputs`, and returns new buffers with its
/// results. Statements that have no line of their own get `source`.
[[nodiscard]] std::vector<Buffer> inline_function(const Function& function,
                                                  const std::vector<Buffer>& inputs,
                                                  const SourceLine& source, Block& out);

/// Appends a routine's body or rule, which takes the inputs of `call` and then `more`.
[[nodiscard]] std::vector<Buffer> inline_at_call(Function function, const Call& call,
                                                 const std::vector<Buffer>& more,
                                                 const SourceLine& source, Block& out);

}  // namespace pyad::ir
