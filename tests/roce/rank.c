/* A rank that checks every collective once. With a file's name, it then sums until that exists. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir/weir.h>

enum { kCount = 30001, kMostRanks = 4 };

static weir_comm* comm;
static int rank;
static int world;
static int32_t sent[kCount * kMostRanks];
static int32_t got[kCount * kMostRanks];

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "rank %d: %s: %s\n", rank, what, weir_last_error());
  exit(1);
}
#define OK(call) require((call) == WEIR_OK, #call)

static int32_t value(int of_rank, int index, int round) { return (of_rank + 1) * index + round; }

static int32_t sum(int index, int round) { return world * (world + 1) / 2 * index + world * round; }

static void fill(int count, int round) {
  for (int i = 0; i < count; ++i) sent[i] = value(rank, i, round);
}

static void check_collectives(void) {
  fill(kCount, 0);
  OK(weir_allreduce(comm, sent, got, kCount, WEIR_I32, WEIR_SUM));
  for (int i = 0; i < kCount; ++i) require(got[i] == sum(i, 0), "allreduce is wrong");

  enum { kShort = 5003 };
  fill(kShort * world, 1);
  OK(weir_reduce(comm, sent, got, kShort, WEIR_I32, WEIR_MAX, 1));
  for (int i = 0; rank == 1 && i < kShort; ++i) {
    require(got[i] == value(world - 1, i, 1), "reduce is wrong");
  }
  OK(weir_broadcast(comm, sent, got, kShort, WEIR_I32, 1));
  for (int i = 0; i < kShort; ++i) require(got[i] == value(1, i, 1), "broadcast is wrong");
  OK(weir_allgather(comm, sent, got, kShort, WEIR_I32));
  for (int i = 0; i < kShort * world; ++i) {
    require(got[i] == value(i / kShort, i % kShort, 1), "allgather is wrong");
  }
  OK(weir_reduce_scatter(comm, sent, got, kShort, WEIR_I32, WEIR_SUM));
  for (int i = 0; i < kShort; ++i) {
    require(got[i] == sum(rank * kShort + i, 1), "reduce_scatter is wrong");
  }
  /* Lengths that need each of the pads. */
  for (int count = 301; count <= 304; ++count) {
    uint8_t bytes[304];
    for (int i = 0; i < count; ++i) bytes[i] = (uint8_t)value(rank, i, count);
    OK(weir_allreduce(comm, bytes, bytes, (size_t)count, WEIR_U8, WEIR_SUM));
    for (int i = 0; i < count; ++i) require(bytes[i] == (uint8_t)sum(i, count), "a byte is wrong");
  }
  OK(weir_barrier(comm));
}

/* Every block has 127 or is all zeros, so int8 loses nothing. */
static void check_compression(void) {
  static float values[kCount];
  for (int i = 0; i < kCount; ++i)
    values[i] = i < kCount / 3 / 32 * 32 ? 0 : (float)(127 - i % 32 * (i % 7));
  static float sums[kCount];
  const weir_op op = weir_op_with_format(WEIR_SUM, WEIR_FORMAT_INT8);
  OK(weir_allreduce(comm, values, sums, kCount, WEIR_F32, op));
  for (int i = 0; i < kCount; ++i) require(sums[i] == values[i] * (float)world, "int8 is wrong");
}

/* The last element is a vote to stop, so that all ranks stop in the same round. */
static void sum_until(const char* file) {
  enum { kLast = 8000 };
  for (int round = 0, votes = 0; votes == 0; ++round) {
    fill(kLast, round);
    sent[kLast] = access(file, F_OK) == 0;
    OK(weir_allreduce(comm, sent, got, kLast + 1, WEIR_I32, WEIR_SUM));
    for (int i = 0; i < kLast; ++i) require(got[i] == sum(i, round), "a later sum is wrong");
    votes = got[kLast];
    dprintf(STDOUT_FILENO, "summed\n");
    usleep(20000);
  }
}

int main(int argc, char** argv) {
  OK(weir_comm_from_env(&comm));
  rank = weir_comm_rank(comm);
  world = weir_comm_size(comm);
  require(world >= 2 && world <= kMostRanks, "it takes 2 to 4 ranks");
  check_collectives();
  check_compression();
  if (argc > 1) sum_until(argv[1]);
  printf("exact over %s\n", weir_comm_transport(comm));
  weir_comm_destroy(comm);
  return 0;
}
