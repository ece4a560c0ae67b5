#include "ir/contraction.h"

#include "ir/access.h"

namespace pyad::ir {
namespace {

/// Shorter axes are better unrolled, so that vectors run along a long one and kernels fuse.
constexpr int64_t kMinTiledSide = 5, kMinTiledWork = 512;
/// A product with only a few rows or columns needs this much of the rest.
constexpr int64_t kMinSideOfThin = 16, kMinWorkOfThin = 1 << 16;
/// Small matrices whose batch runs along memory are better done several in a vector.
constexpr int64_t kMinBatchInLanes = 8, kMaxWorkInLanes = 1 << 12;

bool repays_tiles(const Contraction& product, const Domain& domain) {
  const int64_t rows = point_count(domain, product.rows),
                columns = point_count(domain, product.columns),
                depth = point_count(domain, product.summed);
  const auto [narrow, wide] = std::minmax(rows, columns);
  const int64_t work = element_count({rows, columns, depth});
  if (narrow < kMinTiledSide)
    return narrow > 1 && std::min(wide, depth) >= kMinSideOfThin && work >= kMinWorkOfThin;
  if (depth < kMinTiledSide || point_count(domain) < kMinTiledWork) return false;
  return work > kMaxWorkInLanes || std::ranges::none_of(product.batch, [&](size_t k) {
           return domain[k].bound >= kMinBatchInLanes && address(product.c).factor_of(axis(k)) == 1;
         });
}

}  // namespace

std::optional<Contraction> as_contraction(const Domain& domain, const Expr& target,
                                          const Expr& term) {
  if (domain.size() < 3 || !is_float(term->dtype)) return std::nullopt;
  Contraction product{.c = target};
  auto without_sign = [&](const Expr& e) {
    product.is_negated ^= e->op == Op::Negative;
    return e->op == Op::Negative ? e[0] : e;
  };
  const Expr plain = without_sign(term);
  product.multiply = plain->op;
  if (plain->op != Op::Product && plain->op != Op::Multiply && plain->op != Op::Mul0)
    return std::nullopt;
  product.a = without_sign(plain[0]);
  product.b = without_sign(plain[1]);
  for (size_t k = 0; k < domain.size(); ++k) {
    const bool in_a = product.a->axes >> k & 1, in_b = product.b->axes >> k & 1;
    auto& kept = in_a == in_b ? product.batch : in_a ? product.rows : product.columns;
    (target->axes >> k & 1 ? kept : product.summed).push_back(k);
  }
  return repays_tiles(product, domain) ? std::optional(std::move(product)) : std::nullopt;
}

std::optional<Contraction> as_tiled_product(const Assign& assign) {
  if (assign.stores.size() != 1 || assign.store().mode != Mode::Add) return std::nullopt;
  auto product = as_contraction(assign.domain, assign.store().target, assign.store().value);
  if (!product) return std::nullopt;
  const Exprs operands{product->a, product->b, product->c};
  return std::ranges::all_of(operands, is_evenly_strided) ? product : std::nullopt;
}

bool is_evenly_strided(const Expr& e) {
  return e->op == Op::Load && !e->guarded &&
         std::ranges::all_of(address(e).terms, [](const Linear::Term& term) {
           return term.atom->op == Op::Axis || term.atom->axes == 0;
         });
}

int64_t point_count(const Domain& domain, const Contraction::Axes& axes) {
  Shape lengths;
  for (size_t k : axes) lengths.push_back(domain[k].bound);
  return element_count(lengths);
}

bool clears_target_of(const Store& store, const Domain& domain, const Assign& product) {
  if (store.value != zero(store.value->dtype) || !is_static(domain) || !defines(store, domain))
    return false;
  if (!as_tiled_product(product) || !is_static(product.domain)) return false;
  const auto& [target, mode, value] = product.store();
  Domain kept = product.domain;
  for (size_t k = 0; k < kept.size(); ++k) {
    if (!(target->axes >> k & 1)) kept[k] = {1};
  }
  auto reads_target = [&](const Node* read) { return read->buffer == store.buffer(); };
  return target->buffer == store.buffer() && defines({target, Mode::Set}, kept) &&
         std::ranges::none_of(value->loads, reads_target);
}

}  // namespace pyad::ir
