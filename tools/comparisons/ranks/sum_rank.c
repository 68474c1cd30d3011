// A driven rank that makes blocking sums of f32, from one buffer into another.
//
// Usage: sum_rank SOCKET
#include "tools/comparisons/ranks/backend.h"
#include "tools/comparisons/ranks/driven.h"

static float* input;
static float* output;
static int count;
static int runs;

// Small whole numbers, whose sum is exact in any order. They differ from those of the last run.
static int pattern(int index) { return (index + runs) % 1021; }

static void prepare(size_t bytes) {
  if (bytes != count * sizeof(float)) {
    count = (int)(bytes / sizeof(float));
    free(input);
    free(output);
    input = malloc(bytes);
    output = calloc(1, bytes);
    require(input != NULL && output != NULL, "no memory");
  }
  ++runs;
  for (int i = 0; i < count; ++i) input[i] = (float)(pattern(i) * (rank + 1));
}

static void call(void) { sum(input, output, count); }

static void verify(void) {
  const int factor = ranks * (ranks + 1) / 2;
  int wrong = 0;
  for (int i = 0; i < count; ++i) wrong |= output[i] != (float)(pattern(i) * factor);
  require(!wrong, "the sum is wrong");
}

int main(int argc, char** argv) {
  require(argc == 2, "usage: sum_rank SOCKET");
  join();
  serve(argv[1], (struct Work){prepare, call, verify});
  leave();
  return 0;
}
