/* Preloaded into a process, this counts its calls of glibc's allocator, operator new included. */
#include <stddef.h>

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

_Atomic long allocations;

void* malloc(size_t size) { return ++allocations, __libc_malloc(size); }
void* calloc(size_t count, size_t size) { return ++allocations, __libc_calloc(count, size); }
void* realloc(void* old, size_t size) { return ++allocations, __libc_realloc(old, size); }
void* aligned_alloc(size_t to, size_t size) { return ++allocations, __libc_memalign(to, size); }

int posix_memalign(void** block, size_t to, size_t size) {
  return (*block = aligned_alloc(to, size)) == NULL;
}
