/* Compressed sums and chunks of zeros, as a user sees them. The ranks must be on several hosts, or
 * have no shared memory. */
#include <math.h>
#include <stdint.h>

#include "cases.h"

/* It ends in part of a block, and is large enough for WEIR_COMPRESS in every type. */
enum { kCount = 40013, kBlock = 32 };

static float value_of(int of_rank, size_t index) {
  /* Whole numbers up to 255, which every type holds exactly, at a size that varies by block. */
  const int whole = (int)((index * 7919 + (size_t)of_rank * 104729) % 511) - 255;
  return ldexpf((float)whole, -(int)(index / kBlock % 8));
}

static size_t size_of(weir_dtype dtype) { return dtype == WEIR_F32 ? 4 : 2; }

static void put(void* buffer, weir_dtype dtype, size_t at, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  if (dtype == WEIR_F32) ((float*)buffer)[at] = value;
  if (dtype == WEIR_BF16) ((uint16_t*)buffer)[at] = (uint16_t)(bits >> 16);
  if (dtype == WEIR_F16) ((_Float16*)buffer)[at] = (_Float16)value;
}

static float get(const void* buffer, weir_dtype dtype, size_t at) {
  if (dtype == WEIR_F32) return ((const float*)buffer)[at];
  if (dtype == WEIR_F16) return (float)((const _Float16*)buffer)[at];
  const uint32_t bits = (uint32_t)((const uint16_t*)buffer)[at] << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Each of the `parts` has the same values. */
static void* input(weir_dtype dtype, size_t count, size_t parts) {
  void* const buffer = malloc(count * parts * size_of(dtype));
  for (size_t at = 0; at < count * parts; ++at) put(buffer, dtype, at, value_of(rank, at % count));
  return buffer;
}

/* Returns the largest error, as a share of the most that its block's sum could be. */
static double error_in(const void* result, weir_dtype dtype, weir_op op, size_t count) {
  double worst = 0;
  for (size_t at = 0; at < count; ++at) {
    double exact = 0;
    for (int each = 0; each < world; ++each) exact += value_of(each, at);
    const double found = get(result, dtype, at) * (op == WEIR_AVG ? (double)world : 1);
    EXPECT(isfinite(found));
    worst = fmax(worst, fabs(found - exact) / ldexp(255 * world, -(int)(at / kBlock % 8)));
  }
  return worst;
}

static void expect_same_bits_everywhere(const void* result, size_t bytes) {
  void* const first = malloc(bytes);
  OK(weir_broadcast(comm, result, first, bytes, WEIR_U8, 0));
  EXPECT(memcmp(first, result, bytes) == 0);
  free(first);
}

/* The least error shows that the call was compressed. */
static void expect_rounded(const void* result, weir_dtype dtype, weir_op op, size_t count) {
  const double error = error_in(result, dtype, op, count);
  EXPECT(error > 1e-4 && error < 4.0 / 254);
}

static void check_collectives(weir_dtype dtype, weir_op op, weir_format format) {
  const weir_op with_format = weir_op_with_format(op, format);
  const size_t part = kCount / kBlock * kBlock;
  void* const whole = input(dtype, kCount, 1);
  void* const parts = input(dtype, part, (size_t)world);
  void* const result = malloc(kCount * size_of(dtype));
  OK(weir_reduce(comm, whole, result, kCount, dtype, with_format, world - 1));
  if (rank == world - 1) expect_rounded(result, dtype, op, kCount);
  OK(weir_reduce_scatter(comm, parts, result, part, dtype, with_format));
  expect_rounded(result, dtype, op, part);
  OK(weir_allreduce(comm, whole, whole, kCount, dtype, with_format));
  expect_rounded(whole, dtype, op, kCount);
  expect_same_bits_everywhere(whole, kCount * size_of(dtype));
  free(whole);
  free(parts);
  free(result);
}

static void formats(void) {
  for (weir_op op = WEIR_SUM; op <= WEIR_AVG; ++op) {
    check_collectives(WEIR_F32, op, WEIR_FORMAT_BF16);
    check_collectives(WEIR_F32, op, WEIR_FORMAT_INT8);
    check_collectives(WEIR_BF16, op, WEIR_FORMAT_INT8);
    check_collectives(WEIR_F16, op, WEIR_FORMAT_INT8);
  }
}

static double error_of_sum(size_t count, weir_op op) {
  float* const values = input(WEIR_F32, count, 1);
  OK(weir_allreduce(comm, values, values, count, WEIR_F32, op));
  const double error = error_in(values, WEIR_F32, WEIR_SUM, count);
  free(values);
  return error;
}

/* With WEIR_COMPRESS=int8. */
static void setting(void) {
  enum { kLeast = 64 * 1024 / 4 };
  EXPECT(weir_comm_format(comm) == WEIR_FORMAT_INT8);
  EXPECT(error_of_sum(kLeast, WEIR_SUM) > 0);
  EXPECT(error_of_sum(kLeast - 1, WEIR_SUM) == 0);
  EXPECT(error_of_sum(kLeast, weir_op_with_format(WEIR_SUM, WEIR_FORMAT_OFF)) == 0);
  EXPECT(error_of_sum(100, weir_op_with_format(WEIR_SUM, WEIR_FORMAT_INT8)) > 0);

  static float maxima[kCount];
  for (size_t at = 0; at < kCount; ++at) maxima[at] = (float)at + (float)rank;
  OK(weir_allreduce(comm, maxima, maxima, kCount, WEIR_F32, WEIR_MAX));
  for (size_t at = 0; at < kCount; ++at) EXPECT(maxima[at] == (float)at + (float)(world - 1));

  int members[64];
  for (int each = 0; each < world; ++each) members[each] = each;
  weir_comm* next = NULL;
  unsetenv("WEIR_COMPRESS");
  OK(weir_comm_regroup(&next, comm, members, world, NULL, NULL));
  EXPECT(weir_comm_format(next) == WEIR_FORMAT_INT8);
  weir_comm_destroy(next);
}

static void overflow(void) {
  const weir_dtype dtypes[] = {WEIR_F32, WEIR_F32, WEIR_BF16, WEIR_F16};
  for (size_t i = 0; i < COUNT_OF(dtypes); ++i) {
    const weir_dtype dtype = dtypes[i];
    void* const values = input(dtype, kCount, 1);
    if (rank == 0) put(values, dtype, 1000, INFINITY);
    if (rank == world - 1) put(values, dtype, kCount - 1, NAN);
    const weir_op op = weir_op_with_format(WEIR_AVG, i == 0 ? WEIR_FORMAT_BF16 : WEIR_FORMAT_INT8);
    OK(weir_allreduce(comm, values, values, kCount, dtype, op));
    EXPECT(!isfinite(get(values, dtype, 1000)) && isnan(get(values, dtype, kCount - 1)));
    EXPECT(isfinite(get(values, dtype, 991)) && isfinite(get(values, dtype, 1024)));
    expect_same_bits_everywhere(values, kCount * size_of(dtype));
    free(values);
  }
}

/* In the four quarters: zeros, negative zeros, both, and zeros on all ranks but one. */
static void zeros(void) {
  static float values[kCount];
  static float result[kCount];
  for (size_t at = 0; at < kCount; ++at) {
    const float by_quarter[] = {0, -0.0F, rank == 1 ? 0 : -0.0F, rank == 0 ? 3 : 0};
    values[at] = by_quarter[4 * at / kCount];
    result[at] = 1;
  }
  OK(weir_allreduce(comm, values, result, kCount, WEIR_F32, WEIR_SUM));
  for (size_t at = 0; at < kCount; ++at) {
    const size_t quarter = 4 * at / kCount;
    EXPECT(result[at] == (quarter == 3 ? 3 : 0) && !signbit(result[at]) == (quarter != 1));
  }
}

static void expect_refusal(weir_dtype dtype, weir_op op, int format, const char* words) {
  double values[2] = {0};
  const weir_op with_format = weir_op_with_format(op, (weir_format)format);
  EXPECT(weir_allreduce(comm, values, values, 2, dtype, with_format) == WEIR_ERR_ARGUMENT);
  EXPECT(strstr(weir_last_error(), words) != NULL);
}

static void bad_arguments(void) {
  expect_refusal(WEIR_I32, WEIR_SUM, WEIR_FORMAT_INT8, "not the sum of i32");
  expect_refusal(WEIR_F64, WEIR_AVG, WEIR_FORMAT_INT8, "not the avg of f64");
  expect_refusal(WEIR_F32, WEIR_MAX, WEIR_FORMAT_BF16, "not the max of f32");
  expect_refusal(WEIR_F16, WEIR_SUM, WEIR_FORMAT_BF16, "bf16 compresses only sums");
  expect_refusal(WEIR_F32, WEIR_SUM, 0, "not a weir_format");
  expect_refusal(WEIR_F32, WEIR_SUM, 256 + WEIR_FORMAT_INT8, "not a weir_format");
  expect_refusal(WEIR_F32, (weir_op)5, WEIR_FORMAT_INT8, "5 is not a weir_op");
  EXPECT(error_of_sum(10, WEIR_SUM) == 0);
}

static void disagreement(void) {
  float* const values = input(WEIR_F32, kCount, 1);
  const weir_op op = weir_op_with_format(WEIR_SUM, rank == 0 ? WEIR_FORMAT_BF16 : WEIR_FORMAT_INT8);
  EXPECT(weir_allreduce(comm, values, values, kCount, WEIR_F32, op) == WEIR_ERR_MISMATCH);
  EXPECT(strstr(weir_last_error(), "compressed as bf16") != NULL);
  EXPECT(strstr(weir_last_error(), "compressed as int8") != NULL);
  free(values);
}

/* A value far below its block's largest is lost at every step, unless its error is fed back. */
static void feedback(void) {
  float residual[2] = {0};
  float sent = 0;
  for (int step = 0; step < 1000; ++step) {
    float values[2] = {127, 0.125F};
    OK(weir_round_with_feedback(values, residual, 2, WEIR_F32, WEIR_FORMAT_INT8));
    sent += values[1];
  }
  EXPECT(sent == 125 && residual[1] == 0);
  EXPECT(weir_round_with_feedback(&sent, NULL, 1, WEIR_F32, WEIR_FORMAT_INT8) == WEIR_ERR_ARGUMENT);
  EXPECT(weir_round_with_feedback(&sent, &sent, 1, WEIR_F32, WEIR_FORMAT_INT8) != WEIR_OK);
  EXPECT(weir_round_with_feedback(&sent, residual, 1, WEIR_I32, WEIR_FORMAT_INT8) != WEIR_OK);
  EXPECT(weir_round_with_feedback(&sent, residual, 1, WEIR_F32, WEIR_FORMAT_OFF) != WEIR_OK);
}

int main(int argc, char** argv) {
  static const struct test_case kCases[] = {{"formats", formats},
                                            {"setting", setting},
                                            {"overflow", overflow},
                                            {"zeros", zeros},
                                            {"bad_arguments", bad_arguments},
                                            {"disagreement", disagreement},
                                            {"feedback", feedback}};
  return run_case(argc, argv, kCases, COUNT_OF(kCases));
}
