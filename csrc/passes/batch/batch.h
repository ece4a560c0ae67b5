#pragma once

#include "passes/batch/widen.h"

namespace pyad::passes {

/// Makes a function run `count` members at once, and returns what must still run one by one.
///
/// The `inputs` and `results` at these positions get a last dimension, along the members, and are
/// dense. So does any other result that varies. What doesn't vary is computed and stored once: with
/// only tangents or seeds batched, that is the primal, the control flow and the tape.
///
/// Expects: one entry or two, not yet scheduled, and at least one member.
std::vector<SerialStep> batch(ir::Function& function, int64_t count,
                              const std::vector<size_t>& inputs,
                              const std::vector<size_t>& results);

}  // namespace pyad::passes
