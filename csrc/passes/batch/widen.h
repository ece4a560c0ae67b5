#pragma once

// Running one block for many members at once. Each statement that varies gets an axis along
// the members, and so does its buffer. All else is shared, and stays as it was.
//
// Where members part ways, all go through the block under a *mask* of those that belong there. The
// others, which are *inactive*, compute rubbish: it never gives an index, fails a check or reaches
// a routine, and a select keeps it from replacing a value that they still need. Selects and strong
// zeros also keep it out of derivatives, so the result is as differentiable as the original.

#include "ir/liveness.h"

namespace pyad::passes {

/// Where the members go among the axes of statements and buffers. Last, they fill a vector's lanes.
enum class MemberAxis : uint8_t { First, Last };

struct Batch {
  ir::Buffer index;  ///< stands for the member's number
  ir::Extent count;
  MemberAxis place = MemberAxis::Last;
  /// Null if no branch or trip count varies.
  const ir::SkippedWrites* skipped = nullptr;
  /// For each buffer that varies, the one with all members' contents: `widened`, or itself if the
  /// block already keeps the members apart in it.
  ir::BufferMap<ir::Buffer> wide;

  /// A buffer like this one, with a dimension for the members.
  [[nodiscard]] ir::Buffer widened(const ir::Buffer& buffer) const;
};

/// Something that has to run member by member.
struct SerialStep {
  std::string what;
  ir::SourceLine source;
};

/// The statements that run `block` for all members. Adds to `serial`, if it is given.
///
/// A call runs member by member if its data varies, and otherwise once, even if it is an effect.
[[nodiscard]] ir::Block widen(const ir::Block& block, const Batch& members,
                              std::vector<SerialStep>* serial = nullptr);

}  // namespace pyad::passes
