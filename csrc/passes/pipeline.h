#pragma once

// Every sequence of passes. Each pass is one function on a Function, in a file of its own.

#include "autodiff/checkpoints.h"
#include "autodiff/sparsity.h"
#include "passes/batch/batch.h"
#include "passes/instrument/check_finite.h"
#include "passes/runner.h"

namespace pyad::passes {

using Positions = std::vector<size_t>;

/// Before differentiation: gives each value a buffer of its own, so that activity is exact and the
/// choice of what to save has every intermediate to choose from.
[[nodiscard]] ir::Function normalise(ir::Function function);

// These normalise a function, and then apply their namesake in `autodiff`.
[[nodiscard]] ir::Function tangent(ir::Function function, const Positions& wrt,
                                   const Positions& of);
[[nodiscard]] ir::Function adjoint(ir::Function function, const Positions& wrt,
                                   const Positions& seeded,
                                   const autodiff::Checkpointing& checkpointing);
[[nodiscard]] ir::Function add_fingerprint(ir::Function function, const Positions& wrt,
                                           const Positions& of);
[[nodiscard]] autodiff::PatternProbe probe_pattern(ir::Function function, const Positions& wrt,
                                                   const Positions& of);

/// Applies `batch`, after normalising a function that has no reverse entry yet.
[[nodiscard]] std::pair<ir::Function, std::vector<SerialStep>> batched(ir::Function function,
                                                                       int64_t count,
                                                                       const Positions& inputs,
                                                                       const Positions& results);

/// The adjoint for `codegen::numpy_source`: lowered, and without copies and dead code.
[[nodiscard]] ir::Function readable_adjoint(ir::Function function, const Positions& wrt,
                                            const Positions& seeded);

/// Applies `report_progress` to the loops that are live.
[[nodiscard]] ir::Function with_progress(ir::Function function,
                                         const std::shared_ptr<const ir::Routine>& report);

/// Applies `check_finite` to the statements that will run.
[[nodiscard]] std::pair<ir::Function, std::vector<FiniteCheckSite>> with_finite_checks(
    ir::Function function, const Positions& results);

/// Leaves a function whose every Assign is free of hazards, ready for a backend. Unfused, it stays
/// close to what was recorded, as the reference for the fused form.
[[nodiscard]] ir::Function optimise(ir::Function function, const Options& options);

/// Fits an optimised function to the caches and the threads. Its loops are then no longer the
/// user's.
[[nodiscard]] ir::Function tune(ir::Function function, const Options& options);

/// Readies part of an unfinished recording for the interpreter. All that it writes counts as live.
void lower_fragment(ir::Function& fragment, const Options& options);

/// The row of that name for a function in `phase`: the first that is in no earlier phase, or else
/// the last. Throws `std::invalid_argument` if there is none.
[[nodiscard]] const Pass& find_pass(std::string_view name, ir::Phase phase);

}  // namespace pyad::passes
