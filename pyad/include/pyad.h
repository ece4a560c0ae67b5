/* The C interface to pyad. No function here needs the GIL, and there is nothing to link.

   `pyad_prep` is for users: see docs/embedding.md. `pyad_api` is the layer beneath it.
   Both only ever gain members, at their ends, and their versions then go up. */
#ifndef PYAD_H
#define PYAD_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PYAD_API_VERSION 1
#define PYAD_PREP_VERSION 2

enum { PYAD_FORWARD = 0, PYAD_REVERSE = 1 };

/* A positive status is the code of the check that failed. */
enum {
  PYAD_OK = 0,
  PYAD_RAISED = -1,      /* for a `pyad_prep`: a tape has outgrown the memory */
  PYAD_STALE = -2,       /* an argument that the recording holds fixed has another value */
  PYAD_OVERLAP = -3,     /* memory is shared in a way that was not recorded */
  PYAD_BAD_POINTER = -4, /* one is misaligned, missing, or given where none can be */
  PYAD_BUSY = -5,        /* another thread is in a call */
  PYAD_CLOSED = -6,      /* the block of `pyad.embed` has ended */
  PYAD_TOO_OLD = -7      /* the installed pyad is older than this header */
};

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

/* What `pyad.embed` gives, in a capsule of this name. Call it through the functions below. */
#define PYAD_PREP_CAPSULE "pyad.prep"

typedef struct pyad_prep pyad_prep;

struct pyad_prep {
  int version;
  int arg_count, returned_count, seed_count, out_count; /* the lengths of the pointer lists */
  int64_t (*forward)(pyad_prep*, void* const*, void* const*);
  int64_t (*pullback)(pyad_prep*, void* const*, void* const*, const void* const*, void* const*,
                      const int*);
  const char* (*message)(const pyad_prep*, int64_t);

  /* Since version 2. */
  int tangent_count;
  int64_t (*pushforward)(pyad_prep*, void* const*, void* const*, const void* const*, void* const*);
};

/* Runs `f`, and writes its outputs. Unless the status is PYAD_OK, nothing is written.

   `args` points to each array and number in the arguments of `f`, in order. They have the dtypes,
   shapes and strides of those given to `pyad.embed`, and a null stands for the one given there.
   `returned` has dense room for each floating-point part of the returned value, or nulls. */
static inline int64_t pyad_forward(pyad_prep* prep, void* const* args, void* const* returned) {
  return prep->version < 1 ? (int64_t)PYAD_TOO_OLD : prep->forward(prep, args, returned);
}

/* As `pyad_forward`, and then the reverse sweep.

   `seed` has a dense array for each floating-point part of the outputs, where a null means zero.
   `out` has dense room for each part of `wrt`, where a null drops that cotangent.
   `args_to_zero` is null, or has a flag for each argument of `f`: 0 adds to its `out`. */
static inline int64_t pyad_pullback(pyad_prep* prep, void* const* args, void* const* returned,
                                    const void* const* seed, void* const* out,
                                    const int* args_to_zero) {
  return prep->version < 1 ? (int64_t)PYAD_TOO_OLD
                           : prep->pullback(prep, args, returned, seed, out, args_to_zero);
}

/* As `pyad_forward`, for a pushforward prep, and with the tangents of the outputs.

   `tangent` has a dense array for each part of `wrt`, where a null means zero.
   `out` has dense room for each floating-point part of the outputs, where a null drops it. */
static inline int64_t pyad_pushforward(pyad_prep* prep, void* const* args, void* const* returned,
                                       const void* const* tangent, void* const* out) {
  return prep->version < 2 ? (int64_t)PYAD_TOO_OLD
                           : prep->pushforward(prep, args, returned, tangent, out);
}

/* The cause, the place and the way out, in UTF-8. The text lives as long as `prep`. */
static inline const char* pyad_message(const pyad_prep* prep, int64_t status) {
  return prep->message(prep, status);
}

#ifdef __cplusplus
}
#endif

#endif
