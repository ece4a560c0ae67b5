#pragma once

#include "runtime/program.h"
#include "runtime/results.h"

/// The C API's name for an arena.
struct pyad_cache {};

namespace pyad::runtime {

/// Where a program leaves its results. They point into it.
[[nodiscard]] std::vector<Result> results_of(const Program& program);

/// The memory that a program runs in: one block with its temporaries, saves, cotangents and
/// results, allocated once. A run writes nothing else, unless it is told to by `redirect`.
class Arena : public pyad_cache, public Results {
 public:
  explicit Arena(std::shared_ptr<const Program> program);

  [[nodiscard]] const Program& program() const { return *program_; }
  [[nodiscard]] Frame& frame() { return frame_; }
  [[nodiscard]] int64_t bytes() const {
    return buffers_.bytes() + scratch_.bytes() + frame_.tape_bytes();
  }

  /// As `pyad.h` describes it.
  int64_t run(size_t entry, const void* const* inputs);

 private:
  std::shared_ptr<const Program> program_;
  Allocation buffers_, scratch_;
  Frame frame_;
  std::vector<Result> layouts_;
  std::vector<Redirection> destinations_;
};

[[nodiscard]] const pyad_api& c_api();

}  // namespace pyad::runtime
