// A program round an excerpt from the manual, whose file the macro EXCERPT names.
#include <stdio.h>
#include <weir/weir.h>

enum { kCount = 100 };
int count = kCount;
int steps = 20;
float mean[kCount];
static float computed;
static float applied;

const float* compute(int step) {
  static float gradients[kCount];
  gradients[0] = (float)step;
  computed += gradients[0];
  return gradients;
}

void apply(const float* update) { applied += update[0]; }

int main(void) {
  weir_comm* comm = NULL;
  if (weir_comm_from_env(&comm) != WEIR_OK) return 1;
#ifdef EXCERPT
#include EXCERPT
#endif
  if (weir_allreduce(comm, &computed, &computed, 1, WEIR_F32, WEIR_AVG) != WEIR_OK) return 1;
  printf("computed %g and applied %g\n", computed, applied);
  weir_comm_destroy(comm);
  return 0;
}
