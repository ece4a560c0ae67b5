#include "passes/schedule/caches.h"

#include <algorithm>

#if __has_include(<unistd.h>)
#include <unistd.h>
#endif

namespace pyad::passes {

Caches host_caches() {
  static const Caches caches = [] {
    Caches found{.own = 1 << 20, .shared = 8 << 20};
#ifdef _SC_LEVEL3_CACHE_SIZE
    // A server's last level is large, but so is the number of cores that compete for it.
    constexpr int64_t kMostShared = 16 << 20;
    if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) found.own = bytes;
    if (const int64_t bytes = sysconf(_SC_LEVEL3_CACHE_SIZE); bytes > 0)
      found.shared = std::min(bytes / 2, kMostShared);
#endif
    return found;
  }();
  return caches;
}

}  // namespace pyad::passes
