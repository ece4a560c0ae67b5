#pragma once

#include "ir/liveness.h"

namespace pyad::passes {

/// The buffers whose contents may differ between the members of a batch, given some that do.
///
/// One does if it is computed from one that does, or if some members skip a block that writes it
/// and go on to read what it held. So a loop's counter never varies, nor does the scratch work of
/// an arm: the members that are there agree on it.
[[nodiscard]] ir::BufferSet find_varying(std::span<const ir::Block> blocks,
                                         const ir::SkippedWrites& skipped,
                                         std::vector<ir::Buffer> sources);

}  // namespace pyad::passes
