// Makes a quorum call once its input ends, so that a test chooses who is late: the last rank.
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>
#include <weir/weir.h>

enum { kCount = 20000 };

static int32_t values[kCount];

static int sum_is(int factor, weir_comm* comm, const int32_t* send, int ranks) {
  weir_quorum quorum = WEIR_QUORUM_INIT;
  quorum.ranks = ranks;
  weir_turnout turnout = {.size = sizeof turnout};
  if (weir_allreduce_quorum(comm, send, values, kCount, WEIR_I32, WEIR_SUM, &quorum, &turnout)) {
    return 0;
  }
  dprintf(STDOUT_FILENO, "%d contributors\n", turnout.contributors);
  for (int i = 0; i < kCount; ++i) {
    if (values[i] != factor * i) return 0;
  }
  return 1;
}

static int loses_no_input(weir_comm* comm) {
  const int late = weir_comm_size(comm) - 1;
  // Under a controller, a job's first call waits for every rank.
  if (!sum_is(0, comm, NULL, WEIR_ALL_RANKS)) return 0;
  for (int i = 0; i < kCount; ++i) values[i] = i << weir_comm_rank(comm);
  getchar();
  return sum_is((1 << late) - 1, comm, values, late) &&
         sum_is(1 << late, comm, NULL, WEIR_ALL_RANKS);
}

int main(void) {
  weir_comm* comm = NULL;
  if (weir_comm_from_env(&comm) != WEIR_OK || !loses_no_input(comm)) {
    fprintf(stderr, "a sum failed or is wrong: %s\n", weir_last_error());
    return 1;
  }
  weir_comm_destroy(comm);
  return 0;
}
