// A user's program, built against an installed library.
#include <stdio.h>
#include <weir/weir.h>

int main(void) {
  weir_comm* comm = NULL;
  weir_status status = weir_comm_from_env(&comm);
  if (status == WEIR_OK) {
    float value = (float)weir_comm_rank(comm) + 1;
    status = weir_allreduce(comm, &value, &value, 1, WEIR_F32, WEIR_SUM);
    printf("sum %g\n", value);
  }
  if (status != WEIR_OK) fprintf(stderr, "%s\n", weir_last_error());
  weir_comm_destroy(comm);
  return status != WEIR_OK;
}
