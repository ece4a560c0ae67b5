#pragma once

#include "ir/statement.h"
#include "passes/direct_results.h"

namespace pyad::passes {

inline constexpr int64_t kCacheLine = 64;

struct Placement {
  size_t number;        ///< in the table of pointers, which starts with the inputs in their order
  int64_t offset = -1;  ///< in the arena; inputs, tables and growing tapes are elsewhere
  /// Buffers of different classes never share memory, at any time.
  size_t alias_class = 0;
  bool moves = false;                ///< its pointer changes as the program runs
  bool is_private_register = false;  ///< a scalar that no other entry, and no caller, sees
  bool is_direct = false;  ///< a call may point it at a result's destination, and not at `offset`

  /// Whether code may find the buffer by its offset, and not in the table.
  [[nodiscard]] bool is_fixed() const { return offset >= 0 && !is_direct; }
};

struct MemoryPlan {
  std::vector<ir::Buffer> buffers;  ///< by number
  ir::BufferMap<Placement> placements;
  int64_t arena_bytes = 0;
  std::vector<int64_t> fences;  ///< the offsets of blocks that no run may touch
  DirectResults direct_results;
};

/// A multiple of the size of a page, on any system.
inline constexpr int64_t kFenceBytes = 1 << 16;

/// For checking generated code: the side on which each array touches a fence.
enum class Fences { None, Before, After };

/// Lays out one arena, in which buffers share a slot when their lifetimes don't overlap.
/// With fences, none shares. Results of at least `direct_bytes` may be written outside it.
[[nodiscard]] MemoryPlan plan_memory(const ir::Function& function, Fences fences,
                                     int64_t direct_bytes);

}  // namespace pyad::passes
