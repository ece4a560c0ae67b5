#pragma once

#include "codegen/writer.h"

namespace pyad::codegen {

/// A vector of floats that lie `stride` apart in memory. Only the lanes of the mask are touched,
/// and the others read as zero.
struct StridedVector {
  std::string pointer;
  int64_t stride;
  ir::DType dtype;
  int lanes;
  Value mask;

  [[nodiscard]] Value load(Writer& writer) const;
  void store(Writer& writer, const Value& value) const;
};

}  // namespace pyad::codegen
