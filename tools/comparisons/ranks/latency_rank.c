// One rank of `tools/compare latency`, for Weir or, with -DWITH_MPI, for its peer. It times each
// call, and prints the median and the 99th percentile over all ranks, in microseconds.
// `tools/compare queue` sets the number of calls, and a pause between them.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "tools/comparisons/ranks/backend.h"

#ifndef CALLS
#define CALLS 5000
#endif

enum { kCount = 256, kWarmUps = CALLS / 5, kCalls = CALLS, kMostRanks = 16 };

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
#ifdef PAUSE_US
    usleep(PAUSE_US);
#endif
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
