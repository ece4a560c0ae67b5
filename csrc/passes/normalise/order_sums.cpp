#include "passes/normalise/order_sums.h"

#include "ir/builder.h"
#include "ir/external_call.h"
#include "ir/walk.h"
#include "passes/normalise/decisions.h"
#include "passes/normalise/pairwise_sums.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int64_t kMaxInlineTerms = 16;

/// Runs `sum_rows`.
std::shared_ptr<const Routine> sum_routine(int64_t count, int64_t run) {
  auto plan_for = [=](std::span<const Operand> layouts) {
    return RowSums{element_count(layouts[0].shape), count, run, layouts[0].dtype == DType::F32};
  };
  auto sum = [=](std::span<const Operand> layouts, void* const* data, size_t inputs) {
    sum_rows(plan_for(layouts), data, inputs == 3);
  };
  auto describe = [=](std::span<const Operand> layouts) -> ExternalCall {
    const RowSums plan = plan_for(layouts);
    const auto constant = bytes_in(std::span(&plan, 1));
    if (layouts.size() == 3) return {"pyad_sum_rows", {constant}, {0, 1, 2}};
    return {"pyad_sum_flagged_rows", {constant}, {0, 1, 2, 3, 4}};
  };
  return std::make_shared<Routine>(Routine{
      .name = "sum", .run = Exportable{sum, describe}, .is_observer = true, .can_fail = false});
}

class OrderedSum {
 public:
  OrderedSum(const Statement& statement, Block& out)
      : statement_(statement), sum_(*statement.as<Assign>()), out_(out) {
    Exprs axes(sum_.domain.size());
    for (const bool is_kept : {true, false}) {
      for (size_t k = 0; k < axes.size(); ++k) {
        if ((sum_.store().target->axes >> k & 1) != is_kept) continue;
        axes[k] = axis(domain_.size());
        domain_.push_back(sum_.domain[k]);
        (is_kept ? kept_ : reduced_).push_back(sum_.domain[k]);
      }
    }
    target_ = substitute_axes(sum_.store().target, axes);
    term_ = substitute_axes(sum_.store().value, axes);
  }

  void emit(const SumOrder& order) {
    const bool is_packed = !is_static(reduced_) || is_masked();
    if (!order.dot && !is_packed && point_count(reduced_) <= kMaxInlineTerms) {
      auto term = [&](int64_t k) { return term_at(k); };
      return set(kept_, target_, sum_in_runs(target_, term, point_count(reduced_), order.run));
    }
    const Expr exact = order.dot ? call_dot(order.dot) : call_sum(order.run, is_packed);
    out_.push_back(statement_);  // for its derivative alone
    set(kept_, target_, apply(Op::WithDerivative, {exact, target_}));
  }

 private:
  /// Whether terms are left out. Any other Select is a choice between arrays, and all its terms
  /// count.
  [[nodiscard]] bool is_masked() const {
    return term_->op == Op::Select && is_constant(term_[2], 0);
  }

  void set(const Domain& domain, const Expr& target, const Expr& value) {
    out_.push_back(assign(domain, target, Mode::Set, value, statement_.source));
  }

  Buffer held(const Expr& value, const Domain& domain) {
    const Buffer buffer = temporary_for(value, domain);
    if (!is_static(domain)) out_.push_back(define(buffer, zero(value->dtype), statement_.source));
    set(domain, at_point(buffer), apply(Op::StopGradient, {value}));
    return buffer;
  }

  [[nodiscard]] Expr term_at(int64_t position) const {
    Exprs axes(domain_.size());
    for (size_t k = axes.size(); k-- > 0;) {
      axes[k] = k < kept_.size() ? axis(k) : integer(position % domain_[k].bound);
      position /= domain_[k].bound;
    }
    return substitute_axes(term_, axes);
  }

  Expr call_sum(int64_t run, bool is_packed) {
    const Buffer sums = temporary_for(term_, kept_);
    Call call{sum_routine(point_count(reduced_), run),
              {whole_view(held(target_, kept_)), whole_view(held(term_, domain_))},
              {sums}};
    if (is_packed) {
      const Expr is_term = is_masked() ? term_[0] : boolean(true);
      const Buffer flags = temporary_for(is_term, domain_);
      out_.push_back(define(flags, boolean(false), statement_.source));
      set(domain_, at_point(flags), is_term);
      call.inputs.push_back(whole_view(flags));
      call.outputs.push_back(temporary_for(term_, reduced_));
    }
    out_.push_back({std::move(call), statement_.source});
    return at_point(sums);
  }

  Expr call_dot(const std::shared_ptr<const Routine>& matmul) {
    const int64_t length = point_count(reduced_);
    const Buffer product = local("dot", term_->dtype, {1, 1});
    Call call{matmul,
              {{load(held(term_[0], domain_), {axis(1)}), {1, length}},
               {load(held(term_[1], domain_), {axis(0)}), {length, 1}}},
              {product}};
    out_.push_back({std::move(call), statement_.source});
    return each(product);
  }

  const Statement& statement_;
  const Assign& sum_;
  Block& out_;
  Domain domain_, kept_, reduced_;  ///< the first is the other two, joined
  Expr target_, term_;              ///< over `domain_`
};

void order_sums_into(Function& function, const std::function<bool(const Buffer&)>& is_decisive) {
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      auto* sum = statement.as<Assign>();
      const std::optional<SumOrder> order = sum ? std::exchange(sum->order, {}) : std::nullopt;
      if (order && is_decisive(sum->store().buffer())) {
        OrderedSum(statement, block).emit(*order);
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
}

}  // namespace

bool has_sum_orders(const Function& function) {
  bool found = false;
  for_each_statement(function,
                     [&](const Statement& s) { found |= s.as<Assign>() && s.as<Assign>()->order; });
  return found;
}

void order_sums(Function& function) {
  if (!has_sum_orders(function)) return;
  const BufferSet decisive = decisive_buffers(function);
  order_sums_into(function, [&](const Buffer& sum) { return decisive.contains(sum); });
}

void order_all_sums(Function& function) {
  order_sums_into(function, [](const Buffer&) { return true; });
}

void drop_sum_orders(Function& function) {
  for_each_statement(function, [](Statement& statement) {
    if (auto* sum = statement.as<Assign>()) sum->order.reset();
  });
}

}  // namespace pyad::passes
