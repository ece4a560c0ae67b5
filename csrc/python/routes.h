#pragma once

#include "runtime/prepared_call.h"

namespace pyad::python {

// The members of `Routes::Leaf` and `Routes::Output`, as Python gives them.
using LeafRows = std::vector<std::pair<size_t, std::optional<size_t>>>;
using OutputRows = std::vector<std::array<size_t, 3>>;

[[nodiscard]] runtime::RouteTables route_tables(const runtime::Program& program, bool is_compiled,
                                                const LeafRows& leaves, const OutputRows& outputs);

}  // namespace pyad::python
