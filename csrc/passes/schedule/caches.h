#pragma once

#include <cstdint>

namespace pyad::passes {

/// The bytes of data cache that passes plan for.
struct Caches {
  int64_t own;     ///< the largest level that a core has to itself
  int64_t shared;  ///< what it can count on of the last level
};

/// Those of this processor, or common sizes where the system doesn't tell.
[[nodiscard]] Caches host_caches();

}  // namespace pyad::passes
