// One rank of the peer in `tools/compare mpi`. It measures and reports as `weir bench` does.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

// Small whole numbers, whose sum is exact in any order.
static float value_of(int rank, int index) { return (float)(index % 251 + rank); }

static long count_wrong(const float* sums, int count, int ranks) {
  long wrong = 0;
  for (int i = 0; i < count; ++i) {
    float expected = 0;
    for (int rank = 0; rank < ranks; ++rank) expected += value_of(rank, i);
    wrong += sums[i] != expected;
  }
  return wrong;
}

static void allreduce(const float* send, float* receive, int count, long times) {
  for (long i = 0; i < times; ++i) {
    MPI_Allreduce(send, receive, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: %s BYTES WARM_UPS ITERATIONS\n", argv[0]);
    return 2;
  }
  const int count = (int)(strtoul(argv[1], NULL, 10) / sizeof(float));
  const long warm_ups = strtol(argv[2], NULL, 10);
  const long iterations = strtol(argv[3], NULL, 10);

  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  float* const send = calloc(count, sizeof(float));
  float* const receive = calloc(count, sizeof(float));
  if (send == NULL || receive == NULL) return MPI_Abort(MPI_COMM_WORLD, 1);
  for (int i = 0; i < count; ++i) send[i] = value_of(rank, i);

  allreduce(send, receive, count, warm_ups);
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  allreduce(send, receive, count, iterations);
  double seconds = MPI_Wtime() - start;
  // A rank that checks early would take a core from one that is still being timed.
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

  long wrong = count_wrong(receive, count, ranks);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("{\"results\": [{\"out_of_place\": {\"time_us\": %f, \"wrong\": %ld}}]}\n",
           seconds / ranks / (double)iterations * 1e6, wrong);
  }
  free(send);
  free(receive);
  MPI_Finalize();
  return 0;
}
