#pragma once

// What becomes of a routine in an exported library, which has neither Python nor the core.

#include "ir/statement.h"

namespace pyad::ir {

/// A call of a C function that takes only pointers. Positions count the inputs, then the outputs.
struct ExternalCall {
  /// One of `runtime/exported/`, if it starts with `pyad_`; or else one for the user to link.
  std::string symbol;
  std::vector<std::vector<std::byte>> constants;  ///< its first arguments
  std::vector<size_t> operands;                   ///< the rest
  size_t letter_count = 0;                        ///< how many are Fortran strings of one letter
  std::vector<std::pair<size_t, size_t>> copies;  ///< between dense operands, made first
  int64_t count = 1;                              ///< of runs, each on its share of the arrays
};

template <class T>
[[nodiscard]] std::vector<std::byte> bytes_in(std::span<const T> elements) {
  return {std::as_bytes(elements).begin(), std::as_bytes(elements).end()};
}

/// The `run` of a routine that can be exported, by one of the other two members.
struct Exportable {
  decltype(Routine::run) run;
  std::function<ExternalCall(std::span<const Operand> layouts)> describe;
  /// Builds a normalised function that gives the same outputs.
  std::function<Function()> replacement;

  void operator()(std::span<const Operand> layouts, void* const* data, size_t input_count) const {
    run(layouts, data, input_count);
  }
};

[[nodiscard]] inline const Exportable* export_of(const Routine& routine) {
  return routine.run.target<Exportable>();
}

}  // namespace pyad::ir
