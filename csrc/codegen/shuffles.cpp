// Interleaving and its inverse transpose a small matrix. Of the n elements of one with r rows, the
// transpose has at position p the one from p * n / r, modulo n - 1. That product may be taken a
// factor at a time, and a factor of two is a zip or an unzip, which is one instruction for each
// vector.

#include "codegen/shuffles.h"

#include <algorithm>
#include <bit>
#include <memory>

namespace pyad::codegen {
namespace {

Vectors memoised(Vectors vectors) {
  const auto known = std::make_shared<std::map<int, std::optional<Value>>>();
  return [=](int k) {
    const auto found = known->find(k);
    return found != known->end() ? found->second : known->emplace(k, vectors(k)).first->second;
  };
}

/// A vector of the elements of `from` at `positions`, merged in one source at a time.
std::optional<Value> picked_from(Writer& w, const Vectors& from,
                                 const std::vector<int>& positions) {
  const int width = static_cast<int>(positions.size());
  std::set<int> sources;
  for (const int position : positions) sources.insert(position / width);
  std::optional<Value> picked;
  std::vector<int> order(positions.size(), -1);  // where in `picked` each element is
  auto in_order = [&](int lane) { return order[lane]; };
  bool is_in_place = false;
  for (const int source : sources) {
    const std::optional<Value> vector = from(source);
    if (!vector) continue;
    for (int lane = 0; lane < width; ++lane) {
      if (positions[lane] / width == source)
        order[lane] = positions[lane] % width + (picked ? width : 0);
    }
    is_in_place = picked.has_value();
    picked = picked ? pick_lanes(w, *picked, *vector, width, in_order) : vector;
    for (int lane = 0; is_in_place && lane < width; ++lane) {
      if (order[lane] >= 0) order[lane] = lane;
    }
  }
  return !picked || is_in_place ? picked : pick_lanes(w, *picked, *picked, width, in_order);
}

/// Has at each position the element from `factor` times as far along, modulo `size - 1`.
Vectors permuted(Writer& w, Vectors from, int factor, int size, int width) {
  return memoised([=, &w](int k) {
    std::vector<int> positions;
    for (int p = k * width; p < (k + 1) * width; ++p)
      positions.push_back(p == size - 1 ? p : p * factor % (size - 1));
    return picked_from(w, from, positions);
  });
}

/// Permutes by `whole_factor`, or by `step` once for each halving of the width if that is quicker.
Vectors in_steps(Writer& w, Vectors vectors, int whole_factor, int step, int fields, int width) {
  const int steps = std::countr_zero(static_cast<unsigned>(width)), size = fields * width;
  vectors = memoised(std::move(vectors));
  if (fields - 1 <= steps) return permuted(w, std::move(vectors), whole_factor, size, width);
  for (int k = 0; k < steps; ++k) vectors = permuted(w, std::move(vectors), step, size, width);
  return vectors;
}

/// The columns of the squares whose rows are `row(square, r)`, a square at a time. Records that are
/// whole vectors go this way, for fewer of its shuffles cross between the halves of a register.
Vectors by_squares(Writer& w, std::function<std::optional<Value>(int, int)> row, int width) {
  const auto squares = std::make_shared<std::map<int, std::vector<Value>>>();
  return [=, &w](int k) -> std::optional<Value> {
    std::vector<Value>& columns = (*squares)[k / width];
    if (columns.empty()) {
      std::vector<std::optional<Value>> found;
      for (int r = 0; r < width; ++r) found.push_back(row(k / width, r));
      const auto any = std::ranges::find_if(found, [](const auto& v) { return v.has_value(); });
      if (any == found.end()) return std::nullopt;
      std::vector<Value> rows;
      for (const auto& vector : found) rows.push_back(vector.value_or(**any));
      columns = transposed(w, std::move(rows));
    }
    return columns[k % width];
  };
}

}  // namespace

Value pick_lanes(Writer& w, const Value& a, const Value& b, int count,
                 const std::function<int(int)>& source) {
  std::string order;
  for (int k = 0; k < count; ++k)
    order += (k ? ", i32 " : "<i32 ") + (source(k) < 0 ? "poison" : std::to_string(source(k)));
  return w.value(a.dtype, count,
                 "shufflevector " + a.typed() + ", " + b.typed() + ", " +
                     type_of(ir::DType::I32, count) + " " + order + ">");
}

std::vector<Value> transposed(Writer& w, std::vector<Value> rows) {
  const int count = static_cast<int>(rows.size());
  // Each round exchanges one bit of an element's row with the same bit of its lane.
  for (int bit = 1; bit < count; bit *= 2) {
    for (int r = 0; r < count; ++r) {
      if (r & bit) continue;
      Value &low = rows[static_cast<size_t>(r)], &high = rows[static_cast<size_t>(r + bit)];
      const Value a = low, b = high;
      low = pick_lanes(w, a, b, count, [&](int k) { return k & bit ? count + k - bit : k; });
      high = pick_lanes(w, a, b, count, [&](int k) { return k & bit ? count + k : k + bit; });
    }
  }
  return rows;
}

Vectors deinterleave(Writer& w, Vectors records, int fields, int width) {
  if (fields % width == 0) {
    auto part = [=](int square, int record) { return records(record * fields / width + square); };
    return by_squares(w, part, width);
  }
  const int half = fields * width / 2;  // the inverse of two
  return in_steps(w, std::move(records), fields, half, fields, width);
}

Vectors interleave(Writer& w, Vectors by_field, int fields, int width) {
  if (fields % width == 0) {
    auto field = [=](int square, int r) { return by_field(square * width + r); };
    const Vectors parts = by_squares(w, field, width);
    return
        [=, squares = fields / width](int k) { return parts(k % squares * width + k / squares); };
  }
  return in_steps(w, std::move(by_field), width, 2, fields, width);
}

}  // namespace pyad::codegen
