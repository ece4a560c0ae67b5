#pragma once

#include "ir/statement.h"

namespace pyad::passes {

/// Turns each large `y[rows[k]] += values[k] * x[columns[k]]` into a call that runs by rows, where
/// `rows` and `columns` are tables and either is sorted. `x` and `y` may have a second axis.
///
/// The transforms see only the plain statement, whose adjoint and tangent have that same form.
/// The cotangent of `values` is summed by rows too, with no gather of the sorted side.
///
/// Expects: no hazards.
void select_sparse_products(ir::Function& function);

}  // namespace pyad::passes
