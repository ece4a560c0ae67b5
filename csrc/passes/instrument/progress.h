#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Has each outermost loop call `report` about a hundred times as it runs, with one float64: the
/// share of the whole call that is done. Each entry, and each of its loops, counts equally.
void report_progress(ir::Function& function, const std::shared_ptr<const ir::Routine>& report);

}  // namespace pyad::passes
