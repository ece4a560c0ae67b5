#include "runtime/warnings.h"

#include <algorithm>
#include <stdexcept>

namespace pyad::runtime {

void Warnings::restart() {
  if (!perturbed) visits_ = 0;
}

bool Warnings::visit(const Warning& warning, bool holds) {
  if (perturbed) {
    // An iteration that is perturbed on every trip may never converge.
    if (--visits_ < 0) throw std::runtime_error("a perturbed run outlasted the plain one");
    return warning == *perturbed;
  }
  ++visits_;
  if (holds && std::ranges::find(drawn, warning) == drawn.end()) {
    drawn.push_back(warning);
    has_drawn = true;
  }
  return false;
}

}  // namespace pyad::runtime
