#include "passes/schedule/align_domains.h"

#include "ir/access.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr double kMinCoverage = 0.75;

bool is_interior_of(const Domain& inner, const Domain& outer) {
  if (inner == outer || inner.size() != outer.size() || !is_static(inner) || !is_static(outer))
    return false;
  return std::ranges::equal(inner, outer, std::less_equal(), &Extent::bound, &Extent::bound) &&
         static_cast<double>(point_count(inner)) >=
             kMinCoverage * static_cast<double>(point_count(outer));
}

/// Where the interior lies, judging by the middle of the statement's stencil on arrays of the grid.
std::optional<Shape> find_corner(const Assign& assign, const Domain& grid) {
  const size_t rank = grid.size();
  std::vector<std::optional<Bounds>> reach(rank);
  for (const Node* read : assign.store().value->loads) {
    if (read->is_flat() || read->operands.size() < rank) continue;
    const size_t lead = read->operands.size() - rank;
    for (size_t k = 0; k < rank; ++k) {
      const Expr offset = read->operands[lead + k] - axis(k);
      if (read->buffer->shape[lead + k] != grid[k].bound || offset->op != Op::Constant) continue;
      reach[k] = hull(reach[k].value_or(offset->bounds), offset->bounds);
    }
  }
  Shape corner;
  for (size_t k = 0; k < rank; ++k) {
    if (!reach[k]) return std::nullopt;
    corner.push_back(std::clamp<int64_t>((reach[k]->low + reach[k]->high) / 2, 0,
                                         grid[k].bound - assign.domain[k].bound));
  }
  return corner;
}

/// Whether the target leaves its buffer exactly when axis `k` leaves its extent.
bool masks_itself(const Assign& assign, size_t k) {
  const Expr& target = assign.store().target;
  for (size_t d = 0; d < target->operands.size(); ++d) {
    if (target[d] == axis(k) && indexed_length(target, d) == assign.domain[k].bound) return true;
  }
  return false;
}

bool align(Assign& assign, const Domain& grid) {
  const auto corner = find_corner(assign, grid);
  if (!corner) return false;
  auto& [target, mode, value] = assign.store();
  Exprs axes;
  Expr counts = boolean(true);
  for (size_t k = 0; k < grid.size(); ++k) {
    axes.push_back(axis(k) - integer((*corner)[k]));
    if (assign.domain[k] == grid[k] || masks_itself(assign, k)) continue;
    if (mode != Mode::Add || (target->axes >> k & 1)) return false;
    counts = counts & in_range(axes[k], 0, assign.domain[k].bound);
  }
  value = select(counts, substitute_axes(value, axes, true), constant(-0.0, value->dtype));
  target = substitute_axes(target, axes, true);
  assign.domain = grid;
  specialise_to_domain(assign);
  return true;
}

}  // namespace

void align_domains(Function& function) {
  const UseDef use_def(function);
  for_each_block_upward(function, [&](Block& block) {
    // The domains of the largest statements that read each buffer.
    BufferMap<Domain> grids;
    for (const Statement& statement : block) {
      const auto* assign = statement.as<Assign>();
      if (!assign || assign->domain.empty() || copy_source(statement)) continue;
      for_each_read(statement, [&](const Buffer& buffer) {
        if (point_count(grids[buffer]) < point_count(assign->domain))
          grids[buffer] = assign->domain;
      });
    }
    for (Statement& statement : block) {
      auto* assign = statement.as<Assign>();
      if (!assign || assign->domain.empty()) continue;
      // A temporary of the interior's own shape stays in a register only on that domain.
      bool uses_temporary = false;
      for_each_nested_buffer(statement, [&](const Buffer& buffer) {
        const Usage& usage = use_def[buffer];
        uses_temporary |=
            usage.is_scoped && usage.home == &block && whole_domain(buffer) == assign->domain;
      });
      if (uses_temporary) continue;
      const Expr value = assign->store().value;
      for (const Node* read : value->loads) {
        const Domain& grid = grids[read->buffer];
        if (read->buffer->rank() > 0 && is_interior_of(assign->domain, grid) &&
            align(*assign, grid))
          break;
      }
    }
  });
}

}  // namespace pyad::passes
