#pragma once

#include <optional>

#include "codegen/writer.h"

namespace pyad::codegen {

/// `count` lanes, where `source` of each is its position in `a` and `b` laid end to end. A negative
/// position leaves its lane undefined.
[[nodiscard]] Value pick_lanes(Writer& writer, const Value& a, const Value& b, int count,
                               const std::function<int(int)>& source);

/// The columns of a square, given its rows. Their number is a power of two.
[[nodiscard]] std::vector<Value> transposed(Writer& writer, std::vector<Value> rows);

/// The vectors of an array, by number. Each is emitted when it is first asked for, and is missing
/// if none of its elements matters.
using Vectors = std::function<std::optional<Value>(int)>;

/// From `width` records of `fields` elements, one after another, to a vector for each field.
/// `width` is a power of two.
[[nodiscard]] Vectors deinterleave(Writer& writer, Vectors records, int fields, int width);

/// The inverse of `deinterleave`.
[[nodiscard]] Vectors interleave(Writer& writer, Vectors by_field, int fields, int width);

}  // namespace pyad::codegen
