#pragma once

#include <atomic>

#include "runtime/call.h"

namespace pyad::runtime {

/// The `pyad_prep` of `pyad.h`: a call from C, whose only guards are those that pointers answer.
///
/// A *slot* is a position in the call's list of argument pointers.
class EmbeddedPrep : public pyad_prep {
 public:
  /// One of the recording's inputs, which lies at `given` unless its slot has another address.
  struct Input {
    std::optional<size_t> slot;
    const void* given;
    std::optional<size_t> leader;  ///< as in `pyad_argument`; a number has none, and may overlap
    bool is_exclusive;
  };

  /// A slot that must hold the `bytes` at `given`; or with no bytes, that very address.
  /// If `given` is null, it takes no pointer.
  struct Fixed {
    size_t slot;
    const void* given;
    size_t bytes;
  };

  struct Signature {
    int slot_count, returned_count, seed_count;
    bool has_reverse;
    std::vector<Input> inputs;
    std::vector<Fixed> fixed;
    const void* unit_seed;              ///< the program's last input, or null
    std::vector<std::string> messages;  ///< for each status, from PYAD_TOO_OLD up
  };

  /// The leaves of `call` are the returned values, then the cotangents, and its arguments are the
  /// inputs. `owner` keeps alive what the signature points to.
  EmbeddedPrep(std::shared_ptr<const PreparedCall> call, Signature signature,
               std::shared_ptr<void> owner);

  /// Waits for the call in progress, refuses all later ones, and lets go of the memory.
  void close();

 private:
  /// Where an input's elements lie, in bytes from its address.
  struct Extent {
    intptr_t low = 0, high = 0;
    std::vector<intptr_t> strides, shape;  ///< empty for C order
  };

  /// Room for a copy of an input that is a number, real or complex. An array has no `bytes`.
  struct Number {
    size_t bytes;
    double value[2];
  };

  [[nodiscard]] static Extent extent_of(const ir::Buffer& input);
  [[nodiscard]] const char* text_of(int64_t status) const;

  int64_t run(void* const* args, void* const* returned, const void* const* seed, void* const* out,
              const int* args_to_zero, bool reverse);
  int64_t take_arguments(void* const* args);
  int64_t take_seeds(const void* const* seed);
  int64_t take_targets(void* const* returned, void* const* out);
  [[nodiscard]] bool point_input(size_t k, const void* address);

  std::shared_ptr<const PreparedCall> call_;
  Signature signature_;
  std::shared_ptr<void> owner_;
  std::vector<Extent> extents_;
  std::vector<Allocation> zero_seeds_;
  std::vector<uintptr_t> alignments_;  ///< of the program's inputs
  std::atomic<bool> is_busy_ = false, is_closed_ = false;

  // The call in progress.
  std::vector<const void*> addresses_;  ///< of the program's inputs
  std::vector<Number> numbers_;
  std::vector<pyad_argument> arguments_;
  std::vector<pyad_array> seeds_, targets_;
  std::vector<pyad_claim> claims_;
  pyad_request request_;
};

}  // namespace pyad::runtime
