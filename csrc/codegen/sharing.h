#pragma once

// Functions that differ only in constants are compiled once. The writers mark the constants that
// may differ, and those that do are passed in. The rest stay literals, so a function that shares
// with no other is what it would have been with no marks.

#include <unordered_map>

#include "codegen/writer.h"

namespace pyad::codegen {

/// A scalar float or int64 literal, marked as one that may differ.
[[nodiscard]] std::string marked(const std::string& type, const std::string& literal);

[[nodiscard]] inline Value marked(const Value& literal) {
  return {marked(literal.type(), literal.text), literal.dtype};
}

/// `text` with every marked constant as a literal.
[[nodiscard]] std::string unmarked(std::string_view text);

/// Functions whose texts are equal but for marked constants.
struct Family {
  enum class Passing {
    Arguments,  ///< before the function's other parameters
    Table,      ///< packed, at the parameter `%constants`
  };

  struct Merged {
    std::string text;
    std::vector<Arguments> constants;  ///< to pass, for each member
  };

  [[nodiscard]] Merged merge(Passing passing) const;

  std::string pattern;                            ///< the text, with only a type in each mark
  std::vector<std::vector<std::string>> members;  ///< the literals of each, in order
};

class Families {
 public:
  struct Member {
    size_t family, number;
  };

  /// Adds a function, given from its parameter list on.
  Member add(const std::string& text);

  [[nodiscard]] const std::vector<Family>& all() const { return families_; }

 private:
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<Family> families_;
};

/// The type and value of a table that holds `constants`.
[[nodiscard]] std::string table_of(const Arguments& constants);

}  // namespace pyad::codegen
