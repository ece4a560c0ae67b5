#pragma once

#include "autodiff/checkpoints.h"

namespace pyad::autodiff {

/// Reverse mode. Adds saves to the forward entry, and a reverse entry that reads them.
///
/// Appends a dense input for the seed of each result in `seeded`, and a result for the cotangent
/// of each input in `wrt`. The reverse entry writes nothing that the forward one does, so it may
/// run again with other seeds.
///
/// Expects: Phase::Normalised, and so no kernels. Leaves Phase::Recorded.
[[nodiscard]] ir::Function adjoint(ir::Function function, const std::vector<size_t>& wrt,
                                   const std::vector<size_t>& seeded,
                                   const Checkpointing& checkpointing = {});

}  // namespace pyad::autodiff
