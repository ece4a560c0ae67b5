#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Rewrites what only differentiation needed: drops the markers that steer derivatives, inlines
/// routines that have a body, and turns small constant powers into products and square roots, which
/// vectorise.
void lower_operations(ir::Function& function);

}  // namespace pyad::passes
