#pragma once

#include "codegen/kernel.h"

namespace pyad::codegen {

/// Whether `fill` does nothing but clear the target of a tiled product that comes `next`.
[[nodiscard]] bool is_needless_fill(const ir::Statement& fill, const ir::Statement& next);

/// The kernel of a tiled product, in the loops that `ProductPlan` describes.
///
/// If `overwrites`, it takes its target to be zero, whatever that holds.
[[nodiscard]] Kernel emit_product_kernel(const ir::Assign& assign, bool overwrites,
                                         ModuleText& module);

}  // namespace pyad::codegen
