/* Prints a hash of each kind of allreduce, over inputs that are the same on every machine. */
#include <inttypes.h>

#include "../e2e/ranks/cases.h"

enum { kBytes = 40000 + 8 }; /* Several chunks, and a tail that fills no vector. */

static const size_t kElementBytes[] = {4, 8, 2, 2, 1, 1, 4, 8};

static uint64_t draw(uint64_t* state) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return *state >> 32;
}

/* Random bits give NaNs, infinities and denormals. In the second half floats are of like size, so
 * that every sum rounds. */
static void fill(unsigned char* data, weir_dtype dtype, uint64_t seed) {
  const size_t size = kElementBytes[dtype];
  for (size_t at = 0; at < kBytes; ++at) {
    data[at] = (unsigned char)draw(&seed);
    if (dtype <= WEIR_BF16 && at >= kBytes / 2 && at % size == size - 1) {
      data[at] = (data[at] & 0x80) | 0x40;
    }
  }
}

static void every_reduction(void) {
  static unsigned char data[kBytes];
  for (weir_dtype dtype = WEIR_F32; dtype <= WEIR_I64; ++dtype) {
    for (weir_op op = WEIR_SUM; op <= WEIR_PROD; ++op) {
      fill(data, dtype, (uint64_t)rank << 16 | dtype << 8 | op);
      OK(weir_allreduce(comm, data, data, kBytes / kElementBytes[dtype], dtype, op));
      uint64_t hash = 14695981039346656037U;
      for (size_t at = 0; at < kBytes; ++at) hash = (hash ^ data[at]) * 1099511628211U;
      printf("type %d op %d: %016" PRIx64 "\n", dtype, op, hash);
    }
  }
}

int main(int argc, char** argv) {
  const struct test_case cases[] = {{"every_reduction", every_reduction}};
  return run_case(argc, argv, cases, COUNT_OF(cases));
}
