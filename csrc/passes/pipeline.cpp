#include "passes/pipeline.h"

#include "ir/liveness.h"
#include "ir/verifier.h"
#include "passes/align_domains.h"
#include "passes/decisions.h"
#include "passes/extrema.h"
#include "passes/fuse.h"
#include "passes/hazards.h"
#include "passes/inline_temporaries.h"
#include "passes/lower.h"
#include "passes/moves.h"
#include "passes/order_sums.h"
#include "passes/parallelise.h"
#include "passes/products.h"
#include "passes/ragged.h"
#include "passes/raise_loops.h"
#include "passes/share_indices.h"
#include "passes/smooth_squares.h"
#include "passes/split_axes.h"
#include "passes/unroll.h"
#include "passes/versions.h"

namespace pyad::passes {

using namespace ir;

Function tidy(Function function) {
  remove_dead_code(function);
  mark_ragged(function);
  forward_copies(function);
  remove_dead_code(function);
  return function;
}

Function normalise(Function function) {
  remove_dead_code(function);
  const BufferSet decisive = decisive_buffers(function);
  order_sums(function, [&](const Buffer& sum) { return decisive.contains(sum); });
  smooth_squares(function);
  remove_dead_code(function);
  share_ties(function);
  if (!function.is_literal) {
    unroll_short_loops(function);
    raise_loops(function, decisive);
  }
  remove_hazards(function);
  if (!function.is_literal) split_short_axes(function, SmallArrays::Keep);
  name_versions(function, Versions::OfWholeWrites);
  share_indices(function);
  function = tidy(std::move(function));
  function.phase = Phase::Normalised;
  verify(function, "normalising");
  return function;
}

Function optimise(Function function, const Options& options) {
  if (has_sum_orders(function)) {  // it runs as recorded, with no derivative
    remove_dead_code(function);
    const BufferSet decisive = decisive_buffers(function);
    order_sums(function, [&](const Buffer& sum) { return decisive.contains(sum); });
  }
  lower_operations(function);
  remove_dead_code(function);
  remove_hazards(function);
  select_matmuls(function, options.matmul);
  if (options.fuse) {
    split_short_axes(function, SmallArrays::Split);
    name_versions(function, Versions::OfLargeWrites);
    remove_dead_code(function);
    mark_ragged(function);
    inline_temporaries(function);
    align_domains(function);
  }
  convert_moves(function);
  if (options.fuse) {
    fuse(function);
    remove_dead_code(function);
    coalesce_moves(function);
    reuse_dying_operands(function);
  }
  coalesce_moves(function);
  parallelise(function, options.threads, options.matmul.get());
  function.phase = Phase::Scheduled;
  verify(function, "optimising");
  return function;
}

}  // namespace pyad::passes
