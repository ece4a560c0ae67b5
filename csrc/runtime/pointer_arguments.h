#pragma once

#include <cstddef>

namespace pyad::runtime {

inline constexpr size_t kMaxPointers = 20;

/// Calls a C function that takes `count` pointers, of which `given` are the first.
template <class... Given>
void call_with_pointers(void (*function)(), void* const* rest, size_t count, Given... given) {
  if (sizeof...(given) == count) return reinterpret_cast<void (*)(Given...)>(function)(given...);
  if constexpr (sizeof...(given) < kMaxPointers)
    call_with_pointers(function, rest + 1, count, given..., *rest);
}

}  // namespace pyad::runtime
