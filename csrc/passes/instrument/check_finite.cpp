#include "passes/instrument/check_finite.h"

#include "ir/linear.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

// An origin packs (row of the event log, flat index, is from an input), so the least is the first.
constexpr int64_t kRowFactor = int64_t{1} << 35, kLastRow = (int64_t{1} << 27) - 1;
constexpr int64_t kNoOrigin = (kLastRow + 1) * kRowFactor;

Expr unless_finite(const Expr& value, const Expr& origin) {
  return select(apply(Op::Isfinite, {value}), integer(kNoOrigin), origin);
}

size_t loop_depth(const Block& block) {
  size_t depth = 0;
  for (const Statement& s : block) {
    for_each_block(s, [&](const Block& inner) {
      depth = std::max(depth, loop_depth(inner) + (s.as<Loop>() != nullptr));
    });
  }
  return depth;
}

class FiniteChecker {
 public:
  explicit FiniteChecker(const Function& function) {
    size_t depth = 0;
    for (const Block& entry : function.entries) depth = std::max(depth, loop_depth(entry));
    log_ = Buffer({.name = "events",
                   .dtype = DType::I64,
                   .shape = {kMaxLength, static_cast<int64_t>(depth) + 1},
                   .role = Role::GrowingTape});
  }

  std::vector<FiniteCheckSite> run(Function& function, const std::vector<size_t>& results) {
    for (entry_ = 0; entry_ < function.entries.size(); ++entry_)
      instrument(function.entries[entry_], {});
    Block& first_entry = function.entries.front();
    first_entry.insert(first_entry.begin(), define(row_, integer(0), {}));

    Block& out = function.entries.back();
    const Buffer first = local("first", DType::I64);
    out.push_back(define(first, integer(kNoOrigin), {}));
    for (size_t k : results) {
      const Buffer& result = function.results.at(k);
      if (!is_float(result->dtype)) continue;
      out.push_back(assign(whole_domain(result), load(first), Mode::Min, shadow(each(result)), {}));
    }
    function.results.push_back(report(load(first), out));
    return std::move(sites_);
  }

 private:
  const Buffer& shadow(const Buffer& buffer) {
    Buffer& origins = shadows_[buffer];
    if (!origins) {
      origins = Buffer(
          {.name = "origin", .dtype = DType::I64, .shape = buffer->shape, .role = buffer->role});
    }
    return origins;
  }

  Expr shadow(const Expr& element) {
    return load(shadow(element->buffer), element->operands, element->guarded);
  }

  /// The origin of a value that begins at `target`, in the event that would be logged next.
  [[nodiscard]] Expr here(const Expr& target) const {
    const Expr index =
        target->buffer->role == Role::GrowingTape ? integer(0) : address(target).expr();
    return load(row_) * integer(kRowFactor) +
           minimum(index, integer(kRowFactor / 2 - 1)) * integer(2);
  }

  Expr origin_of(const Expr& value, const Expr& fresh) {
    ExprMap<Expr> origins;
    for (const Expr& node : post_order({value}, false)) {
      if (!is_float(node->dtype)) continue;
      Expr origin = fresh + integer(1);
      if (node->op == Op::Select) {
        origin = select(node[0], origins.at(node[1]), origins.at(node[2]));
      } else if (node->op == Op::Load) {
        if (!node->buffer->is_read_only()) origin = minimum(shadow(node), fresh);
        if (node->buffer->role == Role::Table) origin = fresh;
      } else {
        origin = integer(kNoOrigin);
        for (const Expr& operand : node->operands) {
          if (is_float(operand->dtype)) origin = minimum(origin, origins.at(operand));
        }
        origin = select(less(origin, integer(kNoOrigin)), origin, fresh);
      }
      origins[node] = unless_finite(node, origin);
    }
    return origins.at(value);
  }

  /// Gives a row of the log to the statement just run, if an origin at `target` is its own.
  void log_event(const Domain& domain, const Expr& target, const Exprs& trips,
                 const SourceLine& source, Block& out) {
    const Buffer is_origin = local("is_origin", DType::I64);
    const Expr row = load(row_);
    const Expr is_new = equal(apply(Op::FloorDivide, {shadow(target), integer(kRowFactor)}), row);
    out.push_back(define(is_origin, integer(0), source));
    out.push_back(assign(domain, load(is_origin), Mode::Max, cast(is_new, DType::I64), source));

    Exprs fields = trips;
    fields.insert(fields.begin(), integer(std::ssize(sites_)));
    fields.resize(static_cast<size_t>(log_->shape[1]), integer(0));
    sites_.push_back({source, entry_, target->buffer, loops_});
    Block write{{Reserve{log_, row + integer(1)}, source}};
    for (int64_t k = 0; const Expr& field : fields)
      write.push_back(assign({}, load(log_, {row, integer(k++)}), Mode::Set, field, source));
    write.push_back(define(row_, minimum(row + integer(1), integer(kLastRow)), source));
    out.push_back({If{less(integer(0), load(is_origin)), std::move(write), {}}, source});
  }

  void instrument_assign(const Statement& statement, const Exprs& trips, Block& out) {
    const Domain& domain = statement.as<Assign>()->domain;
    const auto& [target, mode, value] = statement.as<Assign>()->store();
    const SourceLine& source = statement.source;
    const Mode merge = mode == Mode::Set ? Mode::Set : Mode::Min;
    out.push_back(assign(domain, shadow(target), merge, origin_of(value, here(target)), source));
    out.push_back(statement);
    if (mode != Mode::Set) {
      // A sum of finite terms may overflow, and a maximum may drop an infinity.
      const Expr is_known = less(shadow(target), integer(kNoOrigin));
      const Expr origin = unless_finite(target, select(is_known, shadow(target), here(target)));
      out.push_back(assign(domain, shadow(target), Mode::Set, origin, source));
    }
    log_event(domain, target, trips, source, out);
  }

  void instrument_call(const Statement& statement, const Exprs& trips, Block& out) {
    const SourceLine& source = statement.source;
    const Buffer inherited = local("inherited", DType::I64);
    out.push_back(define(inherited, integer(kNoOrigin), source));
    for (const auto& [element, shape] : statement.as<Call>()->inputs) {
      if (!is_float(element->dtype) || element->buffer->is_read_only()) continue;
      out.push_back(assign(domain_of(shape), load(inherited), Mode::Min, shadow(element), source));
    }
    out.push_back(statement);
    for (const Buffer& output : statement.as<Call>()->outputs) {
      if (!is_float(output->dtype)) continue;
      const Expr origin = minimum(load(inherited), here(each(output)));
      out.push_back(define(shadow(output), unless_finite(each(output), origin), source));
      log_event(whole_domain(output), each(output), trips, source, out);
    }
  }

  void instrument(Block& block, const Exprs& trips) {
    for (Statement& statement : std::exchange(block, {})) {
      if (const auto* store = statement.as<Assign>();
          store && is_float(store->store().value->dtype)) {
        instrument_assign(statement, trips, block);
        continue;
      }
      if (statement.as<Call>()) {
        instrument_call(statement, trips, block);
        continue;
      }
      Exprs inner_trips = trips;
      if (const auto* loop = statement.as<Loop>(); loop && loop->is_rerun && !trips.empty()) {
        inner_trips.back() =
            trips.back() * integer(loop->index->bounds.length()) + load(loop->index);
      } else if (loop && loop->catches_up) {
        inner_trips.back() = trips.back() - integer(1) - load(loop->index);
      } else if (loop) {
        inner_trips.push_back(load(loop->index));
        loops_.push_back(statement.source);
      } else if (const auto* room = statement.as<Reserve>(); room && is_float(room->tape->dtype)) {
        block.push_back({Reserve{shadow(room->tape), room->rows}, statement.source});
      }
      for_each_block(statement, [&](Block& inner) { instrument(inner, inner_trips); });
      loops_.resize(trips.size());
      block.push_back(std::move(statement));
    }
  }

  Buffer report(const Expr& origin, Block& out) const {
    const int64_t columns = log_->shape[1];
    const Buffer found = local("found", DType::I64, {columns + 2});
    auto divided = [](const Expr& e, int64_t by) {
      return apply(Op::FloorDivide, {e, integer(by)});
    };
    auto rest = [](const Expr& e, int64_t by) { return apply(Op::Remainder, {e, integer(by)}); };
    auto logged = [&](int64_t k) { return load(log_, {divided(origin, kRowFactor), integer(k)}); };
    Exprs fields{logged(0), divided(rest(origin, kRowFactor), 2), rest(origin, 2)};
    for (int64_t k = 1; k < columns; ++k) fields.push_back(logged(k));
    Block fill;
    for (int64_t k = 0; const Expr& field : fields)
      fill.push_back(assign({}, load(found, {integer(k++)}), Mode::Set, field, {}));
    out.push_back(define(found, integer(-1), {}));
    out.push_back({If{less(divided(origin, kRowFactor), load(row_)), std::move(fill), {}}, {}});
    return found;
  }

  Buffer log_;  ///< a row for each event: its site, and the trips of the loops around it
  const Buffer row_{{.name = "event", .dtype = DType::I64, .bounds = {0, kLastRow}}};
  BufferMap<Buffer> shadows_;
  std::vector<FiniteCheckSite> sites_;
  std::vector<SourceLine> loops_;
  size_t entry_ = 0;
};

}  // namespace

std::vector<FiniteCheckSite> check_finite(Function& function, const std::vector<size_t>& results) {
  return FiniteChecker(function).run(function, results);
}

}  // namespace pyad::passes
