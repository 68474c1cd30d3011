// A rank that sums and checks new values, round after round, until the named file exists.
// With a second argument, it prints each round's number.
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>
#include <weir/weir.h>

enum { kCount = 50000 };

static int32_t value_of(int rank, int round, int index) { return (rank + 1) * index + round; }

int main(int argc, char** argv) {
  // The last element is a vote to stop, so that all ranks stop in the same round.
  static int32_t values[kCount + 1];
  weir_comm* comm = NULL;
  if (argc < 2) return 2;
  weir_status status = weir_comm_from_env(&comm);
  for (int round = 0; status == WEIR_OK && values[kCount] == 0; ++round) {
    for (int i = 0; i < kCount; ++i) values[i] = value_of(weir_comm_rank(comm), round, i);
    values[kCount] = access(argv[1], F_OK) == 0;
    status = weir_allreduce(comm, values, values, kCount + 1, WEIR_I32, WEIR_SUM);
    for (int i = 0; status == WEIR_OK && i < kCount; ++i) {
      int32_t expected = 0;
      for (int rank = 0; rank < weir_comm_size(comm); ++rank) expected += value_of(rank, round, i);
      if (values[i] == expected) continue;
      fprintf(stderr, "round %d, element %d: %d, not %d\n", round, i, values[i], expected);
      return 1;
    }
    if (argc > 2) fprintf(stderr, "%d\n", round);
  }
  if (status != WEIR_OK) {
    fprintf(stderr, "%s\n", weir_last_error());
    return 1;
  }
  weir_comm_destroy(comm);
  return 0;
}
