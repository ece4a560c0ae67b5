#pragma once

#include <algorithm>

#include "ir/statement.h"

namespace pyad::passes {

/// Notes that `kernel` does the work of the Assign `member`, and so of all the lines that it has.
inline void add_lines(ir::Assign& kernel, const ir::Statement& member) {
  auto add = [&](const ir::SourceLine& source) {
    if (!std::ranges::count(kernel.fused_lines, source)) kernel.fused_lines.push_back(source);
  };
  add(member.source);
  for (const ir::SourceLine& source : member.as<ir::Assign>()->fused_lines) add(source);
}

}  // namespace pyad::passes
