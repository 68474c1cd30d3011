// A program that has started DPDK itself, and then tries a device for a communicator.
#include <rte_eal.h>
#include <rte_log.h>
#include <stdio.h>
#include <weir/weir.h>

int main(int argc, char** argv) {
  if (rte_eal_init(argc, argv) < 0) return 1;
  weir_comm* comm = NULL;
  if (weir_comm_from_env(&comm) != WEIR_OK) puts(weir_last_error());
  rte_log(RTE_LOG_ERR, RTE_LOGTYPE_USER1, "the program's own line\n");
  return 0;
}
