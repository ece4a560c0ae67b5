#pragma once

// Running one block for many members at once. Each statement that varies gets a last axis, along
// the members, and so does its buffer. All else is shared, and stays as it was.
//
// Where members part ways, all go through the block under a *mask* of those that belong there. The
// others, which are *inactive*, compute rubbish: it never gives an index, fails a check or reaches
// a routine, and a select keeps it from replacing a value that they still need. Selects and strong
// zeros also keep it out of derivatives, so the result is as differentiable as the original.

#include "ir/liveness.h"

namespace pyad::passes {

struct Batch {
  ir::Buffer index;  ///< stands for the member's number. Its bounds give their count
  /// For each buffer that varies, the one with all members' contents. That has another dimension,
  /// unless the block already gives each member elements of its own.
  ir::BufferMap<ir::Buffer> wide;
};

/// Something that has to run member by member.
struct SerialStep {
  std::string what;
  ir::SourceLine source;
};

/// `buffer` with a last dimension of `count` members.
[[nodiscard]] ir::Buffer widened(const ir::Buffer& buffer, int64_t count);

/// The statements that run `block` for all members. Adds to `serial`.
///
/// A call runs member by member if its data varies, and otherwise once, even if it is an effect.
[[nodiscard]] ir::Block widen(const ir::Block& block, const Batch& members,
                              const ir::SkippedWrites& skipped, std::vector<SerialStep>& serial);

}  // namespace pyad::passes
