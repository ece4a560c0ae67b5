#include "ir/special.h"

#include <cmath>
#include <limits>

namespace pyad::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// Moves `x` up by psi(x + 1) = psi(x) + 1 / x, to where the asymptotic series has converged.
double by_recurrence(int order, double x) {
  double sum = 0;
  for (; x < 20 + order; x += 1) sum += order == 0 ? 1 / x : std::pow(x, -order - 1);

  const double power = std::pow(x, -order);
  sum += (order == 0 ? -std::log(x) : power / order) + 0.5 * power / x;
  constexpr double kBernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730};
  double term = power * (order + 1) / (2 * x * x), k = 2;
  for (double bernoulli : kBernoulli) {
    sum += bernoulli * term;
    term *= (k + order) * (k + order + 1) / ((k + 1) * (k + 2) * x * x);
    k += 2;
  }
  return gamma_function(order + 1) * (order % 2 ? sum : -sum);
}

}  // namespace

double gamma_function(double x) {
  if (!(x >= 1 && x <= 23 && x == std::floor(x))) return std::tgamma(x);
  double factorial = 1;
  while (--x > 1) factorial *= x;
  return factorial;
}

double polygamma(int order, double x) {
  const double parity = order % 2 ? -1 : 1;
  if (x <= 0 && x == std::floor(x)) {
    if (order > 0) return -parity * kInfinity;
    return x == 0 ? -1 / x : kNaN;
  }
  if (x < -20) {
    // By the reflection formula, psi(x) - psi(1 - x) has period 1.
    const double near = x - std::rint(x);
    return by_recurrence(order, near) +
           parity * (by_recurrence(order, 1 - x) - by_recurrence(order, 1 - near));
  }
  // The recurrence cancels at psi's positive root, which these two doubles add up to.
  constexpr double kRoot = 0x1.762d86356be3fp+0, kRootRest = 0x1.b86a722197829p-54;
  const double offset = x - kRoot - kRootRest;
  if (order > 0 || !(std::abs(offset) < 1e-2)) return by_recurrence(order, x);
  double taylor = 0;
  for (int n = 8; n > 0; --n) taylor = (taylor + by_recurrence(n, kRoot)) * offset / n;
  return taylor;
}

}  // namespace pyad::ir
