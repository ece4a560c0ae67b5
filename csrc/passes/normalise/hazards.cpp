#include "passes/normalise/hazards.h"

#include "ir/access.h"
#include "ir/walk.h"

namespace pyad::passes {

using namespace ir;

void remove_hazards(Function& function) {
  for_each_block_upward(function, [](Block& block) {
    auto is_hazardous = [](const Statement& s) {
      return s.as<Assign>() && has_hazard(*s.as<Assign>());
    };
    if (std::ranges::none_of(block, is_hazardous)) return;
    for (Statement& statement : std::exchange(block, {})) {
      if (is_hazardous(statement)) {
        Assign& assign = *statement.as<Assign>();
        const Buffer buffer = assign.store().buffer();
        // Copy the values or the buffer, whichever is smaller. Indices may need the second anyway.
        if (point_count(assign.domain) <= buffer->size()) {
          Expr& value = assign.store().value;
          const Expr copy = at_point(temporary_for(value, assign.domain));
          block.push_back(ir::assign(assign.domain, copy, Mode::Set, value, statement.source));
          value = copy;
        }
        if (has_hazard(assign)) {
          const Buffer old = local_like(buffer);
          block.push_back(define(old, each(buffer), statement.source));
          map_reads(statement, [&](const Expr& e) { return rename(e, {{buffer, old}}); });
        }
      }
      block.push_back(std::move(statement));
    }
  });
}

}  // namespace pyad::passes
