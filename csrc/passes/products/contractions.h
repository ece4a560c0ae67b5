#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Whether `assign` is a tiled product, or `isolate_contractions` would make some of it.
[[nodiscard]] bool has_contraction(const ir::Assign& assign);

/// Puts contractions in the form of tiled products: see `ir/contraction.h`.
///
/// A sum of several `product`s, as in a part of a complex product, becomes a statement for each.
/// A factor that is computed or gathered is stored first, and so evaluated once for each element.
/// Sums that are scattered are made in a temporary.
///
/// Expects: no hazards.
void isolate_contractions(ir::Function& function);

/// Moves the zeros that a tiled product adds to, out of any kernel, to just before the product.
/// Generated code then stores the sums, and never writes the zeros.
void sink_zero_fills(ir::Function& function);

}  // namespace pyad::passes
