// Checks every collective, type and operation, blocking and not. The inputs are small whole
// numbers, so every result is exact in every type, on up to 4 ranks.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/weir.h>

enum { kMaxRanks = 4, kPartBytes = 9000, kBytes = kMaxRanks * kPartBytes };

static weir_comm* comm;
static int rank;
static int world;
static weir_dtype dtype;
static weir_op op;
static unsigned char send[kBytes];
static unsigned char recv[kBytes];
static unsigned char expected[kBytes];

static void expect(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "rank %d, type %d, op %d: %s (last error: %s)\n", rank, dtype, op, what,
          weir_last_error());
  exit(1);
}

static size_t element_bytes(void) { return (size_t[]){4, 8, 2, 2, 1, 1, 4, 8}[dtype]; }

static void store(unsigned char* buffer, size_t index, int value) {
  union {
    float f32;
    double f64;
    uint32_t bits;
    int64_t integer;  // Weir's machines are little-endian, so its first bytes serve narrower types.
  } element = {.f32 = (float)value};
  if (dtype == WEIR_F64) element.f64 = value;
  if (dtype == WEIR_F16 && value != 0) element.bits = (element.bits >> 13) - ((127 - 15) << 10);
  if (dtype == WEIR_BF16) element.bits >>= 16;
  if (dtype >= WEIR_I8) element.integer = value;
  memcpy(buffer + index * element_bytes(), &element, element_bytes());
}

// The inputs of an average are multiples of the number of ranks, so it divides evenly.
static int input(int of_rank, size_t index) {
  return (1 + (int)(index % 251 * (of_rank + 2) / 5 % 3)) * (op == WEIR_AVG ? world : 1);
}

static int reduced(size_t index) {
  int result = input(0, index);
  for (int each = 1; each < world; ++each) {
    const int value = input(each, index);
    if (op == WEIR_SUM || op == WEIR_AVG) result += value;
    if (op == WEIR_PROD) result *= value;
    if ((op == WEIR_MIN && value < result) || (op == WEIR_MAX && value > result)) result = value;
  }
  return op == WEIR_AVG ? result / world : result;
}

static weir_request* request;

// Waits for the call if it gave a request, and compares all of `recv` with the part of `expected`.
static void check(const char* name, weir_status status, size_t first, size_t count) {
  expect(status == WEIR_OK && (request == NULL || weir_wait(request) == WEIR_OK), name);
  request = NULL;
  const size_t bytes = count * element_bytes();
  expect(memcmp(recv, expected + first * element_bytes(), bytes) == 0, name);
  for (size_t i = bytes; i < kBytes; ++i) expect(recv[i] == 0, name);
  memset(recv, 0, kBytes);
}

#define CHECK(name, first, count, ...)                                  \
  check(#name,                                                          \
        blocks ? weir_##name(comm, send, recv, __VA_ARGS__)             \
               : weir_i##name(comm, send, recv, __VA_ARGS__, &request), \
        first, count)

static void check_reductions(int blocks, size_t part) {
  const size_t all = part * world;
  const int root = (int)op % world;
  for (size_t i = 0; i < all; ++i) {
    store(send, i, input(rank, i));
    store(expected, i, reduced(i));
  }
  CHECK(allreduce, 0, all, all, dtype, op);
  CHECK(reduce, 0, rank == root ? all : 0, all, dtype, op, root);
  CHECK(reduce_scatter, rank * part, part, part, dtype, op);
}

static void check_copies(int blocks, size_t part) {
  const int root = (int)dtype % world;
  for (size_t i = 0; i < part; ++i) store(send, i, input(rank, i));
  for (size_t i = 0; i < part * world; ++i) store(expected, i, input((int)(i / part), i % part));
  CHECK(broadcast, root * part, part, part, dtype, root);
  CHECK(allgather, 0, part * world, part, dtype);
  check("barrier", blocks ? weir_barrier(comm) : weir_ibarrier(comm, &request), 0, 0);
}

int main(void) {
  expect(weir_comm_from_env(&comm) == WEIR_OK, "join");
  rank = weir_comm_rank(comm);
  world = weir_comm_size(comm);
  expect(world <= kMaxRanks, "too many ranks");
  for (dtype = WEIR_F32; dtype <= WEIR_I64; ++dtype) {
    const size_t part = kPartBytes / element_bytes();
    for (op = WEIR_SUM; op <= WEIR_PROD; ++op) check_reductions((dtype + op) % 2 == 0, part);
    op = WEIR_SUM;
    check_copies(dtype % 2 == 0, part);
  }
  printf("rank %d passed on %s with Weir %s\n", rank, weir_comm_transport(comm), weir_version());
  weir_comm_destroy(comm);
  return 0;
}
