// A call from C, whose only guards are those that pointers answer. It serves `pyad.embed` and
// exported libraries alike, and so allocates nothing and needs no C++ library.

#pragma once

#include "runtime/call.h"
#include "runtime/room.h"

namespace pyad::runtime {

/// What a call's pointers stand for. A *slot* is a position in its list of arguments.
struct Signature {
  /// One of the recording's inputs, which lies at `given` unless its slot has another address.
  struct Input {
    size_t slot;
    const void* given;
    /// Where it lay when recorded. Only the distances between these count.
    intptr_t place;
    size_t leader, is_exclusive;  ///< as in `pyad_argument`
    size_t number_bytes;          ///< zero for an array
    size_t alignment;
    intptr_t low, high;                        ///< of its elements, in bytes from its address
    std::span<const intptr_t> shape, strides;  ///< empty for C order
  };

  /// A slot that must hold the `bytes` at `given`; or with no bytes, that very address.
  /// If `given` is null, it takes no pointer.
  struct Fixed {
    size_t slot;
    const void* given;
    size_t bytes;
  };

  /// A seed or a tangent, which the program takes after the recording's inputs.
  struct Direction {
    int64_t bytes;
    size_t alignment;
  };

  std::span<const Input> inputs;
  std::span<const Fixed> fixed;
  std::span<const Direction> directions;
  const void* unit_seed;  ///< the program's last input, or null
  size_t returned_count;  ///< of the leaves, which start with the returned values
};

/// The lists of `pyad_pullback`.
struct Pointers {
  void* const* args;
  void* const* returned;
  const void* const* directions;
  void* const* out;
  const int* args_to_zero;
};

/// The text for a status, among `messages` for those from PYAD_TOO_OLD up.
[[nodiscard]] const char* message_for(int64_t status, std::span<const char* const> messages);

class PointerCall {
 public:
  /// Takes its memory from `room`, and writes none yet. The signature must outlive it.
  PointerCall(const Signature& signature, size_t leaf_count, Room& room);

  /// Checks, sweeps and commits, and gives a status of `pyad.h`. `delivery` reads `machine`'s
  /// results, and has the inputs for its arguments.
  int64_t run(auto& machine, const Delivery& delivery, const Pointers& pointers, bool reverse) {
    pyad_request request;
    int64_t status = accept(machine, delivery, pointers, request);
    if (status != PYAD_OK) return status;
    bool reached_reverse;
    delivery.redirect(request);
    status = sweep(machine, addresses_.data(), true, reverse, reached_reverse);
    if (status == PYAD_OK) delivery.commit(request);
    machine.restore();
    return status;
  }

 private:
  /// Room for a copy of an input that is a number, real or complex.
  struct Number {
    double parts[2];
  };

  int64_t accept(const Results& results, const Delivery& delivery, const Pointers& pointers,
                 pyad_request& request);
  int64_t take_arguments(void* const* args);
  int64_t take_directions(const void* const* directions);

  const Signature& signature_;
  std::span<const void*> addresses_;  ///< of the program's inputs
  std::span<Number> numbers_;
  std::span<pyad_argument> arguments_;
  std::span<pyad_array> directions_, targets_;
  std::span<pyad_claim> claims_;
  std::span<std::byte> zeros_;  ///< for a null direction, once `has_zeros_`
  bool has_zeros_ = false;
};

}  // namespace pyad::runtime
