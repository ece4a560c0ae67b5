#pragma once

#include <cstdint>

namespace pyad::codegen {

struct Target {
  int vector_bytes;
  bool has_fma;
  int64_t uncached_bytes;  ///< data of this size has left the caches before it is read back
  /// Whether growing one tape may move the others, as in the work array of an exported library.
  bool tapes_move_together = false;
};

}  // namespace pyad::codegen
