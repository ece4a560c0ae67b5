#pragma once

// When machine code looks for Ctrl-C. Each entry starts with a tankful of fuel, each trip of a loop
// that polls spends its work, and the run looks for signals when the tank is empty.

#include "ir/statement.h"

namespace pyad::passes {

/// Work is counted in elements stored. A tankful takes some tens of milliseconds.
inline constexpr int64_t kFuel = 20'000'000;

[[nodiscard]] bool polls(const ir::Loop& loop);

/// The work of one run of a block, less that of the loops in it that count their own.
[[nodiscard]] int64_t fuel_for(const ir::Block& block);

}  // namespace pyad::passes
