#pragma once

namespace pyad::runtime {

/// Calls `task(context, part)` for each part below `parts`, and returns when all are done.
///
/// The caller and the process's one pool of workers share the parts. If the pool is busy or can't
/// grow, the caller does more of them, so a result may depend on `parts` but never on scheduling.
/// The pool starts afresh in a forked child.
void run_in_parallel(int parts, void (*task)(void* context, int part), void* context) noexcept;

}  // namespace pyad::runtime
