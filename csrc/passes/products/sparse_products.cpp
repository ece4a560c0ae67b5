#include "passes/products/sparse_products.h"

#include <map>

#include "ir/access.h"
#include "ir/builder.h"
#include "ir/compressed_rows.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// Below this, the call costs more than it saves.
constexpr int64_t kFewestEntries = 256;

/// A dense operand of a sparse product, whose row for each entry is in a table.
struct IndexedRows {
  Buffer table;
  View rows;  ///< from row 0 to the last that the table names
};

std::span<const int64_t> integers_of(const Buffer& table) {
  return {reinterpret_cast<const int64_t*>(table->contents.data()),
          static_cast<size_t>(table->size())};
}

/// Matches `x[table[i], j]`, over a domain of entries and perhaps of columns.
std::optional<IndexedRows> indexed_rows(const Expr& access, const Domain& domain) {
  if (access->op != Op::Load || access->guarded) return std::nullopt;
  Expr lookup;
  for (const Expr& index : access->operands) {
    for (const auto& [atom, factor] : Linear(index).terms) {
      if (atom->axes == 0 || atom == axis(1)) continue;
      if (atom->op != Op::Load || (lookup && lookup != atom)) return std::nullopt;
      lookup = atom;
    }
  }
  if (!lookup || lookup->buffer->role != Role::Table || !is_whole(lookup, {domain[0]}))
    return std::nullopt;
  const auto [least, last] = std::ranges::minmax(integers_of(lookup->buffer));
  if (least < 0 || last >= INT32_MAX) return std::nullopt;
  const View rows{Rewriter([&](const Expr& e) { return e == lookup ? axis(0) : e; })(access),
                  {last + 1, domain.size() > 1 ? domain[1].bound : 1}};
  // All of those rows are copied, so they must exist, and not far outnumber the entries.
  for (size_t d = 0; d < access->operands.size(); ++d) {
    if (!bounds_in(rows.element[d], domain_of(rows.shape)).within(0, indexed_length(access, d)))
      return std::nullopt;
  }
  if (last > 2 * domain[0].bound) return std::nullopt;
  return IndexedRows{lookup->buffer, rows};
}

class SparseProducts {
 public:
  /// The statements that replace `statement`, if it is a sparse product, a sum of two, or a
  /// sampled product.
  std::optional<Block> expand(const Statement& statement) {
    const auto* sum = statement.as<Assign>();
    if (!sum || sum->domain.empty() || sum->domain.size() > 2 || !is_static(sum->domain) ||
        sum->domain[0].bound < kFewestEntries)
      return std::nullopt;
    const auto& [target, mode, value] = sum->store();
    auto reads_target = [&](const Node* load) { return load->buffer == sum->store().buffer(); };
    if (mode != Mode::Add || !is_float(value->dtype) ||
        std::ranges::any_of(value->loads, reads_target))
      return std::nullopt;
    if (is_whole(target, sum->domain)) return sampled(*sum, statement.source);
    const auto y = indexed_rows(target, sum->domain);
    if (!y || !is_injective(y->rows.element, domain_of(y->rows.shape))) return std::nullopt;
    Block block;
    const bool is_tangent = value->op == Op::Add && target->relaxed;
    for (const Expr& term : is_tangent ? value->operands : Exprs{value}) {
      if (!add_term(*y, term, sum->domain, statement.source, block)) return std::nullopt;
    }
    return block;
  }

 private:
  /// Matches `values[i] += mul0(u[rows[i]], v[columns[i]])`, with the factors in either order.
  std::optional<Block> sampled(const Assign& sum, const SourceLine& source) {
    const auto& [target, mode, value] = sum.store();
    if (sum.domain.size() > 1 || value->op != Op::Mul0 || !target->relaxed) return std::nullopt;
    auto u = indexed_rows(value[0], sum.domain), v = indexed_rows(value[1], sum.domain);
    if (!u || !v) return std::nullopt;
    if (!std::ranges::is_sorted(integers_of(u->table))) std::swap(u, v);
    if (!std::ranges::is_sorted(integers_of(u->table))) return std::nullopt;
    Block out;
    const Buffer result = local_like(target->buffer);
    Call call{
        std::make_shared<Routine>(sampled_product(pattern(u->table, v->table))),
        {whole_view(target->buffer), dense(u->rows, source, out), dense(v->rows, source, out)},
        {result}};
    out.push_back({std::move(call), source});
    out.push_back(define(target->buffer, each(result), source));
    return out;
  }

  bool add_term(const IndexedRows& y, const Expr& term, const Domain& domain,
                const SourceLine& source, Block& out) {
    if (term->op != Op::Multiply && term->op != Op::Mul0) return false;
    for (size_t side : {0, 1}) {
      const Expr& values = term[1 - side];
      const auto x = indexed_rows(term[side], domain);
      if (!x || values->axes > 1) continue;
      const bool is_transposed = !std::ranges::is_sorted(integers_of(y.table));
      if (is_transposed && !std::ranges::is_sorted(integers_of(x->table))) continue;
      auto routine = std::make_shared<Routine>(
          sparse_product(is_transposed ? pattern(x->table, y.table) : pattern(y.table, x->table),
                         is_transposed, term->op == Op::Mul0));
      const Domain whole = domain_of(y.rows.shape);
      const Buffer result = local_like(y.rows.element->buffer, y.rows.shape);
      Call call{std::move(routine), {}, {result}};
      for (const View& operand : {View{values, {domain[0].bound}}, x->rows, y.rows})
        call.inputs.push_back(dense(operand, source, out));
      out.push_back({std::move(call), source});
      out.push_back(assign(whole, y.rows.element, Mode::Set, at_point(result), source));
      canonicalise(*out.back().as<Assign>());
      return true;
    }
    return false;
  }

  /// `view` itself if its elements are adjacent and in C order, or else a copy.
  static View dense(const View& view, const SourceLine& source, Block& out) {
    const Domain domain = domain_of(view.shape);
    const Expr copy = at_point(temporary_for(view.element, domain));
    auto steps = [](const Expr& load) {
      return address(load).only([](const Expr& atom) { return atom->axes != 0; });
    };
    if (view.element->op == Op::Load && steps(view.element) == steps(copy)) return view;
    out.push_back(assign(domain, copy, Mode::Set, view.element, source));
    canonicalise(*out.back().as<Assign>());
    return {copy, view.shape};
  }

  std::shared_ptr<const CompressedRows> pattern(const Buffer& rows, const Buffer& columns) {
    auto& known = patterns_[{rows, columns}];
    if (!known) known = std::make_shared<CompressedRows>(integers_of(rows), integers_of(columns));
    return known;
  }

  std::map<std::pair<Buffer, Buffer>, std::shared_ptr<const CompressedRows>> patterns_;
};

}  // namespace

void select_sparse_products(Function& function) {
  SparseProducts products;
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      if (auto calls = products.expand(statement)) {
        append(block, std::move(*calls));
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
}

}  // namespace pyad::passes
