/* A user of pyad.h, which the tests call through ctypes. */
#include <pthread.h>

#include "pyad.h"

int64_t forward(pyad_prep* prep, void** args, void** returned) {
  return pyad_forward(prep, args, returned);
}

int64_t pullback(pyad_prep* prep, void** args, void** returned, const void** seed, void** out,
                 const int* args_to_zero) {
  return pyad_pullback(prep, args, returned, seed, out, args_to_zero);
}

int64_t pushforward(pyad_prep* prep, void** args, void** returned, const void** tangent, void** out) {
  return pyad_pushforward(prep, args, returned, tangent, out);
}

const char* message(pyad_prep* prep, int64_t status) { return pyad_message(prep, status); }

typedef struct {
  pyad_prep* prep;
  void** out;
  const long* allocations;
  long counted;
} Job;

static void* work(void* given) {
  Job* job = given;
  for (int k = 0; k < 10; ++k) {
    /* The first call may grow a tape. */
    if (k == 1) job->counted = -*job->allocations;
    if (pyad_pullback(job->prep, 0, 0, 0, job->out, 0) != PYAD_OK) return 0;
  }
  job->counted += *job->allocations;
  return job;
}

/* Counts the allocations of gradients in another thread, or gives -1. If the caller holds the GIL,
   a call that wanted it would never return. */
long allocations_in_thread(pyad_prep* prep, void** out, const long* allocations) {
  Job job = {prep, out, allocations, 0};
  pthread_t thread;
  void* succeeded = 0;
  if (pthread_create(&thread, 0, work, &job) == 0) pthread_join(thread, &succeeded);
  return succeeded ? job.counted : -1;
}
