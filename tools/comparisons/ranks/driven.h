// The rank's end of tools/comparisons/driven.py.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static inline void require(int holds, const char* otherwise) {
  if (holds) return;
  fprintf(stderr, "%s\n", otherwise);
  exit(1);
}

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

struct Work {
  void (*prepare)(size_t bytes);
  void (*call)(void);
  void (*check)(void);
};

// Returns when the comparison closes the socket.
static inline void serve(const char* path, struct Work work) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  const int control = socket(AF_UNIX, SOCK_STREAM, 0);
  require(connect(control, (struct sockaddr*)&address, sizeof address) == 0, "cannot connect");
  FILE* const lines = fdopen(control, "r");
  char line[64];
  while (fgets(line, sizeof line, lines) != NULL) {
    const size_t number = strtoul(line + strcspn(line, " "), NULL, 10);
    const double start = now();
    if (strncmp(line, "prepare ", 8) == 0) {
      work.prepare(number);
    } else if (strncmp(line, "run ", 4) == 0) {
      for (size_t call = 0; call < number; ++call) work.call();
    } else {
      work.check();
    }
    dprintf(control, "%.9f %.9f\n", start, now());
  }
  fclose(lines);
}
