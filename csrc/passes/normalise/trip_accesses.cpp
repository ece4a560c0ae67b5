#include "passes/normalise/trip_accesses.h"

#include "ir/access.h"
#include "ir/loop_nest.h"
#include "ir/walk.h"

namespace pyad::passes {
namespace {

using namespace ir;

/// A smaller matrix stays in the nearest cache, and gains little from many vectors at once.
constexpr int64_t kMinSharedMatrix = 256;

/// `value` at the end of the range from 0 to `length` at which `atom` makes it greatest.
Linear at_greatest(const Linear& value, const Expr& atom, const Expr& length) {
  const int64_t factor = value.factor_of(atom);
  return value + Linear((factor > 0 ? length - integer(1) : integer(0)) - atom) * factor;
}

/// The greatest value of `sign * index` over a domain, as far as it is linear in the axes.
Linear greatest(const Expr& index, int sign, const Domain& domain) {
  Linear limit = Linear(index) * sign;
  for (size_t k = 0; k < domain.size(); ++k)
    limit = at_greatest(limit, axis(k), length_of(domain[k]));
  return limit;
}

/// The same over all trips too, in terms of what the loop leaves alone, if that can be told.
std::optional<Linear> greatest(const Expr& index, int sign, const Domain& domain, const Loop& loop,
                               const BufferSet& written) {
  const Linear limit = at_greatest(greatest(index, sign, domain), load(loop.index), loop.count);
  const Expr e = limit.expr();
  if (e->axes || mentions(e, written) || mentions(e, {loop.index})) return std::nullopt;
  return limit;
}

bool is_partitioned_along(size_t d, const Expr& own, std::span<const TripAccess> accesses,
                          const Loop& loop, const BufferSet& written) {
  const int64_t step = Linear(own).factor_of(load(loop.index));
  const Expr rest = own - load(loop.index) * integer(step);
  if (std::abs(step) != 1 || rest->axes || mentions(rest, written) || mentions(rest, {loop.index}))
    return false;
  auto lies_beyond = [&](const TripAccess& read, int sign) {
    const auto a = greatest(own, sign, {}, loop, written),
               b = greatest(read.element[d], -sign, read.domain, loop, written);
    return a && b && (*a + *b).bounds().high < 0;
  };
  return std::ranges::all_of(accesses, [&](const TripAccess& access) {
    return access.element[d] == own ||
           (!access.is_store && (lies_beyond(access, 1) || lies_beyond(access, -1)));
  });
}

/// Whether some axis steps from one element to the next, or round a period.
bool has_adjacent_points(const Expr& access) {
  return std::ranges::any_of(address(access).terms, [](const Linear::Term& term) {
    return term.atom->axes && std::abs(term.factor) == 1 && term.atom->op != Op::Load;
  });
}

bool has_adjacent_trips(const Expr& access, const Buffer& counter, const BufferSet& varying) {
  return std::ranges::all_of(address(access).terms, [&](const Linear::Term& term) {
    return term.atom == load(counter) ? std::abs(term.factor) == 1 : !mentions(term.atom, varying);
  });
}

bool multiplies_a_shared_matrix(const Assign& assign, const BufferSet& varying) {
  const auto& [target, mode, value] = assign.store();
  if (mode != Mode::Add || value->op != Op::Product || !is_static(assign.domain)) return false;
  auto is_shared_by = [&](const Expr& matrix, const Expr& vector) {
    return !mentions(matrix, varying) && mentions(vector, varying) &&
           (matrix->axes & ~vector->axes & target->axes) && (vector->axes & ~target->axes);
  };
  return point_count(assign.domain) >= kMinSharedMatrix &&
         (is_shared_by(value[0], value[1]) || is_shared_by(value[1], value[0]));
}

}  // namespace

bool mentions(const Expr& e, const BufferSet& buffers) {
  return std::ranges::any_of(e->loads,
                             [&](const Node* load) { return buffers.contains(load->buffer); });
}

bool stays_inside(const Expr& access, const Domain& domain) {
  for (size_t d = 0; d < access->operands.size(); ++d) {
    auto highest = [&](int sign) {
      return bounds_in(greatest(access[d], sign, domain).expr(), domain).high;
    };
    if (highest(-1) > 0 || highest(1) >= indexed_length(access, d)) return false;
  }
  return true;
}

bool may_hold(int64_t trips, int64_t size, int64_t largest) {
  constexpr int64_t kAlwaysAllowed = 1 << 17;
  return size <= std::max(largest, kAlwaysAllowed) / trips;
}

bool is_partitioned(std::span<const TripAccess> accesses, const Loop& loop,
                    const BufferSet& written) {
  if (std::ranges::any_of(accesses, [](const TripAccess& a) { return a.element->is_flat(); }))
    return false;
  const Expr& target = std::ranges::find_if(accesses, &TripAccess::is_store)->element;
  for (size_t d = 0; d < target->operands.size(); ++d) {
    if (is_partitioned_along(d, target[d], accesses, loop, written)) return true;
  }
  return false;
}

std::optional<MemberAxis> choose_trip_axis(const Block& body, const Buffer& counter,
                                           const BufferSet& varying, const BufferSet& temporaries) {
  int64_t gathers_saved = 0, in_products = 0, elsewhere = 0;
  auto count = [&](const Statement& statement) {
    const auto* assign = statement.as<Assign>();
    if (!assign || assign->domain.empty() || !varying.contains(assign->store().buffer())) return;
    const int64_t points = point_count(assign->domain);
    (multiplies_a_shared_matrix(*assign, varying) ? in_products : elsewhere) += points;
    for (const Expr& access : accesses(*assign)) {
      if (!access->axes || temporaries.contains(access->buffer)) continue;
      gathers_saved +=
          points * (has_adjacent_trips(access, counter, varying) - has_adjacent_points(access));
    }
  };
  for (const Statement& statement : body) for_each_nested(statement, count);
  if (gathers_saved > 0) return MemberAxis::Last;
  return in_products > elsewhere ? std::optional(MemberAxis::First) : std::nullopt;
}

}  // namespace pyad::passes
