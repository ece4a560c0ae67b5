// One call of a prep, from Python or from C: check, sweep, zero or add, commit.
//
// Nothing of the caller's is written while anything can still fail, so a call that stops early
// has changed nothing. Exported libraries hold these steps too, so they allocate nothing and need
// no C++ library.

#pragma once

#include "runtime/call_api.h"
#include "runtime/results.h"

namespace pyad::runtime {

/// Whether the arguments overlap otherwise than when they were recorded; if so, sets `conflict`.
/// `claims` is room for one for each argument.
[[nodiscard]] bool find_argument_conflict(std::span<const pyad_argument> arguments,
                                          pyad_shares shares, pyad_claim* claims,
                                          pyad_conflict& conflict);

/// The first argument that shares an element with `array`, or -1.
[[nodiscard]] ptrdiff_t argument_sharing(std::span<const pyad_argument> arguments,
                                         const pyad_array& array, pyad_shares shares);

/// Runs the chosen sweeps until one fails, and gives a status of `pyad.h`.
[[nodiscard]] int64_t sweep(auto& arena, const void* const* inputs, bool forward, bool reverse,
                            bool& reached_reverse) {
  const int64_t status = forward ? arena.run(PYAD_FORWARD, inputs) : int64_t{PYAD_OK};
  reached_reverse = reverse && status == PYAD_OK;
  return reached_reverse ? arena.run(PYAD_REVERSE, inputs) : status;
}

/// Where a program's results go.
struct Routes {
  /// A result that each sweep has a target for. It is added to the target if `args_to_zero` has
  /// a zero at `flag`, and otherwise replaces it. The flag may be `kNowhere`.
  struct Leaf {
    size_t result, flag;
  };

  /// A result that is the final contents of an argument, which the program reads as `input`.
  struct Output {
    size_t result, argument, input;
  };

  std::span<const Leaf> leaves;
  std::span<const Output> outputs;
  std::span<const size_t> late_leaves;   ///< those that a sweep writes only once it can't fail
  std::span<const Output> late_outputs;  ///< likewise, and once it has read their old contents
};

/// Takes the results of a call's sweeps to the caller's arrays.
class Delivery {
 public:
  using Leaf = Routes::Leaf;
  using Output = Routes::Output;

  /// A sweep serves `width` directions. If that is more than one, they are the last axis of each
  /// leaf's result.
  Delivery(Results& results, const Routes& routes, size_t width)
      : results_(&results),
        leaves_(routes.leaves),
        outputs_(routes.outputs),
        width_(width),
        late_leaves_(routes.late_leaves),
        late_outputs_(routes.late_outputs) {}

  [[nodiscard]] std::span<const Leaf> leaves() const { return leaves_; }

  /// Whether writing a target would change anything else in the request; if so, sets `conflict`.
  /// Targets may share elements with each other if both are added to.
  [[nodiscard]] bool find_target_conflict(const pyad_request& request,
                                          pyad_conflict& conflict) const;

  /// Has the one sweep of a request with no conflict write straight to its targets and outputs,
  /// where that is safe. Nothing may fail between that sweep and `commit`. See `Results::restore`.
  void redirect(const pyad_request& request) const {
    if (!late_leaves_.empty()) redirect_targets(request);
    if (!late_outputs_.empty()) redirect_outputs(request);
  }

  /// Gives dense memory what `deliver` would leave in the target for `leaf` in direction `which`.
  /// Unless that target is absent, `to` must hold its present value.
  void read_derivative(const pyad_request& request, size_t which, size_t leaf, void* to) const;

  /// Writes or adds each derivative to its target, or else to its buffer.
  void deliver(const pyad_request& request) const;

  /// Delivers, and leaves in the outputs what `f` would have left there.
  void commit(const pyad_request& request) const;

 protected:
  /// One for each leaf, for when its target is absent. If null, such a derivative is dropped.
  const pyad_array* buffers_ = nullptr;
  const void* const* staged_ = nullptr;  ///< every leaf of the first sweep, then of the second

 private:
  void redirect_targets(const pyad_request& request) const;
  void redirect_outputs(const pyad_request& request) const;
  /// Whether not even the span of a target meets another, in a request with one sweep.
  [[nodiscard]] bool are_targets_apart(const pyad_request& request) const;
  [[nodiscard]] bool search_targets(const pyad_request& request, pyad_conflict& conflict) const;
  [[nodiscard]] bool needs_own_buffer(const pyad_request& request, size_t k, size_t leaf) const;
  [[nodiscard]] bool adds(const pyad_request& request, size_t leaf) const;
  [[nodiscard]] const pyad_array& or_buffer(const pyad_array& target, size_t leaf) const;
  void put(const pyad_request& request, size_t which, size_t leaf, const pyad_array& to) const;
  void write(size_t result, const void* from, const pyad_array& to, bool zero_first) const;
  /// As `write`, from every `step`th element if the result has that many directions.
  void write_strided(size_t result, const void* from, size_t step, const pyad_array& to,
                     bool zero_first) const;

  Results* results_;
  std::span<const Leaf> leaves_;
  std::span<const Output> outputs_;
  size_t width_;
  std::span<const size_t> late_leaves_;
  std::span<const Output> late_outputs_;
};

/// `bytes` of dense memory, or no array if `data` is null.
[[nodiscard]] inline pyad_array dense_array(const void* data, int64_t bytes) {
  const auto low = reinterpret_cast<uintptr_t>(data);
  return {.data = const_cast<void*>(data),
          .is_absent = !data,
          .low = low,
          .high = data ? low + static_cast<uintptr_t>(bytes) : low};
}

}  // namespace pyad::runtime
