#include "passes/products/products.h"

#include "ir/access.h"
#include "ir/builder.h"
#include "ir/contraction.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

// Below these, the call costs more than it saves, and a kernel can fuse with its neighbours.
constexpr int64_t kMinSide = 6, kMinMatrixWork = 2048, kMinVectorWork = 1 << 16;

/// With every side this long, BLAS repays its packing, and knows the caches better than a tiled
/// product does.
constexpr int64_t kLargeSide = 512;
/// Each part of a tiled product packs panels for itself, which takes this many rows to repay.
constexpr int64_t kMinRowsForThread = 64;

using Axes = Contraction::Axes;

/// `c[m, n] += a[m, k] * b[k, n]`, where each of the three may be several axes. One of `m` and `n`
/// may be none.
struct Roles {
  Expr a, b;
  Axes m, n, k;
  bool is_negated = false;
};

std::optional<Roles> find_roles(const Assign& assign) {
  const auto& [c, mode, value] = assign.store();
  if (!is_static(assign.domain)) return std::nullopt;
  auto length = [&](const Axes& axes) { return point_count(assign.domain, axes); };
  if (const auto product = as_tiled_product(assign); product && product->multiply == Op::Product) {
    const Roles roles{product->a,       product->b,      product->rows,
                      product->columns, product->summed, product->is_negated};
    const int64_t work = length(roles.m) * length(roles.n) * length(roles.k);
    return work >= kMinMatrixWork ? std::optional(roles) : std::nullopt;
  }
  if (mode != Mode::Add || value->op != Op::Product || !is_float(value->dtype)) return std::nullopt;
  if (!is_evenly_strided(value[0]) || !is_evenly_strided(value[1])) return std::nullopt;
  auto longest = [&](uint64_t axes) {
    Axes best;
    for (size_t k = 0; k < assign.domain.size(); ++k) {
      const int64_t to_beat = std::max(length(best), kMinSide - 1);
      if ((axes >> k & 1) && assign.domain[k].bound > to_beat) best = {k};
    }
    return best;
  };
  const uint64_t a = value[0]->axes, b = value[1]->axes;
  const Roles roles{value[0], value[1], longest(a & ~b & c->axes), longest(~a & b & c->axes),
                    longest(a & b & ~c->axes)};
  const int64_t work = length(roles.m) * length(roles.n) * length(roles.k);
  if (roles.k.empty() || (roles.m.empty() && roles.n.empty())) return std::nullopt;
  return work >= kMinVectorWork ? std::optional(roles) : std::nullopt;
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

/// One operand of a call, with the axes of two roles as its rows and columns.
class Matrix {
 public:
  /// `outer` has what stands for each other axis of `domain`.
  Matrix(const Domain& domain, Exprs outer, const Axes& rows, const Axes& columns)
      : axes_(std::move(outer)) {
    for (const Axes* role : {&rows, &columns}) {
      Expr position = integer(0);
      for (size_t k : *role) {
        axes_[k] = axis(domain_.size());
        position = position * integer(domain[k].bound) + axes_[k];
        domain_.push_back(domain[k]);
      }
      position_.push_back(position);
      shape_.push_back(point_count(domain, *role));
    }
  }

  [[nodiscard]] const Domain& domain() const { return domain_; }
  [[nodiscard]] Expr in_domain(const Expr& e) const { return substitute_axes(e, axes_); }

  /// The element at the present point of a new 2-D temporary for values like `e`.
  [[nodiscard]] Expr in_temporary(const Expr& e) const {
    return load(temporary_for(e, domain_of(shape_)), position_);
  }

  /// `element` as a view that BLAS can read where it is, if it is one.
  [[nodiscard]] std::optional<View> view(const Expr& element) const {
    const Expr own = in_domain(element);
    Linear rest = address(own), moving;
    Exprs two_axes(domain_.size(), integer(0));
    for (size_t d : {0, 1}) {
      const Linear position(position_[d]);
      if (position.terms.empty()) continue;
      const Expr& last = position.terms.back().atom;
      const int64_t stride = rest.factor_of(last);
      rest = rest - position * stride;
      moving = moving + Linear(axis(d)) * stride;
      two_axes[last->bits] = axis(d);
    }
    const bool is_merged =
        Linear(position_[0]).terms.size() > 1 || Linear(position_[1]).terms.size() > 1;
    if (rest.expr()->axes || (is_merged && !own->buffer->is_dense())) return std::nullopt;
    const View view{
        is_merged ? load(own->buffer, {(rest + moving).expr()}) : substitute_axes(own, two_axes),
        shape_};
    return blas_can_read(view) ? std::optional(view) : std::nullopt;
  }

 private:
  Exprs axes_, position_;
  Domain domain_;
  Shape shape_;
};

Block expand(const Statement& statement, const Roles& roles,
             const std::shared_ptr<const Routine>& matmul) {
  const Assign& product = *statement.as<Assign>();
  std::vector<Buffer> counters;
  Exprs outer(product.domain.size());
  for (const Axes* role : {&roles.m, &roles.n, &roles.k}) {
    for (size_t k : *role) outer[k] = integer(0);
  }
  for (size_t k = 0; k < outer.size(); ++k) {
    if (!outer[k]) outer[k] = load(counters.emplace_back(loop_index(product.domain[k].bound)));
  }

  Block block;
  auto emit = [&](const Matrix& matrix, const Expr& target, Mode mode, const Expr& value) {
    block.push_back(canonical(assign(matrix.domain(), target, mode, value, statement.source)));
  };
  auto input = [&](const Expr& element, const Axes& rows, const Axes& columns) {
    const Matrix matrix(product.domain, outer, rows, columns);
    if (const auto view = matrix.view(element)) return *view;
    const Expr packed = matrix.in_temporary(element);
    emit(matrix, packed, Mode::Set, matrix.in_domain(element));
    return whole_view(packed->buffer);
  };
  const Matrix c(product.domain, outer, roles.m, roles.n);
  const Expr result = c.in_temporary(product.store().value);
  Call call{matmul,
            {input(roles.a, roles.m, roles.k), input(roles.b, roles.k, roles.n)},
            {result->buffer}};
  block.push_back({std::move(call), statement.source});
  emit(c, c.in_domain(product.store().target), Mode::Add, roles.is_negated ? -result : result);
  for (const Buffer& counter : counters) {
    Loop loop{counter, integer(counter->bounds.length()), {}, std::move(block)};
    block = {{std::move(loop), statement.source}};
  }
  return block;
}

/// Swaps the factors if that makes the product come out in the target's own order.
void orient(const Assign& assign, Roles& roles) {
  if (roles.m.empty() || roles.n.empty()) return;
  const Linear at = address(assign.store().target);
  if (at.factor_of(axis(roles.m.back())) >= at.factor_of(axis(roles.n.back()))) return;
  std::swap(roles.a, roles.b);
  std::swap(roles.m, roles.n);
}

/// Whether generated code does better than BLAS. The lengths alone decide, so that a product rounds
/// alike wherever it is computed.
bool is_better_tiled(const Assign& assign, const Roles& roles, int threads) {
  auto is_large = [&](const Axes& role) {
    return role.size() == 1 && assign.domain[role[0]].bound >= kLargeSide;
  };
  if (!as_tiled_product(assign)) return false;
  if (!is_large(roles.m) || !is_large(roles.n) || !is_large(roles.k)) return true;
  // BLAS's threads spin long after a call, on the cores that the program's own kernels would use.
  const int64_t rows = std::min(assign.domain[roles.m[0]].bound, assign.domain[roles.n[0]].bound);
  return threads > 1 && rows >= kMinRowsForThread * threads;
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

void select_matmuls(Function& function, const Options& options) {
  if (!options.matmul) return;
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      auto* assign = statement.as<Assign>();
      auto roles = assign ? find_roles(*assign) : std::nullopt;
      if (roles && !(options.fuse && is_better_tiled(*assign, *roles, options.threads))) {
        orient(*assign, *roles);
        Block product = expand(statement, *roles, options.matmul);
        skip_zero_fill(block, product);
        append(block, std::move(product));
      } else {
        block.push_back(std::move(statement));
      }
    }
  });
}

}  // namespace pyad::passes
