// Sums of f32 by Weir or, with -DWITH_MPI, by its peer, so that both sides run the same program.
#pragma once

#include <stdio.h>
#include <stdlib.h>

static int rank;
static int ranks;

#ifdef WITH_MPI
#include <mpi.h>

static void join(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

static void sum(const float* send, float* receive, int count) {
  MPI_Allreduce(send, receive, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void leave(void) { MPI_Finalize(); }
#else
#include <weir/weir.h>

static weir_comm* comm;

static void check(weir_status status) {
  if (status == WEIR_OK) return;
  fprintf(stderr, "%s\n", weir_last_error());
  exit(1);
}

static void join(void) {
  check(weir_comm_from_env(&comm));
  rank = weir_comm_rank(comm);
  ranks = weir_comm_size(comm);
}

static void sum(const float* send, float* receive, int count) {
  check(weir_allreduce(comm, send, receive, count, WEIR_F32, WEIR_SUM));
}

static void leave(void) { weir_comm_destroy(comm); }
#endif
