#pragma once

#include <functional>

#include "ir/statement.h"

namespace pyad::ir {

/// Whether a buffer's present contents can still reach a result or an effect.
using IsLive = std::function<bool(const Buffer&)>;

/// Removes the stores, statements and loops whose writes are not live.
///
/// If given, `visit` is called on each simple statement that stays, with what is live after it.
void remove_dead_code(Function& function,
                      const std::function<void(Statement&, const IsLive&)>& visit = {});

}  // namespace pyad::ir
