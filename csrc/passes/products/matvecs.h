#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Keeps matrix-vector products from BLAS, by making their `product`s ordinary multiplications.
///
/// Such a product takes as long as its matrix takes to read. A kernel reads it as fast, and also
/// fuses: with the expression of the matrix, and with whatever else sweeps it. A product into one
/// of the `decisive_buffers` is left, so that it rounds as NumPy's does.
void lower_matvecs(ir::Function& function);

}  // namespace pyad::passes
