#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace pyad::ir {

/// No loop or axis is longer than this, which leaves room for sums and strides in an int64.
inline constexpr int64_t kMaxLength = int64_t{1} << 47;

/// Inclusive limits of an int64 value. Arithmetic that might wrap gives no limits.
struct Bounds {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();

  [[nodiscard]] bool is_known() const { return low > -kSafe && high < kSafe; }
  [[nodiscard]] bool within(int64_t begin, int64_t end) const { return begin <= low && high < end; }
  [[nodiscard]] int64_t length() const { return high - low + 1; }

  friend Bounds operator+(Bounds a, Bounds b) {
    return a.is_known() && b.is_known() ? Bounds{a.low + b.low, a.high + b.high} : Bounds{};
  }

  friend Bounds operator*(Bounds a, Bounds b) {
    if (!(a.magnitude() * b.magnitude() < static_cast<double>(kSafe))) return {};
    const auto corners = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    return {std::min(corners), std::max(corners)};
  }

  friend Bounds hull(Bounds a, Bounds b) {
    return {std::min(a.low, b.low), std::max(a.high, b.high)};
  }

 private:
  static constexpr int64_t kSafe = int64_t{1} << 62;

  [[nodiscard]] double magnitude() const {
    return std::max(std::abs(static_cast<double>(low)), std::abs(static_cast<double>(high)));
  }
};

}  // namespace pyad::ir
