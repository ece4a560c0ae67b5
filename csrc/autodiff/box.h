#pragma once

#include <functional>

#include "ir/linear.h"
#include "ir/statement.h"

namespace pyad::autodiff {

/// A box around the elements that a load reaches: the unit in which overwritten data is saved.
struct Box {
  /// The indices `origin + offsets.low` to `origin + offsets.high` of one dimension.
  struct Side {
    ir::Linear origin;
    ir::Bounds offsets;
  };
  std::vector<Side> sides;

  [[nodiscard]] ir::Shape shape() const;
  [[nodiscard]] int64_t size() const { return ir::element_count(shape()); }

  /// The box around both, if they have one origin and overlap enough for it to be the smaller.
  [[nodiscard]] std::optional<Box> merged(const Box& other) const;
};

/// The box of `load` over `domain`, and over all values of the registers that aren't `fixed`.
[[nodiscard]] Box box_of(const ir::Expr& load, const ir::Domain& domain,
                         const std::function<bool(const ir::Buffer&)>& fixed);

[[nodiscard]] Box whole_box(const ir::Buffer& buffer);

}  // namespace pyad::autodiff
