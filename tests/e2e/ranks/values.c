/* Results that must be exact. */
#include <float.h>
#include <math.h>
#include <sched.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "cases.h"

enum { kGuard = 64, kGuardByte = 0xa5, kChunkFloats = 2048, kWindowFloats = 512 * kChunkFloats };

static float input(int of_rank, size_t index) { return (float)((index * 7 + of_rank * 13) % 1009); }

static float sum(size_t index) {
  float total = 0;
  for (int each = 0; each < world; ++each) total += input(each, index);
  return total;
}

static void check_sum(size_t count, size_t misalignment, int in_place) {
  const size_t bytes = count * sizeof(float);
  const size_t room = bytes + 2 * kGuard + misalignment;
  unsigned char* blocks[2] = {malloc(room), malloc(room)};
  for (int i = 0; i < 2; ++i) memset(blocks[i], kGuardByte, room);
  unsigned char* send = blocks[0] + kGuard + misalignment;
  unsigned char* recv = in_place ? send : blocks[1] + kGuard + misalignment;
  for (size_t i = 0; i < count; ++i) memcpy(send + i * sizeof(float), &(float){input(rank, i)}, 4);

  OK(weir_allreduce(comm, send, recv, count, WEIR_F32, WEIR_SUM));
  for (size_t i = 0; i < count; ++i) {
    float got[2];
    memcpy(&got[0], recv + i * sizeof(float), sizeof(float));
    memcpy(&got[1], send + i * sizeof(float), sizeof(float));
    EXPECT(got[0] == sum(i) && (in_place || got[1] == input(rank, i)));
  }
  for (int i = 0; i < kGuard; ++i)
    EXPECT(recv[-1 - i] == kGuardByte && recv[bytes + i] == kGuardByte);
  free(blocks[0]);
  free(blocks[1]);
}

static void edges(void) {
  const size_t counts[] = {0,
                           1,
                           255,
                           kChunkFloats - 1,
                           kChunkFloats,
                           kChunkFloats + 1,
                           kWindowFloats - 1,
                           2 * kWindowFloats + 1};
  for (size_t i = 0; i < COUNT_OF(counts); ++i) {
    check_sum(counts[i], 0, 0);
    check_sum(counts[i], 1 + (i + rank) % 7, 1);
  }
  OK(weir_allreduce(comm, NULL, NULL, 0, WEIR_F32, WEIR_SUM));
}

/* Every page is written, so the rank's own memory is what lies beyond the tensor. */
static void beyond_4_gib(void) {
  const size_t bytes = ((size_t)1 << 32) + 12344;
  uint64_t* data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(data != MAP_FAILED);
  madvise(data, bytes, MADV_HUGEPAGE);
  /* Two ranks hold different bits of each word's index, so no byte's sum carries. */
  const uint64_t own_bits = 0x5555555555555555U << rank;
  for (size_t i = 0; i < bytes / 8; ++i) data[i] = i & own_bits;
  OK(weir_allreduce(comm, data, data, bytes, WEIR_U8, WEIR_SUM));
  for (size_t i = 0; i < bytes / 8; ++i) EXPECT(data[i] == i);
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  EXPECT((size_t)usage.ru_maxrss * 1024 - bytes < (size_t)128 << 20);
}

static int same(float a, float b) {
  return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

/* Each odd value on each rank, beside each other one on the next. With two ranks that matter, the
 * order of a sum does not. */
static void specials(void) {
  const float odd[] = {NAN, INFINITY, -INFINITY, FLT_TRUE_MIN, 1e-30F, 3e38F, 1e-4F, 1e6F, -3e38F};
  enum { kOdd = COUNT_OF(odd) };
  for (int holder = 0; holder < world; ++holder) {
    for (weir_op op = WEIR_SUM; op <= WEIR_PROD; ++op) {
      const float neutral = op == WEIR_MIN    ? INFINITY
                            : op == WEIR_MAX  ? -INFINITY
                            : op == WEIR_PROD ? 1.0F
                                              : 0.0F;
      float data[kOdd * kOdd];
      for (int i = 0; i < kOdd * kOdd; ++i) {
        data[i] = rank == holder                 ? odd[i / kOdd]
                  : rank == (holder + 1) % world ? odd[i % kOdd]
                                                 : neutral;
      }
      OK(weir_allreduce(comm, data, data, COUNT_OF(data), WEIR_F32, op));
      for (int i = 0; i < kOdd * kOdd; ++i) {
        const float a = odd[i / kOdd];
        const float b = odd[i % kOdd];
        const float expected[] = {a + b, (float)(((double)a + b) / world), fminf(a, b), fmaxf(a, b),
                                  a * b};
        EXPECT(same(data[i], isnan(a) || isnan(b) ? NAN : expected[op]));
      }
    }
  }
}

/* On 3 ranks. In the order of the ranks, the 1 is lost. */
static void arrival_orders(void) {
  const int turns[6][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
  for (size_t order = 0; order < COUNT_OF(turns); ++order) {
    float value = (float[]){1e8F, 1, -1e8F}[rank];
    OK(weir_barrier(comm));
    nanosleep(&(struct timespec){.tv_nsec = turns[order][rank] * 30000000L}, NULL);
    OK(weir_allreduce(comm, &value, &value, 1, WEIR_F32, WEIR_SUM));
    EXPECT(value == 0);
  }
}

/* Nothing waits or tests until the barrier is done, and calls on one buffer follow each other. */
static void in_background(void) {
  enum { kCalls = 40, kCount = 30000 };
  static int32_t data[kCalls / 2][kCount];
  weir_request* requests[kCalls + 1];
  for (int call = 0; call < kCalls / 2; ++call) {
    for (int i = 0; i < kCount; ++i) data[call][i] = call + i;
  }
  for (int call = 0; call < kCalls; ++call) {
    OK(weir_iallreduce(comm, data[call / 2], data[call / 2], kCount, WEIR_I32, WEIR_SUM,
                       &requests[call]));
  }
  OK(weir_ibarrier(comm, &requests[kCalls]));
  while (!weir_test(requests[kCalls])) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  for (int call = 0; call < kCalls / 2; ++call) {
    for (int i = 0; i < kCount; ++i) EXPECT(data[call][i] == (call + i) * world * world);
  }
  for (int call = kCalls; call >= 0; --call) OK(weir_wait(requests[call]));
}

/* In every other round the rank stops polling, and the library has to take over. */
static void polled(void) {
  enum { kCount = 300000 };
  static int32_t data[kCount];
  for (int round = 0; round < 4; ++round) {
    for (int i = 0; i < kCount; ++i) data[i] = round + i;
    weir_request* request = NULL;
    OK(weir_iallreduce(comm, data, data, kCount, WEIR_I32, WEIR_SUM, &request));
    while (!weir_poll(request) && round % 2 == 0) sched_yield();
    while (!weir_test(request)) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    for (int i = 0; i < kCount; ++i) EXPECT(data[i] == (round + i) * world);
    OK(weir_wait(request));
  }
  weir_request* first = NULL;
  weir_request* second = NULL;
  OK(weir_ibarrier(comm, &first));
  OK(weir_iallreduce(comm, data, data, kCount, WEIR_I32, WEIR_MAX, &second));
  while (!weir_poll(first) || !weir_test(second)) sched_yield();
  OK(weir_wait(first));
  OK(weir_wait(second));
}

int main(int argc, char** argv) {
  const struct test_case cases[] = {{"edges", edges},
                                    {"beyond_4_gib", beyond_4_gib},
                                    {"specials", specials},
                                    {"arrival_orders", arrival_orders},
                                    {"in_background", in_background},
                                    {"polled", polled}};
  return run_case(argc, argv, cases, COUNT_OF(cases));
}
