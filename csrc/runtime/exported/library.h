// The constant tables of an exported library, which `runtime/export_tables.cpp` writes and
// `library.cpp` runs. Every member is a whole word.

#pragma once

#include "runtime/pointer_call.h"

namespace pyad::runtime::exported {

using Function = void (*)();

/// A Call: some copies, and then `count` runs of a C function that takes only pointers.
struct Site {
  /// Advances by `step` bytes for each run.
  struct Pointer {
    size_t operand;
    int64_t step;
  };

  struct Copy {
    size_t from, to, bytes;
  };

  Function function;
  std::span<const void* const> constants;  ///< its first arguments
  std::span<const Pointer> pointers;
  size_t letter_count;  ///< Fortran takes the length of each string after all other arguments
  std::span<const Copy> copies;
  int64_t count;
};

/// Where a buffer starts: in the constants, or else at an offset in the arena. An input has
/// neither.
struct Start {
  const void* table;
  int64_t offset;
};

/// One function of a library, such as its pullback.
struct Executable {
  std::span<const Function> entries;  ///< each a `Program::Entry`
  std::span<const Start> starts;      ///< by buffer number
  size_t input_count;
  std::span<const Result> results;
  std::span<const Site> sites;
  std::span<const size_t> tapes;  ///< the numbers of those that grow
  size_t arena_bytes;
  size_t register_bytes;  ///< at the start of the arena
  size_t tape_bytes;      ///< for those that grow
  Routes routes;
  Signature signature;
};

}  // namespace pyad::runtime::exported
