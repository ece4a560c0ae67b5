#include "autodiff/dependences.h"

namespace pyad::autodiff {

using namespace ir;

namespace {

/// Sorts ranges, and joins those that touch.
void join(std::vector<std::pair<int64_t, int64_t>>& ranges) {
  std::ranges::sort(ranges);
  size_t count = 0;
  for (const auto& range : ranges) {
    if (count > 0 && range.first <= ranges[count - 1].second) {
      ranges[count - 1].second = std::max(ranges[count - 1].second, range.second);
    } else {
      ranges[count++] = range;
    }
  }
  ranges.resize(count);
}

}  // namespace

void Dependences::add_columns(const Buffer& input) {
  for (int64_t k = 0; k < input->size(); ++k) at(input, k) = columns_++;
}

std::optional<std::vector<Dependences::List>> Dependences::flatten(size_t most) const {
  const Set first = first_union();
  auto number = [&](Set set) { return static_cast<size_t>(set - first); };
  // An element counts as two readers that never finish, so its union gets a list and keeps it.
  std::vector<int64_t> readers(unions_.size());
  for (const auto& [buffer, sets] : elements_) {
    for (Set set : sets) {
      if (set >= first) readers[number(set)] = 2;
    }
  }
  for (size_t n = unions_.size(); n-- > 0;) {
    for (Set part : unions_[n]) {
      if (readers[n] > 0 && part >= first) ++readers[number(part)];
    }
  }

  std::vector<List> flat(unions_.size());
  size_t held = 0;
  List ranges;
  std::vector<Set> pending;
  for (size_t n = 0; n < unions_.size(); ++n) {
    if (readers[n] < 2) continue;  // its one reader will walk through it
    ranges.clear();
    size_t join_at = most;
    for (pending.assign(unions_[n].begin(), unions_[n].end()); !pending.empty();) {
      const Set set = pending.back();
      pending.pop_back();
      if (set < columns_) {
        ranges.emplace_back(set, set + 1);
      } else if (set < first) {
        const List& list = lists_[static_cast<size_t>(set - columns_)];
        ranges.insert(ranges.end(), list.begin(), list.end());
      } else if (List& list = flat[number(set)]; list.empty()) {
        for (Set part : unions_[number(set)]) pending.push_back(part);
      } else {
        ranges.insert(ranges.end(), list.begin(), list.end());
        if (--readers[number(set)] == 0) held -= std::exchange(list, List()).size();
      }
      if (ranges.size() > join_at) join(ranges), join_at = most + ranges.size();
    }
    join(ranges);
    flat[n] = ranges;
    if ((held += ranges.size()) > most) return std::nullopt;
  }
  return flat;
}

void Dependences::compact() {
  if (unions_.size() < compact_at_) return;
  // Each attempt reads every element, so it waits for at least as many unions.
  size_t elements = 0;
  for (const auto& [buffer, sets] : elements_) elements += sets.size();
  compact_at_ = std::max(compact_at_, 2 * elements);
  if (unions_.size() < compact_at_) return;
  std::optional<std::vector<List>> flat = flatten(2 * unions_.size());
  if (!flat) {
    compact_at_ = 2 * unions_.size();
    return;
  }
  const Set first = first_union();
  std::vector<List> kept;
  std::vector<Set> renamed(lists_.size() + unions_.size(), kEmpty);
  for (auto& [buffer, sets] : elements_) {
    for (Set& set : sets) {
      if (set < columns_) continue;
      Set& name = renamed[static_cast<size_t>(set - columns_)];
      if (name == kEmpty) {
        name = columns_ + std::ssize(kept);
        kept.push_back(std::move(set < first ? lists_[static_cast<size_t>(set - columns_)]
                                             : (*flat)[static_cast<size_t>(set - first)]));
      }
      set = name;
    }
  }
  lists_ = std::move(kept);
  unions_.clear();
}

Pattern Dependences::pattern(const std::vector<Buffer>& results) {
  Pattern pattern;
  const Set first = first_union();
  std::vector<size_t> seen_in_row(static_cast<size_t>(first) + unions_.size());
  List ranges;
  for (const Buffer& result : results) {
    for (int64_t k = 0; k < result->size(); ++k) {
      const size_t row = pattern.row_starts.size();
      ranges.clear();
      for (std::vector<Set> pending{at(result, k)}; !pending.empty();) {
        const Set set = pending.back();
        pending.pop_back();
        if (set == kEmpty || std::exchange(seen_in_row[static_cast<size_t>(set)], row) == row)
          continue;
        if (set < columns_) {
          ranges.emplace_back(set, set + 1);
        } else if (set < first) {
          const List& list = lists_[static_cast<size_t>(set - columns_)];
          ranges.insert(ranges.end(), list.begin(), list.end());
        } else {
          for (Set part : unions_[static_cast<size_t>(set - first)]) pending.push_back(part);
        }
      }
      join(ranges);
      for (const auto& [begin, end] : ranges) {
        for (int64_t column = begin; column < end; ++column) pattern.columns.push_back(column);
      }
      pattern.row_starts.push_back(std::ssize(pattern.columns));
    }
  }
  return pattern;
}

}  // namespace pyad::autodiff
