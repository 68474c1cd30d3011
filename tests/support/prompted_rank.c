// A rank that does as its input says: 's' is one checked sum, and 'l' is sum after sum until some
// rank has more input. With 'f' it forks a child that only waits. It leaves at the input's end.
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>
#include <weir/weir.h>

enum { kCount = 30000 };

// The last element is a vote to stop, so that all ranks stop after the same sum.
static int32_t values[kCount + 1];

static int fail(const char* cause) {
  fprintf(stderr, "%s\n", cause);
  return 1;
}

static int sum(weir_comm* comm, int round) {
  const int size = weir_comm_size(comm);
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  for (int i = 0; i < kCount; ++i) values[i] = (weir_comm_rank(comm) + 1) * i + round;
  values[kCount] = poll(&input, 1, 0);
  if (weir_allreduce(comm, values, values, kCount + 1, WEIR_I32, WEIR_SUM) != WEIR_OK) {
    return fail(weir_last_error());
  }
  for (int i = 0; i < kCount; ++i) {
    if (values[i] != size * (size + 1) / 2 * i + size * round) return fail("a sum is wrong");
  }
  return 0;
}

int main(void) {
  weir_comm* comm = NULL;
  if (weir_comm_from_env(&comm) != WEIR_OK) return fail(weir_last_error());
  dprintf(STDOUT_FILENO, "joined\n");
  int sums = 0;
  for (char order = 0; read(STDIN_FILENO, &order, 1) == 1;) {
    if (order == 'f') {
      if (fork() == 0) _exit(pause());
      continue;
    }
    do {
      if (sum(comm, sums++) != 0) return 1;
    } while (order == 'l' && values[kCount] == 0);
    dprintf(STDOUT_FILENO, "summed %d\n", sums);
  }
  weir_comm_destroy(comm);
  return 0;
}
