#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Has each sum into a decisive buffer add its terms as its `SumOrder` says, and frees the others.
///
/// Nine equal numbers compare with their mean one way or the other, by the order of the additions.
/// Other sums are faster in whatever order suits the vector lanes.
///
/// Expects: the statements of a recording, before any pass has changed their domains.
void order_sums(ir::Function& function);

/// The same, with every buffer taken to be decisive.
void order_all_sums(ir::Function& function);

/// Frees every sum.
void drop_sum_orders(ir::Function& function);

/// Whether `order_sums` has anything to do.
[[nodiscard]] bool has_sum_orders(const ir::Function& function);

}  // namespace pyad::passes
