#include "autodiff/box.h"

#include "ir/access.h"

namespace pyad::autodiff {

using namespace ir;

Shape Box::shape() const {
  Shape shape;
  for (const Side& side : sides) shape.push_back(side.offsets.length());
  return shape;
}

std::optional<Box> Box::merged(const Box& other) const {
  if (sides.size() != other.sides.size()) return std::nullopt;
  Box both = *this;
  for (size_t d = 0; d < sides.size(); ++d) {
    if (sides[d].origin != other.sides[d].origin) return std::nullopt;
    both.sides[d].offsets = hull(sides[d].offsets, other.sides[d].offsets);
  }
  return both.size() < size() + other.size() ? std::optional(std::move(both)) : std::nullopt;
}

Box box_of(const Expr& load, const Domain& domain,
           const std::function<bool(const Buffer&)>& fixed) {
  auto is_fixed = [&](const Expr& atom) {
    return atom->axes == 0 && std::ranges::all_of(atom->loads, [&](const Node* read) {
             return read->buffer->rank() == 0 && fixed(read->buffer);
           });
  };
  Box box;
  for (size_t d = 0; d < load->operands.size(); ++d) {
    const Linear index(load[d]);
    const int64_t length = indexed_length(load, d);
    Box::Side side{index.only(is_fixed)};
    side.offsets = bounds_in((index - side.origin).expr(), domain);
    if (!side.offsets.is_known() || side.offsets.length() >= length) side = {{}, {0, length - 1}};
    if (side.origin.terms.empty()) {
      side.offsets.low = std::clamp<int64_t>(side.offsets.low, 0, std::max<int64_t>(length - 1, 0));
      side.offsets.high = std::min(std::max(side.offsets.high, side.offsets.low), length - 1);
    }
    box.sides.push_back(std::move(side));
  }
  // A save of the whole buffer fuses with the kernel that updates it, and one of its interior
  // doesn't.
  const bool is_most = !load->is_flat() && 4 * box.size() >= 3 * load->buffer->size();
  return is_most ? whole_box(load->buffer) : box;
}

Box whole_box(const Buffer& buffer) {
  Box box;
  for (int64_t length : buffer->shape) box.sides.push_back({{}, {0, length - 1}});
  return box;
}

}  // namespace pyad::autodiff
