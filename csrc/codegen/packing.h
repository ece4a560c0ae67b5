#pragma once

#include "codegen/module.h"
#include "codegen/writer.h"

namespace pyad::codegen {

/// A function, or constant data.
struct Global {
  enum class Kind {
    Entry,
    Piece,
    Kernel,  ///< or a transcendental function
    Helper,  ///< a small function, of which each module that uses it has a copy
    Table,
    Schedule,  ///< an array of pointers, which is in the module of the one function that reads it
  };

  Kind kind;
  std::string name;  ///< with its `@`
  std::string text;  ///< a function's from its parameter list on; data's from its type on
  std::string result_type = "void";
  size_t alias_tags = 0;
  bool is_optimised = true;
};

/// The metadata to append to an access that has this tag. Those with different tags never overlap.
[[nodiscard]] std::string alias_metadata(size_t tag);

[[nodiscard]] int64_t line_count(const std::string& text);

/// Puts them into modules, in order. Only one that is alone in its module is over `max_lines`.
[[nodiscard]] std::vector<Module> pack_modules(const std::vector<Global>& globals,
                                               const ModuleText& shared, int64_t max_lines);

}  // namespace pyad::codegen
