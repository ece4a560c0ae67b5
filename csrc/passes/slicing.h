#pragma once

// Program slices: the part of a recording in progress that answers one question about it.

#include "ir/statement.h"

namespace pyad::passes {

/// A guess at the operations that running the statements takes.
[[nodiscard]] double estimate_work(std::span<const ir::Statement> statements);

/// A function of `inputs` that gives the scalar `value` as `block` leaves it. It has all the checks
/// of `block`, and none of its effects. There is none if it would need the result of an effect.
[[nodiscard]] std::optional<ir::Function> slice_for(const ir::Expr& value, ir::Block block,
                                                    std::vector<ir::Buffer> inputs);

/// A function, and the buffers that its inputs stand for.
struct Closure {
  ir::Function function;
  std::vector<ir::Buffer> captured;
};

/// The buffers of the blocks around one that is being recorded.
struct Surroundings {
  ir::BufferSet written;
  ir::BufferSet steady;  ///< written so far only outside all loops and branches that are open
};

/// A function that gives the *support* of the float `buffer` as `block` leaves it: a bool for each
/// element, false only where it is a constant zero, or a product or quotient of one. Such an
/// element has no derivative of any order, though it is NaN if the other factor is not finite.
///
/// Floats from outside `block` may be anything. The function captures only ints and bools that
/// `block` doesn't write, and that are inputs or steady. There is none if nothing is known.
[[nodiscard]] std::optional<Closure> support_of(const ir::Buffer& buffer, const ir::Block& block,
                                                const Surroundings& around);

}  // namespace pyad::passes
