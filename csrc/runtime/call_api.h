/* The steps of a call, as C types and a table of functions, for `pyad/call/_fast.pyx`.

   `call.h` documents the functions. This header is private: unlike pyad.h, it may change freely. */
#ifndef PYAD_CALL_API_H
#define PYAD_CALL_API_H

#include <stdbool.h>
#include <stddef.h>

#include "pyad.h"

#define PYAD_CALL_API_VERSION 3

/* One of the caller's arrays. With all members zero, it stands for a value that is no array. */
typedef struct pyad_array {
  void* data;
  const intptr_t* strides; /* in bytes, or null for C order */
  const intptr_t* shape;   /* read only where there are `strides` */
  int rank;                /* of `strides`, which need not cover the two parts of a complex */
  bool is_absent;          /* of a target: the caller gave nothing, not even a number */
  uintptr_t low, high;     /* its span: the addresses that the elements lie between */
  void* identity;          /* for a `pyad_shares`; null if the span alone is to decide */
} pyad_array;

/* Whether two arrays whose spans meet, and which both have an identity, share an element. */
typedef int (*pyad_shares)(const pyad_array*, const pyad_array*);

/* An array that `f` can reach. Those that overlapped when it was recorded form a group. */
typedef struct pyad_argument {
  pyad_array array;
  size_t leader;     /* the argument that stands for its group */
  intptr_t offset;   /* the distance in bytes that it must keep from the leader */
  bool is_exclusive; /* whether it must share no element with another group */
} pyad_argument;

/* An array in a search for overlap. Callers only provide room for these, so that no call allocates.
 */
typedef struct pyad_claim {
  const pyad_array* array;
  size_t index, group; /* arrays of one group may share elements */
  bool is_exclusive;
  uintptr_t start, end; /* set by the search */
} pyad_claim;

/* All that one call is given. Directions are seeds or tangents, and targets take derivatives.
   Each of those two lists has every leaf for the first sweep, then for the second, and so on. */
typedef struct pyad_request {
  const pyad_argument* arguments;
  const pyad_array* directions;
  const pyad_array* targets;
  size_t argument_count, direction_count, target_count;
  const int* args_to_zero; /* as in pyad.h */
  pyad_shares shares;
  pyad_claim* claims; /* room for one for each argument, direction and target */
} pyad_request;

typedef enum pyad_problem {
  PYAD_LEFT_ITS_GROUP,
  PYAD_SHARES_ARGUMENT,
  PYAD_SHARES_DIRECTION,
  PYAD_SHARES_TARGET,
  PYAD_NEEDS_OWN_BUFFER /* several sweeps would add to one default buffer */
} pyad_problem;

/* What is wrong with argument or target number `at`, and the index of what it shares with. */
typedef struct pyad_conflict {
  pyad_problem problem;
  size_t at, other;
} pyad_conflict;

typedef struct pyad_call pyad_call;

typedef struct pyad_call_api {
  int version;
  bool (*find_argument_conflict)(const pyad_argument*, size_t, pyad_shares, pyad_claim*,
                                 pyad_conflict*);
  ptrdiff_t (*argument_sharing)(const pyad_argument*, size_t, const pyad_array*, pyad_shares);
  bool (*find_target_conflict)(const pyad_call*, const pyad_request*, pyad_conflict*);
  void (*redirect)(const pyad_call*, const pyad_request*);
  void (*redirect_result)(const pyad_call*, size_t, void*);
  void (*restore)(const pyad_call*);
  int64_t (*sweep)(pyad_cache*, const void* const*, bool, bool, bool*);
  bool (*stage)(pyad_call*, size_t); /* false if there is no memory for it */
  void (*read_result)(const pyad_call*, size_t, void*);
  void (*read_derivative)(const pyad_call*, const pyad_request*, size_t, size_t, void*);
  void (*deliver)(const pyad_call*, const pyad_request*);
  void (*commit)(const pyad_call*, const pyad_request*);
} pyad_call_api;

#endif
