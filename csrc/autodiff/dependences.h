#pragma once

#include <array>

#include "autodiff/sparsity.h"

namespace pyad::autodiff {

/// The columns of a Jacobian on which each element of each buffer depends.
///
/// Sets are a DAG of unions, so a sum over n elements costs n steps and not n^2. The DAG grows with
/// the length of the run, and `compact` bounds it by the size of the sets that are still in use.
class Dependences {
 public:
  /// A column, a list (counted after the columns), a union (after the lists), or kEmpty.
  using Set = int64_t;
  static constexpr Set kEmpty = -1;

  void add_columns(const ir::Buffer& input);

  Set& at(const ir::Buffer& buffer, int64_t element) {
    std::vector<Set>& sets = elements_[buffer];
    if (element >= std::ssize(sets)) sets.resize(static_cast<size_t>(element) + 1, kEmpty);
    return sets[static_cast<size_t>(element)];
  }

  Set unite(Set a, Set b) {
    if (a == kEmpty || b == kEmpty || a == b) return std::max(a, b);
    unions_.push_back({a, b});
    return first_union() + std::ssize(unions_) - 1;
  }

  /// Replaces the DAG by lists, if it has outgrown them. Sets that no element holds become invalid.
  void compact();

  [[nodiscard]] Pattern pattern(const std::vector<ir::Buffer>& results);

 private:
  /// Ranges of columns, half open and in order. A band, a sum or a running sum is one range.
  using List = std::vector<std::pair<int64_t, int64_t>>;

  [[nodiscard]] Set first_union() const { return columns_ + std::ssize(lists_); }

  /// The list of each union that an element holds, or nothing if they take over `most` ranges.
  [[nodiscard]] std::optional<std::vector<List>> flatten(size_t most) const;

  Set columns_ = 0;
  ir::BufferMap<std::vector<Set>> elements_;
  std::vector<List> lists_;
  std::vector<std::array<Set, 2>> unions_;
  size_t compact_at_ = 1 << 15;  ///< unions
};

}  // namespace pyad::autodiff
