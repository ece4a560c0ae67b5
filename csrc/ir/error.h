#pragma once

#include <stdexcept>
#include <string>

namespace pyad::ir {

/// A broken invariant: never the fault of the user's program.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& what)
      : std::logic_error("this is a bug in pyad: " + what) {}
};

inline void expect(bool invariant, const char* what) {
  if (!invariant) throw InternalError(what);
}

}  // namespace pyad::ir
