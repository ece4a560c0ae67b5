#include "ir/special.h"

#include <cmath>
#include <limits>

namespace pyad::ir {

double polygamma(int order, double x) {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  constexpr double kLowest = -1e7;  // the recurrence below takes one step for each unit
  if (!(x > kLowest) || (x <= 0 && x == std::floor(x))) return kNaN;

  // Move x up to where the asymptotic series has converged, by psi(x + 1) = psi(x) + 1 / x.
  const double factorial = std::tgamma(order + 1.0);
  double sum = 0;
  for (; x < 20 + order; x += 1) sum += factorial * std::pow(x, -order - 1);

  sum += order == 0 ? -std::log(x) : factorial / order * std::pow(x, -order);
  sum += 0.5 * factorial * std::pow(x, -order - 1);
  constexpr double kBernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730};
  int k = 2;
  for (double bernoulli : kBernoulli) {
    sum += bernoulli * std::tgamma(k + order) / std::tgamma(k + 1) * std::pow(x, -k - order);
    k += 2;
  }
  return order % 2 ? sum : -sum;
}

}  // namespace pyad::ir
