#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "runtime/huge_pages.h"
#include "runtime/room.h"

namespace pyad::runtime::exported {

/// The growing tapes of one call, side by side in one block.
///
/// When one meets the next, the free room is shared out again, mostly by how long they are, and
/// they all move: Garwick's scheme for stacks. So they fail only once the whole block is in use.
class Tapes {
 public:
  /// `pointers` and `rows` are by buffer number, as generated code reads them.
  Tapes(std::span<const size_t> numbers, size_t bytes, std::span<void*> pointers,
        std::span<int64_t> rows, Room& room)
      : numbers_(numbers),
        pointers_(pointers),
        rows_(rows),
        tapes_(room.take<Tape>(numbers.size())),
        block_(room.take<std::byte>(whole_lines(bytes), Room::kAlignment)) {}

  void clear() {
    std::ranges::fill(tapes_, Tape{});
    for (size_t number : numbers_) pointers_[number] = block_.data(), rows_[number] = 0;
  }

  /// Gives the tape at least `wanted` rows, unless there is no room.
  [[nodiscard]] bool grow(size_t number, int64_t wanted, int64_t row_bytes) {
    Tape& tape = tapes_[std::ranges::lower_bound(numbers_, number) - numbers_.begin()];
    const auto width = static_cast<size_t>(std::max<int64_t>(row_bytes, 1));
    const auto least = static_cast<size_t>(wanted);
    if (least > block_.size() / width) return false;
    if (least * width > tape.capacity && !repack(tape, least * width)) return false;
    // Only once a tape is long, for short calls should make no system call.
    if (least * width >= kLeastBytesForHugePages && !std::exchange(has_huge_pages_, true))
      prefer_huge_pages(block_.data(), std::ssize(block_));
    // In small steps, so that `used` stays near the truth.
    const size_t granted = std::min(least + least / 16, tape.capacity / width);
    tape.used = granted * width;
    rows_[number] = static_cast<int64_t>(granted);
    return true;
  }

 private:
  struct Tape {
    size_t start, used, capacity;
  };

  static size_t whole_lines(size_t bytes) { return bytes / Room::kAlignment * Room::kAlignment; }

  bool repack(const Tape& full, size_t wanted) {
    const auto need = [&](const Tape& tape) {
      return whole_lines((&tape == &full ? wanted : tape.used) + Room::kAlignment - 1);
    };
    size_t total = 0;
    for (const Tape& tape : tapes_) total += need(tape);
    if (total > block_.size()) return false;
    const size_t spare = block_.size() - total, equal = spare / 4 / tapes_.size();
    const double share = 0.74 * static_cast<double>(spare) / static_cast<double>(total);
    size_t end = 0;
    for (Tape& tape : tapes_) {
      const auto extra = static_cast<size_t>(share * static_cast<double>(need(tape)));
      tape.capacity = need(tape) + whole_lines(equal + extra);
      tape.start = end;
      end += tape.capacity;
    }
    // In this order, none lands on a tape that has yet to move.
    for (size_t k = 0; k < tapes_.size(); ++k) move_if(k, std::less());
    for (size_t k = tapes_.size(); k-- > 0;) move_if(k, std::greater());
    return true;
  }

  void move_if(size_t k, auto is_due) {
    void*& pointer = pointers_[numbers_[k]];
    void* const start = block_.data() + tapes_[k].start;
    if (is_due(start, pointer)) pointer = std::memmove(start, pointer, tapes_[k].used);
  }

  std::span<const size_t> numbers_;  ///< in order
  std::span<void*> pointers_;
  std::span<int64_t> rows_;
  std::span<Tape> tapes_;
  std::span<std::byte> block_;
  bool has_huge_pages_ = false;
};

}  // namespace pyad::runtime::exported
