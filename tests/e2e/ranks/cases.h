/* What the test programs here share. Each runs the case that its first argument names. */
#ifndef TESTS_E2E_RANKS_CASES_H
#define TESTS_E2E_RANKS_CASES_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/weir.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define EXPECT(condition)                                                                        \
  do {                                                                                           \
    if (!(condition)) {                                                                          \
      fprintf(stderr, "rank %d, line %d: not %s (last error: %s)\n", rank, __LINE__, #condition, \
              weir_last_error());                                                                \
      exit(3);                                                                                   \
    }                                                                                            \
  } while (0)

#define OK(call) EXPECT((call) == WEIR_OK)

static weir_comm* comm;
static int rank = -1;
static int world;

struct test_case {
  const char* name;
  void (*run)(void);
};

static int run_case(int argc, char** argv, const struct test_case* cases, size_t count) {
  for (size_t i = 0; argc > 1 && i < count; ++i) {
    if (strcmp(argv[1], cases[i].name) != 0) continue;
    OK(weir_comm_from_env(&comm));
    rank = weir_comm_rank(comm);
    world = weir_comm_size(comm);
    cases[i].run();
    printf("rank %d passed on %s\n", rank, weir_comm_transport(comm));
    weir_comm_destroy(comm);
    return 0;
  }
  return 2;
}

#endif
