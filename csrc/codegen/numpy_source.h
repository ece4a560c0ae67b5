#pragma once

#include "ir/statement.h"

namespace pyad::codegen {

/// Python that needs only NumPy, for the output of the adjoint transform with `seed_count` seeds.
///
/// It defines `sweep(*inputs)`, which returns the tuple of results and a function `reverse(*seeds)`
/// that returns the tuple of cotangents. A failed check raises ValueError.
///
/// Expects: lowered operations.
/// Throws `autodiff::NoDerivative` for a call of a routine, which has no source.
[[nodiscard]] std::string numpy_source(const ir::Function& function, size_t seed_count,
                                       size_t cotangent_count);

}  // namespace pyad::codegen
