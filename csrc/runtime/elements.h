#pragma once

#include <cstdint>
#include <span>

#include "ir/dtype.h"

namespace pyad::runtime {

/// Elements in C order, each `step` elements after the last.
struct Elements {
  const void* data;
  ir::DType dtype;
  std::span<const int64_t> shape;
  int64_t step = 1;
};

/// Writes them to an array of the caller's, or adds them to it unless `zero_first`. That may be
/// unaligned, and is dense if it has no `byte_strides`.
void copy_out(const Elements& from, void* to, const intptr_t* byte_strides, bool zero_first);

/// Writes the float at each of the int32 or int64 `positions` in `values` to a vector at `to`.
void gather(const void* values, ir::DType dtype, const Elements& positions, void* to,
            intptr_t byte_stride);

}  // namespace pyad::runtime
