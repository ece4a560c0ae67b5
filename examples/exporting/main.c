/* Recovers a rod's diffusivity from its final temperatures, by gradient descent. See rod.py. */
#include <stdio.h>
#include <stdlib.h>

#include "rod.h"

enum { kPoints = 50 };

static void check(int64_t status) {
  if (status == ROD_STATUS_OK) return;
  fprintf(stderr, "%s\n", rod_message(status));
  exit(EXIT_FAILURE);
}

int main(void) {
  double start[kPoints] = {0}, observed[kPoints], y[kPoints], residual[kPoints], nu = 0.1, slope;
  void* work = malloc(rod_work_bytes());
  for (int i = 20; i < 30; ++i) start[i] = 1;
  check(rod_forward(work, observed, start, 0.3));

  for (int step = 0; step < 100; ++step) {
    check(rod_forward(work, y, start, nu));
    for (int i = 0; i < kPoints; ++i) residual[i] = y[i] - observed[i];
    check(rod_pullback(work, y, start, nu, residual, &slope, 1));
    nu -= 0.05 * slope;
  }
  printf("nu = %.4f\n", nu);
  printf("%s\n", rod_message(rod_forward(work, y, start, 0.7)));
  free(work);
  return 0;
}
