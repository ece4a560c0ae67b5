// The steps of `call.h`, with memory of their own and an arena.

#pragma once

#include "runtime/arena.h"
#include "runtime/call.h"

/// The C API's name for a `PreparedCall`.
struct pyad_call {};

namespace pyad::runtime {

/// The preallocated cotangents, which take each derivative for which a call has no target.
/// They start as zeros, and serve every program of a prep whose `wrt` has the same structure.
class CotangentBuffers {
 public:
  explicit CotangentBuffers(std::span<const int64_t> bytes) : leaves_(bytes.begin(), bytes.end()) {}

  [[nodiscard]] const std::vector<Allocation>& leaves() const { return leaves_; }

 private:
  std::vector<Allocation> leaves_;
};

/// What a `Routes` points to.
struct RouteTables {
  /// Only a program that `is_compiled` writes results late: the interpreter polls throughout.
  RouteTables(const Program& program, bool is_compiled, std::vector<Routes::Leaf> leaves,
              std::vector<Routes::Output> outputs);

  [[nodiscard]] Routes routes() const { return {leaves, outputs, late_leaves, late_outputs}; }

  std::vector<Routes::Leaf> leaves;
  std::vector<Routes::Output> outputs, late_outputs;
  std::vector<size_t> late_leaves;
};

/// An arena, and where its results go. One thread uses it at a time.
class PreparedCall : public pyad_call, private RouteTables, public Delivery {
 public:
  /// With no `buffers`, the derivative for an absent target is dropped. `Delivery` has the rest.
  PreparedCall(std::shared_ptr<Arena> arena, RouteTables tables,
               std::shared_ptr<const CotangentBuffers> buffers, size_t width);
  PreparedCall(const PreparedCall&) = delete;

  using Delivery::leaves;
  [[nodiscard]] Arena& arena() const { return *arena_; }
  [[nodiscard]] int64_t staged_bytes() const;

  /// Keeps the derivatives of sweep `which`, which the next would overwrite. Every sweep but the
  /// last needs this, in order. Throws std::bad_alloc.
  void stage(size_t which);

 private:
  std::shared_ptr<Arena> arena_;
  std::shared_ptr<const CotangentBuffers> cotangents_;
  std::vector<pyad_array> cotangent_arrays_;
  std::vector<Allocation> copies_;
  std::vector<const void*> copy_addresses_;
};

[[nodiscard]] const pyad_call_api& call_api();

}  // namespace pyad::runtime
