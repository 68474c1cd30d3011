/* Every collective, type and operation, at sizes that take each way through shared memory. */
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "cases.h"

static const size_t kSizes[] = {4, 8, 2, 2, 1, 1, 4, 8};

static double get(weir_dtype dtype, const char* at) {
  union {
    float f32;
    double f64;
    uint16_t half;
    int8_t i8;
    uint8_t u8;
    int32_t i32;
    int64_t i64;
  } value = {.i64 = 0};
  memcpy(&value, at, kSizes[dtype]);
  if (dtype == WEIR_F16) {
    return value.half == 0 ? 0 : ldexp(1024 + value.half % 1024, value.half / 1024 - 25);
  }
  if (dtype == WEIR_BF16) value.i32 = value.half << 16;
  return (double[]){value.f32, value.f64, 0,         value.f32,
                    value.i8,  value.u8,  value.i32, (double)value.i64}[dtype];
}

/* The number is small and not negative, so every type holds it. */
static void put(weir_dtype dtype, char* at, int number) {
  union {
    float f32;
    double f64;
    int64_t bits;
  } value = {.bits = number};
  if (dtype == WEIR_F64) {
    value.f64 = number;
  } else if (dtype <= WEIR_BF16) {
    value.f32 = (float)number;
  }
  if (dtype == WEIR_BF16) value.bits >>= 16;
  if (dtype == WEIR_F16 && number != 0) value.bits = (value.bits >> 13) - (112 << 10);
  memcpy(at, &value, kSizes[dtype]);
}

enum { kPeriod = 77 };

static int input(weir_op op, int of_rank, size_t index) {
  const int mixed = (int)(index % kPeriod) * (of_rank + 3) + of_rank * of_rank;
  return op == WEIR_PROD ? 1 + mixed % 7 / 4 : mixed % 11;
}

static double reduced(weir_dtype dtype, weir_op op, size_t index) {
  int total = input(op, 0, index);
  for (int each = 1; each < world; ++each) {
    const int next = input(op, each, index);
    total = (int[]){total + next, total + next, next < total ? next : total,
                    next > total ? next : total, total * next}[op];
  }
  if (op != WEIR_AVG) return total;
  return dtype <= WEIR_BF16 ? (double)total / world : trunc((double)total / world);
}

static void expect_reduced(weir_dtype dtype, weir_op op, const char* result, size_t first,
                           size_t count) {
  const double error = op != WEIR_AVG ? 0 : (double[8]){0x1p-22, 0x1p-51, 0x1p-9, 0x1p-6}[dtype];
  double expected[kPeriod];
  for (size_t i = 0; i < kPeriod; ++i) expected[i] = reduced(dtype, op, i);
  for (size_t i = 0; i < count; ++i) {
    const double right = expected[(first + i) % kPeriod];
    EXPECT(fabs(get(dtype, result + i * kSizes[dtype]) - right) <= error * right);
  }
}

static void expect_same_bits(const void* data, size_t bytes) {
  int64_t hashes[2] = {0};
  for (size_t i = 0; i < bytes; ++i) hashes[0] = (hashes[0] * 31 + ((uint8_t*)data)[i]) % 999999937;
  hashes[1] = -hashes[0];
  OK(weir_allreduce(comm, hashes, hashes, 2, WEIR_I64, WEIR_MAX));
  EXPECT(hashes[0] == -hashes[1]);
}

static void fill(weir_dtype dtype, weir_op op, char* data, size_t count) {
  const size_t size = kSizes[dtype];
  for (size_t i = 0; i < count && i < kPeriod; ++i) put(dtype, data + i * size, input(op, rank, i));
  for (size_t at = kPeriod * size; at < count * size; ++at) data[at] = data[at - kPeriod * size];
}

/* Ranks differ in their alignment, and in whether they work in place. */
static void check_all_collectives(weir_dtype dtype, weir_op op, size_t count) {
  static int turn;
  const int root = ++turn % world;
  const int in_place = (turn / 2 + rank) % 2;
  const size_t bytes = count * kSizes[dtype];
  char* const block = malloc(2 * world * bytes + 8);
  char* const whole = block + (turn + rank) % 8;
  char* const own = whole + rank * bytes;
  char* const apart = whole + world * bytes;
  char* const result = in_place ? whole : apart;

  fill(dtype, op, whole, count);
  OK(weir_allreduce(comm, whole, result, count, dtype, op));
  expect_reduced(dtype, op, result, 0, count);
  expect_same_bits(result, bytes);

  fill(dtype, op, whole, count);
  OK(weir_reduce(comm, whole, rank == root ? result : NULL, count, dtype, op, root));
  if (rank == root) expect_reduced(dtype, op, result, 0, count);

  fill(dtype, op, whole, world * count);
  OK(weir_reduce_scatter(comm, whole, in_place ? own : apart, count, dtype, op));
  expect_reduced(dtype, op, in_place ? own : apart, rank * count, count);

  if (op == WEIR_SUM) {
    fill(dtype, op, whole, count);
    OK(weir_broadcast(comm, rank == root ? whole : NULL, result, count, dtype, root));
    for (size_t i = 0; i < count; ++i)
      EXPECT(get(dtype, result + i * kSizes[dtype]) == input(op, root, i));

    fill(dtype, op, in_place ? own : apart, count);
    OK(weir_allgather(comm, in_place ? own : apart, whole, count, dtype));
    for (size_t i = 0; i < world * count; ++i)
      EXPECT(get(dtype, whole + i * kSizes[dtype]) == input(op, (int)(i / count), i % count));
    OK(weir_barrier(comm));
  }
  free(block);
}

static void table(void) {
  for (weir_dtype dtype = WEIR_F32; dtype <= WEIR_I64; ++dtype) {
    for (weir_op op = WEIR_SUM; op <= WEIR_PROD; ++op) {
      check_all_collectives(dtype, op, 0);
      check_all_collectives(dtype, op, 33);
      check_all_collectives(dtype, op, 20000 / kSizes[dtype] + 1);
    }
  }
  check_all_collectives(WEIR_F32, WEIR_SUM, 400001);
  check_all_collectives(WEIR_BF16, WEIR_AVG, 400001);
}

/* Hosts are weighed by their ranks, and neither the largest nor the smallest number is lost. */
static void extreme_means(void) {
  enum { kCount = 30000 };
  static float singles[kCount];
  static double doubles[kCount];
  static int32_t wholes[kCount];
  for (int i = 0; i < kCount; ++i) {
    const int share = rank == i / 3 % world ? world : 0;
    singles[i] = (float[]){FLT_MAX, FLT_TRUE_MIN, 12.0F * (float)share}[i % 3];
    doubles[i] = (double[]){DBL_MAX, DBL_TRUE_MIN, 12.0 * share}[i % 3];
    wholes[i] = (int32_t[]){INT32_MAX, INT32_MIN, -share}[i % 3];
  }
  OK(weir_allreduce(comm, singles, singles, kCount, WEIR_F32, WEIR_AVG));
  OK(weir_allreduce(comm, doubles, doubles, kCount, WEIR_F64, WEIR_AVG));
  OK(weir_allreduce(comm, wholes, wholes, kCount, WEIR_I32, WEIR_AVG));
  for (int i = 0; i < kCount; i += 3) {
    EXPECT(singles[i] == FLT_MAX && singles[i + 1] == FLT_TRUE_MIN && singles[i + 2] == 12);
    EXPECT(doubles[i] >= DBL_MAX * (1 - DBL_EPSILON) && doubles[i] <= DBL_MAX);
    EXPECT(doubles[i + 1] == DBL_TRUE_MIN && doubles[i + 2] == 12);
    EXPECT(wholes[i] == INT32_MAX && wholes[i + 1] == INT32_MIN && wholes[i + 2] == -1);
  }
}

/* The last rank's thread rounds upwards and flushes denormals, which must stay its own affair. */
static void odd_float_mode(void) {
  enum { kCount = 30000 };
  static float data[kCount];
  for (int count = 2; count <= kCount; count += kCount - 2) {
    for (int i = 0; i < count; ++i) data[i] = i % 2 == 0 ? FLT_TRUE_MIN : rank == 0 ? 1 : 1e-30F;
    if (rank == world - 1) {
      fesetround(FE_UPWARD);
#ifdef __x86_64__
      _mm_setcsr(_mm_getcsr() | 0x8040);
#endif
    }
    OK(weir_allreduce(comm, data, data, count, WEIR_F32, WEIR_SUM));
    EXPECT(fegetround() == (rank == world - 1 ? FE_UPWARD : FE_TONEAREST));
    fesetenv(FE_DFL_ENV);
    for (int i = 0; i < count; ++i) EXPECT(data[i] == (i % 2 == 0 ? world * FLT_TRUE_MIN : 1));
  }
}

/* Each call adds to the result of the one before, and they take different ways. */
static void chain(void) {
  enum { kCount = 200000, kCalls = 9 };
  static int32_t data[kCount];
  const size_t counts[] = {kCount, 10, 1000};
  const weir_quorum everyone = {.size = sizeof everyone, .ranks = WEIR_ALL_RANKS};
  weir_request* requests[kCalls];
  for (int i = 0; i < kCount; ++i) data[i] = i % 5;
  OK(weir_comm_register(comm, data, sizeof data));
  for (int call = 0; call < kCalls; ++call) {
    const size_t count = counts[call % 3];
    OK(call % 3 == 2
           ? weir_iallreduce_quorum(comm, data, data, count, WEIR_I32, WEIR_SUM, &everyone, NULL,
                                    &requests[call])
           : weir_iallreduce(comm, data, data, count, WEIR_I32, WEIR_SUM, &requests[call]));
  }
  OK(weir_comm_deregister(comm, data)); /* It waits for the calls. */
  for (int call = 0; call < kCalls; ++call) {
    EXPECT(weir_test(requests[call]));
    OK(weir_wait(requests[call]));
  }
  for (int i = 0; i < kCount; ++i)
    EXPECT(data[i] == i % 5 * pow(world, i < 10 ? 9 : i < 1000 ? 6 : 3));
}

/* The calls are all alike, so any order matches. */
static void* sum_often(void* unused) {
  enum { kCount = 100000 };
  int32_t* const data = malloc(kCount * sizeof *data);
  for (int call = 0; call < 20; ++call) {
    for (int i = 0; i < kCount; ++i) data[i] = i;
    OK(weir_allreduce(comm, data, data, kCount, WEIR_I32, WEIR_SUM));
    for (int i = 0; i < kCount; ++i) EXPECT(data[i] == i * world);
  }
  free(data);
  return unused;
}

static void several_threads(void) {
  pthread_t threads[3];
  for (int i = 0; i < 3; ++i) pthread_create(&threads[i], NULL, sum_often, NULL);
  for (int i = 0; i < 3; ++i) pthread_join(threads[i], NULL);
}

int main(int argc, char** argv) {
  const struct test_case cases[] = {{"table", table},
                                    {"extreme_means", extreme_means},
                                    {"odd_float_mode", odd_float_mode},
                                    {"chain", chain},
                                    {"several_threads", several_threads}};
  return run_case(argc, argv, cases, COUNT_OF(cases));
}
