// A rank that sums and checks new values, round after round, until the named file exists.
// With a second argument, it prints each round's number. Under WEIR_COMPRESS it sums floats.
// It also compiles against every release.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir/weir.h>

enum { kCount = 50000, kLargest = 1000 };

static void require_ok(weir_status status) {
  if (status == WEIR_OK) return;
  fprintf(stderr, "%s\n", weir_last_error());
  exit(1);
}

static void require(bool holds, int round, const char* otherwise) {
  if (holds) return;
  fprintf(stderr, "wrong in round %d: %s\n", round, otherwise);
  exit(1);
}

static void require_near(double found, double expected, double tolerance, int round, int index) {
  if (found >= expected - tolerance && found <= expected + tolerance) return;
  fprintf(stderr, "wrong in round %d: element %d is %.1f, not %.1f\n", round, index, found,
          expected);
  exit(1);
}

static int32_t integer_of(int rank, int round, int index) { return (rank + 1) * index + round; }

// Both kinds of round return true if any rank wants to stop, so that all stop in the same one.
static bool sum_integers(weir_comm* comm, int round, bool wants_stop) {
  static int32_t values[kCount + 1];
  for (int i = 0; i < kCount; ++i) values[i] = integer_of(weir_comm_rank(comm), round, i);
  values[kCount] = wants_stop;
  require_ok(weir_allreduce(comm, values, values, kCount + 1, WEIR_I32, WEIR_SUM));
  for (int i = 0; i < kCount; ++i) {
    int32_t expected = 0;
    for (int rank = 0; rank < weir_comm_size(comm); ++rank) expected += integer_of(rank, round, i);
    require_near(values[i], expected, 0, round, i);
  }
  return values[kCount] != 0;
}

// Scattered, so that a chunk that is lost, doubled, stale or misplaced is far beyond any rounding.
static float float_of(int rank, int round, int index) {
  const uint32_t mixed = (uint32_t)(index + 7919 * round + 104729 * rank) * 2654435761U;
  return (float)((mixed >> 8) % (2 * kLargest + 1)) - kLargest;
}

static bool sum_floats(weir_comm* comm, int round, bool wants_stop) {
  static float values[kCount];
  const int ranks = weir_comm_size(comm);
  for (int i = 0; i < kCount; ++i) values[i] = float_of(weir_comm_rank(comm), round, i);
  require_ok(weir_allreduce(comm, values, values, kCount, WEIR_F32, WEIR_SUM));
  // The inputs are rounded, and so is the sum in each rank and in up to three switches.
  const double tolerance = (1 + ranks + 3) * ranks * kLargest / 254.0;
  bool is_rounded = false;
  uint32_t hash = 0;
  for (int i = 0; i < kCount; ++i) {
    float expected = 0;
    for (int rank = 0; rank < ranks; ++rank) expected += float_of(rank, round, i);
    require_near(values[i], expected, tolerance, round, i);
    is_rounded |= values[i] != expected;
    uint32_t bits = 0;
    memcpy(&bits, &values[i], sizeof bits);
    hash = hash * 31 + bits;
  }
  require(is_rounded, round, "nothing was compressed");
  int64_t most[] = {wants_stop, hash, -(int64_t)hash};
  require_ok(weir_allreduce(comm, most, most, 3, WEIR_I64, WEIR_MAX));
  require(most[1] == -most[2], round, "the ranks' bits differ");
  return most[0] != 0;
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  weir_comm* comm = NULL;
  require_ok(weir_comm_from_env(&comm));
  bool (*const sum)(weir_comm*, int, bool) = getenv("WEIR_COMPRESS") ? sum_floats : sum_integers;
  bool is_over = false;
  for (int round = 0; !is_over; ++round) {
    is_over = sum(comm, round, access(argv[1], F_OK) == 0);
    if (argc > 2) fprintf(stderr, "%d\n", round);
  }
  weir_comm_destroy(comm);
  return 0;
}
