// A rank that follows orders of the form "WORD NUMBER", and answers each with a line of JSON.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weir/weir.h>

static weir_comm* comm;

// A buffer that has met a failure stays unreadable, so that any later touch ends the process.
static weir_status sum(size_t count, int quorum, int is_polled) {
  const size_t bytes = count * sizeof(int32_t);
  int32_t* const data =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (size_t i = 0; i < count; ++i) data[i] = (int32_t)i % 1021 * (weir_comm_rank(comm) + 1);
  const weir_quorum terms = {.size = sizeof terms, .ranks = quorum};
  weir_request* request = NULL;
  weir_status status =
      quorum != 0 ? weir_allreduce_quorum(comm, data, data, count, WEIR_I32, WEIR_SUM, &terms, NULL)
      : is_polled ? weir_iallreduce(comm, data, data, count, WEIR_I32, WEIR_SUM, &request)
                  : weir_allreduce(comm, data, data, count, WEIR_I32, WEIR_SUM);
  if (request != NULL) {
    while (!weir_test(request)) usleep(1000);
    status = weir_wait(request);
  }
  if (status != WEIR_OK) {
    mprotect(data, bytes, PROT_NONE);
    return status;
  }
  const int size = weir_comm_size(comm);
  for (size_t i = 0; quorum <= 0 && i < count; ++i) {
    if (data[i] != (int32_t)i % 1021 * size * (size + 1) / 2) abort();
  }
  munmap(data, bytes);
  return status;
}

static weir_status print_signals(void) {
  weir_tree_signals trees[WEIR_MAX_TREES] = {{.size = sizeof trees[0]}};
  weir_lateness late = {.size = sizeof late};
  int count = 0;
  const weir_status status = weir_comm_signals(comm, trees, WEIR_MAX_TREES, &count);
  printf("\"trees\": [");
  for (int i = 0; i < count; ++i) {
    printf("%s{\"at\": \"%s\", \"rank\": %ld, \"share\": %f, \"bytes\": %llu, \"pace\": %f}",
           i == 0 ? "" : ", ", trees[i].aggregator, trees[i].rank, trees[i].share, trees[i].bytes,
           trees[i].bytes_per_second);
  }
  weir_comm_lateness(comm, &late);
  printf("], \"cause\": %d, \"latest\": [%d, %d], ", late.cause, late.latest_rank,
         late.latest_cause);
  return status;
}

static weir_status follow(const char* word, long number) {
  weir_status status = WEIR_OK;
  if (strcmp(word, "sum") == 0) return sum(number, 0, 0);
  if (strcmp(word, "polled") == 0) return sum(number, 0, 1);
  if (strcmp(word, "everyone") == 0) return sum(number, WEIR_ALL_RANKS, 0);
  if (strcmp(word, "quorum") == 0) return sum(100000, (int)number, 0);
  if (strcmp(word, "signals") == 0) return print_signals();
  if (strcmp(word, "steps") == 0) {
    for (int step = 0; step < 10 && status == WEIR_OK; ++step) {
      usleep(1000 * number);
      status = sum(10000, 0, 0);
    }
  } else if (strcmp(word, "forever") == 0) {
    while (status == WEIR_OK) status = sum(number, 0, weir_comm_rank(comm) % 2);
  } else if (strcmp(word, "timeout") == 0) {
    status = weir_comm_set_timeout(comm, (double)number);
  } else if (strcmp(word, "abort") == 0) {
    weir_comm_abort(comm, "call 1 displeases rank 0");
  } else if (strcmp(word, "fork") == 0) {
    const pid_t child = fork();
    if (child == 0) _exit(pause());
    printf("\"child\": %d, ", child);
  } else if (strcmp(word, "exit") == 0) {
    weir_request* request = NULL;
    void* const data = calloc(number, 4);
    if (number != 0) weir_iallreduce(comm, data, data, number, WEIR_I32, WEIR_SUM, &request);
    exit(0);
  }
  return status;
}

static void answer(weir_status status) {
  printf("\"status\": %d, \"error\": \"%s\"}\n", status,
         status != WEIR_OK ? weir_last_error() : "");
  fflush(stdout);
}

int main(void) {
  printf("{");
  answer(weir_comm_from_env(&comm));
  char line[64];
  while (comm != NULL && fgets(line, sizeof line, stdin) != NULL) {
    printf("{");
    const char* const word = strtok(line, " ");
    answer(follow(word, strtol(strtok(NULL, " "), NULL, 10)));
  }
  weir_comm_destroy(comm);
  return 0;
}
