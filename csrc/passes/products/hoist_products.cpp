#include "passes/products/hoist_products.h"

#include "ir/access.h"
#include "ir/walk.h"
#include "passes/normalise/decisions.h"
#include "passes/normalise/trip_accesses.h"

namespace pyad::passes {
namespace {

using namespace ir;

constexpr int64_t kMinHoistedTrips = 48, kMinHoistedSide = 16;
/// A longer band makes better use of the matrix, and leaves more terms to each trip.
constexpr int64_t kShortestBand = 24, kUsualBand = 32, kLongestBand = 40;

/// If it can be, a number that leaves no trips over.
int64_t trips_in_a_band(int64_t trips) {
  for (int64_t count = kLongestBand; count >= kShortestBand; --count) {
    if (trips % count == 0) return count;
  }
  return kUsualBand;
}

bool is_vector_product(const Statement& statement) {
  const auto* sum = statement.as<Assign>();
  if (!sum || sum->domain.size() != 2) return false;
  const auto& [target, mode, value] = sum->store();
  if (mode != Mode::Add || !is_float(value->dtype)) return false;
  if (value->op != Op::Product && value->op != Op::Multiply) return false;
  const auto [vector, matrix] = std::minmax(value[0]->axes, value[1]->axes);
  return value[0]->op == Op::Load && value[1]->op == Op::Load && matrix == 0b11 && vector != 0 &&
         target->axes != 0 && (vector ^ target->axes) == 0b11 &&
         std::min(sum->domain[0].bound, sum->domain[1].bound) >= kMinHoistedSide;
}

class HoistedProduct {
 public:
  HoistedProduct(const Statement& statement, const Loop& loop)
      : sum_(*statement.as<Assign>()),
        source_(statement.source),
        counter_(loop.index),
        trips_(loop.count->bounds.low),
        kept_(sum_.store().target->axes == 0b10),
        summed_(1 - kept_),
        band_(slope(0) || slope(1) ? trips_in_a_band(trips_) : trips_) {}

  /// `written` is all that the loop's body changes.
  [[nodiscard]] bool is_possible(const BufferSet& written) {
    const Expr& value = sum_.store().value;
    const bool is_first = value[0]->axes == 0b11;
    const Expr &matrix = value[!is_first], &vector = value[is_first];
    for (size_t k : {0, 1}) {
      const Expr rest = length(k) - load(counter_) * integer(slope(k));
      if (std::abs(slope(k)) > 1 || length(k)->bounds.low < 0 || varies(rest) ||
          mentions(rest, written) || !stays_inside(value[k], sum_.domain)) {
        return false;
      }
    }
    const int64_t room = std::max(matrix->buffer->size(), vector->buffer->size());
    if (mentions(value, written) || !varies(vector) || !may_hold(trips_, width(), room))
      return false;
    for (const int ends : {0, 1, 2, 3}) {
      from_end_ = {bool(ends & 1), bool(ends & 2)};
      const Exprs axes{axis(0) + spare(0, integer(0)), axis(1) + spare(1, integer(0))};
      if (!varies(substitute_axes(matrix, axes))) return true;
    }
    return false;
  }

  void emit(Block& before, Block& body) const {
    const auto& [target, mode, value] = sum_.store();
    const Buffer products = temporary_for(value, {{trips_}, {width()}});
    const Expr product =
        load(products, {load(counter_), axis(kept_) - spare(kept_, integer(width()))});
    before.push_back(define(products, zero(value->dtype), source_));
    before.push_back(all_bands(product));

    const Exprs along_kept{axis(0), axis(0)};
    body.push_back(assign({sum_.domain[kept_]}, substitute_axes(target, along_kept), mode,
                          substitute_axes(product, along_kept), source_));
    if (slope(summed_)) add_remaining_terms(body);
  }

 private:
  [[nodiscard]] bool varies(const Expr& e) const { return mentions(e, {counter_}); }
  [[nodiscard]] int64_t width() const { return sum_.domain[kept_].bound; }
  [[nodiscard]] int64_t band_count() const { return (trips_ + band_ - 1) / band_; }
  [[nodiscard]] Expr length(size_t k) const { return length_of(sum_.domain[k]); }
  [[nodiscard]] int64_t slope(size_t k) const {
    return Linear(length(k)).factor_of(load(counter_));
  }

  /// Where, along axis `k` of the present trip, a range of length `n` begins, if it is flush with
  /// the end of that axis which stays in place.
  [[nodiscard]] Expr spare(size_t k, const Expr& n) const {
    return from_end_[k] ? length(k) - n : integer(0);
  }

  /// The length of axis `k` in the band that begins at trip `first`: the least of its trips' if it
  /// is summed, and else the greatest.
  [[nodiscard]] Expr band_length(size_t k, const Expr& first) const {
    const Expr last = apply(Op::Minimum, {first + integer(band_ - 1), integer(trips_ - 1)});
    return substitute(length(k), counter_, (slope(k) > 0) == (k == summed_) ? first : last);
  }

  [[nodiscard]] Statement all_bands(const Expr& product) const {
    const Buffer band = loop_index(band_count());
    const Expr first = band_count() > 1 ? load(band) * integer(band_) : integer(0);
    Domain domain{{band_}};
    if (trips_ % band_)
      domain[0].length = apply(Op::Minimum, {integer(trips_) - first, integer(band_)});
    Exprs axes;
    for (size_t k : {0, 1}) {
      domain.push_back(sum_.domain[k]);
      if (slope(k)) domain.back().length = band_length(k, first);
      axes.push_back(axis(k + 1) + spare(k, band_length(k, first)));
    }
    auto in_band = [&](const Expr& e) {
      return substitute(substitute_axes(e, axes), counter_, first + axis(0));
    };
    // A band has products that no trip uses. Only a strong zero keeps those out of the adjoint.
    const Expr& value = sum_.store().value;
    const Expr term = slope(kept_) ? value[0] * value[1] : value;
    Statement sum = assign(domain, in_band(product), Mode::Add, in_band(term), source_);
    if (band_count() == 1) return sum;
    return {Loop{band, integer(band_count()), {}, {std::move(sum)}}, source_};
  }

  void add_remaining_terms(Block& body) const {
    const Buffer first(
        {.name = "first", .dtype = DType::I64, .bounds = {0, (band_count() - 1) * band_}});
    const Expr band = apply(Op::FloorDivide, {load(counter_), integer(band_)});
    body.push_back(define(first, band * integer(band_), source_));
    const Expr done = band_length(summed_, load(first));
    Domain domain = sum_.domain;
    domain[summed_] = {band_ - 1, length(summed_) - done};
    Exprs axes{axis(0), axis(1)};
    if (!from_end_[summed_]) axes[summed_] = axis(summed_) + done;
    const auto& [target, mode, value] = sum_.store();
    body.push_back(assign(domain, target, mode, substitute_axes(value, axes), source_));
  }

  const Assign& sum_;
  const SourceLine& source_;
  const Buffer counter_;
  const int64_t trips_;
  const size_t kept_, summed_;  ///< the axes
  const int64_t band_;          ///< in trips
  /// For each axis, whether it is its last point that stays at one place in the matrix.
  std::array<bool, 2> from_end_{};
};

bool has_products_to_hoist(const Statement& statement) {
  const auto* loop = statement.as<Loop>();
  return loop && !loop->running &&
         constant_value<int64_t>(loop->count).value_or(0) >= kMinHoistedTrips &&
         std::ranges::any_of(loop->body, is_vector_product);
}

void hoist_products_of(Loop& loop, const BufferSet& decisive, Block& before) {
  BufferSet written;
  for (const Statement& statement : loop.body)
    for_each_nested_write(statement, [&](const Buffer& buffer) { written.insert(buffer); });
  for (Statement& statement : std::exchange(loop.body, {})) {
    if (is_vector_product(statement) &&
        !decisive.contains(statement.as<Assign>()->store().buffer())) {
      if (HoistedProduct product(statement, loop); product.is_possible(written)) {
        product.emit(before, loop.body);
        continue;
      }
    }
    loop.body.push_back(std::move(statement));
  }
}

}  // namespace

void hoist_products(Function& function) {
  bool has_work = false;
  for_each_statement(function, [&](const Statement& s) { has_work |= has_products_to_hoist(s); });
  if (!has_work) return;
  const BufferSet decisive = decisive_buffers(function);
  for_each_block_upward(function, [&](Block& block) {
    for (Statement& statement : std::exchange(block, {})) {
      if (has_products_to_hoist(statement))
        hoist_products_of(*statement.as<Loop>(), decisive, block);
      block.push_back(std::move(statement));
    }
  });
}

}  // namespace pyad::passes
