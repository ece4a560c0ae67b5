#pragma once

#include "ir/statement.h"

namespace pyad::codegen {

/// The box of a kernel's domain in which no edge is near, and the simpler kernel that holds there.
struct Interior {
  std::vector<ir::Bounds> box;  ///< for each axis
  std::vector<ir::Store> stores;
};

/// `nest` has at least one axis. Only its last one is freed of wraps: the others wrap once a row.
[[nodiscard]] Interior find_interior(const ir::Assign& nest);

}  // namespace pyad::codegen
