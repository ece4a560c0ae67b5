#pragma once

#include "codegen/lanes.h"

namespace pyad::codegen {

/// A stencil's neighbours along a row, taken by shuffles from the foremost one and from what that
/// was a vector ago. Where a vector is as long as a cache line, each of them would straddle two.
class SlidingLoads {
 public:
  /// `roots` are what a loop over whole vectors evaluates, and `stores` are what it writes.
  SlidingLoads(const ir::Exprs& roots, const std::vector<ir::Store>& stores, size_t axis,
               int width);

  /// Comes before the loop, with `lanes` at its first vector.
  void open(Writer& writer, Lanes& lanes);

  /// Gives the loads their values at the present vector.
  void advance(Writer& writer, Lanes& lanes) const;

 private:
  struct Window {
    std::map<int64_t, ir::Expr> loads;  ///< by offset
    std::string previous;               ///< a stack slot
  };

  int width_;
  std::vector<Window> windows_;
};

}  // namespace pyad::codegen
