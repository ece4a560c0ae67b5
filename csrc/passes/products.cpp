#include "passes/products.h"

#include "ir/access.h"
#include "ir/builder.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

// Below these, the call costs more than it saves, and a kernel can fuse with its neighbours.
constexpr int64_t kMinSide = 6, kMinMatrixWork = 2048, kMinVectorWork = 1 << 16;

/// The axes of `c[m, n] += a[m, k] * b[k, n]`. One of `m` and `n` may be missing.
struct Roles {
  std::optional<size_t> m, n, k;
};

bool is_strided(const Expr& e) {
  return e->op == Op::Load && std::ranges::all_of(address(e).terms, [](const Linear::Term& term) {
           return term.atom->op == Op::Axis || term.atom->axes == 0;
         });
}

int64_t length(const Domain& domain, std::optional<size_t> k) { return k ? domain[*k].bound : 1; }

std::optional<Roles> find_roles(const Assign& assign) {
  const auto& [c, mode, value] = assign.store();
  if (mode != Mode::Add || value->op != Op::Product || !is_float(value->dtype)) return std::nullopt;
  if (!is_static(assign.domain) || !is_strided(value[0]) || !is_strided(value[1]))
    return std::nullopt;
  auto longest = [&](uint64_t axes) {
    std::optional<size_t> best;
    for (size_t k = 0; k < assign.domain.size(); ++k) {
      const int64_t to_beat = std::max(length(assign.domain, best), kMinSide - 1);
      if ((axes >> k & 1) && assign.domain[k].bound > to_beat) best = k;
    }
    return best;
  };
  const uint64_t a = value[0]->axes, b = value[1]->axes;
  const Roles roles{longest(a & ~b & c->axes), longest(~a & b & c->axes),
                    longest(a & b & ~c->axes)};
  const int64_t work = length(assign.domain, roles.m) * length(assign.domain, roles.n) *
                       length(assign.domain, roles.k);
  if (!roles.k || (!roles.m && !roles.n)) return std::nullopt;
  return work >= (roles.m && roles.n ? kMinMatrixWork : kMinVectorWork) ? std::optional(roles)
                                                                        : std::nullopt;
}

/// BLAS wants one unit stride, and another that steps over a whole row.
bool blas_can_read(const View& view) {
  const Linear at = address(view.element);
  for (size_t d : {0, 1}) {
    const bool is_unit = view.shape[d] == 1 || at.factor_of(axis(d)) == 1;
    if (is_unit && (view.shape[1 - d] == 1 || at.factor_of(axis(1 - d)) >= view.shape[d]))
      return true;
  }
  return false;
}

Statement canonical(Statement statement) {
  canonicalise(*statement.as<Assign>());
  return statement;
}

Block expand(const Statement& statement, Roles roles,
             const std::shared_ptr<const Routine>& matmul) {
  const Assign& product = *statement.as<Assign>();
  const auto& [target, mode, value] = product.store();
  std::vector<Buffer> counters;
  Exprs outer;
  for (size_t k = 0; k < product.domain.size(); ++k) {
    const bool is_core = k == roles.m || k == roles.n || k == roles.k;
    outer.push_back(is_core ? integer(0)
                            : load(counters.emplace_back(loop_index(product.domain[k].bound))));
  }
  auto matrix = [&](const Expr& element, std::optional<size_t> row, std::optional<size_t> column) {
    Exprs axes = outer;
    if (row) axes[*row] = axis(0);
    if (column) axes[*column] = axis(1);
    return View{substitute_axes(element, axes),
                {length(product.domain, row), length(product.domain, column)}};
  };

  Block block;
  Call call{matmul, {matrix(value[0], roles.m, roles.k), matrix(value[1], roles.k, roles.n)}, {}};
  const View c = matrix(target, roles.m, roles.n);
  for (View& operand : call.inputs) {
    if (blas_can_read(operand)) continue;
    const Domain domain = domain_of(operand.shape);
    const Expr packed = at_point(temporary_for(operand.element, domain));
    block.push_back(
        canonical(assign(domain, packed, Mode::Set, operand.element, statement.source)));
    operand.element = packed;
  }
  const Buffer result = call.outputs.emplace_back(temporary_for(value, domain_of(c.shape)));
  block.push_back({std::move(call), statement.source});
  block.push_back(
      canonical(assign(domain_of(c.shape), c.element, mode, at_point(result), statement.source)));
  for (const Buffer& counter : counters) {
    Loop loop{counter, integer(counter->bounds.length()), {}, std::move(block)};
    block = {{std::move(loop), statement.source}};
  }
  return block;
}

/// Swaps the factors if that makes the product come out in the target's own order.
void orient(Assign& assign, Roles& roles) {
  const Linear at = address(assign.store().target);
  if (!roles.m || !roles.n || at.factor_of(axis(*roles.m)) >= at.factor_of(axis(*roles.n))) return;
  Expr& value = assign.store().value;
  value = apply(Op::Product, {value[1], value[0]});
  std::swap(roles.m, roles.n);
}

/// `c = 0; t = a @ b; c += t` needs neither the zeros nor the sum.
void skip_zero_fill(Block& block, Block& product) {
  const auto* fill = block.empty() ? nullptr : block.back().as<Assign>();
  auto* sum = product.back().as<Assign>();
  if (!fill || !sum || !is_constant(fill->store().value, 0) || fill->store().mode != Mode::Set)
    return;
  if (fill->store().target != sum->store().target || !defines(fill->store(), sum->domain)) return;
  block.pop_back();
  sum->store().mode = Mode::Set;
}

}  // namespace

bool suits_blas(const Assign& assign) { return find_roles(assign).has_value(); }

void select_matmuls(Function& function, const std::shared_ptr<const Routine>& matmul) {
  if (!matmul) return;
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      auto* assign = statement.as<Assign>();
      if (auto roles = assign ? find_roles(*assign) : std::nullopt) {
        orient(*assign, *roles);
        Block product = expand(statement, *roles, matmul);
        skip_zero_fill(block, product);
        append(block, std::move(product));
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
}

}  // namespace pyad::passes
