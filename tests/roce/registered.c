/* A rank that shows which memory its device reads. Every rank gives the same input. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir/weir.h>

/* No chunk of this count is so short that the library would copy it. */
enum { kCount = 1 << 15, kBytes = kCount * sizeof(int32_t) };

static weir_comm* comm;

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s: %s\n", what, weir_last_error());
  exit(1);
}
#define OK(call) require((call) == WEIR_OK, #call)

/* Puts new pages at the address, or anywhere. */
static int32_t* map(void* at, size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at != NULL ? MAP_FIXED : 0);
  void* const pages = mmap(at, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  require(pages != MAP_FAILED, "mmap");
  return pages;
}

static void fill(int32_t* data, int count, int32_t first) {
  for (int i = 0; i < count; ++i) data[i] = first + i;
}

static void expect_sum(const int32_t* send, int32_t* recv, int count, int32_t first,
                       const char* what) {
  OK(weir_allreduce(comm, send, recv, (size_t)count, WEIR_I32, WEIR_SUM));
  for (int i = 0; i < count; ++i) require(recv[i] == (first + i) * weir_comm_size(comm), what);
}

static long pinned_kib(void) {
  char line[256];
  long kib = -1;
  FILE* const status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status) != NULL) {
    if (strncmp(line, "VmPin:", 6) == 0) kib = strtol(line + 6, NULL, 10);
  }
  fclose(status);
  return kib;
}

int main(void) {
  OK(weir_comm_from_env(&comm));
  int32_t* const data = map(NULL, 2 * kBytes);
  int32_t* const sums = map(NULL, kBytes);
  OK(weir_comm_register(comm, data, kBytes));

  fill(data, 2 * kCount, 1);
  expect_sum(data + 7, data + 7, 2 * kCount - 7, 8, "in place, and beyond the registered part");

  const pid_t child = fork();
  if (child == 0) pause();
  fill(data, kCount, 2);
  expect_sum(data, sums, kCount, 2, "after a fork");
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);

  /* A caller must not do this. The device keeps the old pages, and a copy would read the new. */
  fill(map(data, kBytes), kCount, 3);
  expect_sum(data, sums, kCount, 2, "the input was copied");
  OK(weir_comm_deregister(comm, data));
  expect_sum(data, sums, kCount, 3, "the old pages were read after deregistration");

  munmap(data + kCount, kBytes);
  require(weir_comm_register(comm, data, 2 * kBytes) == WEIR_ERR_TRANSPORT, "unmapped memory");
  OK(weir_comm_register(comm, data, kBytes));
  const long before = pinned_kib();
  const weir_status status = weir_barrier(comm);
  require(status == WEIR_OK || status == WEIR_ERR_PEER, "barrier");
  weir_comm_abort(comm, NULL);
  require(before >= kBytes / 1024 && pinned_kib() == 0, "a device can read it after a failure");
  OK(weir_comm_deregister(comm, data));
  printf("exact over %s\n", weir_comm_transport(comm));
  weir_comm_destroy(comm);
  return 0;
}
