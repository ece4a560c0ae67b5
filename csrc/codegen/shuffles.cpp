// Both directions transpose a small matrix. Of the n elements of one with r rows, the transpose has
// at position p the one from p * n / r, modulo n - 1. That product may be taken a factor at a time,
// and a factor of two is a zip or an unzip, which is one instruction for each vector.

#include "codegen/shuffles.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "ir/text.h"

namespace pyad::codegen {
namespace {

Vectors memoised(Vectors vectors) {
  const auto known = std::make_shared<std::map<int, std::optional<Value>>>();
  return [=](int k) {
    const auto found = known->find(k);
    return found != known->end() ? found->second : known->emplace(k, vectors(k)).first->second;
  };
}

/// The lanes of `a` and then `b` that `order` numbers. A negative number leaves its lane undefined.
Value shuffle_two(Writer& w, const Value& a, const Value& b, const std::vector<int>& order) {
  auto spelt = [](int lane) { return "i32 " + (lane < 0 ? "poison" : std::to_string(lane)); };
  return w.value(a.dtype, a.lanes,
                 "shufflevector " + a.typed() + ", " + b.typed() + ", " +
                     type_of(ir::DType::I32, a.lanes) + " <" + ir::joined(order, spelt) + ">");
}

/// A vector of the elements of `from` at `positions`, merged in one source at a time.
std::optional<Value> pick(Writer& w, const Vectors& from, const std::vector<int>& positions) {
  const int width = static_cast<int>(positions.size());
  std::set<int> sources;
  for (const int position : positions) sources.insert(position / width);
  std::optional<Value> picked;
  std::vector<int> order(positions.size(), -1);  // where in `picked` each element is
  bool is_in_place = false;
  for (const int source : sources) {
    const std::optional<Value> vector = from(source);
    if (!vector) continue;
    for (int lane = 0; lane < width; ++lane) {
      if (positions[lane] / width == source)
        order[lane] = positions[lane] % width + (picked ? width : 0);
    }
    is_in_place = picked.has_value();
    picked = picked ? shuffle_two(w, *picked, *vector, order) : vector;
    for (int lane = 0; is_in_place && lane < width; ++lane) {
      if (order[lane] >= 0) order[lane] = lane;
    }
  }
  return !picked || is_in_place ? picked : shuffle_two(w, *picked, *picked, order);
}

/// Has at each position the element from `factor` times as far along, modulo `size - 1`.
Vectors permuted(Writer& w, Vectors from, int factor, int size, int width) {
  return memoised([=, &w](int k) {
    std::vector<int> positions;
    for (int p = k * width; p < (k + 1) * width; ++p)
      positions.push_back(p == size - 1 ? p : p * factor % (size - 1));
    return pick(w, from, positions);
  });
}

/// Permutes by `whole_factor`, or by `step` once for each halving of the width if that is quicker.
Vectors transposed(Writer& w, Vectors vectors, int whole_factor, int step, int fields, int width) {
  const int steps = std::countr_zero(static_cast<unsigned>(width)), size = fields * width;
  vectors = memoised(std::move(vectors));
  if (fields - 1 <= steps) return permuted(w, std::move(vectors), whole_factor, size, width);
  for (int k = 0; k < steps; ++k) vectors = permuted(w, std::move(vectors), step, size, width);
  return vectors;
}

}  // namespace

Vectors deinterleave(Writer& w, Vectors records, int fields, int width) {
  const int half = fields * width / 2;  // the inverse of two
  return transposed(w, std::move(records), fields, half, fields, width);
}

Vectors interleave(Writer& w, Vectors by_field, int fields, int width) {
  return transposed(w, std::move(by_field), width, 2, fields, width);
}

}  // namespace pyad::codegen
