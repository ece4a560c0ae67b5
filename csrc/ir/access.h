#pragma once

// Which elements a load or store reaches as its statement runs over a domain.

#include "ir/linear.h"
#include "ir/statement.h"

namespace pyad::ir {

/// The limits of an int64 expression over `domain`.
[[nodiscard]] Bounds bounds_in(const Expr& e, const Domain& domain);

/// The length of the dimension that the `d`-th index of a load runs along.
[[nodiscard]] int64_t indexed_length(const Expr& load, size_t d);

/// The condition that a guarded load is inside its buffer.
[[nodiscard]] Expr is_inside(const Expr& load);

/// Whether no two points of `domain` reach the same element.
[[nodiscard]] bool is_injective(const Expr& load, const Domain& domain);

/// Whether `load` is `each(load->buffer)` and `domain` is that buffer's whole domain.
[[nodiscard]] bool is_whole(const Expr& load, const Domain& domain);

/// As `is_whole`, but of a ragged buffer only the part in use counts.
[[nodiscard]] bool covers(const Expr& load, const Domain& domain);

/// Whether the store replaces all of its buffer, so that the old contents are dead.
[[nodiscard]] bool defines(const Store& store, const Domain& domain);

/// Calls `f` on each buffer that the statement itself replaces whole.
void for_each_definition(const Statement& statement, auto&& f) {
  if (const auto* assign = statement.as<Assign>()) {
    for (const Store& store : assign->stores) {
      if (defines(store, assign->domain)) f(store.buffer());
    }
  } else if (const auto* call = statement.as<Call>()) {
    for (const Buffer& output : call->outputs) f(output);
  } else if (const auto* move = statement.as<Move>()) {
    f(move->to);
  }
}

/// The buffers that a loop sets every element of, and never reads.
[[nodiscard]] BufferSet filled_by(const Statement& loop);

/// The buffer that the statement copies whole into one of the same shape, or null.
[[nodiscard]] Buffer copy_source(const Statement& statement);

/// Whether two accesses to one buffer can be proved to share no element. Registers in their
/// indices are taken to have the same values in both.
[[nodiscard]] bool are_disjoint(const Expr& a, const Domain& domain_a, const Expr& b,
                                const Domain& domain_b);

/// Whether, over one domain, the two accesses meet only at equal points.
[[nodiscard]] bool meet_pointwise(const Expr& a, const Expr& b, const Domain& domain);

/// Whether a point of the statement reads an element that another point writes.
[[nodiscard]] bool has_hazard(const Assign& assign);

/// An injective access, seen from its buffer: for each point of the buffer's whole domain, which
/// point of the access's domain reaches it, if any.
struct Inverse {
  Exprs axes;
  Expr is_reached;
};

/// Inverts indices that shift, reverse, permute or roll the axes.
[[nodiscard]] std::optional<Inverse> invert(const Expr& load, const Domain& domain);

/// Folds what the extents decide: edges that are never met, wraps that never wrap, needless guards.
void specialise_to_domain(Assign& assign);

}  // namespace pyad::ir
