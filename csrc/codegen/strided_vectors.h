#pragma once

#include <optional>

#include "codegen/writer.h"

namespace pyad::codegen {

/// A vector of floats that lie `stride` apart in memory. With a mask, only its lanes are touched,
/// and the others read as zero.
struct StridedVector {
  std::string pointer;
  int64_t stride;
  ir::DType dtype;
  int lanes;
  std::optional<Value> mask;

  [[nodiscard]] Value load(Writer& writer) const;
  void store(Writer& writer, const Value& value) const;
};

}  // namespace pyad::codegen
