#pragma once

#include <cstdint>

namespace pyad::codegen {

struct Target {
  int vector_bytes;
  bool has_fma;
  int64_t uncached_bytes;  ///< data of this size has left the caches before it is read back
};

}  // namespace pyad::codegen
