#include "ir/linear.h"

#include <tuple>

namespace pyad::ir {
namespace {

/// Atoms that load are built afresh for each program, so their serials order them alike on every
/// run. Bare axes may be left over from an earlier program, and go by number.
auto rank(const Expr& atom) {
  const bool is_axis = atom->op == Op::Axis;
  return std::tuple(is_axis, is_axis ? atom->bits : atom->serial);
}

}  // namespace

Linear::Linear(const Expr& e) { add(e, 1); }

void Linear::add(const Expr& e, int64_t factor) {
  if (auto value = constant_value<int64_t>(e)) {
    constant += factor * *value;
  } else if (e->op == Op::Add) {
    add(e[0], factor);
    add(e[1], factor);
  } else if (e->op == Op::Multiply && e[1]->op == Op::Constant) {
    add(e[0], factor * *constant_value<int64_t>(e[1]));
  } else {
    auto at = std::ranges::find_if(terms, [&](const Term& t) { return rank(t.atom) >= rank(e); });
    if (at == terms.end() || at->atom != e) at = terms.insert(at, {e, 0});
    if ((at->factor += factor) == 0) terms.erase(at);
  }
}

Expr Linear::expr() const {
  auto node = [](Op op, Expr a, Expr b) {
    return intern({.op = op, .dtype = DType::I64, .operands = {std::move(a), std::move(b)}});
  };
  Expr sum;
  for (const auto& [atom, factor] : terms) {
    Expr term = factor == 1 ? atom : node(Op::Multiply, atom, integer(factor));
    sum = sum ? node(Op::Add, sum, term) : term;
  }
  if (!sum) return integer(constant);
  return constant == 0 ? sum : node(Op::Add, sum, integer(constant));
}

Bounds Linear::bounds() const {
  Bounds sum{constant, constant};
  for (const auto& [atom, factor] : terms) sum = sum + atom->bounds * Bounds{factor, factor};
  return sum;
}

int64_t Linear::factor_of(const Expr& atom) const {
  const auto at = std::ranges::find(terms, atom, &Term::atom);
  return at == terms.end() ? 0 : at->factor;
}

const Linear::Term* Linear::sole_axis() const {
  const auto varying = std::ranges::count_if(terms, [](const Term& t) { return t.atom->axes; });
  return varying == 1 && terms.back().atom->op == Op::Axis ? &terms.back() : nullptr;
}

Linear operator+(Linear a, const Linear& b) {
  a.constant += b.constant;
  for (const auto& [atom, factor] : b.terms) a.add(atom, factor);
  return a;
}

Linear operator*(Linear a, int64_t factor) {
  a.constant *= factor;
  for (Linear::Term& term : a.terms) term.factor *= factor;
  std::erase_if(a.terms, [](const Linear::Term& term) { return term.factor == 0; });
  return a;
}

Linear address(const Expr& load) {
  if (load->is_flat()) return Linear(load[0]);
  Linear sum;
  for (size_t d = 0; d < load->operands.size(); ++d) {
    sum = std::move(sum) + Linear(load[d]) * load->buffer->strides[d];
  }
  return sum;
}

}  // namespace pyad::ir
