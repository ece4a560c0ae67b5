#include "passes/pipeline.h"

#include "autodiff/adjoint.h"
#include "autodiff/tangent.h"
#include "ir/liveness.h"
#include "ir/verifier.h"
#include "passes/instrument/progress.h"
#include "passes/lower.h"
#include "passes/normalise/extrema.h"
#include "passes/normalise/hazards.h"
#include "passes/normalise/loop_invariants.h"
#include "passes/normalise/order_sums.h"
#include "passes/normalise/ragged.h"
#include "passes/normalise/raise_loops.h"
#include "passes/normalise/share_indices.h"
#include "passes/normalise/smooth_squares.h"
#include "passes/normalise/split_axes.h"
#include "passes/normalise/ssa_names.h"
#include "passes/normalise/transpose_columns.h"
#include "passes/normalise/unroll.h"
#include "passes/products/contractions.h"
#include "passes/products/hoist_products.h"
#include "passes/products/matvecs.h"
#include "passes/products/orient_sums.h"
#include "passes/products/outer_products.h"
#include "passes/products/products.h"
#include "passes/products/sparse_products.h"
#include "passes/schedule/align_domains.h"
#include "passes/schedule/fuse.h"
#include "passes/schedule/inline_temporaries.h"
#include "passes/schedule/moves.h"
#include "passes/schedule/pack_transposes.h"
#include "passes/schedule/pad_rows.h"
#include "passes/schedule/parallelise.h"
#include "passes/schedule/row_blocks.h"
#include "passes/schedule/skip_zeros.h"
#include "passes/schedule/tile.h"
#include "passes/schedule/wavefronts.h"

namespace pyad::passes {

using namespace ir;

namespace tables {

using enum Phase;

template <auto pass, auto... arguments>
void call(Function& function, const Options&) {
  pass(function, arguments...);
}

constexpr auto prune = call<remove_dead_code, nullptr>;
void skip_zeros(Function& f, const Options& options) { skip_zero_cotangents(f, options.threads); }
void use_tiles(Function& f, const Options& options) { tile_kernels(f, options.threads); }
void use_panels(Function& f, const Options& options) { pack_transposes(f, options.threads); }
void use_padding(Function& f, const Options& options) { pad_rows(f, options.caches); }
void use_wavefronts(Function& f, const Options& options) {
  tile_time_loops(f, options.caches, options.threads);
}
void use_threads(Function& f, const Options& options) { parallelise(f, options.threads); }

bool if_fusing(const Function&, const Options& options) { return options.fuse; }
bool if_fusing_for_one_thread(const Function&, const Options& options) {
  return options.fuse && options.threads <= 1;
}
bool if_ordered(const Function& f, const Options&) { return has_sum_orders(f); }
bool unless_literal(const Function& f, const Options&) { return !f.is_literal; }
bool unless_literal_or_frugal(const Function& f, const Options&) {
  return !f.is_literal && !f.is_frugal;
}
bool if_fusing_unless_frugal(const Function& f, const Options& options) {
  return options.fuse && !f.is_frugal;
}

constexpr Pass kNormalise[] = {
    {Recorded, "remove_dead_code", prune},
    {Recorded, "order_sums", call<order_sums>},
    {Recorded, "smooth_squares", call<smooth_squares>},
    {Recorded, "remove_dead_code", prune},
    {Recorded, "share_ties", call<share_ties>},
    {Recorded, "unroll_short_loops", call<unroll_short_loops>, unless_literal},
    {Recorded, "raise_loops", call<raise_loops>, unless_literal},
    {Recorded, "remove_hazards", call<remove_hazards>},
    {Normalised, "split_short_axes", call<split_short_axes, SmallArrays::Keep>, unless_literal},
    {Normalised, "transpose_columns", call<transpose_columns>, unless_literal_or_frugal},
    {Normalised, "assign_ssa_names", call<assign_ssa_names, SsaNames::OfWholeWrites>},
    {Normalised, "share_indices", call<share_indices>},
    {Normalised, "remove_dead_code", prune},
    {Normalised, "mark_ragged", call<mark_ragged>},
    {Normalised, "forward_copies", call<forward_copies>},
    {Normalised, "remove_dead_code", prune},
    {Normalised, "hoist_loop_invariants", call<hoist_loop_invariants>, unless_literal_or_frugal},
    {Normalised, "hoist_products", call<hoist_products>, unless_literal_or_frugal},
};

constexpr Pass kOptimise[] = {
    // Sums still have orders if the function runs as recorded, with no derivative.
    {Recorded, "remove_dead_code", prune, if_ordered},
    {Recorded, "order_sums", call<order_sums>},
    {Recorded, "lower_operations", call<lower_operations>},
    {Recorded, "remove_dead_code", prune},
    {Recorded, "remove_hazards", call<remove_hazards>},
    {Lowered, "batch_outer_products", call<batch_outer_products>, if_fusing_unless_frugal},
    {Lowered, "lower_matvecs", call<lower_matvecs>, if_fusing},
    {Lowered, "isolate_contractions", call<isolate_contractions>},
    {Lowered, "select_matmuls", select_matmuls},
    {Lowered, "select_sparse_products", call<select_sparse_products>},
    {Lowered, "split_short_axes", call<split_short_axes, SmallArrays::Split>, if_fusing},
    {Lowered, "assign_ssa_names", call<assign_ssa_names, SsaNames::OfLargeWrites>, if_fusing},
    {Lowered, "remove_dead_code", prune, if_fusing},
    {Lowered, "mark_ragged", call<mark_ragged>, if_fusing},
    {Lowered, "inline_temporaries", call<inline_temporaries>, if_fusing},
    {Lowered, "orient_sums", call<orient_sums>, if_fusing},
    {Lowered, "align_domains", call<align_domains>, if_fusing},
    {Scheduled, "convert_moves", call<convert_moves>},
    {Scheduled, "fuse", call<fuse>, if_fusing},
    {Scheduled, "remove_dead_code", prune, if_fusing},
    {Scheduled, "coalesce_moves", call<coalesce_moves>, if_fusing},
    {Scheduled, "skip_zero_cotangents", skip_zeros, if_fusing},
    {Scheduled, "sink_zero_fills", call<sink_zero_fills>, if_fusing},
    {Scheduled, "tile_kernels", use_tiles, if_fusing},
    {Scheduled, "reuse_dying_operands", call<reuse_dying_operands>, if_fusing},
    {Scheduled, "coalesce_moves", call<coalesce_moves>},
    {Scheduled, "pack_transposes", use_panels, if_fusing_unless_frugal},
    {Scheduled, "block_rows", call<block_rows>, if_fusing_for_one_thread},
};

constexpr Pass kTune[] = {
    {Scheduled, "pad_rows", use_padding, if_fusing_unless_frugal},
    {Scheduled, "tile_time_loops", use_wavefronts, if_fusing_unless_frugal},
    {Scheduled, "parallelise", use_threads},
};

constexpr Pass kLowerFragment[] = {
    {Recorded, "order_all_sums", call<order_all_sums>},  // Python may branch on any
    {Recorded, "lower_operations", call<lower_operations>},
    {Recorded, "remove_hazards", call<remove_hazards>},
    {Lowered, "isolate_contractions", call<isolate_contractions>},
    {Lowered, "select_matmuls", select_matmuls},
};

constexpr Pass kBeforeReadableAdjoint[] = {
    {Recorded, "drop_sum_orders", call<drop_sum_orders>},  // NumPy itself will add them
};

constexpr Pass kAfterReadableAdjoint[] = {
    {Recorded, "lower_operations", call<lower_operations>},
    {Recorded, "remove_dead_code", prune},
    {Recorded, "mark_ragged", call<mark_ragged>},
    {Recorded, "forward_copies", call<forward_copies>},
    {Recorded, "remove_dead_code", prune},
};

constexpr Pass kBeforeProgress[] = {
    {Recorded, "remove_dead_code", prune},  // a report would keep a dead loop alive
};

constexpr Pass kBeforeFiniteChecks[] = {
    {Recorded, "remove_dead_code", prune},
    {Recorded, "lower_operations", call<lower_operations>},
};

}  // namespace tables

Function normalise(Function function) {
  run_pipeline(function, tables::kNormalise);
  verify(function, "normalising");
  return function;
}

namespace {

Function transformed(Function function, std::string_view name, auto transform,
                     const auto&... arguments) {
  function = normalise(std::move(function));
  run_pass(function, name, [&] { function = transform(std::move(function), arguments...); });
  verify(function, name);
  return function;
}

}  // namespace

Function tangent(Function function, const Positions& wrt, const Positions& of) {
  return transformed(std::move(function), "tangent", autodiff::tangent, wrt, of);
}

Function adjoint(Function function, const Positions& wrt, const Positions& seeded,
                 const autodiff::Checkpointing& checkpointing) {
  return transformed(std::move(function), "adjoint", autodiff::adjoint, wrt, seeded, checkpointing);
}

Function add_fingerprint(Function function, const Positions& wrt, const Positions& of) {
  return transformed(std::move(function), "add_fingerprint", autodiff::add_fingerprint, wrt, of);
}

autodiff::PatternProbe probe_pattern(Function function, const Positions& wrt, const Positions& of) {
  function = normalise(std::move(function));
  autodiff::PatternProbe probe;
  run_pass(probe.function, "probe_pattern",
           [&] { probe = autodiff::probe_pattern(std::move(function), wrt, of); });
  return probe;
}

std::pair<Function, std::vector<SerialStep>> batched(Function function, int64_t count,
                                                     const Positions& inputs,
                                                     const Positions& results) {
  if (function.entries.size() == 1) function = normalise(std::move(function));
  std::vector<SerialStep> serial;
  run_pass(function, "batch", [&] { serial = batch(function, count, inputs, results); });
  verify(function, "batch");
  return {std::move(function), std::move(serial)};
}

Function readable_adjoint(Function function, const Positions& wrt, const Positions& seeded) {
  run_pipeline(function, tables::kBeforeReadableAdjoint);
  function = adjoint(std::move(function), wrt, seeded, {});
  run_pipeline(function, tables::kAfterReadableAdjoint);
  return function;
}

Function with_progress(Function function, const std::shared_ptr<const Routine>& report) {
  run_pipeline(function, tables::kBeforeProgress);
  run_pass(function, "report_progress", [&] { report_progress(function, report); });
  return function;
}

std::pair<Function, std::vector<FiniteCheckSite>> with_finite_checks(Function function,
                                                                     const Positions& results) {
  run_pipeline(function, tables::kBeforeFiniteChecks);
  std::vector<FiniteCheckSite> sites;
  run_pass(function, "check_finite", [&] { sites = check_finite(function, results); });
  verify(function, "check_finite");
  return {std::move(function), std::move(sites)};
}

Function optimise(Function function, const Options& options) {
  run_pipeline(function, tables::kOptimise, options);
  verify(function, "optimising");
  return function;
}

Function tune(Function function, const Options& options) {
  run_pipeline(function, tables::kTune, options);
  if (options.fuse) verify(function, "tuning");
  return function;
}

void lower_fragment(Function& fragment, const Options& options) {
  run_pipeline(fragment, tables::kLowerFragment, options);
}

const Pass& find_pass(std::string_view name, Phase phase) {
  const std::span<const Pass> pipelines[] = {tables::kNormalise, tables::kOptimise, tables::kTune,
                                             tables::kLowerFragment,
                                             tables::kBeforeReadableAdjoint};
  const Pass* found = nullptr;
  for (const std::span<const Pass> pipeline : pipelines) {
    for (const Pass& pass : pipeline) {
      if (pass.name == name && (!found || found->phase < phase)) found = &pass;
    }
  }
  if (!found) throw std::invalid_argument("There is no pass named " + std::string(name) + ".");
  return *found;
}

}  // namespace pyad::passes
