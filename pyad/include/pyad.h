/* The C interface to pyad's runtime. No function here needs the GIL. */
#ifndef PYAD_H
#define PYAD_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PYAD_API_VERSION 1

enum { PYAD_FORWARD = 0, PYAD_REVERSE = 1 };

/* A positive status is the code of the check that failed. */
enum { PYAD_OK = 0, PYAD_RAISED = -1 };

typedef struct pyad_cache pyad_cache;

typedef struct pyad_api {
  int version;

  /* Runs one entry. `inputs` has the address of each input's first element, and none is written.
     It allocates only when a loop of run-time length outgrows its tape. */
  int64_t (*run)(pyad_cache* cache, int entry, const void* const* inputs);

  /* A result, dense and in C order. It stays valid until the entry that wrote it runs again. */
  const void* (*result)(const pyad_cache* cache, int k);

  /* Writes result `k` to an array of its shape and dtype; null `byte_strides` mean C order.
     With `zero_first` false, a floating-point result is added to what the array holds. */
  void (*deliver)(const pyad_cache* cache, int k, void* to, const intptr_t* byte_strides,
                  int zero_first);
} pyad_api;

#ifdef __cplusplus
}
#endif

#endif
