#include "passes/schedule/row_blocks.h"

#include "ir/contraction.h"
#include "ir/linear.h"
#include "ir/loop_nest.h"
#include "ir/walk.h"
#include "passes/polling.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// What a block of all the matrices may take: a part of a core's own cache.
constexpr int64_t kRowBlockSize = 256 << 10;
/// A smaller matrix stays in that cache whole.
constexpr int64_t kMinBlockedBytes = 8 * kRowBlockSize;
/// Kernels take about this many rows at a time.
constexpr int64_t kRowBlockUnit = 4;
constexpr size_t kMaxBlockedKernels = 12;

/// The kernel, if it can be cut by rows with no change to its sums, and no loss.
const Assign* cuttable(const Statement& statement) {
  const auto* kernel = statement.as<Assign>();
  if (!kernel || kernel->domain.empty() || !is_static(kernel->domain) || as_tiled_product(*kernel))
    return nullptr;
  auto is_total = [](const Store& store) { return store.target->axes == 0; };
  auto is_transposed = [](const Expr& access) {
    return access->axes > 1 && std::abs(address(access).factor_of(axis(0))) == 1;
  };
  const bool suffers = std::ranges::any_of(kernel->stores, is_total) ||
                       std::ranges::any_of(accesses(*kernel), is_transposed);
  return suffers ? nullptr : kernel;
}

/// Whether the accesses meet only from equal positions along axis 0.
bool meet_by_row(const Expr& a, const Expr& b) {
  for (size_t d = 0; a->is_flat() == b->is_flat() && d < a->operands.size(); ++d) {
    const Linear index(a[d]);
    if (a[d] == b[d] && index.sole_axis() && index.sole_axis()->atom == axis(0)) return true;
  }
  return false;
}

bool writes_by_row(const Assign& writer, const Assign& other) {
  const Exprs all = accesses(other);
  return std::ranges::all_of(writer.stores, [&](const Store& store) {
    return std::ranges::all_of(all, [&](const Expr& access) {
      return access->buffer != store.buffer() || meet_by_row(store.target, access);
    });
  });
}

/// The large arrays that the kernel sweeps a row at a time.
BufferSet swept_by_rows(const Assign& kernel) {
  const int64_t points = point_count(kernel.domain);
  if (kernel.domain.size() < 2 || points < kMinBlockedBytes / size_of(DType::F64)) return {};
  const int64_t row = points / kernel.domain[0].bound;
  BufferSet swept;
  for (const Expr& access : accesses(kernel)) {
    const bool has_all_axes = access->axes + 1 == uint64_t{1} << kernel.domain.size();
    if (has_all_axes && points * size_of(access->dtype) >= kMinBlockedBytes &&
        std::abs(address(access).factor_of(axis(0))) >= row) {
      swept.insert(access->buffer);
    }
  }
  return swept;
}

struct BlockedRun {
  size_t kernels = 1;
  int64_t row_bytes = 0;
};

/// The run from the first statement up to the last that sweeps again what an earlier one did.
BlockedRun find_run(std::span<const Statement> statements, const std::vector<Buffer>& results) {
  BlockedRun run;
  const auto* first = statements[0].as<Assign>();
  if (!first || swept_by_rows(*first).empty()) return run;
  BufferSet swept;
  int64_t row_bytes = 0, fuel = 0;
  bool stores_a_result = false;
  for (size_t p = 0; p < std::min(statements.size(), kMaxBlockedKernels); ++p) {
    const Assign* kernel = cuttable(statements[p]);
    auto can_follow = [&](const Statement& statement) {
      const Assign& earlier = *statement.as<Assign>();
      return earlier.domain[0] == kernel->domain[0] && writes_by_row(earlier, *kernel) &&
             writes_by_row(*kernel, earlier);
    };
    if (!kernel || !std::ranges::all_of(statements.first(p), can_follow)) break;
    // A loop that polls could stop with a result half written, which would then need a copy.
    fuel += fuel_for({statements[p]});
    stores_a_result |= std::ranges::any_of(kernel->stores, [&](const Store& store) {
      return store.buffer()->bytes() >= kMinBlockedBytes &&
             std::ranges::count(results, store.buffer());
    });
    if (stores_a_result && fuel >= kFuel) break;
    bool sweeps_again = false;
    for (const Buffer& matrix : swept_by_rows(*kernel)) {
      const bool is_new = swept.insert(matrix).second;
      sweeps_again |= !is_new;
      if (is_new)
        row_bytes += point_count(kernel->domain) / kernel->domain[0].bound * size_of(matrix->dtype);
    }
    if (kRowBlockUnit * row_bytes > 2 * kRowBlockSize) break;
    if (sweeps_again) run = {p + 1, row_bytes};
  }
  return run;
}

Statement in_row_blocks(std::span<const Statement> kernels, int64_t row_bytes) {
  const int64_t rows = kernels[0].as<Assign>()->domain[0].bound;
  const int64_t most = std::max(kRowBlockSize / row_bytes, kRowBlockUnit);
  // Equal blocks need no code for a last, short one.
  int64_t size = most / kRowBlockUnit * kRowBlockUnit;
  for (int64_t even = most; even >= std::max(most / 4, kRowBlockUnit) && rows % size; --even) {
    if (rows % even == 0) size = even;
  }
  const int64_t count = (rows + size - 1) / size;
  Loop loop{loop_index(count), integer(count), {}, {kernels.begin(), kernels.end()}};
  const Expr first = load(loop.index) * integer(size);
  for (Statement& statement : loop.body) {
    Assign& kernel = *statement.as<Assign>();
    kernel.domain[0] = {size};
    if (rows % size)
      kernel.domain[0].length = apply(Op::Minimum, {integer(rows) - first, integer(size)});
    Exprs axes{first + axis(0)};
    while (axes.size() < kernel.domain.size()) axes.push_back(axis(axes.size()));
    for (auto& [target, mode, value] : kernel.stores) {
      target = substitute_axes(target, axes);
      value = substitute_axes(value, axes);
    }
  }
  return {std::move(loop), kernels[0].source};
}

}  // namespace

void block_rows(Function& function) {
  for_each_block_upward(function, [&](Block& block) {
    Block statements = std::exchange(block, {});
    for (std::span<Statement> rest = statements; !rest.empty();) {
      const auto [count, row_bytes] = find_run(rest, function.results);
      block.push_back(count > 1 ? in_row_blocks(rest.first(count), row_bytes) : std::move(rest[0]));
      rest = rest.subspan(count);
    }
  });
}

}  // namespace pyad::passes
