// One rank that sums and checks BYTES, round after round, for SECONDS. In each round the ranks
// start at even steps over SKEW_MS, in an order that changes. At the start and after each
// round, rank 0 prints a line with the time and each tree's share.
//
// Usage: paced_rank BYTES SECONDS SKEW_MS
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <weir/weir.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void require(int holds, const char* otherwise) {
  if (holds) return;
  fprintf(stderr, "paced_rank: %s\n", otherwise != NULL ? otherwise : weir_last_error());
  exit(1);
}

// Every rank shuffles alike.
static int place_in_order(int rank, int world, unsigned round) {
  int place = rank;
  for (int last = world - 1; last > 0; --last) {
    const int other = rand_r(&round) % (last + 1);
    if (place == last) {
      place = other;
    } else if (place == other) {
      place = last;
    }
  }
  return place;
}

static float pattern(size_t index, unsigned round) { return (float)((index + round) % 1021); }

static void report(weir_comm* comm) {
  if (weir_comm_rank(comm) != 0) return;
  printf("%.6f", now());
  weir_tree_signals trees[WEIR_MAX_TREES] = {{.size = sizeof trees[0]}};
  int count = 0;
  require(weir_comm_signals(comm, trees, WEIR_MAX_TREES, &count) == WEIR_OK, NULL);
  for (int tree = 0; tree < count; ++tree) printf(" %.4f", trees[tree].share);
  printf("\n");
  fflush(stdout);
}

int main(int argc, char** argv) {
  require(argc == 4, "usage: paced_rank BYTES SECONDS SKEW_MS");
  const size_t count = strtoul(argv[1], NULL, 10) / sizeof(float);
  const double skew_us = 1000 * strtod(argv[3], NULL);
  float* values = calloc(count, sizeof(float));
  require(values != NULL, "no memory");
  weir_comm* comm = NULL;
  require(weir_comm_from_env(&comm) == WEIR_OK, NULL);
  const int rank = weir_comm_rank(comm);
  const int world = weir_comm_size(comm);
  const int sum_of_factors = world * (world + 1) / 2;
  const double end = now() + strtod(argv[2], NULL);
  report(comm);

  // The last element is a vote to stop, so that all ranks stop in the same round.
  for (unsigned round = 0; values[count - 1] == 0; ++round) {
    for (size_t i = 0; i + 1 < count; ++i) values[i] = pattern(i, round) * (float)(rank + 1);
    values[count - 1] = now() >= end ? 1 : 0;
    usleep((useconds_t)(skew_us * place_in_order(rank, world, round) / (world - 1)));
    require(weir_allreduce(comm, values, values, count, WEIR_F32, WEIR_SUM) == WEIR_OK, NULL);
    report(comm);
    for (size_t i = 0; i + 1 < count; ++i) {
      require(values[i] == pattern(i, round) * (float)sum_of_factors, "the sum is wrong");
    }
  }
  weir_comm_destroy(comm);
  free(values);
  return 0;
}
