#include "ir/hoist.h"

#include "ir/builder.h"
#include "ir/walk.h"

namespace pyad::ir {
namespace {

/// A part that is nearly the whole, such as a stencil's slice, is not worth a copy.
constexpr int64_t kLeastShrinkage = 4;

bool must_stay(const Statement& statement, const BufferSet& variant) {
  bool stays = false;
  for_each_nested_buffer(statement, [&](const Buffer& b) { stays |= variant.contains(b); });
  for_each_nested(statement, [&](const Statement& s) {
    stays |= s.as<Call>() && s.as<Call>()->routine->has_effect;
  });
  return stays;
}

/// Adds what the statements that stay write, and what is written after one of them has read it.
void spread(const Block& block, BufferSet& variant) {
  for (size_t before = 0; std::exchange(before, variant.size() + 1) != variant.size() + 1;) {
    BufferSet used;
    for (const Statement& statement : block) {
      const bool stays = must_stay(statement, variant);
      for_each_nested_write(statement, [&](const Buffer& b) {
        if (stays || used.contains(b)) variant.insert(b);
      });
      if (stays) for_each_nested_buffer(statement, [&](const Buffer& b) { used.insert(b); });
    }
  }
}

void hoist_parts(Statement& statement, const BufferSet& variant, Hoisted& out) {
  const auto* reader = statement.as<Assign>();
  if (!reader || !is_static(reader->domain)) return;
  auto is_variant = [&](const Node* load) { return variant.contains(load->buffer); };
  Rewriter rewrite([&](const Expr& e) {
    if (e->op != Op::Load || !is_float(e->dtype) || e->buffer->role == Role::Table) return e;
    Domain domain = reader->domain;
    Exprs point;
    for (size_t k = 0; k < domain.size(); ++k) {
      const bool moves = e->axes >> k & 1;
      if (!moves) domain[k].bound = std::min<int64_t>(domain[k].bound, 1);
      point.push_back(moves ? axis(k) : integer(0));
    }
    const int64_t size = point_count(domain);
    if (size == 0 || size * kLeastShrinkage > e->buffer->size() ||
        std::ranges::any_of(e->loads, is_variant))
      return e;
    const Buffer part = temporary_for(e, domain);
    out.statements.push_back(assign(domain, at_point(part), Mode::Set, e, statement.source));
    canonicalise(*out.statements.back().as<Assign>());
    out.parts.emplace_back(part, e->buffer);
    return load(part, std::move(point));
  });
  map_reads(statement, std::ref(rewrite));
}

}  // namespace

Hoisted hoist_invariants(Block& block, BufferSet variant) {
  spread(block, variant);
  Hoisted out;
  for (Statement& statement : std::exchange(block, {})) {
    const bool stays = must_stay(statement, variant);
    if (stays) hoist_parts(statement, variant, out);
    (stays ? block : out.statements).push_back(std::move(statement));
  }
  return out;
}

}  // namespace pyad::ir
