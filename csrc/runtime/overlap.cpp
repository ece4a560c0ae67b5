#include "runtime/overlap.h"

#include <cstdlib>
#include <numeric>

namespace pyad::runtime {
namespace {

using Claims = std::span<pyad_claim>;

/// The period that leaves addresses as they are.
constexpr uintptr_t kNoPeriod = 0;

/// The bytes between neighbours along an axis, or 0 if there are none.
uintptr_t step_of(const pyad_array& array, int axis) {
  return array.shape[axis] > 1 ? static_cast<uintptr_t>(std::abs(array.strides[axis])) : 0;
}

int strided_axes(const pyad_array& array) { return array.strides ? array.rank : 0; }

/// Gives each claim an interval that holds its addresses, counted from the lowest of all and modulo
/// `period`, and sorts by that. Arrays that share an element have intervals that meet.
void project(Claims claims, uintptr_t period) {
  uintptr_t origin = UINTPTR_MAX;
  for (const pyad_claim& claim : claims) origin = std::min(origin, claim.array->low);
  for (pyad_claim& claim : claims) {
    const pyad_array& array = *claim.array;
    uintptr_t start = array.low - origin, length = array.high - array.low;
    if (period != kNoPeriod) {
      start %= period;
      for (int axis = 0; axis < strided_axes(array); ++axis) {
        if (const uintptr_t step = step_of(array, axis); step % period == 0)
          length -= step * static_cast<uintptr_t>(array.shape[axis] - 1);
      }
      if (start + length > period) start = 0, length = period;  // it wraps round
    }
    claim.start = start;
    claim.end = start + length;
  }
  if (!std::ranges::is_sorted(claims, {}, &pyad_claim::start))
    std::ranges::sort(claims, {}, &pyad_claim::start);
}

/// The claims after number `k` whose intervals meet its own.
Claims met_by(Claims claims, size_t k) {
  const Claims later = claims.subspan(k + 1);
  return {later.begin(), std::ranges::lower_bound(later, claims[k].end, {}, &pyad_claim::start)};
}

size_t meetings_in(Claims claims) {
  size_t count = 0;
  for (size_t k = 0; k < claims.size(); ++k) count += met_by(claims, k).size();
  return count;
}

/// The first claims, up to a gap between intervals.
Claims first_cluster(Claims claims) {
  size_t count = 1;
  for (uintptr_t end = claims[0].end; count < claims.size() && claims[count].start < end; ++count)
    end = std::max(end, claims[count].end);
  return claims.first(count);
}

bool may_clash(Claims claims) {
  const auto is_foreign = [&](const pyad_claim& claim) { return claim.group != claims[0].group; };
  return std::ranges::any_of(claims, is_foreign) &&
         std::ranges::any_of(claims, &pyad_claim::is_exclusive);
}

/// The greatest common divisor of the arrays' longest steps.
uintptr_t common_period(Claims claims) {
  uintptr_t period = kNoPeriod;
  for (const pyad_claim& claim : claims) {
    uintptr_t longest = 0;
    for (int axis = 0; axis < strided_axes(*claim.array); ++axis)
      longest = std::max(longest, step_of(*claim.array, axis));
    period = std::gcd(period, longest);
  }
  return period;
}

/// Projects a crowded cluster by a period that at least halves its meetings, which bounds the depth
/// of the search. If it finds none, it leaves the cluster projected by `present`.
std::optional<uintptr_t> thin_out(Claims cluster, uintptr_t present) {
  const size_t meetings = meetings_in(cluster);
  if (meetings <= cluster.size()) return std::nullopt;
  const auto halves = [&](uintptr_t period) {
    if (period == present) return false;
    project(cluster, period);
    return meetings_in(cluster) <= meetings / 2;
  };
  const pyad_array& typical = *cluster[cluster.size() / 2].array;
  if (const uintptr_t period = common_period(cluster); halves(period)) return period;
  for (int axis = 0; axis < strided_axes(typical); ++axis) {
    if (const uintptr_t period = step_of(typical, axis); halves(period)) return period;
  }
  project(cluster, present);
  return std::nullopt;
}

std::optional<Clash> test_meetings(Claims claims, pyad_shares shares) {
  for (size_t k = 0; k < claims.size(); ++k) {
    const pyad_claim& a = claims[k];
    for (const pyad_claim& b : met_by(claims, k)) {
      if (a.group == b.group || !(a.is_exclusive || b.is_exclusive)) continue;
      if (overlap(*a.array, *b.array, shares))
        return a.is_exclusive ? Clash{a.index, b.index} : Clash{b.index, a.index};
    }
  }
  return std::nullopt;
}

/// As `find_clash`, for claims that have been projected by `period`.
std::optional<Clash> search(Claims claims, uintptr_t period, pyad_shares shares) {
  while (!claims.empty()) {
    const Claims cluster = first_cluster(claims);
    claims = claims.subspan(cluster.size());
    if (!may_clash(cluster)) continue;
    const std::optional<uintptr_t> finer = thin_out(cluster, period);
    const auto clash = finer ? search(cluster, *finer, shares) : test_meetings(cluster, shares);
    if (clash) return clash;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Clash> find_clash(Claims claims, pyad_shares shares) {
  const auto is_empty = [](const pyad_claim& claim) {
    return claim.array->low == claim.array->high;
  };
  claims = {claims.begin(), std::remove_if(claims.begin(), claims.end(), is_empty)};
  project(claims, kNoPeriod);
  return search(claims, kNoPeriod, shares);
}

}  // namespace pyad::runtime
