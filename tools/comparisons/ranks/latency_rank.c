// One rank of `tools/compare latency`, for Weir or, with -DWITH_MPI, for its peer. It times each
// call, and prints the median and the 99th percentile over all ranks, in microseconds.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kCount = 256, kWarmUps = 2000, kCalls = 20000, kMostRanks = 16 };

static int rank;
static int ranks;

#ifdef WITH_MPI
#include <mpi.h>

static void join(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

static void sum(const float* send, float* receive, int count) {
  MPI_Allreduce(send, receive, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void leave(void) { MPI_Finalize(); }
#else
#include <weir/weir.h>

static weir_comm* comm;

static void check(weir_status status) {
  if (status == WEIR_OK) return;
  fprintf(stderr, "%s\n", weir_last_error());
  exit(1);
}

static void join(void) {
  check(weir_comm_from_env(&comm));
  rank = weir_comm_rank(comm);
  ranks = weir_comm_size(comm);
}

static void sum(const float* send, float* receive, int count) {
  check(weir_allreduce(comm, send, receive, count, WEIR_F32, WEIR_SUM));
}

static void leave(void) { weir_comm_destroy(comm); }
#endif

static double now_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 1e6 * (double)time.tv_sec + (double)time.tv_nsec / 1e3;
}

static int compare(const void* first, const void* second) {
  const float a = *(const float*)first;
  const float b = *(const float*)second;
  return (a > b) - (a < b);
}

int main(void) {
  // Each rank fills its own part, so a sum gathers them.
  static float own_times[kMostRanks * kCalls];
  static float times[kMostRanks * kCalls];
  float send[kCount];
  float receive[kCount];
  join();
  if (ranks > kMostRanks) return 2;
  int wrong = 0;
  for (int call = -kWarmUps; call < kCalls; ++call) {
    for (int i = 0; i < kCount; ++i) send[i] = (float)(call + i);
    const double start = now_us();
    sum(send, receive, kCount);
    if (call >= 0) own_times[rank * kCalls + call] = (float)(now_us() - start);
    for (int i = 0; i < kCount; ++i) wrong += receive[i] != (float)(ranks * (call + i));
  }
  const int all = ranks * kCalls;
  sum(own_times, times, all);
  qsort(times, all, sizeof *times, compare);
  if (rank == 0) printf("%f %f\n", times[all / 2], times[all - all / 100]);
  if (wrong != 0) fprintf(stderr, "%d values were wrong\n", wrong);
  leave();
  return wrong != 0;
}
