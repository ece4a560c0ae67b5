#pragma once

// How the kernel of a tiled product runs. Its loops are, from the outside in:
//
//   each matrix of the batch
//     each block of rows, whose part of `a` stays in the second-level cache
//       each block of summed axes
//         each *panel* of columns, whose part of `b` stays in the first-level cache
//           each *tile* of rows, whose sums stay in registers
//             each point of the summed block

#include <array>

#include "codegen/writer.h"
#include "ir/contraction.h"

namespace pyad::codegen {

struct ProductPlan {
  enum Operand { A, B, C, Packed };  ///< the last is the copy of a panel

  /// Axes of the domain that are run as one.
  struct Axis {
    int64_t bound;
    ir::Expr length;                 ///< a constant, if it is `bound`
    std::array<int64_t, 4> strides;  ///< by operand
    int64_t block = 1;               ///< how many points are taken at a time

    [[nodiscard]] bool is_static() const { return length == ir::integer(bound); }
    /// Whether every block has a multiple of `n` points.
    [[nodiscard]] bool is_multiple_of(int64_t n) const {
      return is_static() && bound % n == 0 && block % n == 0;
    }
  };

  std::array<ir::Expr, 3> operands;
  std::vector<Axis> outer;         ///< the batch, and all columns but `columns`
  std::vector<Axis> rows, summed;  ///< tiles are cut from the last of `rows`
  Axis columns;                    ///< runs along the lanes; a block of it is a panel
  int tile_rows, tile_vectors, lanes;
  /// The room for the copy of a panel, in elements. If 0, tiles read `b` where it is.
  int64_t packed_size = 0;
  bool transposes = false;  ///< whether that copy is made by transposing squares in registers
  /// For an operand that the processor's own prefetching would not follow, how many elements ahead
  /// of each row to ask for.
  std::array<std::optional<int64_t>, 3> prefetches;
};

/// It prefers a shape of tile that the program has `used`, and adds its own to those.
///
/// The order in which terms are added depends on the lengths alone, and not on the strides, so a
/// product that is computed again from a copy has the same bits.
[[nodiscard]] ProductPlan plan_product(const ir::Contraction& product, const ir::Domain& domain,
                                       const Target& target, TileShapes& used);

}  // namespace pyad::codegen
