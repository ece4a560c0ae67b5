#pragma once

#include <cstring>

#include "runtime/program.h"

/// The C API's name for an arena.
struct pyad_cache {};

namespace pyad::runtime {

/// The memory that a program runs in: one block with its temporaries, saves, cotangents and
/// results, allocated once. A run writes nothing else, unless it is told to by `redirect`.
class Arena : public pyad_cache {
 public:
  explicit Arena(std::shared_ptr<const Program> program);

  [[nodiscard]] const Program& program() const { return *program_; }
  [[nodiscard]] Frame& frame() { return frame_; }
  [[nodiscard]] int64_t bytes() const {
    return buffers_.bytes() + scratch_.bytes() + frame_.tape_bytes();
  }

  // These three are as `pyad.h` describes them.
  int64_t run(size_t entry, const void* const* inputs);
  [[nodiscard]] const void* result(size_t k) const { return frame_.pointers[results_[k].number]; }
  void deliver(size_t k, void* to, const intptr_t* byte_strides, bool zero_first) const {
    deliver(k, result(k), to, byte_strides, zero_first);
  }

  /// As above, from a copy of the result.
  void deliver(size_t k, const void* from, void* to, const intptr_t* byte_strides,
               bool zero_first) const {
    if (results_[k].bytes == 0) return;
    if (byte_strides || !zero_first) return deliver_elements(k, from, to, byte_strides, zero_first);
    if (to != from) std::memcpy(to, from, static_cast<size_t>(results_[k].bytes));
  }

  /// Has the next run, which must sweep each entry at most once, leave result `k` in the dense
  /// memory at `to`. It does nothing unless that is aligned, and the result is direct and has no
  /// destination yet. Nothing else that the run uses may lie there: see `DirectResults`.
  void redirect(size_t k, void* to);

  /// Undoes every `redirect`, after which those results are gone. It must precede the next run.
  void restore();

  /// How many results have been redirected, in all.
  [[nodiscard]] int64_t redirections() const { return redirections_; }

  [[nodiscard]] int64_t result_bytes(size_t k) const { return results_[k].bytes; }

 private:
  struct Result {
    size_t number;
    int64_t bytes;
    std::optional<size_t> origin;  ///< the number of a direct result's
    void* destination = nullptr;
    void* displaced = nullptr;  ///< the arena's own memory, while there is a destination
  };

  void deliver_elements(size_t k, const void* source, void* to, const intptr_t* byte_strides,
                        bool zero_first) const;

  std::shared_ptr<const Program> program_;
  Allocation buffers_, scratch_;
  Frame frame_;
  std::vector<Result> results_;
  std::vector<size_t> direct_;  ///< positions in `results_`
  int64_t redirections_ = 0;
};

[[nodiscard]] const pyad_api& c_api();

}  // namespace pyad::runtime
