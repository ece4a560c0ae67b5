#include "codegen/packing.h"

#include <algorithm>
#include <unordered_map>

#include "ir/interrupt.h"

namespace pyad::codegen {
namespace {

using Kind = Global::Kind;

bool is_copied(const Global& global) {
  return global.kind == Kind::Helper || global.kind == Kind::Schedule;
}

std::string signature(const Global& global) { return global.result_type + " " + global.name; }

std::string declaration(const Global& global) {
  if (global.kind == Kind::Table) return global.name + " = external hidden constant i8\n";
  return "declare hidden " + signature(global) + global.text.substr(0, global.text.find('{')) +
         "\n";
}

std::string definition(const Global& global, bool is_only_module) {
  if (global.kind == Kind::Table) return global.name + " = hidden constant " + global.text + "\n";
  if (global.kind == Kind::Schedule)
    return global.name + " = private constant " + global.text + "\n";
  // No piece is internal: alias tags hold within one function, so no access may move out of it.
  const bool is_internal = is_copied(global) || (global.kind == Kind::Kernel && is_only_module);
  const char* linkage = global.kind == Kind::Entry ? "" : is_internal ? "internal " : "hidden ";
  return "define " + (linkage + signature(global)) + global.text + "\n";
}

std::string epilogue(const ModuleText& shared, size_t alias_tags) {
  std::string text;
  for (const std::string& line : shared.declarations) text += line;
  const std::string bits = std::to_string(8 * shared.target.vector_bytes);
  text += "\nattributes #0 = { nounwind \"prefer-vector-width\"=\"" + bits +
          "\" \"min-legal-vector-width\"=\"" + bits + "\" }\n";
  text += "!0 = !{!\"buffers\"}\n";
  for (size_t tag = 0; tag < alias_tags; ++tag) {
    const std::string type = "!" + std::to_string(2 * tag + 1);
    text += type + " = !{!\"class " + std::to_string(tag) + "\", !0}\n";
    text += "!" + std::to_string(2 * tag + 2) + " = !{" + type + ", " + type + ", i64 0}\n";
  }
  return text;
}

class Packer {
 public:
  explicit Packer(const std::vector<Global>& globals) {
    for (const Global& global : globals) by_name_[global.name] = &global;
  }

  /// The lines of a function, with those of the helpers that may be inlined into it.
  [[nodiscard]] int64_t lines_of(const Global& global) const {
    constexpr int64_t kDataBytesPerLine = 400;  // that take as long to compile
    if (global.kind == Kind::Table) return 1 + std::ssize(global.text) / kDataBytesPerLine;
    int64_t lines = line_count(global.text);
    for_each_named(global, [&](const Global& other) {
      if (is_copied(other)) lines += line_count(other.text);
    });
    return lines;
  }

  /// The definitions of `members`, and whatever else they name.
  [[nodiscard]] std::string text_of(std::vector<const Global*> members, const ModuleText& shared,
                                    bool is_only_module) const {
    std::set<const Global*> present(members.begin(), members.end());
    std::string text, declarations;
    size_t alias_tags = 0;
    for (size_t k = 0; k < members.size(); ++k) {
      const Global& member = *members[k];
      text += definition(member, is_only_module);
      alias_tags = std::max(alias_tags, member.alias_tags);
      for_each_named(member, [&](const Global& other) {
        if (!present.insert(&other).second) return;
        is_copied(other) ? members.push_back(&other) : void(declarations += declaration(other));
      });
    }
    return text + declarations + epilogue(shared, alias_tags);
  }

 private:
  void for_each_named(const Global& global, const std::function<void(const Global&)>& f) const {
    ir::poll_interrupt();
    const std::string_view text = global.text;
    for (size_t at = 0; (at = text.find('@', at)) != text.npos; ++at) {
      const auto found = by_name_.find(text.substr(at, text.find_first_of("(),]", at) - at));
      if (found != by_name_.end()) f(*found->second);
    }
  }

  std::unordered_map<std::string_view, const Global*> by_name_;
};

}  // namespace

std::string alias_metadata(size_t tag) { return ", !tbaa !" + std::to_string(2 * tag + 2); }

int64_t line_count(const std::string& text) { return std::ranges::count(text, '\n'); }

std::vector<Module> pack_modules(const std::vector<Global>& globals, const ModuleText& shared,
                                 int64_t max_lines) {
  const Packer packer(globals);
  std::vector<std::vector<const Global*>> groups;
  for (const bool is_optimised : {true, false}) {
    std::optional<int64_t> room;
    for (const Global& global : globals) {
      if (is_copied(global) || global.is_optimised != is_optimised) continue;
      const int64_t lines = packer.lines_of(global);
      if (!room || lines > *room) groups.emplace_back(), room = max_lines;
      groups.back().push_back(&global);
      *room -= lines;
    }
  }
  std::vector<Module> modules;
  for (const auto& group : groups)
    modules.push_back({packer.text_of(group, shared, groups.size() == 1), group[0]->is_optimised});
  return modules;
}

}  // namespace pyad::codegen
