#include "runtime/results.h"

#include <algorithm>
#include <utility>

namespace pyad::runtime {

void Results::attach(std::span<void*> pointers, size_t input_count, std::span<const Result> results,
                     std::span<Redirection> redirections) {
  pointers_ = pointers;
  input_count_ = input_count;
  results_ = results;
  redirections_ = redirections;
}

void Results::redirect(size_t k, void* to) {
  const Result& result = results_[k];
  const auto alignment = static_cast<uintptr_t>(ir::size_of(result.dtype()));
  if (result.origin == kNowhere || redirections_[k].destination ||
      reinterpret_cast<uintptr_t>(to) & (alignment - 1))
    return;
  redirections_[k] = {to, std::exchange(pointers_[result.origin], to)};
  ++redirected_now_, ++redirected_in_all_;
}

void Results::restore() {
  if (std::exchange(redirected_now_, 0) == 0) return;
  const auto locals = pointers_.subspan(input_count_);
  for (size_t k = 0; k < results_.size(); ++k) {
    const auto [destination, displaced] = std::exchange(redirections_[k], {});
    if (!destination) continue;
    // A run that stopped early may have left it with any of the buffers that swap pointers.
    void*& last = pointers_[results_[k].number];
    void*& first = pointers_[results_[k].origin];
    (last == destination    ? last
     : first == destination ? first
                            : *std::ranges::find(locals, destination)) = displaced;
  }
}

}  // namespace pyad::runtime
