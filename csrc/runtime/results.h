#pragma once

#include <cstring>

#include "runtime/elements.h"

namespace pyad::runtime {

/// In place of a position. Tables hold only whole words, so that a library can export them.
inline constexpr size_t kNowhere = SIZE_MAX;

/// Where a program leaves one result. Buffers go by their numbers in its table of pointers.
struct Result {
  size_t number;
  size_t origin;  ///< the buffer to point at a destination, if the result is direct
  int64_t bytes;
  int64_t type;  ///< an `ir::DType`
  std::span<const int64_t> shape;

  [[nodiscard]] ir::DType dtype() const { return static_cast<ir::DType>(type); }
};

/// A program's results, in a table of pointers that its runs may permute. It owns no memory.
class Results {
 public:
  struct Redirection {
    void* destination = nullptr;
    void* displaced = nullptr;  ///< the arena's own memory, while there is a destination
  };

  /// The table starts with the inputs. `redirections` has an empty one for each result.
  void attach(std::span<void*> pointers, size_t input_count, std::span<const Result> results,
              std::span<Redirection> redirections);

  /// Points the table at a run's inputs.
  void take_inputs(const void* const* inputs) {
    for (size_t k = 0; k < input_count_; ++k) pointers_[k] = const_cast<void*>(inputs[k]);
  }

  [[nodiscard]] const Result& layout(size_t k) const { return results_[k]; }
  [[nodiscard]] int64_t result_bytes(size_t k) const { return results_[k].bytes; }

  // These two are as `pyad.h` describes them.
  [[nodiscard]] const void* result(size_t k) const { return pointers_[results_[k].number]; }
  void deliver(size_t k, void* to, const intptr_t* byte_strides, bool zero_first) const {
    deliver(k, result(k), to, byte_strides, zero_first);
  }

  /// As above, from a copy of the result.
  void deliver(size_t k, const void* from, void* to, const intptr_t* byte_strides,
               bool zero_first) const {
    const Result& result = results_[k];
    if (result.bytes == 0) return;
    if (byte_strides || !zero_first)
      return copy_out({from, result.dtype(), result.shape}, to, byte_strides, zero_first);
    if (to != from) std::memcpy(to, from, static_cast<size_t>(result.bytes));
  }

  /// Has the next run, which must sweep each entry at most once, leave result `k` in the dense
  /// memory at `to`. It does nothing unless that is aligned, and the result is direct and has no
  /// destination yet. Nothing else that the run uses may lie there: see `DirectResults`.
  void redirect(size_t k, void* to);

  /// Undoes every `redirect`, after which those results are gone. It must precede the next run.
  void restore();

  /// How many results have been redirected, in all.
  [[nodiscard]] int64_t redirections() const { return redirected_in_all_; }

 private:
  std::span<void*> pointers_;
  size_t input_count_ = 0;
  std::span<const Result> results_;
  std::span<Redirection> redirections_;
  int64_t redirected_now_ = 0, redirected_in_all_ = 0;
};

}  // namespace pyad::runtime
