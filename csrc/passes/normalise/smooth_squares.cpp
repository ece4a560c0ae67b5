#include "passes/normalise/smooth_squares.h"

#include "ir/access.h"
#include "ir/rewrite.h"
#include "ir/use_def.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// The value `factor * sqrt(square)`.
struct Root {
  Expr factor, square;
};

class SquareSmoother {
 public:
  explicit SquareSmoother(const Function& function) : use_def_(function) {}

  void run(Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      for_each_block(statement, [&](Block& inner) { run(inner); });
      if (auto* assign = statement.as<Assign>(); assign && is_float(assign->store().value->dtype))
        visit(*assign, statement.source, block);
      block.push_back(std::move(statement));
    }
  }

 private:
  void visit(Assign& assign, const SourceLine& source, Block& out) {
    auto& [target, mode, value] = assign.store();
    if (const Expr smooth = without_kink(value)) {
      value = apply(Op::WithDerivative, {value, smooth});
      return;
    }
    if (!use_def_[target->buffer].is_temporary() || !covers(target, assign.domain)) return;
    const std::optional<Root> root = root_of(value);
    if (!root) return;
    // What the parts read may be overwritten before the root is used. Unused, these are dead code.
    auto held = [&](const Expr& part) {
      auto is_held = [&](const Node* read) { return parts_.contains(read->buffer); };
      if (part->depth <= target->depth && std::ranges::all_of(part->loads, is_held)) return part;
      const Expr copy = load(*parts_.insert(local_like(target->buffer)).first, target->operands);
      out.push_back(ir::assign(assign.domain, copy, Mode::Set, part, source));
      return copy;
    };
    roots_[target->buffer] = {held(root->factor), held(root->square)};
  }

  /// A smooth form of `e`, if that is an even power of a root, or two multiples of one multiplied.
  [[nodiscard]] Expr without_kink(const Expr& e) const {
    const bool is_product = e->op == Op::Multiply || e->op == Op::Product;
    const double power = e->op == Op::Power ? constant_value<double>(e[1]).value_or(1) : 2;
    if ((!is_product && e->op != Op::Power) || power <= 0 || std::fmod(power, 2) != 0) return {};
    const std::optional<Root> a = root_of(e[0]), b = is_product ? root_of(e[1]) : a;
    if (!a || !b || a->square != b->square) return {};
    const Expr square = a->factor * (b->factor * a->square);
    const Expr smooth = apply(Op::Power, {square, constant(power / 2, e->dtype)});
    // The square of a factor may overflow where that of the whole does not.
    return square == a->square ? smooth : select(equal(a->square, zero(e->dtype)), smooth, e);
  }

  [[nodiscard]] std::optional<Root> root_of(const Expr& e) const {
    const Expr one = constant(1, e->dtype);
    switch (e->op) {
      case Op::Absolute:
        return Root{one, e[0] * e[0]};
      case Op::Hypot:
        return Root{one, square_of(e[0]) + square_of(e[1])};
      case Op::Sqrt:
        return Root{one, e[0]};
      case Op::Power:
        return is_constant(e[1], 0.5) ? std::optional(Root{one, e[0]}) : std::nullopt;
      case Op::Select: {  // a root whose derivative is masked at zero
        const bool is_masked =
            e[2]->op == Op::Sqrt && is_constant(e[1], 0) && e[0] == equal(e[2][0], e[1]);
        return is_masked ? root_of(e[2]) : std::nullopt;
      }
      case Op::Cast: {
        const std::optional<Root> root = is_float(e[0]->dtype) ? root_of(e[0]) : std::nullopt;
        if (!root) return std::nullopt;
        return Root{cast(root->factor, e->dtype), cast(root->square, e->dtype)};
      }
      case Op::Load: {
        const auto found = roots_.find(e->buffer);
        if (found == roots_.end() || e->is_flat()) return std::nullopt;
        return Root{value_at(found->second.factor, e), value_at(found->second.square, e)};
      }
      case Op::Negative:
      case Op::Multiply:
      case Op::Divide:
        for (size_t k = 0; k < (e->op == Op::Multiply ? 2 : 1); ++k) {
          if (auto root = e[k]->op == Op::Load ? root_of(e[k]) : std::nullopt) {
            Exprs operands = e->operands;
            operands[k] = root->factor;
            return Root{rebuild(e, std::move(operands)), root->square};
          }
        }
        [[fallthrough]];
      default:
        return std::nullopt;
    }
  }

  [[nodiscard]] Expr square_of(const Expr& e) const {
    const Expr smooth = without_kink(e * e);
    return smooth ? smooth : e * e;
  }

  const UseDef use_def_;
  BufferMap<Root> roots_;  ///< by temporary, over its whole domain
  BufferSet parts_;
};

}  // namespace

void smooth_squares(Function& function) {
  SquareSmoother smoother(function);
  for (Block& entry : function.entries) smoother.run(entry);
}

}  // namespace pyad::passes
