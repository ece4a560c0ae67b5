#pragma once

#include <charconv>
#include <functional>
#include <string>

namespace pyad::ir {

/// The text of each item, with commas between.
template <class TextOf = std::identity>
[[nodiscard]] std::string joined(const auto& items, TextOf text_of = {}) {
  std::string text;
  const char* separator = "";
  for (const auto& item : items) {
    text.append(separator).append(std::invoke(text_of, item));
    separator = ", ";
  }
  return text;
}

/// The fewest digits that read back as `value`.
[[nodiscard]] inline std::string shortest_text(double value) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

}  // namespace pyad::ir
