#pragma once

#include "ir/statement.h"

namespace pyad::codegen {

/// The box of a kernel's domain in which no edge is near, and the simpler kernel that holds there.
struct Interior {
  /// For each axis, where the domain begins in a larger one of which it is a tile. Mostly zero.
  ir::Exprs origin;
  std::vector<ir::Bounds> box;  ///< for each axis, of its sum with the origin
  std::vector<ir::Store> stores;
  /// Conditions of the kernel, and of its guards, that hold all along each row that crosses the
  /// box.
  ir::Exprs row_facts;
};

/// `nest` has at least one axis. Only its last one is freed of wraps: the others wrap once a row.
[[nodiscard]] Interior find_interior(const ir::Assign& nest);

}  // namespace pyad::codegen
