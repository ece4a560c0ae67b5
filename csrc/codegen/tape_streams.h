#pragma once

#include "codegen/target.h"
#include "ir/statement.h"

namespace pyad::codegen {

/// How a kernel reaches the long tapes and large matrices, which are in main memory. The
/// processor's own prefetching follows too few streams, and stops at each page.
struct TapeStreams {
  /// The leading access to each cached tape or reduced row, and how many elements on to prefetch.
  std::vector<std::pair<ir::Expr, int64_t>> prefetched;
  /// Tapes that will have left the cache before they are read. Their stores are whole aligned
  /// vectors, and go past it: that saves fetching the lines, and spares what else is there.
  ir::BufferSet uncached;
};

/// `starts_on_vectors` says that each part of the nest begins at a multiple of `width`.
[[nodiscard]] TapeStreams find_tape_streams(const ir::Assign& nest, int width,
                                            bool starts_on_vectors, const Target& target);

}  // namespace pyad::codegen
