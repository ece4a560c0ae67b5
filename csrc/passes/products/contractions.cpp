#include "passes/products/contractions.h"

#include "ir/builder.h"
#include "ir/contraction.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Appends the signed terms of a sum of `product`s. Returns false if `sum` is anything else.
bool list_products(const Expr& sum, bool is_negated, Exprs& terms) {
  constexpr size_t kMostTerms = 16;
  if (sum->op == Op::Negative) return list_products(sum[0], !is_negated, terms);
  if (sum->op == Op::Add || sum->op == Op::Subtract) {
    return list_products(sum[0], is_negated, terms) &&
           list_products(sum[1], is_negated != (sum->op == Op::Subtract), terms);
  }
  terms.push_back(is_negated ? -sum : sum);
  return sum->op == Op::Product && terms.size() <= kMostTerms;
}

/// The contractions whose sum the statement is; none if it is not such a sum.
std::vector<Contraction> contractions_in(const Assign& assign) {
  const auto& [target, mode, value] = assign.store();
  if (mode != Mode::Add || assign.domain.size() < 3) return {};
  Exprs terms;
  if (!list_products(value, false, terms)) terms = {value};
  std::vector<Contraction> contractions;
  for (const Expr& term : terms) {
    const auto contraction = as_contraction(assign.domain, target, term);
    if (!contraction) return {};
    contractions.push_back(*contraction);
  }
  return contractions;
}

/// A temporary for an operand, over only the axes that the operand has.
struct DenseOperand {
  DenseOperand(const Expr& operand, const Domain& whole) {
    Exprs own_axes, indices;
    for (size_t k = 0; k < whole.size(); ++k) {
      own_axes.push_back(axis(domain.size()));
      if (!(operand->axes >> k & 1)) continue;
      domain.push_back(whole[k]);
      indices.push_back(axis(k));
    }
    original = substitute_axes(operand, own_axes);
    buffer = temporary_for(operand, domain);
    element = load(buffer, std::move(indices));
  }

  Domain domain;
  Buffer buffer;
  Expr original;  ///< over `domain`
  Expr element;   ///< over the whole domain
};

void emit_tiled(const Contraction& product, const Statement& sum, Block& out) {
  const Domain& whole = sum.as<Assign>()->domain;
  auto emit = [&](const Domain& domain, const Expr& target, Mode mode, const Expr& value) {
    out.push_back(assign(domain, target, mode, value, sum.source));
    canonicalise(*out.back().as<Assign>());
  };
  auto stored = [&](const Expr& factor) {
    if (is_evenly_strided(factor)) return factor;
    const DenseOperand dense(factor, whole);
    emit(dense.domain, at_point(dense.buffer), Mode::Set, dense.original);
    return dense.element;
  };
  Expr term = apply(product.multiply, {stored(product.a), stored(product.b)});
  if (product.is_negated) term = -term;
  if (is_evenly_strided(product.c)) return emit(whole, product.c, Mode::Add, term);
  const DenseOperand dense(product.c, whole);
  out.push_back(define(dense.buffer, zero(term->dtype), sum.source));
  emit(whole, dense.element, Mode::Add, term);
  emit(dense.domain, dense.original, Mode::Add, at_point(dense.buffer));
}

void sink_zero_fills_in(Block& block) {
  BufferMap<size_t> last_use;
  for (Statement& statement : std::exchange(block, {})) {
    const auto* product = statement.as<Assign>();
    const auto last = product ? last_use.find(product->stores[0].buffer()) : last_use.end();
    if (auto* kernel = last == last_use.end() ? nullptr : block[last->second].as<Assign>()) {
      const auto fill = std::ranges::find_if(kernel->stores, [&](const Store& store) {
        return clears_target_of(store, kernel->domain, *product);
      });
      int mentions = 0;
      if (fill != kernel->stores.end()) {
        for_each_nested_buffer(block[last->second],
                               [&](const Buffer& buffer) { mentions += buffer == last->first; });
      }
      if (mentions == 1) {
        Statement alone{Assign{kernel->domain, {*fill}}, statement.source};
        kernel->stores.erase(fill);
        block.push_back(std::move(alone));
      }
    }
    for_each_nested_buffer(statement,
                           [&](const Buffer& buffer) { last_use[buffer] = block.size(); });
    block.push_back(std::move(statement));
  }
  std::erase_if(
      block, [](const Statement& s) { return s.as<Assign>() && s.as<Assign>()->stores.empty(); });
}

}  // namespace

bool has_contraction(const Assign& assign) { return !contractions_in(assign).empty(); }

void isolate_contractions(Function& function) {
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      const auto* sum = statement.as<Assign>();
      const auto contractions = sum ? contractions_in(*sum) : std::vector<Contraction>();
      for (const Contraction& product : contractions) emit_tiled(product, statement, block);
      if (contractions.empty()) block.push_back(std::move(statement));
    }
  });
}

void sink_zero_fills(Function& function) {
  for_each_block_upward(function, [](Block& block) {
    auto is_product = [](const Statement& s) {
      return s.as<Assign>() && as_tiled_product(*s.as<Assign>());
    };
    if (std::ranges::any_of(block, is_product)) sink_zero_fills_in(block);
  });
}

}  // namespace pyad::passes
