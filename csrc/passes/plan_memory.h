#pragma once

#include "ir/statement.h"

namespace pyad::passes {

inline constexpr int64_t kCacheLine = 64;

struct Placement {
  size_t number;        ///< in the table of pointers, which starts with the inputs in their order
  int64_t offset = -1;  ///< in the arena; inputs, tables and growing tapes are elsewhere
  /// Buffers of different classes never share memory, at any time.
  size_t alias_class = 0;
  bool moves = false;                ///< its pointer changes as the program runs
  bool is_private_register = false;  ///< a scalar that no other entry, and no caller, sees
};

struct MemoryPlan {
  std::vector<ir::Buffer> buffers;  ///< by number
  ir::BufferMap<Placement> placements;
  int64_t arena_bytes = 0;
  std::vector<int64_t> fences;  ///< the offsets of blocks that no run may touch
};

/// A multiple of the size of a page, on any system.
inline constexpr int64_t kFenceBytes = 1 << 16;

/// For checking generated code: the side on which each array touches a fence.
enum class Fences { None, Before, After };

/// Lays out one arena, in which buffers share a slot when their lifetimes don't overlap.
/// With fences, none shares.
[[nodiscard]] MemoryPlan plan_memory(const ir::Function& function, Fences fences);

}  // namespace pyad::passes
