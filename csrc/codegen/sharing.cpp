#include "codegen/sharing.h"

#include <algorithm>
#include <map>

#include "ir/text.h"

namespace pyad::codegen {
namespace {

// A marked constant is `$type literal$`. Generated code has no other use for the sign.
constexpr char kMark = '$';

/// Calls `between` on the text outside marks and `inside` on that within them, in order.
void split_at_marks(std::string_view text, auto&& between, auto&& inside) {
  for (size_t open; (open = text.find(kMark)) != text.npos;) {
    const size_t close = text.find(kMark, open + 1);
    between(text.substr(0, open));
    inside(text.substr(open + 1, close - open - 1));
    text.remove_prefix(close + 1);
  }
  between(text);
}

std::string_view literal_in(std::string_view mark) { return mark.substr(mark.find(' ') + 1); }

/// Instructions that set `name` to the constant at `offset` in the table.
std::string table_read(const std::string& name, const std::string& type, int64_t offset) {
  return "  " + name + ".at = getelementptr i8, ptr %constants, i64 " + std::to_string(offset) +
         "\n  " + name + " = load " + type + ", ptr " + name +
         ".at, align 4, !invariant.load !{}\n";
}

}  // namespace

std::string marked(const std::string& type, const std::string& literal) {
  return kMark + type + " " + literal + kMark;
}

std::string unmarked(std::string_view text) {
  std::string plain;
  split_at_marks(
      text, [&](std::string_view part) { plain += part; },
      [&](std::string_view mark) { plain += literal_in(mark); });
  return plain;
}

Families::Member Families::add(const std::string& text) {
  std::string pattern;
  std::vector<std::string> literals;
  split_at_marks(
      text, [&](std::string_view part) { pattern += part; },
      [&](std::string_view mark) {
        pattern.append(1, kMark).append(mark.substr(0, mark.find(' '))).append(1, kMark);
        literals.emplace_back(literal_in(mark));
      });
  const auto [known, is_new] = numbers_.try_emplace(pattern, families_.size());
  if (is_new) families_.push_back({std::move(pattern)});
  auto& members = families_[known->second].members;
  members.push_back(std::move(literals));
  return {known->second, members.size() - 1};
}

Family::Merged Family::merge(Passing passing) const {
  Merged merged{.constants = std::vector<Arguments>(members.size())};
  std::string& text = merged.text;
  std::string parameters;
  // Marks that are equal in every member are one constant. Each has its offset in the table.
  std::map<std::pair<std::string, std::vector<std::string_view>>, int64_t> offsets;
  int64_t table_bytes = 0;
  size_t next = 0;

  auto fill = [&](std::string_view type_name) {
    const size_t k = next++;
    std::vector<std::string_view> column;
    for (const auto& literals : members) column.push_back(literals[k]);
    if (std::ranges::count(column, column[0]) == std::ssize(column)) {
      text += column[0];
      return;
    }
    const std::string type(type_name);
    const auto [known, is_new] = offsets.try_emplace({type, column}, table_bytes);
    if (is_new) {
      table_bytes += type == "float" ? 4 : 8;
      for (size_t m = 0; m < members.size(); ++m) merged.constants[m].emplace_back(type, column[m]);
    }
    if (passing == Passing::Arguments) {
      const std::string name = "%c" + std::to_string(known->second);
      if (is_new) parameters += type + " " + name + ", ";
      text += name;
    } else {
      // Read where it is used, or hundreds would be live at once.
      const std::string name = "%c" + std::to_string(k);
      text.insert(text.rfind('\n') + 1, table_read(name, type, known->second));
      text += name;
    }
  };
  split_at_marks(pattern, [&](std::string_view part) { text += part; }, fill);
  text.insert(1, parameters);
  return merged;
}

std::string table_of(const Arguments& constants) {
  auto typed = [](const auto& constant) { return constant.first + " " + constant.second; };
  return "<{" + ir::joined(constants, &Arguments::value_type::first) + "}> <{" +
         ir::joined(constants, typed) + "}>, align 8";
}

}  // namespace pyad::codegen
